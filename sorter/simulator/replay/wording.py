"""A replay's outcome in a few lines."""

from collections.abc import Iterator, Sequence

from sorter.core.units import SECOND
from sorter.records.reports.local_time import local
from sorter.simulator.replay.outcome import Changed, Exit, Fate, Outcome, Trialled, Yield
from sorter.simulator.replay.reading import Gap

FIRST_GAPS = 10
CAUSES = {
    "cut": "a file is cut short or damaged, or is still being written",
    "damaged": "a file is damaged",
    "dropped": "the recorder lost events, or part of a file is damaged",
    "missing": "a file is missing, or the recorder lost events",
    "between_runs": "the time between two runs",
}
LACKS = {
    "readings": "their crops or spectra are not in the trace",
    "station": "their own recipe did not look at a station, or take a view, that this one needs",
    "parts": "the whole picture, or each pixel's spectrum, was not recorded",
    "colour": "a colour that a rule names was not measured",
    "measure": "a size that a rule names was not measured",
    "process": "a process input that a model takes was not recorded",
    "model": "a recorded model is put to a new use, which needs its file",
    "wavelengths": "their spectra do not cover a model's wavelengths",
    "verdict": "their verdicts were given before the trace starts, or in a gap",
}


def worded_outcome(outcome: Outcome, more: str) -> Iterator[str]:
    """`more` says where the rest of the changes are."""
    for line in _lines(outcome, more):  # a trace may name things with a terminal's own codes
        yield "".join(c if c.isprintable() else repr(c)[1:-1] for c in line)


def _lines(outcome: Outcome, more: str) -> Iterator[str]:
    o, trial = outcome, outcome.trial
    what = f"{o.items} {'simulated ' * o.simulated}items" + (f" of {o.part}" if o.part else "")
    if o.from_ns and o.to_ns:
        what += f", {_time(o.from_ns)} to {_time(o.to_ns)}" + f", in {o.runs} runs" * (o.runs > 1)
    yield f"replayed {what}, at {o.times_real_time:.0f} times real time"
    if o.journalled and o.journalled > o.items:
        yield f"the journal has {o.journalled} items of it; the rest are not in the trace"
    yield from (f"gap: {_gap(gap)}" for gap in o.gaps[:FIRST_GAPS])
    if len(o.gaps) > FIRST_GAPS:
        yield f"and {len(o.gaps) - FIRST_GAPS} more gaps, which --json lists"
    yield from (f"note: {note}" for note in o.notes)
    if trial:
        yield from _trial(o, trial)
    elif o.changed:
        yield from _yields(o.yields, "all items")
    if o.other_differences:
        found = ", ".join(f"{name} ({count})" for name, count in o.other_differences.items())
        yield f"other differences from version {', '.join(o.recorded_by)}'s records: {found}"
    yield f"{o.changed} {'would change exit' if trial else 'changed'}"
    yield from (f"  {_change(each)}" for each in o.first_changes)
    if o.changed > len(o.first_changes):
        yield f"  and {o.changed - len(o.first_changes)} more; {more}"


def _trial(outcome: Outcome, trial: Trialled) -> Iterator[str]:
    ran = f"models ran on {trial.models_run}" if trial.models_run else "no model was run"
    yield f"had readings for {trial.with_readings} of {outcome.items} items; {ran}"
    if trial.physical:
        yield f"  {trial.physical} stay where they went, for a reason that no recipe changes"
    yield from (f"  {count} not tried: {LACKS[why]}" for why, count in trial.lacking.items())
    if again := trial.recomputed:
        yield (
            f"recomputed {again.compared} outputs: {again.differing} differ; "
            f"the largest difference is {again.largest_difference:.3g}"
        )
    if not trial.lacking:
        yield from _yields(outcome.yields, "all items")
    elif trial.with_readings:
        yield from _yields(trial.yields_with_readings, "items with readings")
    if outcome.changed:
        exits = [each.exit for each in outcome.yields if each.before or each.after]
        moves = {(move.from_, move.to): move.items for move in outcome.moves}
        rows = [[_exit(a), *(moves.get((a, b), ".") for b in exits)] for a in exits]
        yield from _table([["from \\ to", *map(_exit, exits)], *rows])
    if trial.regraded:
        yield f"{trial.regraded} would change grade and keep their exit"


def _yields(yields: Sequence[Yield], title: str) -> Iterator[str]:
    rows = [
        [_exit(y.exit), y.before, f"{y.before_percent:.1f}%", y.after, f"{y.after_percent:.1f}%"]
        for y in yields
    ]
    return _table([[title, "before", "", "after", ""], *rows])


def _table(rows: Sequence[Sequence[object]]) -> Iterator[str]:
    texts = [[*map(str, row)] for row in rows]
    first, *widths = (max(map(len, column)) for column in zip(*texts, strict=True))
    yield ""
    for name, *cells in texts:
        yield "  ".join([name.ljust(first), *map(str.rjust, cells, widths)]).rstrip()


def _gap(gap: Gap) -> str:
    said = [CAUSES[gap.cause], gap.file, gap.detail]
    if gap.from_ns and gap.to_ns and gap.to_ns >= gap.from_ns:
        length = f"{(gap.to_ns - gap.from_ns) / SECOND:.1f} s"
        said.insert(0, f"{_time(gap.from_ns)} to {_time(gap.to_ns)} ({length})")
    elif gap.from_ns:
        said.insert(0, f"from {_time(gap.from_ns)} on")
    known = [": ".join(filter(None, said))]
    if gap.events is not None:
        known.append(f"it lacks {gap.events} events and {gap.items} items")
    else:
        known += [f"it lacks at least {gap.items} items"] * bool(gap.items)
        known += [f"{gap.on_belt} items were on the belt"] * bool(gap.on_belt)
    return "; ".join(known)


def _change(change: Changed) -> str:
    where = f"item {change.item}, lane {change.lane}" + f", lot #{change.lot_number}" * bool(
        change.lot_number
    )
    return f"{where}, {_time(change.time_ns)[11:]}: {_fate(change.before)} -> {_fate(change.after)}"


def _fate(fate: Fate | None) -> str:
    if fate is None:
        return "no record"
    why = [fate.grade, fate.rule and f"by {fate.rule}", fate.reason]
    why += [f"ordered to {fate.ordered}"] * (fate.ordered not in (None, fate.exit))
    return f"{_exit(fate.exit)} ({', '.join(filter(None, why))})"


def _exit(exit_: Exit) -> str:
    return "(unknown)" if exit_ is None else exit_


def _time(time_ns: int) -> str:
    return f"{local(time_ns):%Y-%m-%d %H:%M:%S}"
