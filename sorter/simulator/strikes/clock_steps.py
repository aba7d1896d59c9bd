"""Steps the daemon's wall clock and puts it right again, and sees what that did to its dates."""

import time
from collections import Counter
from collections.abc import Generator, Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path

from sorter.core.units import SECOND
from sorter.records import queries
from sorter.records.holdings import holdings
from sorter.records.rows import select
from sorter.records.schema import FILE_NAME, reading
from sorter.records.tallies import summaries
from sorter.simulator.strikes.scene import Act, Scene, Status, Steps, Strike, until

STEP_S = 9 * 3600  # more than a white reference lasts, by default
AGE_SLACK_S = 60


def _stepped(seconds: int, scene: Scene, strike: Strike) -> Steps:
    """One lot begins before each step, and ends after it."""
    assert scene.clock
    status = yield from until(lambda: scene.status)
    yield from scene.asked("lot-start")
    since_ns, ages = time.time_ns() - 60 * SECOND, _ages_s(status)
    files = [each.path for each in holdings(scene.state) if each.to_ns > since_ns]
    with strike.lasting(), scene.clock.wrong_by(seconds):
        yield from scene.items_fed()
        status = yield from _told(scene, seconds)
        yield from scene.asked("lot-start")
    strike.failures += [
        f"the references of {name} aged by {age_s - ages[name]:.0f} s"
        for name, age_s in _ages_s(status).items()
        if name in ages and not -ages[name] - 1 <= age_s - ages[name] <= AGE_SLACK_S
    ]
    yield from _told(scene, 0)
    yield from scene.asked("lot-end")
    strike.failures += [f"{path} was deleted" for path in files if not path.exists()]


def _told(scene: Scene, seconds: int) -> Generator[None, None, Status]:
    """A status that shows the clock to be that far out."""

    def out_s() -> float:
        return float(scene.status["time_ns"] - time.time_ns()) / SECOND

    yield from until(lambda: scene.status and abs(out_s() - seconds) < AGE_SLACK_S)
    return scene.status


def _ages_s(status: Status) -> dict[str, float]:
    held = {name: each["references"] or {} for name, each in status["devices"].items()}
    now_s = status["time_ns"] / SECOND
    return {name: now_s - each["white_s"] for name, each in held.items() if each.get("white_s")}


def disorder(state: Path) -> Iterator[str]:
    with reading(state / FILE_NAME) as database:
        rows = [*select(database, "ORDER BY place")]
        if any(
            (a.run, a.number) >= (b.run, b.number) or a.record.now > b.record.now
            for a, b in pairwise(rows)
        ):
            yield "the journal's items are out of order"
        counted = Counter(row.record.lot for row in rows)
        for lot in queries.lots(database, "WHERE ended_ns NOT NULL"):
            if lot.id not in counted:
                continue
            if (lot.ended_ns or 0) < lot.started_ns:
                yield f"lot {lot.name} ended before it began"
            if summaries(database, [lot.id])[lot.id].exits.total() < counted[lot.id] - sum(
                bool(row.completes) for row in rows
            ):
                yield f"the totals of lot {lot.name} lack some of its items"


ACTS: dict[str, Act] = {
    "clock-forward": partial(_stepped, STEP_S),
    "clock-back": partial(_stepped, -STEP_S),
}
