"""Gates from Gating-ML files and FlowJo workspaces, against arithmetic and against FlowKit."""

import base64
import json
import pickle
import re
import zlib

import flowkit
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpucyto as gc
from gpucyto.preprocess.gates.axes import AxisScale

from . import gating_xml as x
from .gating_xml import axis, gate, gating_ml, population, sample, scale, tag, workspace
from helpers import open_batch, write_markers

NAMES = {"FSC-A": "", "FITC-A": "CD3", "PE-A": "CD4", "Time": ""}
KEYWORDS = {"SPILL": "2,FITC-A,PE-A,1,0.5,0,1", "$TIMESTEP": "0.01"}
TRUE = np.random.default_rng(0).uniform(0, 10_000, (1500, 4))
STORED = TRUE + 0.5 * TRUE[:, [1]] * [0, 0, 1, 0]
FSC, FITC, PE, TIME = TRUE.T
SPILL = x.matrix([[1, 0.5], [0, 1]])
IN_CD4 = (FSC >= 2000) & (PE >= 5000) & (FITC < 9000)


def quadrant(name, location):
    return tag("gating:Quadrant", tag("gating:position", g_divider_ref="x", g_location=location), g_id=name)


def transformation(name, kind, *channels, t_boundMax=None, **letters):
    function = tag(f"transforms:{kind}", *map(x.channel, channels), **{f"t_{k}": v for k, v in letters.items()})
    return tag("transforms:transformation", function, t_id=name, t_boundMax=t_boundMax)


DIVIDER = tag("gating:divider", x.channel("FITC-A"), tag("gating:value", "3000"), g_id="x", g_compensation_ref="FCS")
RATIO = tag("gating:dimension", tag("data-type:new-dimension", d_transformation_ref="ratio"), g_min=3)
GATING_ML = gating_ml(
    transformation("log", "flog", T=10_000, M=4),
    transformation("bounded", "flin", T=10_000, A=0, t_boundMax=0.5),
    transformation("ratio", "fratio", "FSC-A", "FITC-A", A=2, B=10, C=-5),
    gate("RectangleGate", "Cells", axis("FSC-A", 2000)),
    gate("RectangleGate", "Early", axis("Time", high=50)),
    gate("RectangleGate", "Other", axis("APC-A", 1)),
    gate(
        "RectangleGate", "CD4", axis("PE-A", 5000, matrix="FCS"), axis("CD3", high=9000, matrix="FCS"), parent="Cells"
    ),
    gate("RectangleGate", "Log", axis("FSC-A", 0.5, 0.75, scale="log")),
    gate("RectangleGate", "Piled", axis("FSC-A", 0.4, 0.6, scale="bounded")),
    gate("RectangleGate", "Ratio", RATIO),
    gate("QuadrantGate", "Split", DIVIDER, quadrant("High", 4000), quadrant("Low", 0), parent="Cells"),
    gate("RectangleGate", "Below", axis("FSC-A", 6000), parent="High"),
    gate(
        "EllipsoidGate",
        "Round",
        axis("FSC-A") + axis("FITC-A") + x.values("mean", "coordinate", [5000, 4000]),
        tag("gating:covarianceMatrix", x.values("row", "entry", [4e6, 0]), x.values("row", "entry", [0, 1e6])),
        tag("gating:distanceSquare", d_value=2),
    ),
    x.joined("and", "Both", "CD4", "Early"),
    x.joined("or", "Either", "Low", "Early"),
    x.joined("not", "Late", "Early"),
    x.joined("and", "Loop", "Cells", "Loop"),
    x.joined("and", "Lost", "Cells", "Gone"),
    gate("RectangleGate", "Typo", axis("FSC-A", "1,5")),
)


def cells(least, children=""):
    return population("Cells", axis("FSC-A", least), children=children)


TRIANGLE = population("T", axis("FITC-A") + axis("PE-A") + x.vertices([(0, 0), (1e4, 0), (1e4, 1e4)]), "PolygonGate")


@pytest.fixture
def write(tmp_path):
    def write(name, content=None, keywords=KEYWORDS, values=STORED):
        if content:
            (tmp_path / name).write_text(content)
            return tmp_path / name
        return write_markers(tmp_path / name, NAMES, keywords, values=values)

    return write


