"""A tree as GML, for Cytoscape, igraph and NetworkX."""

import re
from pathlib import Path

import pandas as pd

from gpucyto.engine.arrays import Array
from gpucyto.io.files import write_text

POINTS_PER_EDGE = 40  # the size of the layout in a graph viewer


def write_gml(path: Path, centers: pd.DataFrame, nodes: pd.DataFrame, positions: Array, edges: pd.DataFrame) -> None:
    """`nodes` has each one's count and group, by its number from 1. `edges` has parent, child and support.

    GML keys are letters and digits, so the graph lists each key's marker.
    """
    keys = [f"center{re.sub('[^A-Za-z0-9]', '', name)}" for name in centers]
    keys = [key if keys.count(key) == 1 else f"{key}x{at}" for at, key in enumerate(keys, 1)]
    lines = ["directed 0"]
    lines += [f'{key} "{_escaped(name)}"' for key, name in zip(keys, centers, strict=True)]

    values = centers.to_numpy()
    for (node, count, group), center, position in zip(nodes.itertuples(), values, positions, strict=True):
        x, y = POINTS_PER_EDGE * position
        fields = " ".join(f"{key} {value:.6f}" for key, value in zip(keys, center, strict=True))
        if isinstance(group, str):
            fields += f' population "{_escaped(group)}"'
        lines.append(f'node [ id {node} label "{node}" count {count} {fields} graphics [ x {x:.1f} y {y:.1f} ] ]')
    for parent, child, support in edges.itertuples(index=False):
        length = abs(values[parent - 1] - values[child - 1]).sum()
        lines.append(f"edge [ source {parent} target {child} weight {length:.6f} support {support:.6f} ]")
    write_text(path, "graph [\n" + "".join(f"  {line}\n" for line in lines) + "]\n")


def _escaped(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9 _.+-]", lambda character: f"&#{ord(character[0])};", name)
