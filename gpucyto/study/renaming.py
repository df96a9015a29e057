"""A finished run with other groups, from its tables alone."""

from dataclasses import replace

import pandas as pd

from gpucyto.study.run import Run


def with_groups(run: Run, groups: pd.Series | None) -> tuple[Run, list[str]]:
    """The run with these groups, and those of them that have only counts: a median cannot be made from medians."""
    if groups is None:
        return replace(run, groups=None, group_statistics=None), []
    model = run.model and replace(run.model, chosen_groups=groups)
    new = replace(run, model=model, groups=groups)
    has_events = run.counts.any(axis=1)

    def members(table: pd.Series) -> dict[str, frozenset[int]]:
        return {
            name: frozenset(nodes[has_events[nodes]]) for name, nodes in table.groupby(table, sort=False).groups.items()
        }

    known = {} if run.groups is None else {nodes: name for name, nodes in members(run.groups).items()}
    parts = []
    lacking = []
    for name, nodes in members(groups).items():
        if nodes in known and run.group_statistics is not None:
            part = run.group_statistics[run.group_statistics["group"] == known[nodes]]
        elif len(nodes) == 1:
            part = run.nodes[run.nodes["node"] == min(nodes)].rename(columns={"node": "group"})
        else:
            counts = new.group_counts.loc[name]
            part = pd.DataFrame({"sample": run.samples, "count": counts, "percent": 100 * counts / run.totals})
            lacking.append(name)
        parts.append(part.assign(group=name).reset_index(drop=True))
    columns = run.nodes.columns.map(lambda name: "group" if name == "node" else name)
    table = pd.concat(parts).sort_index(kind="stable").reindex(columns=columns).reset_index(drop=True)
    return replace(new, group_statistics=table), lacking
