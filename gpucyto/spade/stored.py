"""A run wherever it is kept: in a result, in its folder, or in an AnnData."""

import io
import os
import tempfile
import zipfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gpucyto.engine.arrays import Array
from gpucyto.errors import InputError
from gpucyto.io.objects import is_anndata
from gpucyto.options import PathLike
from gpucyto.spade.folder import read_run, read_tables, write_core_tables
from gpucyto.spade.saved import MAX_BYTES, FittedTree
from gpucyto.spade.tables import SpadeTables

if TYPE_CHECKING:
    from anndata import AnnData

type Run = SpadeTables | PathLike | AnnData


def tables_of(run: Run, kind: type[FittedTree] = FittedTree, key: str = "spade") -> SpadeTables:
    """`kind` is the class of the model, and `key` the run's key in an AnnData."""
    if isinstance(run, SpadeTables):
        return run
    if isinstance(run, str | os.PathLike):
        return read_run(Path(run), kind)
    if not is_anndata(run):
        raise InputError(f"A run is a SpadeResult, its folder or an AnnData, not {type(run).__name__}.")
    if "run" not in run.uns.get(key, {}):
        raise InputError(
            f'The AnnData has no SPADE run in uns["{key}"]. Make one with gc.tl.spade, '
            "or open another with gc.load_run(adata, key=...)."
        )
    return _unpacked(run.uns[key]["run"], kind, _labels(run, key))


def packed_run(result: SpadeTables) -> Array:
    """The tree and tables of a run folder as a zip archive, which an .h5ad file can hold whatever the names."""
    archive = io.BytesIO()
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(archive, "w") as files:
        write_core_tables(result, Path(folder))
        for path in sorted(Path(folder).iterdir()):
            files.write(path, path.name)
    return np.frombuffer(archive.getvalue(), np.uint8)


def _unpacked(packed: Array, kind: type[FittedTree], labels: list[Array]) -> SpadeTables:
    with tempfile.TemporaryDirectory() as folder:
        try:
            files = zipfile.ZipFile(io.BytesIO(np.asarray(packed, np.uint8).tobytes()))
            if sum(member.file_size for member in files.infolist()) > MAX_BYTES:
                raise zipfile.BadZipFile("it unpacks to more than 4 GB")
            files.extractall(folder)
        except zipfile.BadZipFile as error:
            raise InputError(f"The run in the AnnData is damaged: {error}.") from None
        return read_tables(Path(folder), kind, lambda _: labels)


def _labels(adata: Any, key: str) -> list[Array]:
    """Of the events that it has now, by sample."""
    about = adata.uns[key]
    nodes = adata.obs[key].astype(float).fillna(0).to_numpy(np.int32)
    if "sample_key" not in about:
        return [nodes]
    rows = adata.obs.groupby(adata.obs[about["sample_key"]].astype(str).to_numpy()).indices
    return [nodes[rows.get(name, [])] for name in about["samples"]]
