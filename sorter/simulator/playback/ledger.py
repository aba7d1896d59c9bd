"""Sets each live record beside the recording's. A trace holds no other truth to judge by."""

from collections import Counter
from typing import Any

from sorter.core.line import Line
from sorter.core.reasons import Reason, amiss
from sorter.core.record import ItemRecord, Result
from sorter.simulator.playback.pairing import OF_THE_PC, SLOW, Pair
from sorter.simulator.referee import COUNTS

APART = "incomplete", "without_readings", "recovered", "beside_those", "as_a_bin_changed"
MISSED = {*SLOW, Reason.VERDICT_LATE}
SPOILING = {*MISSED, *OF_THE_PC, Reason.MODEL_FAILED}
MOST_SPOILED = 0.001
MOST_LISTED = 100


class Ledger:
    def __init__(self, line: Line) -> None:
        self.counts = Counter[str]()
        self._failsafe = line.exit_names[line.failsafe_exit]
        self._exits, self._recorded_exits = Counter[str](), Counter[str]()
        self._reasons = Counter[str]()
        self._changes: list[dict[str, Any]] = []
        self._examples: list[dict[str, Any]] = []

    def add(self, live: ItemRecord, pair: Pair) -> None:
        counts = self.counts
        counts["items"] += 1
        if pair.incomplete or not pair.taped:
            counts["incomplete"] += 1
            return
        was = pair.taped.record
        same = (live.recipe, live.models) == (was.recipe, was.models)
        self._exits[_end(live)] += 1
        self._recorded_exits[_end(was)] += 1
        self._reasons.update(filter(None, [live.reason]))
        counts["judged"] += live.rule is not None
        changed = live.ordered != was.ordered
        if apart := _apart(live, was, pair):
            counts[apart] += 1
        else:
            counts["changed"] += changed
            counts["spoiled"] += (spoiled := _spoiled(live, was, same))
            counts["missed_deadlines"] += spoiled and live.reason in MISSED
            if changed and len(self._changes) < MOST_LISTED:
                self._changes.append(_told(live, was))
        regraded = same and None not in (live.rule, was.rule) and live.grade != was.grade
        blown = same and changed and not apart and live.ordered != self._failsafe
        if regraded or blown or live.exit not in (None, live.ordered, was.exit, self._failsafe):
            counts["missorted"] += 1
            if len(self._examples) < MOST_LISTED:
                self._examples.append(_told(live, was))
        elif live.result is Result.UNKNOWN:
            counts["uncontrolled"] += 1
        else:
            counts["failsafe" if amiss(live.reason) else "as_decided"] += 1

    def report(self) -> dict[str, Any]:
        counts = self.counts
        fed = sum(counts[name] for name in COUNTS)
        wrong = counts["unaccounted"] + counts["missorted"] + counts["lost_records"]
        names = *COUNTS, "changed", "missed_deadlines", "spoiled", "lost_records", *APART, "judged"
        return {
            "items": counts["items"],
            "fed": fed,
            **{name: counts[name] for name in names},
            "clean": counts["judged"] > 0 and not wrong and counts["spoiled"] <= MOST_SPOILED * fed,
            "exits": dict(sorted(self._exits.items())),
            "recorded_exits": dict(sorted(self._recorded_exits.items())),
            "reasons": dict(self._reasons.most_common()),
            "changes": self._changes,
            "examples": self._examples,
        }


def _apart(live: ItemRecord, was: ItemRecord, pair: Pair) -> str:
    """Why it could not have gone as it did, whatever the recipe."""
    if pair.unheld and live.rule is None and live.reason is not was.reason:
        return "without_readings"
    if live.ordered == was.ordered:
        return ""
    if was.rule is None and was.reason in OF_THE_PC:
        return "recovered"
    # This PC's verdict came on the other side of a level switch's change.
    alike = live.grade and (live.grade, live.recipe) == (was.grade, was.recipe)
    reasons = {live.reason, was.reason}
    diverted = reasons & {Reason.OVERFLOW, Reason.CROWDED} and not reasons & SPOILING
    if pair.near_switching and alike and diverted:
        return "as_a_bin_changed"
    crowded = Reason.CROWDED in reasons
    return "beside_those" if crowded and pair.crowd.disturbed else ""


def _spoiled(live: ItemRecord, was: ItemRecord, same: bool) -> bool:
    """Whether the recording had a verdict through in time, and this PC has not."""
    if was.rule is None or was.reason in MISSED or live.reason is Reason.BYPASS:
        return False
    return live.reason in SPOILING or (same and live.rule is None)


def _end(record: ItemRecord) -> str:
    acted = record.result not in (Result.SENT, Result.MEASURED)
    return (record.exit if acted else record.ordered) or Result.UNKNOWN.value


def _told(live: ItemRecord, was: ItemRecord) -> dict[str, Any]:
    def fate(record: ItemRecord) -> dict[str, Any]:
        return {key: getattr(record, key) for key in ("ordered", "grade", "rule", "reason")}

    return {"item": was.item, "live_item": live.item, "before": fate(was), "after": fate(live)}
