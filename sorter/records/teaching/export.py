"""Makes a data set of the collected and relabelled items."""

import shlex
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from sorter.core.errors import BadInputError, mistake
from sorter.core.views import station_of
from sorter.records import journal, queries
from sorter.records.entries import Change, Lot
from sorter.records.kept import find_kept
from sorter.records.lots import plain
from sorter.records.reports.selection import lots_called
from sorter.records.rows import select
from sorter.records.schema import FILE_NAME, reading
from sorter.records.teaching import successor
from sorter.records.teaching.data_set import PAIRS, Example, Written, require_target, write_data_set
from sorter.records.teaching.inventory import STANDINGS, USABLE, standing, worded
from sorter.records.teaching.labels import Labels
from sorter.records.teaching.sources import collected
from sorter.sensing.labels import misspelt, unit_of
from sorter.sensing.tables import is_number

EXPORT = "teach-export"  # a kind of change
STRETCHES = 5  # as many as `train` has folds
MOST_IN_ONE = 0.8  # of a class; with more in one batch, the rest are too few to learn it from
PIXELS = 32  # of each item, for a model that judges pixels
_FLATTERED = (
    f"came mostly from one batch each, which is cut into {STRETCHES} groups. Items that went round "
    "again, and the batch's own light, then flatter the score; a second batch of other items gives "
    "an honest one"
)


class _Chosen(NamedTuple):
    item: int
    place: int
    label: str
    lot: int
    group: str


def export(
    state: Path,
    folder: Path,
    who: str,
    lots: Sequence[str] = (),
    labels: Sequence[str] = (),
    stations: Sequence[str] = (),
    target: str | None = None,
    advance: Callable[[str, int, int], None] = lambda *_: None,
) -> dict[str, Any]:
    """By default with the stations and the target of the recipe's model that the labels fit."""
    with reading(state / FILE_NAME) as database:
        database.commit()  # or the journal's log would grow for as long as this takes
        chosen, left_out, seen = _choose(state, database, lots, labels)
        if unread := sorted(set(stations) - seen):
            allowed = f"these items were read by {', '.join(map(repr, sorted(seen)))} alone"
            raise BadInputError(mistake("teach export", "--station", unread[0], allowed))
        counts = Counter(each.label for each in chosen)
        places = [
            p for p in successor.places_in(queries.product_in_force(database)) if p.stations <= seen
        ]
        place = successor.place_for(places, counts, stations, target)
        target = plain("teach export", "--target", target or (place.target if place else "label"))
        require_target(target)
        numeric = not place.classes if place else bool(unit_of(target))
        _require_fit(target, sorted(counts), numeric)
        chosen, cut = (chosen, []) if numeric else _grouped(chosen)
        wanted, counts = set(stations) or (place.stations if place else seen), Counter[str]()

        def examples() -> Iterator[Example]:
            for done, each in enumerate(chosen, 1):
                advance("gathering", done, len(chosen))
                for row in list(select(database, "WHERE place = ?", (each.place,))):
                    _, views = find_kept(state, row.run, row.record.item, row.time_ns) or ("", {})
                    if own := {v: data for v, data in views.items() if station_of(v) in wanted}:
                        counts[each.label] += 1
                        value = float(each.label.replace(",", ".")) if numeric else each.label
                        yield Example(row, own, {target: value}, each.group)

        written = write_data_set(folder, examples(), PIXELS * bool(place and place.pixels))
    left_out["without_readings"] += len(chosen) - written.items
    notes = [f"{', '.join(map(repr, cut))} {_FLATTERED}"] * bool(cut)
    notes += written.notes + (successor.difference(place, counts) if place else [])
    notes += ["training needs a second label"] * (len(counts) < 2)
    detail = {"items": written.items, "lots": sorted({each.lot for each in chosen})}
    try:
        journal.note(state / FILE_NAME, Change(who, EXPORT, _text(folder.absolute()), detail))
    except BadInputError as error:
        notes.append(f"the export is whole, but not journalled: {error}")
    return {
        "items": written.items,
        "labels": dict(sorted(counts.items())),
        "left_out": {how: left_out[how] for how in STANDINGS[1:]},
        "from_one_batch": cut,
        "target": target,
        "model": place and place.name,
        "sets": {kind: {"path": _text(at), "rows": n} for kind, (at, n) in written.sets.items()},
        "train": _command(written, target, place),
        "warnings": notes,
    }


