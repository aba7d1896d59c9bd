"""Weighs what a hand check found in each bin by what the journal sent there."""

import sqlite3
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from sorter.core.errors import BadInputError, mistake
from sorter.core.reasons import Reason
from sorter.records import journal, queries
from sorter.records.checks.checks import AUDIT
from sorter.records.checks.shares import Bin, in_words, purity, share_in
from sorter.records.checks.spelling import require_name
from sorter.records.entries import Change
from sorter.records.reports.local_time import worded
from sorter.records.reports.selection import Selection
from sorter.records.schema import reading
from sorter.records.summary import END_OF_TIME, Ending
from sorter.records.tallies import summaries

OTHER = "other"  # what is of no grade, such as wood or leaves
Found = Mapping[str, Mapping[str, int]]  # by exit, then by true grade


class Sorted(NamedTuple):
    """What the journal says of the items that are audited."""

    selection: Selection
    lots: list[int]
    from_ns: int
    to_ns: int
    sent: dict[str, int]  # by exit
    unknown: int
    exit_of: dict[str, str]  # by grade
    good: list[str]
    overflowed: Mapping[tuple[str, str], int] = {}  # by grade and exit
    failsafe: str = ""

    def homes(self, grade: str) -> list[str]:
        """Its exit, and any spare bin that it overflowed into. In another's it is out of place."""
        taken = {self.failsafe, *self.exit_of.values()}
        spares = [exit_ for own, exit_ in self.overflowed if own == grade and exit_ not in taken]
        return [self.exit_of[grade], *spares]

    @property
    def kinds(self) -> list[str]:
        return [*dict.fromkeys([*self.exit_of, OTHER])]


def sorted_in(database: sqlite3.Connection, selection: Selection) -> Sorted:
    by_lot = summaries(database, *selection[:3])
    sent, recipes = Counter[str | None](), set[tuple[str, ...]]()
    overflowed = Counter[tuple[str, str]]()
    for summary in by_lot.values():
        recipes |= summary.recipes.keys()
        for fields, count in summary.endings.items():
            sent[(ending := Ending(*fields)).went] += count
            if ending.reason == Reason.OVERFLOW and ending.grade and ending.went:
                overflowed[ending.grade, ending.went] += count
    if not sent:
        raise BadInputError(f"{selection.title}: the journal has no items of it")
    from_ns = min(summary.from_ns for summary in by_lot.values())
    to_ns = max(summary.to_ns for summary in by_lot.values())
    (run,) = queries.runs(database, "AND run <= ? ORDER BY run DESC LIMIT 1", (to_ns,)) or (
        queries.runs(database, "ORDER BY run LIMIT 1")
    )
    exits, routes = run.record.exits, dict[str, tuple[int, bool]]()
    for recipe, *models in sorted(recipes):
        if not (product := queries.product_of(database, recipe, models)):
            raise BadInputError(f"{selection.title}: the journal has lost its recipe {recipe}")
        for grade in product.plan.grades:
            route = grade.exit, grade.name in product.plan.rejects
            if routes.setdefault(grade.name, route) != route or grade.exit >= len(exits):
                raise BadInputError(
                    f"{selection.title}: its recipes differ on where {grade.name!r} belongs; "
                    "audit each part by itself, with --from and --to"
                )
    counts = dict.fromkeys(exits, 0) | {name: n for name, n in sent.items() if name is not None}
    exit_of = {name: exits[number] for name, (number, _) in routes.items()}
    good = [name for name, (_, reject) in routes.items() if not reject]
    about = selection, sorted(by_lot), from_ns, to_ns
    return Sorted(*about, counts, sent[None], exit_of, good, overflowed, run.record.failsafe)