def values_of(path, gate, population, **options):
    batch = open_batch(path, gate=gate, gate_population=population, **options)
    return pickle.loads(pickle.dumps(batch.recipe)).apply(pickle.loads(pickle.dumps(batch.inputs[0])))


def kept(path, gate, population):
    return values_of(path, gate, population).kept


@pytest.mark.parametrize(
    ("name", "expected"),
    {
        "cells/cd4": IN_CD4,
        "Both": IN_CD4 & (TIME < 5000),
        "Split/High": (FSC >= 2000) & (FITC >= 3000),
        "Below": (FSC >= 6000) & (FITC >= 3000),
        "Either": (FSC >= 2000) & (FITC < 3000) | (TIME < 5000),
        "Late": TIME >= 5000,
        "Log": (FSC >= 100) & (FSC < 1000),
        "Piled": FSC >= 4000,
        "Ratio": 2 * (FSC - 10) / (FITC + 5) >= 3,
        "Round": (FSC - 5000) ** 2 / 4e6 + (FITC - 4000) ** 2 / 1e6 <= 2,
    }.items(),
)
def test_a_population_of_gating_ml(write, name, expected):
    np.testing.assert_array_equal(kept(write("a.fcs"), write("gates.xml", GATING_ML), name), expected)


def test_a_matrix_of_gating_ml_serves_the_gate_and_the_tree(write):
    rows = (
        tag("transforms:spectrum", *(tag("transforms:coefficient", t_value=v) for v in r)) for r in ([0, 1], [1, 0.5])
    )
    dyes = tag("transforms:fluorochromes", x.channel("PE"), x.channel("FITC"))
    detectors = tag("transforms:detectors", x.channel("FITC-A"), x.channel("PE-A"))
    matrix = tag("transforms:spectrumMatrix", dyes, detectors, *rows, t_id="M")
    path = write("gates.xml", gating_ml(matrix, gate("RectangleGate", "G", axis("PE", 5000, matrix="M"))))
    found = values_of(write("a.fcs", keywords={}), path, "G")
    np.testing.assert_array_equal(found.kept, PE >= 5000)
    np.testing.assert_allclose(found.linear, TRUE, atol=0.01)


def test_cytobanks_names_tailored_gates_and_edges(write, tmp_path):
    def note(**fields):
        return tag("data-type:custom_info", tag("cytobank", *(tag(key, str(value)) for key, value in fields.items())))

    def size(key, low, file):
        plot = json.dumps({"scale": {"min": 0, "max": 9000}})
        about = note(name="Size", gate_id=7, fcs_file_filename=file, definition=plot)
        return gate("RectangleGate", key, about, axis("FSC-A", low, 9000))

    early = gate("RectangleGate", "Gate_3", note(name="Time", gate_id=8), axis("Time", high=50))
    sets = x.joined("and", "GateSet_1", "Gate_1", "Gate_1", note=note(name="Large"))
    sets += x.joined("and", "GateSet_2", "Gate_3", "Gate_1", note=note(name="Early"))
    path = write("gates.xml", gating_ml(size("Gate_1", 2000, ""), size("Gate_2", 7000, "b.fcs"), early, sets))
    np.testing.assert_array_equal(kept(write("a.fcs"), path, "large"), FSC >= 2000)
    np.testing.assert_array_equal(kept(write("a.fcs"), path, "GateSet_1"), FSC >= 2000)
    np.testing.assert_array_equal(kept(write("b.fcs"), path, "Large/Early"), (FSC >= 7000) & (TIME < 5000))
    with pytest.raises(gc.InputError, match=r"has: Large, Large/Early\.$"):
        kept(write("a.fcs"), path, None)
    with pytest.raises(gc.InputError, match=r"b\.fcs is not in the tree's part"):
        gc.fit_spade(write("a.fcs"), k=3, gate=path, gate_population="Large").predict(write("b.fcs"))


FLOWJO_SCALES = {
    "linear": {"minRange": 0, "maxRange": 12_000},
    "log": {"offset": 30, "decades": 3},
    "biex": {"length": 256, "maxRange": 20_000, "neg": 0.5, "width": -100, "pos": 4.2},
    "fasinh": {"T": 12_000, "M": 2, "A": 0.3},
    "logicle": {"T": 12_000, "W": 1, "M": 3, "A": 0},
}
ELLIPSE = tag("gating:foci", x.vertices([(150, 170), (210, 230)]))
ELLIPSE += tag("gating:edge", x.vertices([(140, 160), (220, 240), (153.54, 226.46), (206.46, 173.54)]))
SHAPES = {
    "RectangleGate": axis("Comp-FITC-A", 10, 6000) + axis("Comp-PE-A", 3000),
    "PolygonGate": axis("Comp-FITC-A") + axis("Comp-PE-A") + x.vertices([(50, 100), (9000, 2000), (4000, 9500)]),
    "EllipsoidGate": axis("Comp-FITC-A") + axis("Comp-PE-A") + ELLIPSE,
}


