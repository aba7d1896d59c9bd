"""Judges a shift test: known pieces that must all reach one exit."""

import sqlite3
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from sorter.core.errors import BadInputError, mistake
from sorter.core.reasons import Reason
from sorter.core.record import ItemRecord, Result
from sorter.records import journal, queries
from sorter.records.checks import batches
from sorter.records.checks.checks import SHIFT_TEST
from sorter.records.checks.spelling import require_name, spelt
from sorter.records.entries import Change, Lot
from sorter.records.queries import product_in_force
from sorter.records.schema import reading
from sorter.records.summary import went

# A rule sent the item to the fail-safe exit, as it should a foreign body. Any other is a fault.
BY_RULE = {Reason.UNKNOWN_OBJECT, Reason.LOW_CONFIDENCE}
MAX_NAMED = 100
_UNSEEN = " with no eye to confirm"
_EVIDENCE = {
    Result.LEFT: "left by {}",
    Result.FIRED: "fired at {}" + _UNSEEN,
    Result.PASSED: "passed to {}",
    Result.SENT: "sent to the PLC for {}",
    Result.MEASURED: "measured as {}",
    Result.UNKNOWN: "exit unknown",
}


class Expected(NamedTuple):
    kind: str  # exit or grade
    name: str


def expected(database: sqlite3.Connection, text: str) -> Expected | None:
    """None where the line has not yet run with its recipe, so that its names are not known."""
    run, product = queries.last_run(database), product_in_force(database)
    if not (run and product):
        return None
    exits = run.record.exits
    grades = {grade.name: exits[grade.exit] for grade in product.plan.grades}
    exit_, grade = spelt(text, exits), spelt(text, grades)
    if exit_ and grade and grades[grade] != exit_:
        allowed = f"is both an exit and a grade; write 'exit:{exit_}' or 'grade:{grade}'"
        raise BadInputError(mistake("shift-test", "--expect", text, allowed))
    kind, _, name = text.partition(":")
    if not (exit_ or grade) and kind in ("exit", "grade"):
        names = exits if kind == "exit" else grades
        return Expected(kind, require_name("shift-test", "--expect", name, names))
    if grade:
        return Expected("grade", grade)
    return Expected("exit", require_name("shift-test", "--expect", text, [*exits, *grades]))


def unjudged(database: sqlite3.Connection) -> Lot | None:
    """The latest test, open or not, if it has no result."""
    if batch := batches.last_batch(database, "test"):
        clause = "WHERE kind = ? AND subject = ?"
        if not any(queries.changes(database, clause, (SHIFT_TEST, str(batch.id)))):
            return batch
    return None


def record_result(path: Path, batch_id: int, who: str, cut_short: str = "") -> dict[str, Any]:
    """Of an ended batch. `cut_short` is a reason to fail, whatever its items did."""
    with reading(path) as database:
        (batch,) = queries.lots(database, "WHERE id = ?", (batch_id,))
        result = _judged(database, batch, [cut_short] * bool(cut_short))
    journal.note(path, Change(who, SHIFT_TEST, str(batch.id), result))
    return {"who": who} | result


def _judged(database: sqlite3.Connection, batch: Lot, whys: list[str]) -> dict[str, Any]:
    options, rows = batches.options_of(database, batch), batches.items_of(database, [batch.id])
    items, pieces = rows[batch.id], options.get("pieces")
    whys = [*whys, *batches.wrong_count(items, pieces), *batches.breaks_in(database, items)]
    try:  # as it was understood at the start, if it could be
        goal = Expected(*options["expect"]) if "expect" in options else None
        goal = goal or expected(database, batch.label)
    except BadInputError as error:
        goal, whys = None, [*whys, *error.mistakes]
    records = [row.record for row in items]
    wrong = [(r.item, why) for r in records if (why := _fault(r, goal or Expected("exit", "")))]
    named = wrong[:MAX_NAMED] if goal else []
    whys += [f"{len(wrong)} of {len(records)} items went wrong"] * bool(named)
    passed = not (whys or wrong)
    during, seen = batches.interrupted(database, batch), [row.time_ns for row in items]
    return {
        "name": batch.name,
        "summary": f"pass: {_evidence(records)}" if passed else f"FAIL: {'; '.join(whys)}",
        "lots": [batch.id, *([during.id] if during else [])],
        "from_ns": min([batch.started_ns, *seen]),
        "to_ns": max([batch.ended_ns or batch.started_ns, *seen]),
        "batch": batch.id,
        "expect": batch.label,
        "pieces": pieces,
        "seen": len(items),
        "passed": passed,
        "failures": [{"item": None, "why": why} for why in whys[: len(whys) - bool(named)]]
        + [{"item": item, "why": why} for item, why in named],
    }


def _fault(r: ItemRecord, goal: Expected) -> str:
    end = _EVIDENCE[r.result].format(went(r)).removesuffix(_UNSEEN)
    by_rule = r.reason in BY_RULE and goal == ("exit", r.ordered)
    by_overflow = r.reason is Reason.OVERFLOW and goal.kind == "grade"  # it proves no one exit
    if r.reason and not (by_rule or by_overflow):
        return f"{end}; {r.reason}: {r.reason.meaning}"
    if goal not in (("exit", r.ordered), ("grade", r.grade)):
        return f"{end}; the rule {r.rule!r} graded it {r.grade!r}"
    return "" if went(r) == r.ordered else f"{end}; it was ordered to {r.ordered}"


def _evidence(records: Sequence[ItemRecord]) -> str:
    ends = Counter(
        _EVIDENCE[r.result].format(went(r)) + " (by overflow)" * (r.reason is Reason.OVERFLOW)
        for r in records
    )
    return ", ".join(f"{count} {end}" for end, count in ends.items())
