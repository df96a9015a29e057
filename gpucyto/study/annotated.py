"""A run in an AnnData. `uns` holds its tables, and `obs` has the last word: users filter, rename and correct it."""

import io
import tempfile
import zipfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpucyto.engine.arrays import Array
from gpucyto.errors import InputError
from gpucyto.io.design import read_design
from gpucyto.populations.hierarchy import Grouping
from gpucyto.preprocess.annotated import design_in_obs, on_representation, samples_of
from gpucyto.preprocess.infer import Reading
from gpucyto.preprocess.reading import open_later
from gpucyto.runtime.job import Job, RunOptions
from gpucyto.stats.summary import Statistics
from gpucyto.study.folder import TREE_FILE, read_sample_tables, read_tables, write_core_tables
from gpucyto.study.labelling import label_as_given, summarise
from gpucyto.study.renaming import with_groups
from gpucyto.study.run import Run

MAX_BYTES = 1 << 32


def packed_run(run: Run) -> Array:
    """The tree and tables of a run folder as a zip archive, which an .h5ad file can hold whatever the names."""
    archive = io.BytesIO()
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(archive, "w") as files:
        write_core_tables(run, Path(folder))
        for path in sorted(Path(folder).iterdir()):
            files.write(path, path.name)
    return np.frombuffer(archive.getvalue(), np.uint8)


def run_in_anndata(adata: Any, key: str | None) -> Run:
    """The stored tables serve while they are true of the events. Otherwise the statistics are made again."""
    key = _key_of_run(adata, key)
    about = adata.uns[key]
    run = _unpacked(about["run"])
    sample_key = about.get("sample_key")
    for column in filter(None, (key, sample_key)):
        if column not in adata.obs:
            raise InputError(f'The run in uns["{key}"] needs obs["{column}"], which has been removed.')
    samples = adata.obs[sample_key].astype(str).to_numpy() if sample_key else np.full(adata.n_obs, "all")
    rows = adata.obs.groupby(samples).indices
    design = _design_now(adata, key, run.design, list(rows))

    is_matched = "members" in about  # its column holds populations, and not nodes
    named = adata.obs.get(key if is_matched else f"{key}_population")
    nodes = None if is_matched else adata.obs[key].astype(float).fillna(0).to_numpy(np.int32)
    groups = run.grouping
    if named is not None:
        codes, names = pd.factorize(named.astype(object).map(str, na_action="ignore"))
        groups = None if nodes is None else _groups_of_nodes(nodes, codes, names, run.grouping)
        if groups is None:
            batch, job, order = _reopened(adata, about, run, codes >= 0)
            return label_as_given(
                batch, [codes[own] + 1 for own in order], list(names), _rows(design, batch.names), job
            )
    assert nodes is not None

    names = [name for name in run.samples if name in rows]
    counts = [np.bincount(nodes[rows[name]], minlength=run.k + 1)[1:] for name in names]
    if len(names) == len(rows) and np.array_equal(counts, run.counts[names].T):
        stored = replace(_of_samples(run, names), design=_rows(design, names))
        stored = replace(stored, nodes_of_events=[nodes[rows[name]] for name in names])
        regrouped, lacking = with_groups(stored, groups)
        if not lacking:
            return regrouped
    batch, job, order = _reopened(adata, about, run, nodes > 0)
    return summarise(batch, run.model, [nodes[own] for own in order], run.k, groups, _rows(design, batch.names), job)


def _key_of_run(adata: Any, key: str | None) -> str:
    keys = [
        name for name, about in adata.uns.items() if isinstance(about, Mapping) and {"run", "samples"} <= set(about)
    ]
    if key is None and len(keys) > 1:
        raise InputError(
            f"The AnnData has several runs: {', '.join(keys)}. Choose one with gc.load_run(adata, key=...)."
        )
    if not keys or key not in (None, *keys):
        where = f' in uns["{key}"]' if key else ""
        raise InputError(f"The AnnData has no run{where}. Make one with gc.tl.spade or gc.tl.match.")
    return key or str(keys[0])