@pytest.mark.filterwarnings("ignore")  # FlowKit's
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("kind", FLOWJO_SCALES)
def test_a_workspace_agrees_with_flowkit(write, kind, shape):
    scales = "".join(
        scale(f"{p}{name}", kind, **FLOWJO_SCALES[kind]) for p in ("", "Comp-") for name in ("FITC-A", "PE-A")
    )
    spill = x.matrix([[1, 0.5], [0, 1]], spectral=0)
    path = write("gates.wsp", workspace(sample("a.fcs", population("P", SHAPES[shape], shape), scales, spill)))
    found = kept(write("a.fcs"), path, "P")
    theirs = flowkit.Workspace(str(path), str(write("a.fcs")), filename_as_id=True)
    theirs.analyze_samples(use_mp=False)
    assert 20 < found.sum() < 1400
    # FlowKit draws an ellipse as a polygon.
    assert (found != theirs.get_gate_membership("a.fcs", "P")).sum() <= 3 * (shape == "EllipsoidGate")


@given(st.sampled_from([-1, -10, -100, -1000]), st.sampled_from([0, 0.5, 1]), st.floats(4, 6))
def test_the_biexponential_scale_is_flowkits(width, negative, positive):
    points = np.sinh(np.linspace(-9, 14, 50))
    theirs = flowkit.transforms.WSPBiexTransform(negative, width, positive, 262144.0).apply(points)
    np.testing.assert_allclose(
        AxisScale("biex", (262144.0, width, positive, negative))(points), theirs / 4096, atol=1e-4
    )


def logic(kind, name, *paths):
    return tag(kind, tag("Dependents", *(tag("Dependent", name=path) for path in paths)), name=name)


CIRCLE = tag("gating:foci", x.vertices([(128, 128)] * 2)) + tag("gating:edge", x.vertices([(64, 128), (128, 192)]))
ODD_WORKSPACE = workspace(
    sample(
        "a.fcs",
        cells(2000, TRIANGLE + logic("NotNode", "Not T", "Cells/T"))
        + TRIANGLE
        + population("Steady", axis("Time", 30, 60))
        + population("Raw", axis("PE-A", 5000))
        + population("CD3+/CD4+ .", axis("Comp-PE-A", 5000))
        + population("Outside", axis("FSC-A", 2000), inside=0)
        + population("Circle", axis("FSC-A") + axis("FITC-A") + CIRCLE, "EllipsoidGate")
        + population("Q1", axis("FITC-A", 500) + axis("PE-A", 500), "CurlyQuad", population("In Q1", axis("FSC-A", 1)))
        + population("Odd", axis("PE-A") + axis("SSC-A") + x.vertices([(0, 0), (1, 0), (1, 1)]), "PolygonGate")
        + logic("OrNode", "Any", "Raw", "Steady"),
        scale("Time", gain=0.015, minRange=0, maxRange=150)
        + scale("FSC-A", minRange=-2000, maxRange=10_000)
        + scale("FITC-A", minRange=2000, maxRange=10_000)
        + scale("PE-A", minRange=0, maxRange=10_000)
        + scale("SSC-A", "miltenyi"),
        SPILL,
    )
)


@pytest.mark.parametrize(
    ("name", "expected"),
    {
        "Cells/T": (FSC >= 2000) & (PE < 0.5 * FITC),
        "Not T": (FSC >= 2000) & (PE >= 0.5 * FITC),
        "Steady": (TIME >= 2000) & (TIME < 4000),
        "Raw": STORED[:, 2] >= 5000,
        "CD3+/CD4+ .": PE >= 5000,
        "Outside": FSC < 2000,
        "Circle": ((FSC - 4000) / 3000) ** 2 + ((FITC - 6000) / 2000) ** 2 <= 1,
        "Any": (STORED[:, 2] >= 5000) | (TIME >= 2000) & (TIME < 4000),
    }.items(),
)
def test_a_population_of_a_workspace_with_odd_items(write, name, expected):
    np.testing.assert_array_equal(kept(write("a.fcs"), write("gates.wsp", ODD_WORKSPACE), name), expected)


