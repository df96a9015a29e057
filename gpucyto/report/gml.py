"""The tree as GML, for Cytoscape, igraph and NetworkX."""

import re
from pathlib import Path

from gpucyto.io.files import write_text
from gpucyto.workflows.result import SpadeResult


def write_gml(result: SpadeResult, path: Path) -> None:
    """Node ids are the node numbers. GML keys are letters and digits, so the graph lists each key's marker."""
    keys = [f"center{re.sub('[^A-Za-z0-9]', '', name)}" for name in result.markers]
    keys = [key if keys.count(key) == 1 else f"{key}x{at}" for at, key in enumerate(keys, 1)]
    lines = ["directed 0", *(f'{key} "{_escaped(name)}"' for key, name in zip(keys, result.markers, strict=True))]
    for node, count in result.counts.sum(axis=1).items():
        (x, y), center = 40 * result.model.positions[node - 1], result.centers[node - 1]
        values = " ".join(f"{key} {value:.6f}" for key, value in zip(keys, center, strict=True))
        lines.append(f'node [ id {node} label "{node}" count {count} {values} graphics [ x {x:.1f} y {y:.1f} ] ]')
    for parent, child in result.edges:
        length = abs(result.centers[parent - 1] - result.centers[child - 1]).sum()
        lines.append(f"edge [ source {parent} target {child} weight {length:.6f} ]")
    write_text(path, "graph [\n" + "".join(f"  {line}\n" for line in lines) + "]\n")


def _escaped(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9 _.+-]", lambda character: f"&#{ord(character[0])};", name)
