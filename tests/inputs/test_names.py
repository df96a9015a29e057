"""The naming rules: each row of the table, the tags around a marker, and copies of one detector."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpucyto.preprocess.names.columns import default_markers
from gpucyto.preprocess.names.describe import describe_columns, simple
from gpucyto.preprocess.names.lookup import find_column, look_alike
from gpucyto.preprocess.names.rules import RULES

EXAMPLES = {
    "a clock or counter": "Time|TIME=Time LSW|T0=TLSW|TMSW|HDR-T|Computed Time|Time (51.20 sec.)|Timestamp|DeltaTime",
    "a status word or sort flag": "INFO=Event Info|Sorted|Saturated|Sort Result Bits|ROI Bits 1-16|Trigger Pulse Width",
    "the shape of the event's pulse": "Event_length|Cell_length|Center|Residual|Width|Pulse Width|FSC-Width=Width",
    "a feature of the cell's image": "Size (FSC)|Eccentricity (SSC (Imaging))|Max Intensity (FSC)|Area_M01|Perimeter"
    "|axis_major_length|Contrast_M04_Ch04",
    "a number of the event, file or sample": "FileNo|File Number|sample_id|Event #|Original_ID|OmiqFileIndex|CellID",
    "a coordinate": "x|Y|X_position|Location_X|centroid-0|Tray X|PlateLocationX",
    "a result of an earlier analysis": "tSNE1|UMAP_2|optsne_1|FlowSOM_metacluster|PC1|cluster|density|beadDist",
    "a label": "Group|condition|cell_type|population",
    "scatter": "FSC-A|SSC-B-H|Violet SSC-A|VSSC1-A|FS00-A=FSC 488/10-A|FS INT LIN|LightLoss (Violet)-A|BSC-A|X405SSC.A",
    "autofluorescence": "AF-A|[AF color 1]-A|AF 2|Autofluorescence-A|AF-A=AF",
    "a DNA stain": "DNA1|DNA-2|Ir191Di=NA-191|Ir193Di=Nuclei|Intercalator|Hoechst 33342-A|191Ir",
    "a viability stain": "BV510-A=L/D|Live/Dead NIR|Zombie Aqua-A|7-AAD-A|Pt195Di=Cisplatin|FVS780|PI-A|Viobility",
    "beads": "Ce140Di=140Ce_Bead|EQ4",
    "a barcode": "Pd104Di=BC2|Barcode 1|Cd106Di=CD45_BC1",
    "an empty channel": "BCKG190Di=190BCKG|Pd102Di=empty|ArAr80Di=80ArAr",
}
ANTIBODIES = (
    "B220 B7-H1 B7 HLA-A HLA-DR I-A/I-E Siglec-H PI3K DNA-PK Ki67 ZAP-70 F4/80 Ly6G Vd2 TIM-3 CD45R PU.1 pS6 IgD"
)


def columns(*names):
    """Each name is a channel, or channel=marker."""
    parts = [name.partition("=") for name in names]
    return describe_columns(tuple(part[0] for part in parts), tuple(part[2] for part in parts))


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.reason)
def test_each_row_of_the_table(rule):
    for name in EXAMPLES[rule.reason].split("|"):
        [column] = columns(name)
        expected = "scatter" if name == "FSC-Width=Width" else rule.reason  # the channel decides first
        assert column.reason == expected, name


@pytest.mark.parametrize(
    "name", [*ANTIBODIES.split(), "Granzyme A", "pAkt S473", "pSTAT3 Y705", "pErk T202/Y204", "CD303", "Unheard of"]
)
def test_in_doubt_a_column_is_an_antibody(name):
    assert default_markers(columns("PE-A=CD4", "APC-A=CD8", f"FITC-A={name}")) == ["CD4", "CD8", name]
    assert default_markers(columns("CD4 PE", "CD8 APC", name)) == ["CD4", "CD8", name]
    assert default_markers(columns("Nd145Di=145Nd_CD4", "Nd146Di=CD8", f"Er170Di=170Er_{name}")) == ["CD4", "CD8", name]


@pytest.mark.parametrize(
    "name",
    [
        *(
            "CD3-A",
            "CD3.A",
            "CD3-170",
            "BV650-A___CD3-A",
            "Comp-CD3",
            "CD3_asinh",
            "CD3 (v)",
            "X170Er_CD3",
            "AF700 CD3",
        ),
        *("FL1-A=CD3-Brilliant Violet 421-A", "FL1-A=CD3 : FITC - Area", "FL1-A=CD3-R-PE-A", "FL1-A=CD3 PE/Dazzle 594"),
        *(
            "FL1-A=PECy7 CD3",
            "FL1-A=CD3 (FL1-A)",
            "FL1-A=CD3 (APC-Fire 750)",
            "FL1-A=CD3 Spark NIR 685",
            "FL1-A=FITC-A CD3",
            "V450-A=CD3",
        ),
        *("FL1-A=CD3 NovaFluor Blue 610-70S-A", "FL1-A=CD3 cFluor YG584", "FL1 Log=CD3-PC5.5", "FL1-A=CD3 530/30"),
        *("(Er170)Di=CD3-170", "Er170Di=170_CD3", "CD3(110:114)Dd", "ER170DI=CD3_170Er", "CD3=column CD3 from dataset"),
    ],
)
def test_results_use_the_bare_name(name):
    described = columns("Time", name)
    assert default_markers(described) == ["CD3"]
    for typed in ("cd3", *name.split("=")):
        assert find_column(typed, described, "the file") == 1


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("FL1-Height=CD3|FL1-Area=CD3|FL1-Width=CD3|FL2-Area=CD4", "FL1-Area|FL2-Area"),
        ("FL1-H|FL2-H|FL2-A|FL2-W|FL3-H", "FL1-H|FL2-H|FL3-H"),
        ("FL1 Lin|FL1 Log|FL2 Lin", "FL1 Log|FL2 Lin"),
        ("GRN-B-HLin|GRN-B-HLog|GRN-B-W|RED-R-HLog", "GRN-B-HLog|RED-R-HLog"),
        ("530/40[488]=CD3|*530/40[488]=CD3", "*530/40[488]"),
        ("FITC-A=CD3|Comp-FITC-A=CD3|FITC.H=CD3", "Comp-FITC-A"),
        ("FITC-A=Ki67-A|FITC-H=Ki67-H|PE-A=TCRb-A|PE-H=TCRb-H", "FITC-A|PE-A"),
        ("CD3|CD3_asinh|Ki67_asinh_aligned|Ki67", "CD3|Ki67"),
        ("FL2-H=CD8|FL2-A=CD4", "FL2-H|FL2-A"),
        ("UV1 (375)-A|B14-A|YG3 (605)-A|NewDye 12-A|BV421-A=CD4|PE-A=NA", "BV421-A"),
        ("FITC-A|PE-A|NewDye-A|APC-A", "FITC-A|PE-A|NewDye-A|APC-A"),
        ("Near IR-A|Y585-A|BYG584-A|BV421-A=CD4", "BV421-A"),
        ("Ki67 FITC-A|TCRb PE-A|APC-A=CD4|BV510-A=Zombie", "Ki67 FITC-A|TCRb PE-A|APC-A"),
        ("FITC-A=Ki67|FITC-W=Ki67 W|FITC-A-Compensated=Ki67", "FITC-A-Compensated"),
        ("Eu151Di=CD123_beads|Ce140Di=Beads", "Eu151Di"),
        ("GFP-A|PE-A|FL3-A=PerCP-A", "GFP-A|PE-A|FL3-A"),
        ("Tl205Di=205Tl|Hg202Di|Nd142Di=142Nd|Nd145Di=CD4", "Nd145Di"),
    ],
)
def test_each_stained_detector_is_used_once(names, expected):
    described = columns(*names.split("|"))
    used = default_markers(described)
    assert [column.channel for column in described if column.name in used] == expected.split("|")
    assert all(column.reason for column in described if column.name not in used)


def test_names_that_may_mean_one_marker():
    for pair in (
        "CD8 CD8a",
        "CD3 CD3ε",
        "CCR7 CD197",
        "CD196_CCR6 CCR6",
        "TCRgd TCR-γδ",
        "IFNg IFN-gamma",
        "B220 CD45R",
    ):
        assert look_alike(*pair.split()), pair
    for pair in ("CD45 CD45RA", "CD45RA CD45RO", "CD11b CD11c", "CD4 CD45", "CD3_CD19 CD19", "IgG IgGa", "pS6 pErk"):
        assert not look_alike(*pair.split()), pair


PIECES = st.sampled_from(["", "CD3", "FITC", "142Nd", "-A", "-H", " Log", "_asinh", "*", "___", "(", " ", "FL1", "é"])


@given(st.lists(st.tuples(*[st.lists(PIECES, max_size=4).map("".join)] * 2), min_size=1, max_size=6))
def test_any_names_give_each_column_a_name_of_its_own(names):
    described = describe_columns(*zip(*names, strict=True))
    assert len({simple(column.name) for column in described}) == len(names)
