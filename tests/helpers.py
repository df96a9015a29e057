"""Independent, literal versions of what the package computes, and builders of test files."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from gpucyto.preprocess import reading
from gpucyto.preprocess.infer import Reading

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared" / "data"
needs_real_data = pytest.mark.skipif(not SHARED.is_dir(), reason="needs real data in ../shared/data")
COMMAND = [sys.executable, "-m", "gpucyto"]


def cli(*arguments, ok=True, **options):
    done = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options)
    assert "Traceback" not in done.stderr, done.stderr
    assert (done.returncode == 0) == ok, done.stderr
    return done


def open_batch(samples, **options):
    return reading.open_batch(samples, Reading(**options))


def contract(a, b, metric="manhattan"):
    """A running float32 sum adds in marker order."""
    with np.errstate(over="ignore"):
        gaps = np.asarray(a, np.float32)[:, None] - np.asarray(b, np.float32)
        sums = np.cumsum(np.abs(gaps) if metric == "manhattan" else gaps * gaps, axis=2, dtype=np.float32)[..., -1]
    return sums if metric == "manhattan" else np.sqrt(sums)


def same_partition(first, second):
    return len(set(first)) == len(set(second)) == len(set(zip(first, second, strict=True)))


def blobs(centers, sizes, seed=0, sd=0.3):
    """Gaussian populations, and the index of each event's centre."""
    labels = np.repeat(np.arange(len(centers)), sizes)
    means = np.asarray(centers, float)[labels]
    return means + np.random.default_rng(seed).normal(size=means.shape) * sd, labels


def pairs(result):
    return {(match.a, match.b) for match in result.matches}


def folder_contents(folder):
    """Every file but run.json, which holds times. The report holds the folder's name."""
    paths = (path for path in folder.rglob("*") if path.is_file() and path.name != "run.json")
    name = re.compile(rb'(?:<title>|<h1>)[^<]*|(?<={"name":")[^"]*(?=","key")')
    return {
        path.relative_to(folder): name.sub(b"", path.read_bytes()) if path.suffix == ".html" else path.read_bytes()
        for path in paths
    }


def fcs_bytes(columns, keywords=(), *, version="FCS3.0", delimiter="/", big_endian=False, widths=None, shift=(0,) * 4):
    """An FCS file of {channel: array}, written without the package.

    `widths` are in bytes. `shift` falsifies the DATA offsets: HEADER start and end, then TEXT start and end.
    A keyword set to None is left out.
    """
    arrays = [np.asarray(values) for values in columns.values()]
    widths = widths or [array.itemsize for array in arrays]
    cells = [a.astype(a.dtype.newbyteorder("<")).view(np.uint8).reshape(len(a), -1) for a in arrays]
    cells = [cell[:, :width][:, :: -1 if big_endian else 1] for cell, width in zip(cells, widths, strict=True)]
    data = np.hstack(cells).tobytes()
    text = {"$PAR": len(arrays), "$TOT": len(arrays[0]), "$MODE": "L", "$NEXTDATA": 0}
    text["$BYTEORD"] = "4,3,2,1" if big_endian else "1,2,3,4"
    text["$DATATYPE"] = {"f4": "F", "f8": "D"}.get(arrays[0].dtype.str[1:], "I")
    for number, (name, width) in enumerate(zip(columns, widths, strict=True), 1):
        top = 2 ** (8 * width) if text["$DATATYPE"] == "I" else 262144
        text |= {f"$P{number}N": name, f"$P{number}B": 8 * width, f"$P{number}R": top, f"$P{number}E": "0,0"}
    start, end = 4096, 4096 + len(data) - 1
    text |= {"$BEGINDATA": start + shift[2], "$ENDDATA": end + shift[3], **dict(keywords)}
    words = [str(word) for pair in text.items() if pair[1] is not None for word in pair]
    encoded = (
        "".join(delimiter + word.replace(delimiter, 2 * delimiter) for word in words).encode() + delimiter.encode()
    )
    offsets = (58, 57 + len(encoded), start + shift[0], end + shift[1], 0, 0)
    return (f"{version}    {''.join(f'{offset:8}' for offset in offsets)}".encode() + encoded).ljust(start) + data


def write_markers(path, markers, keywords=(), *, values=None, events=300, seed=0):
    """A float FCS file of {channel: marker}. Each marker's values depend on its name, not on its place."""
    columns = {}
    for at, (channel, marker) in enumerate(markers.items()):
        rng = np.random.default_rng([seed, *(marker or channel).split("_")[-1].encode()])
        columns[channel] = np.float32(rng.lognormal(4, 2, events) if values is None else values[:, at])
    names = {f"$P{number}S": marker or None for number, marker in enumerate(markers.values(), 1)}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(fcs_bytes(columns, names | dict(keywords)))
    return path
