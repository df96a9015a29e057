"""Gates from Gating-ML files and FlowJo workspaces, against arithmetic and against FlowKit on its own."""

import pickle

import flowkit
import numpy as np
import pytest

import gpucyto as gc

from helpers import open_batch, write_markers

NAMESPACES = " ".join(
    f'xmlns:{prefix}="http://www.isac-net.org/std/Gating-ML/v2.0/{name}"'
    for prefix, name in {"gating": "gating", "transforms": "transformations", "data-type": "datatypes"}.items()
)
NAMES = {"FSC-A": "", "FITC-A": "CD3", "PE-A": "CD4", "Time": ""}
KEYWORDS = {"SPILL": "2,FITC-A,PE-A,1,0.5,0,1", "$TIMESTEP": "0.01"}
TRUE = np.random.default_rng(0).uniform(0, 10_000, (1500, 4))


def channel(name):
    return f'<data-type:fcs-dimension data-type:name="{name}"/>'


def axis(name, limits="", compensation="uncompensated"):
    return f'<gating:dimension gating:compensation-ref="{compensation}" {limits}>{channel(name)}</gating:dimension>'


GATING_ML = f"""<gating:Gating-ML {NAMESPACES}>
  <gating:RectangleGate gating:id="Cells">{axis("FSC-A", 'gating:min="2000"')}</gating:RectangleGate>
  <gating:RectangleGate gating:id="Early">{axis("Time", 'gating:max="50"')}</gating:RectangleGate>
  <gating:RectangleGate gating:id="Other">{axis("APC-A", 'gating:min="1"')}</gating:RectangleGate>
  <gating:RectangleGate gating:id="CD4" gating:parent_id="Cells">
    {axis("PE-A", 'gating:min="5000"', "FCS")}{axis("FITC-A", 'gating:max="9000"', "FCS")}
  </gating:RectangleGate>
  <gating:BooleanGate gating:id="Both"><gating:and>
    <gating:gateReference gating:ref="CD4"/><gating:gateReference gating:ref="Early"/>
  </gating:and></gating:BooleanGate>
  <gating:QuadrantGate gating:id="Split" gating:parent_id="Cells">
    <gating:divider gating:id="x" gating:compensation-ref="FCS">
      {channel("FITC-A")}<gating:value>3000</gating:value></gating:divider>
    <gating:Quadrant gating:id="High"><gating:position gating:divider_ref="x" gating:location="4000"/></gating:Quadrant>
    <gating:Quadrant gating:id="Low"><gating:position gating:divider_ref="x" gating:location="0"/></gating:Quadrant>
  </gating:QuadrantGate>
</gating:Gating-ML>"""
IN_CD4 = (TRUE[:, 0] >= 2000) & (TRUE[:, 2] >= 5000) & (TRUE[:, 1] < 9000)


def workspace(least_scatter):
    """A sample for each name, with its own limit of scatter, and a triangle inside that."""

    def population(name, gate, children=""):
        return f"""<Population name="{name}" owningGroup=""><Gate gating:id="{name}">{gate}</Gate>
            <Subpopulations>{children}</Subpopulations></Population>"""

    corners = "".join(
        f'<gating:vertex><gating:coordinate data-type:value="{x}"/>'
        f'<gating:coordinate data-type:value="{y}"/></gating:vertex>'
        for x, y in [(0, 0), (10_000, 0), (10_000, 10_000)]
    )
    sides = "".join(f"<gating:dimension>{channel(name)}</gating:dimension>" for name in ("FITC-A", "PE-A"))
    triangle = population("T", f'<gating:PolygonGate eventsInside="1">{sides}{corners}</gating:PolygonGate>')
    scales = "".join(
        f'<transforms:linear transforms:minRange="0" transforms:maxRange="20000">'
        f'<data-type:parameter data-type:name="{name}"/></transforms:linear>'
        for name in NAMES
    )
    samples = ""
    for number, (name, least) in enumerate(least_scatter.items()):
        cells = f"""<gating:RectangleGate eventsInside="1">
            <gating:dimension gating:min="{least}">{channel("FSC-A")}</gating:dimension></gating:RectangleGate>"""
        samples += f"""<Sample><DataSet uri="file:/{name}"/><Transformations>{scales}</Transformations><Keywords/>
            <SampleNode name="{name}" sampleID="{number}">
            <Subpopulations>{population("Cells", cells, triangle)}{triangle}</Subpopulations></SampleNode></Sample>"""
    return f'<Workspace flowJoVersion="10.8" {NAMESPACES}><Groups/><SampleList>{samples}</SampleList></Workspace>'


