"""The command align."""

import gpucyto as gc
from gpucyto.cli import options as o
from gpucyto.options import Default


def align(
    files: o.Files,
    out: o.Out,
    design: o.Design = None,
    markers: o.Markers = None,
    align: o.Align = Default.align,
    gate: o.Gate = None,
    gate_population: o.GatePopulation = None,
    figures: o.Figures = Default.figures,
    panel: o.Panel = None,
    transform: o.Transform = Default.transform,
    cofactor: o.Cofactor = None,
    compensation: o.Compensation = None,
    dataset: o.Dataset = None,
    backend: o.Backend = Default.backend,
) -> None:
    """Bring batches onto one scale, and write FCS copies for other tools."""
    reading = o.reading(panel, transform, cofactor, compensation, dataset, gate, gate_population)
    gc.align_samples(
        files,
        design=design,
        markers=o.listed(markers),
        align=align,
        backend=backend,
        progress=True,
        out=out,
        figures=figures,
        **reading,
    )
    print(f"The results are in {out}")