def _unpacked(packed: Array) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        try:
            files = zipfile.ZipFile(io.BytesIO(np.asarray(packed, np.uint8).tobytes()))
            if sum(member.file_size for member in files.infolist()) > MAX_BYTES:
                raise zipfile.BadZipFile("it unpacks to more than 4 GB")
            files.extractall(folder)
        except zipfile.BadZipFile as error:
            raise InputError(f"The run in the AnnData is damaged: {error}.") from None
        samples = list(read_sample_tables(Path(folder)).diagnostics.index)
        return read_tables(Path(folder), samples, has_tree=TREE_FILE in files.namelist())


def _design_now(adata: Any, key: str, stored: pd.DataFrame | None, samples: list[str]) -> pd.DataFrame | None:
    """The columns of obs, and those of the run's design that obs lacks."""
    sample_key = adata.uns[key].get("sample_key")
    obs = adata.obs.drop(columns=[key, f"{key}_population"], errors="ignore")
    table = design_in_obs(obs, sample_key) if sample_key else None
    now = None if table is None else read_design(table, dict.fromkeys(samples))
    if stored is None:
        return now
    stored = stored.drop(columns=[name for name in obs if name != "reference"], errors="ignore")
    stored = stored.reindex(pd.Index(samples, name="file"), fill_value="")
    return stored if now is None else stored.join(now.drop(columns="reference"))


def _rows(design: pd.DataFrame | None, samples: Any) -> pd.DataFrame | None:
    if design is None:
        return None
    rows = design.loc[list(samples)]
    return rows.assign(reference=rows["reference"].where(rows["reference"].isin(samples), ""))


def _groups_of_nodes(nodes: Array, codes: Array, names: pd.Index, stored: Grouping | None) -> Grouping | None:
    """None if the events of some node have different populations."""
    of_nodes = np.full(nodes.max() + 1, -1)
    of_nodes[nodes] = codes
    if not np.array_equal(of_nodes[nodes], codes) or of_nodes[0] >= 0 or not len(names):
        return None
    grouped = np.flatnonzero(of_nodes >= 0)
    groups = pd.Series(names[of_nodes[grouped]], grouped)
    if stored and groups.index.isin(stored.groups.index).all():
        new_names = groups.groupby(stored.groups[grouped].to_numpy()).unique()
        if (new_names.map(len) == 1).all():
            return stored.renamed({old: new[0] for old, new in new_names.items()})
    return Grouping.flat(groups)


def _of_samples(run: Run, samples: list[str]) -> Run:
    def rows(table: Any) -> Any:
        return None if table is None else table[table["sample"].isin(samples)].reset_index(drop=True)

    return replace(
        run,
        node_statistics=Statistics.of(rows(run.nodes), len(samples)),
        diagnostics=run.diagnostics.loc[samples],
        level_values=rows(run.level_values),
        cells=rows(run.cells),
        distributions=rows(run.distributions),
    )


def _reopened(adata: Any, about: Mapping[str, Any], run: Run, is_labelled: Array) -> tuple[Any, Job, list[Array]]:
    """The batch of the labelled events, a job to read it in, and each of its samples' rows."""
    labelled = adata[is_labelled]
    samples, rows = samples_of(labelled, about.get("sample_key"), about.get("layer"))
    recipe = replace(run.recipe, gate=None)
    if "use_rep" in about:
        recipe = replace(recipe, markers=tuple(run.signalling_markers))
    batch = open_later(samples, recipe, Reading())
    if "use_rep" in about:
        batch = on_representation(batch, labelled, about["use_rep"], rows)
    by_sample = np.split(np.flatnonzero(is_labelled)[rows], np.cumsum(batch.sizes)[:-1])
    return batch, Job(RunOptions(), batch), by_sample
