"""From a job and what its slots held to the event that answers it."""

from collections.abc import Callable, Sequence

from sorter.core.commands import Infer
from sorter.core.events import Inferred
from sorter.core.outputs import Output
from sorter.core.reasons import Reason
from sorter.inference.model import Feed, Model, ModelFailedError
from sorter.inference.parts import judge_pixels, judge_tiles
from sorter.sensing.arrays import Pixels

Inputs = Sequence[Pixels | None]  # a crop, a spectrum, or one of each; None for one that is gone


def kind_of(digest: str, tile_px: int, pixels: bool) -> str:
    """One model can serve whole items and their parts, at very different costs."""
    return f"{digest} {tile_px} {pixels}"


def run_job(
    model: Model, job: Infer, inputs: Inputs, beat: Callable[[], None] = lambda: None
) -> Output | Reason:
    if (both := _sorted(inputs)) is None:
        return Reason.NO_READING
    photo, rows = both
    try:
        if job.tile_px and photo is not None:
            return judge_tiles(model, photo, job.tile_px, beat)
        if job.pixels and rows is not None:
            return judge_pixels(model, rows[0], rows[2:]) if len(rows) > 2 else Reason.NO_READING
        return model.judge_all([_feed(model, job, photo, rows)])[0]
    except ModelFailedError:
        return Reason.MODEL_FAILED


def run_jobs(
    model: Model, jobs: Sequence[Infer], inputs: Sequence[Inputs], beat: Callable[[], None]
) -> Sequence[Output | Reason]:
    """One job, or several whole items of one model as a batch."""
    pairs = list(zip(jobs, inputs, strict=True))
    if len(jobs) > 1:
        feeds = [_feed(model, job, *both) for job, own in pairs if (both := _sorted(own))]
        if len(feeds) == len(jobs):
            try:
                return model.judge_all(feeds)
            except ModelFailedError:
                beat()  # one bad item must not cost the others, so each is tried alone
    results = []
    for job, own in pairs:
        results.append(run_job(model, job, own, beat))
        beat()
    return results


def outcome(now: int, job: Infer, result: Output | Reason) -> Inferred:
    if isinstance(result, Reason):
        return Inferred(now, job.item, job.job, None, result)
    return Inferred(now, job.item, job.job, result)


def _sorted(inputs: Inputs) -> tuple[Pixels | None, Pixels | None] | None:
    """The photo; and the rows of wavelengths, mean and any pixels."""
    photo = rows = None
    for data in inputs:
        if data is None:
            return None
        if data.ndim == 3:
            photo = data
        else:
            rows = data
    return photo, rows


def _feed(model: Model, job: Infer, photo: Pixels | None, rows: Pixels | None) -> Feed:
    return model.feed(photo, None if rows is None else (rows[0], rows[1]), job.process)