@pytest.fixture
def write(tmp_path):
    def write(name, content=None):
        if content:
            (tmp_path / name).write_text(content)
            return tmp_path / name
        return write_markers(tmp_path / name, NAMES, KEYWORDS, values=TRUE + 0.5 * TRUE[:, [1]] * [0, 0, 1, 0])

    return write


def kept(path, gate, population):
    batch = open_batch(path, gate=gate, gate_population=population)
    return pickle.loads(pickle.dumps(batch.recipe)).apply(pickle.loads(pickle.dumps(batch.inputs[0]))).kept


@pytest.mark.parametrize(
    ("population", "expected"),
    [
        ("cells/cd4", IN_CD4),
        ("Both", IN_CD4 & (TRUE[:, 3] < 5000)),
        ("High", (TRUE[:, 0] >= 2000) & (TRUE[:, 1] >= 3000)),
    ],
)
def test_a_population_of_gating_ml(write, population, expected):
    np.testing.assert_array_equal(kept(write("a.fcs"), write("gates.xml", GATING_ML), population), expected)


@pytest.mark.filterwarnings(
    "ignore:WSP references", "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
def test_each_sample_has_its_own_gates_in_a_workspace(write):
    path = write("gates.wsp", workspace({"a.fcs": 2000, "b.fcs": 7000}))
    for name, least in (("a.fcs", 2000), ("b.fcs", 7000)):
        found = kept(write(name), path, "Cells/T")
        np.testing.assert_array_equal(found, (TRUE[:, 0] >= least) & (TRUE[:, 2] < 0.5 * TRUE[:, 1]))
        theirs = flowkit.Workspace(str(path), str(write(name)), filename_as_id=True)
        theirs.analyze_samples(use_mp=False)
        np.testing.assert_array_equal(found, theirs.get_gate_membership(name, "T", ("root", "Cells")))
    with pytest.raises(gc.InputError, match=r"c\.fcs is not in gates\.wsp"):
        kept(write("c.fcs"), path, "Cells")


def test_a_tree_keeps_its_workspace_for_later_files(write, tmp_path):
    path = write("gates.wsp", workspace({"a.fcs": 2000, "b.fcs": 2000}))
    result = gc.fit_spade(write("a.fcs"), k=5, gate=path, gate_population="Cells/T", out=tmp_path / "run")
    path.unlink()
    np.testing.assert_array_equal(gc.apply_tree(tmp_path / "run", write("c.fcs")).labels[0], result.labels[0])
    wider = gc.apply_tree(tmp_path / "run", write("c.fcs"), gate_population="Cells")
    np.testing.assert_array_equal(wider.labels[0] > 0, TRUE[:, 0] >= 2000)


@pytest.mark.parametrize(
    ("name", "content", "population", "cause"),
    [
        ("gates.xml", GATING_ML, None, "Choose a population .* Cells/CD4"),
        ("gates.xml", GATING_ML, "B", 'no population "B"'),
        ("gates.xml", GATING_ML, "Other", "APC-A is not found"),
        ("gates.xml", GATING_ML, "Split", "not a population"),
        ("gates.xml", GATING_ML[:300], "B", "cannot be read as Gating-ML"),
        ("gates.wsp", "PK", "B", "cannot be read as a FlowJo"),
        ("gates.wsp", workspace({"a.fcs": 1}), "T", "more than one .* Cells/T, /T"),
    ],
    ids=range(7),
)
def test_what_cannot_be_used_is_explained(write, name, content, population, cause):
    with pytest.raises(gc.InputError, match=cause):
        kept(write("a.fcs"), write(name, content), population)