def test_each_sample_has_its_own_gates(write):
    first = {"$FIL": "well.fcs", "$DATE": "01-JAN-2020", "$BTIM": "10:00:00"}
    second = first | {"$BTIM": "11:00:00"}
    samples = [
        sample("plate 1/a.fcs", cells(1000)),
        sample("plate%202/a.fcs", cells(3000)),
        sample("b.fcs", cells(5000), keywords=first),
        sample("c.fcs", cells(7000), keywords=second),
    ]
    path = write("gates.wsp", workspace(*samples))
    files = {1000: write("plate 1/a.fcs"), 3000: write("Plate 2/A.fcs"), 5000: write("b.fcs")}
    for least, file in (files | {7000: write("renamed.fcs", keywords=second)}).items():
        np.testing.assert_array_equal(kept(file, path, "Cells"), least <= FSC)
    with pytest.raises(gc.InputError, match="could be any of 2 samples"):
        kept(write("plate 3/a.fcs"), path, "Cells")
    with pytest.raises(gc.InputError, match=r"d\.fcs is not in gates\.wsp"):
        kept(write("d.fcs"), path, "Cells")
    with pytest.raises(gc.InputError, match="is not in the tree's part"):
        gc.fit_spade(files[1000], k=3, gate=path, gate_population="Cells").predict(files[3000])


def test_the_workspaces_matrix_serves_the_tree_unless_the_user_says_otherwise(write):
    file = write("a.fcs", keywords={"SPILL": "2,FITC-A,PE-A,1,0,0,1"})
    path = write("gates.wsp", workspace(sample("a.fcs", population("G", axis("Comp-PE-A", 5000)), spill=SPILL)))
    for compensation, expected in ((None, TRUE), ("file", STORED), ("none", STORED)):
        found = values_of(file, path, "G", compensation=compensation)
        np.testing.assert_allclose(found.linear, expected, atol=0.01)
        np.testing.assert_array_equal(found.kept, PE >= 5000)
    result = gc.fit_spade(file, k=5, gate=path, gate_population="G")
    ungated = result.predict(file, gate="none").labels[0]
    np.testing.assert_array_equal(ungated[PE >= 5000], result.labels[0][PE >= 5000])


def test_files_that_flowjo_exported_are_not_compensated_again(write, tmp_path):
    file = write_markers(tmp_path / "a.fcs", {"FSC-A": "", "Comp-FITC-A": "CD3", "Comp-PE-A": "CD4"}, values=TRUE)
    path = write("gates.wsp", workspace(sample("a.fcs", population("G", axis("Comp-PE-A", 5000)), spill=SPILL)))
    found = values_of(file, path, "G")
    np.testing.assert_array_equal(found.kept, PE >= 5000)
    np.testing.assert_array_equal(found.linear, np.float32(TRUE[:, :3]))


def test_a_spectral_matrix_unmixes_by_least_squares(write, tmp_path):
    spectra = np.array([[1, 0.5, 0.2], [0.1, 1, 0.6]])
    file = write_markers(tmp_path / "a.fcs", {"B1-A": "CD3", "B2-A": "CD4", "B3-A": ""}, values=TRUE[:, 1:3] @ spectra)
    spill = x.matrix(spectra, ("B1-A", "B2-A", "B3-A"), spectral=1)
    path = write("gates.wsp", workspace(sample("a.fcs", population("G", axis("Comp-B2-A", 5000)), spill=spill)))
    found = values_of(file, path, "G")
    np.testing.assert_array_equal(found.kept, PE >= 5000)
    np.testing.assert_allclose(found.linear[:, :2], TRUE[:, 1:3], atol=0.01)


def about(path):
    with np.load(path) as stored:
        return json.loads(stored["about"].item())


