"""Filling a run's folder."""

from gpucyto.preprocess.recipe import Batch
from gpucyto.runtime.job import Job
from gpucyto.study.folder import write_tables
from gpucyto.study.run import Run


def finish_run(run: Run, batch: Batch, job: Job) -> Run:
    """Fill the job's folder, if it has one."""
    if job.out:
        with job.stage("Tables and figures"):
            from gpucyto.study.plots import write_figures  # Matplotlib takes a second to import

            write_tables(run, job.out)
            write_figures(run, job.out, job.options.figures, batch.gate_view)
    return run