def _lots(database: sqlite3.Connection, text: str) -> list[Lot]:
    named = lots_called(database, text)
    numbered = queries.lots(database, "WHERE kind = 'teach' AND id = ?", (text,))
    if numbered and numbered != named:
        allowed = f"is a lot's name and a batch's number; write '#{text}' or '#{named[0].id}'"
        raise BadInputError(mistake("teach export", "--lot", text, allowed))
    return named


def _choose(
    state: Path, database: sqlite3.Connection, lots: Sequence[str], only: Sequence[str]
) -> tuple[list[_Chosen], Counter[str], set[str]]:
    """With the counts of those left out, and the stations that read any."""
    numbers = {lot.id for name in lots for lot in _lots(database, name)} if lots else None
    labels, held = Labels(database), collected(state)
    wanted = {plain("teach export", "--label", each) for each in only}
    chosen, left_out, stations = list[_Chosen](), Counter[str](), set[str]()
    for row in labels.rows(numbers):
        label, lot = labels.of(row), row.record.lot
        if wanted and (label or labels.of_batch[lot]) not in wanted:
            continue
        if (how := standing(row, labels, held)) != USABLE:
            left_out[how] += 1
            continue
        word = "batch" if lot in labels.batches else "lot" if lot else "run"
        chosen.append(_Chosen(row.record.item, row.place, label, lot, f"{word} {lot or row.run}"))
        stations.update(map(station_of, row.record.readings))
    absent = sorted(wanted - {each.label for each in chosen})
    if absent or not chosen:
        what = f"labelled {absent[0]!r}" if absent else "with a label"
        why = f" ({worded(left_out)})" * bool(left_out)
        raise BadInputError(f"no item {what} can be exported{why}; see `sorter teach list`")
    return sorted(chosen), left_out, stations


def _require_fit(target: str, labels: list[str], numeric: bool) -> None:
    wrong = misspelt(labels)
    if numeric:
        allowed = f"{target} is a number; choose another --target, or leave it out with --label"
        wrong = {each: allowed for each in labels if "−" in each or not is_number(each)}
    if wrong:
        raise BadInputError(*(mistake("teach export", "label", *each) for each in wrong.items()))


def _grouped(chosen: list[_Chosen]) -> tuple[list[_Chosen], list[str]]:
    """A batch is one group, as its items may have gone round again, and share its light.

    One that holds nearly all of a class cannot be, as nothing would be left to test that class.
    Such classes are given too.
    """
    sizes = defaultdict[str, Counter[str]](Counter)
    for each in chosen:
        sizes[each.label][each.group] += 1
    cut = {
        (label, group): size
        for label, groups in sizes.items()
        for group, size in groups.items()
        if size > MOST_IN_ONE * groups.total()
    }
    passed, grouped = Counter[tuple[str, str]](), []
    for each in chosen:
        key = each.label, each.group
        part = f" part {passed[key] * STRETCHES // cut[key] + 1}" if key in cut else ""
        grouped.append(each._replace(group=each.group + part))
        passed[key] += 1
    return grouped, [label for label, _ in sorted(cut)]


def _command(written: Written, target: str, place: successor.Place | None) -> str:
    kind = next(iter(place.inputs)) if place and len(place.inputs) == 1 else PAIRS
    path, _ = written.sets.get(kind) or [*written.sets.values()][-1]
    words = ["sorter", "train", _text(path), *["--target", target] * bool(written.process)]
    if place:
        words += [
            w for name in place.process if name in written.process for w in ("--process", name)
        ]
        words += ["--tile-px", str(place.tile_px)] * bool(place.tile_px)
    return shlex.join([*words, "--out", "new.onnx"])


def _text(path: Path) -> str:
    return str(path).encode(errors="backslashreplace").decode()
