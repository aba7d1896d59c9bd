"""Writes the samples' readings with their lab results as a data set."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from sorter.core.errors import BadInputError
from sorter.records.kept import find_kept
from sorter.records.laboratory.numbers import key_of
from sorter.records.laboratory.results import column_among
from sorter.records.laboratory.samples import rows_by_sample, samples_in
from sorter.records.schema import FILE_NAME, reading
from sorter.records.teaching.data_set import Example, write_data_set


def export_samples(
    state: Path,
    folder: Path,
    columns: Sequence[str] = (),
    period: tuple[int, int] | None = None,
) -> dict[str, Any]:
    """Those that have a number in every one of the columns."""
    with reading(state / FILE_NAME) as database:
        run = [sample for sample in samples_in(database) if not period or sample.within(*period)]
        names = [column_among(run, each) for each in columns] or [column_among(run, None)]
        full = [each for each in run if all(each.number_in(name) is not None for name in names)]
        if not full:
            raise BadInputError(f"lab export: no sample has all of {', '.join(map(repr, names))}")
        rows = dict(rows_by_sample(database, full))
    uses, groups, unread = Counter(key_of(each.number) for each in full), set(), 0

    def examples() -> Iterator[Example]:
        nonlocal unread
        for sample, own in rows.items():
            reused = f" (batch {sample.batch.id})" * (uses[key_of(sample.number)] > 1)
            group, targets = f"sample {sample.number}{reused}", {n: sample.values[n] for n in names}
            for row in own:
                kept = find_kept(state, row.run, row.record.item, row.time_ns)
                # A reading that the line did not confirm may be a neighbour's.
                views = {
                    v: a for v, a in (kept[1] if kept else {}).items() if v in row.record.readings
                }
                if views:
                    groups.add(group)
                    yield Example(row, views, targets, group)
                unread += not views

    written = write_data_set(folder, examples())
    left = {
        "samples have no result": len(run) - len(full),
        "samples have no item that is surely theirs": sum(not own for own in rows.values()),
        "items have no readings": unread,
    }
    notes = [f"{count} {why}, and are left out" for why, count in left.items() if count]
    return {
        "samples": len(groups),
        "items": written.items,
        "columns": names,
        "sets": {kind: {"path": str(path), "rows": n} for kind, (path, n) in written.sets.items()},
        "process": written.process,
        "notes": [*written.notes, *notes],
    }
