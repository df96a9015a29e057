"""Finding populations for samples that have no labels. Two markers are clustered by DBM, sample by sample."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from gpucyto.engine.arrays import Array
from gpucyto.engine.select import get_backend
from gpucyto.io.spool import Spool, in_memory
from gpucyto.preprocess.recipe import Batch, Values
from gpucyto.qfmatch.settings import MatchSettings
from gpucyto.qfmatch.steps.shared import Offer, SharedPopulations, find_shared, make_offer
from gpucyto.runtime.job import Job
from gpucyto.spade.steps.settings import Settings

DBM_MARKERS = 2


@dataclass(frozen=True)
class MakeOffer:
    """The task of drawing the cells of one sample from which the batch's populations are found."""

    settings: Settings
    backend: str
    batch_events: int

    def __call__(self, sample: Values) -> Offer:
        return make_offer(sample, self.settings, get_backend(self.backend), self.batch_events)


def shared_in_batch(batch: Batch, settings: MatchSettings, job: Job) -> list[SharedPopulations]:
    """For each sample, from one read of it. Every sample has events."""
    spool = Spool()
    task = MakeOffer(settings.for_spade, job.backend, batch.expected_events)
    offers = {at: spool.keep(offer) for at, offer in job.map("Sampling", task, batch.inputs, checkpoint=Offer)}
    with job.stage("Finding populations"):
        return _find([offers[at] for at in sorted(offers)], batch.recipe.markers, settings, job.host_backend)


def shared_in_memory(
    samples: Sequence[Array], markers: Sequence[str], settings: MatchSettings, backend: str
) -> list[SharedPopulations]:
    offer = partial(make_offer, settings=settings.for_spade, engine=get_backend(backend))
    offers = [in_memory(offer(points, batch_events=sum(map(len, samples)))) for points in samples]
    return _find(offers, markers, settings, backend)


def _find(
    offers: Sequence[Callable[[], Offer]], markers: Sequence[str], settings: MatchSettings, backend: str
) -> list[SharedPopulations]:
    return find_shared(offers, markers, settings.for_spade, get_backend(backend), aligns=not settings.as_published)
