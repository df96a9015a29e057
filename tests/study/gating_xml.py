"""Builders of small FlowJo workspaces and Gating-ML files."""

NAMESPACES = " ".join(
    f'xmlns:{prefix}="http://www.isac-net.org/std/Gating-ML/v2.0/{name}"'
    for prefix, name in {"gating": "gating", "transforms": "transformations", "data-type": "datatypes"}.items()
)


def tag(kind, /, *children, **attributes):
    """A keyword such as `g_parent_id` or `d_name` is an attribute in the namespace of that letter."""
    prefixes = {"g_": "gating:", "d_": "data-type:", "t_": "transforms:"}
    written = "".join(
        f' {prefixes.get(key[:2], key[:2])}{key[2:]}="{value}"'
        for key, value in attributes.items()
        if value is not None
    )
    written = written.replace("compensation_ref", "compensation-ref").replace(
        "transformation_ref", "transformation-ref"
    )
    return f"<{kind}{written}>{''.join(children)}</{kind}>"


def channel(name):
    return tag("data-type:fcs-dimension", d_name=name)


def axis(name, low=None, high=None, matrix=None, scale=None):
    references = {"g_compensation_ref": matrix, "g_transformation_ref": scale}
    return tag("gating:dimension", channel(name), g_min=low, g_max=high, **references)


def values(kind, cell, numbers):
    return tag(f"gating:{kind}", *(tag(f"gating:{cell}", d_value=number) for number in numbers))


def vertices(points):
    return "".join(values("vertex", "coordinate", point) for point in points)


def gating_ml(*parts):
    return f"<gating:Gating-ML {NAMESPACES}>{''.join(parts)}</gating:Gating-ML>"


def gate(kind, name, *parts, parent=None):
    return tag(f"gating:{kind}", *parts, g_id=name, g_parent_id=parent)


def joined(sign, name, *operands, note=""):
    references = (tag("gating:gateReference", g_ref=operand) for operand in operands)
    return gate("BooleanGate", name, note, tag(f"gating:{sign}", *references))


def population(name, shape, kind="RectangleGate", children="", inside=1):
    drawn = tag("Gate", tag(f"gating:{kind}", shape, eventsInside=inside), g_id="ID1")
    return tag("Population", drawn, tag("Subpopulations", children), name=name, owningGroup="")


def scale(name, kind="linear", gain=None, **settings):
    settings = {f"t_{key}": value for key, value in settings.items()}
    return tag(f"transforms:{kind}", tag("data-type:parameter", d_name=name), gain=gain, **settings)


def matrix(rows, detectors=("FITC-A", "PE-A"), **attributes):
    dyes = detectors[: len(rows)]
    spills = (
        tag(
            "transforms:spillover",
            *(
                tag("transforms:coefficient", d_parameter=name, t_value=cell)
                for name, cell in zip(detectors, row, strict=True)
            ),
            d_parameter=dye,
        )
        for dye, row in zip(dyes, rows, strict=True)
    )
    listed = tag("data-type:parameters", *(tag("data-type:parameter", d_name=dye) for dye in dyes))
    return tag("transforms:spilloverMatrix", listed, *spills, prefix="Comp-", suffix="", name="Mine", **attributes)


def sample(uri, populations, scales="", spill="", name=None, keywords=()):
    return tag(
        "Sample",
        tag("DataSet", uri=f"file:/C:/Secret%20study/{uri}"),
        spill,
        tag("Transformations", scales),
        tag("Keywords", *(tag("Keyword", name=key, value=value) for key, value in dict(keywords).items())),
        tag("SampleNode", tag("Subpopulations", populations), name=name or uri.rpartition("/")[2], sampleID=uri),
    )


def workspace(*samples):
    return f'<Workspace flowJoVersion="10.8" {NAMESPACES}><Groups/>{tag("SampleList", *samples)}</Workspace>'
