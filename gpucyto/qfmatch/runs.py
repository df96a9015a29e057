"""From matched clusters to a run, and its folder."""

from dataclasses import fields

import pandas as pd

from gpucyto.io.tables import write_table
from gpucyto.preprocess.recipe import Batch
from gpucyto.qfmatch.template import Matched, Template
from gpucyto.runtime.job import Job
from gpucyto.spade.fit import Fitted
from gpucyto.study.labelling import Annotations, label_as_given
from gpucyto.study.output import finish_run


def finish_template(
    batch: Batch, matched: Matched, fitted: Fitted | None, design: pd.DataFrame | None, job: Job
) -> Template:
    """Summarise the populations, and fill the job's folder if it has one."""
    if fitted:
        run = fitted.labelled(Annotations(design, "auto"), job)
    else:
        run = label_as_given(batch, matched.codes, matched.populations.names.tolist(), design, job)
    run = finish_run(run, fitted.batch if fitted else batch, job)
    if job.out and run.groups is not None:
        from gpucyto.qfmatch.output import write_matched  # Matplotlib takes a second to import

        write_table(job.out / "clusters.csv", run.groups.rename("population").rename_axis("cluster").reset_index())
        write_matched(matched, job.out, job.options.figures)
    return Template(**{each.name: getattr(run, each.name) for each in fields(run)}, matched=matched)