def audited(told: Sorted, found: Found, whole: Collection[str] = ()) -> dict[str, Any]:
    """`whole` are the exits of which every item was counted, whatever the journal sent there."""
    whole = {require_name("audit", "--whole", name, told.sent) for name in whole}
    if mistakes := list(_impossible(told, found, whole)):
        raise BadInputError(*mistakes)
    bins = {}
    for name, sent in told.sent.items():
        checked = sum((counts := found.get(name, {})).values())
        bins[name] = Bin(checked if name in whole else max(sent, checked), counts)
    items = sum(told.sent.values()) + told.unknown
    unplaced = max(items - sum(each.size for each in bins.values()), 0)
    exits = []
    for name, each in bins.items():
        own = [grade for grade in told.exit_of if name in told.homes(grade)]
        fullest = each._replace(size=each.size + unplaced * (name not in whole))
        pure = purity(fullest, own) if own and each.size else None
        counted = {"sent": told.sent[name], "checked": each.checked, "found": dict(each.found)}
        exits.append({"exit": name, **counted, "whole": name in whole, "purity": pure})
    grades = [
        {"grade": grade, "exit": exit_}
        | {"recovery": share_in(bins, [grade], told.homes(grade), unplaced)}
        for grade, exit_ in told.exit_of.items()
    ]
    waste = bins.keys() - {name for grade in told.good for name in told.homes(grade)}
    lost = share_in(bins, told.good, sorted(waste), unplaced) if told.good else None
    checked = sum(each.checked for each in bins.values())
    return {
        "name": told.selection.title,
        "summary": f"{checked} of {items} items checked; good product lost: {in_words(lost)}",
        "lots": told.lots,
        "from_ns": told.from_ns,
        "to_ns": told.to_ns,
        "exits": exits,
        "grades": grades,
        "good_lost": lost,
        "notes": list(_notes(told, bins, whole, unplaced)),
    }


def record_audit(path: Path, told: Sorted, result: dict[str, Any], who: str) -> str:
    """Says which earlier audit it replaces, if any."""
    lots, from_ns, to_ns, _ = told.selection
    span = f"{from_ns}..{'' if to_ns == END_OF_TIME else to_ns}"
    subject = str(lots[0]) if lots else span
    with reading(path) as database:
        earlier = [*queries.changes(database, "WHERE kind = ? AND subject = ?", (AUDIT, subject))]
    journal.note(path, Change(who, AUDIT, subject, result))
    return "".join(f"replaces the audit by {c.who} at {worded(t)}" for t, c in earlier[-1:])


def _impossible(told: Sorted, found: Found, whole: Collection[str]) -> Iterator[str]:
    if not any(any(counts.values()) for counts in found.values()):
        yield "audit: nothing was counted"
    for name in whole:
        if name not in found:
            yield mistake("audit", "--whole", name, "has no counts; give 0 for an empty bin")
    for name, counts in found.items():
        sent, checked = told.sent[name], sum(counts.values())
        if checked > sent + told.unknown and name not in whole:
            allowed = (
                f"the journal sent {sent} there in {told.selection.title}. Is that the right one, "
                "and was the bin empty before it? If so, count all of the bin and give --whole"
            )
            yield mistake("audit", f"items counted in {name!r}", checked, allowed)


def _notes(
    told: Sorted, bins: Mapping[str, Bin], whole: Collection[str], unplaced: int
) -> Iterator[str]:
    for name, each in bins.items():
        sent = told.sent[name]
        if each.size != sent:
            yield f"{name} is taken to hold the {each.size} that were counted, not {sent}"
        elif sent and not each.checked:
            yield (
                f"{name} was not checked: its {sent} items could be of any grade, so recovery "
                "and good product lost have only bounds"
            )
        elif not sent and name == next(iter(bins)) and name not in whole:
            yield f"{name} is taken to be empty, though what a jet misses would land there"
    for (grade, name), count in sorted(told.overflowed.items()):
        counts_as = "in place" if name in told.homes(grade) else "out of place"
        yield f"{count} items graded {grade} overflowed to {name}, where they count as {counts_as}"
    if unplaced:
        yield f"{unplaced} items are in no known bin; the intervals allow for any grade and exit"