@pytest.mark.parametrize("other_limit", [2000, 7000])
def test_a_tree_keeps_only_the_gates_that_it_needs(write, tmp_path, other_limit):
    private = {"PATIENT": "Secret", "$DATE": "01-JAN-2020", "$BTIM": "10:00"}
    own = sample("a.fcs", cells(2000, TRIANGLE) + population("Secret", axis("Time", 1)), spill=SPILL, keywords=private)
    path = write("gates.wsp", workspace(own, sample("secret.fcs", cells(other_limit, TRIANGLE), spill=SPILL)))
    run = tmp_path / "run"
    result = gc.fit_spade(write("a.fcs"), k=5, gate=path, gate_population="Cells/T", out=run, figures="none")
    path.unlink()
    assert not re.search("secret|jan-2020", json.dumps(about(run / "tree.npz")), re.IGNORECASE)
    later = write("c.fcs" if other_limit == 2000 else "a.fcs")
    np.testing.assert_array_equal(gc.apply_tree(run, later).labels[0], result.labels[0])
    np.testing.assert_array_equal(gc.apply_tree(run, later, gate_population="Cells").labels[0] > 0, FSC >= 2000)
    with pytest.raises(gc.InputError, match="give the file as the gate"):
        gc.apply_tree(run, later, gate_population="Secret")


def test_a_tree_of_format_2_has_its_whole_workspace_and_the_files_matrix(write, tmp_path):
    content = workspace(sample("a.fcs", cells(2000) + TRIANGLE, spill=x.matrix([[1, 0.9], [0, 1]])))
    result = gc.fit_spade(write("a.fcs"), k=5, gate="FSC-A >= 2000")
    tree = tmp_path / "tree.npz"
    result.save(tree)
    packed = base64.b64encode(zlib.compress(content.encode())).decode()
    old = about(tree) | {"format": 2, "gate": {"file": "gates.wsp", "population": "Cells", "content": packed}}
    with np.load(tree) as stored:
        members = dict(stored) | {"about": np.array(json.dumps(old))}
    np.savez(tree, **members)
    gc.load_tree(tree).save(tmp_path / "again.npz")
    for saved in (tree, tmp_path / "again.npz"):
        np.testing.assert_array_equal(gc.apply_tree(saved, write("a.fcs")).labels[0], result.labels[0])
        np.testing.assert_array_equal(
            gc.apply_tree(saved, write("a.fcs"), gate_population="T").labels[0] > 0, PE < FITC / 2
        )


@pytest.mark.parametrize(
    ("name", "content", "population", "cause"),
    [
        ("gates.xml", GATING_ML, None, "Choose a population .* Cells/CD4"),
        ("gates.xml", GATING_ML, "B", 'no population "B"'),
        ("gates.xml", GATING_ML, "Other", '"Other" .* APC-A is not found'),
        ("gates.xml", GATING_ML, "Split", "not a population"),
        ("gates.xml", GATING_ML, "Loop", '"Loop" depends on itself'),
        ("gates.xml", GATING_ML, "Lost", '"Lost" needs "Gone"'),
        ("gates.xml", GATING_ML, "Typo", 'its min is "1,5"'),
        ("gates.xml", GATING_ML[:300], "B", "cannot be read as Gating-ML"),
        ("gates.xml", "<html/>", "B", "neither Gating-ML"),
        ("gates.wsp", "PK", "B", "cannot be read as a FlowJo"),
        ("gates.wsp", ODD_WORKSPACE, "T", "more than one .* Cells/T, /T"),
        ("gates.wsp", ODD_WORKSPACE, "In Q1", 'the gate "Q1" .* curly quadrant'),
        ("gates.wsp", ODD_WORKSPACE, "Odd", '"Odd" .* scale of SSC-A is miltenyi'),
    ],
    ids=range(13),
)
def test_what_cannot_be_used_is_explained(write, name, content, population, cause):
    with pytest.raises(gc.InputError, match=cause):
        kept(write("a.fcs"), write(name, content), population)


@pytest.mark.parametrize(
    ("content", "name"), [(GATING_ML, "Round"), (GATING_ML, "Below"), (ODD_WORKSPACE, "Circle")], ids=range(3)
)
def test_no_damaged_attribute_gives_a_traceback(write, content, name):
    file = write("a.fcs", values=STORED[:200])
    rng = np.random.default_rng(0)
    outcomes = set()
    for found in re.finditer(r'="([^":]*)"', content):
        damage = rng.choice(["", "0", "-1", "1e999", "x"])
        try:
            kept(file, write("gates.xml", content[: found.start(1)] + damage + content[found.end(1) :]), name)
            outcomes.add("read")
        except gc.InputError:
            outcomes.add("refused")
    assert outcomes == {"read", "refused"}
