"""A finished run with other groups, from its tables alone."""

from dataclasses import replace

import pandas as pd

from gpucyto.populations.hierarchy import Grouping
from gpucyto.study.run import Run


def with_groups(run: Run, grouping: Grouping | None) -> tuple[Run, list[str]]:
    """The run with these groups, and those of them that have only counts: a median cannot be made from medians."""
    if grouping is None:
        return replace(run, grouping=None, level_values=None), []
    new = replace(run, model=run.model and replace(run.model, chosen=grouping), grouping=grouping)
    with_events = frozenset(run.counts.index[run.counts.any(axis=1)])
    known = {with_events & set(nodes): name for name, nodes in run.grouping.members.items()} if run.grouping else {}
    parts = []
    lacking = []
    for name in (*grouping.leaves, *grouping.parents):
        nodes = with_events & set(grouping.members[name])
        if nodes in known and run.level_values is not None:
            part = run.level_values[run.level_values["group"] == known[nodes]]
        elif len(nodes) == 1:
            part = run.nodes[run.nodes["node"] == min(nodes)].rename(columns={"node": "group"})
        else:
            counts = new.level_counts.loc[name]
            part = pd.DataFrame({"sample": run.samples, "count": counts, "percent": 100 * counts / run.totals})
            lacking.append(name)
        parts.append(part.assign(group=name).reset_index(drop=True))
    columns = run.nodes.columns.map(lambda name: "group" if name == "node" else name)
    table = pd.concat(parts).sort_index(kind="stable").reindex(columns=columns).reset_index(drop=True)
    return replace(new, level_values=table), lacking
