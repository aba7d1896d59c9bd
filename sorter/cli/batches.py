"""Starts and ends the batches of the lab's and the shift test's commands."""

import sys
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from sorter.cli.place import change_lot, request, who
from sorter.core.errors import BadInputError, NotRunningError

LOOK_EVERY_S = 0.2
CLEAR_WITHIN_S = 30.0

Pieces = Annotated[
    int | None, typer.Option(min=1, max=10_000, metavar="N", help="How many pieces are sent.")
]


def start_batch(state: Path, by: str, kind: str, label: str, **options: Any) -> int:
    from sorter.records import journal
    from sorter.records.checks.batches import with_options
    from sorter.records.checks.shift_tests import unjudged
    from sorter.records.schema import FILE_NAME, reading

    if (path := state / FILE_NAME).exists():
        with reading(path) as database:
            if (test := unjudged(database)) and test.ended_ns is None:
                raise BadInputError(
                    "a shift test is under way; end it with `sorter shift-test end`"
                )
    batch: int = change_lot(state, "lot-start", by, kind=kind, label=label)["changed"]["id"]
    try:
        if (said := with_options(who(by), batch, **options)).detail:
            journal.note(path, said)
    except BaseException:
        change_lot(state, "lot-end", by, batch=kind)
        raise
    return batch


def await_records(state: Path, batch: int) -> str:
    """Of an ended batch, whose last items may be on the belt. Says so if they stay there."""
    from sorter.records.checks.batches import all_recorded, items_of
    from sorter.records.schema import FILE_NAME, reading

    for look in range(round(CLEAR_WITHIN_S / LOOK_EVERY_S)):
        try:
            status = request(state, "status")
        except NotRunningError:
            return ""
        if not (status["in_flight"] or status["waiting_records"]):
            return ""
        with reading(state / FILE_NAME) as database:
            if all_recorded(database, items_of(database, [batch])[batch]):
                return ""
        if look == 10:
            print("waiting for the items on the belt", file=sys.stderr)
        time.sleep(LOOK_EVERY_S)
    return f"items were still on the belt after {CLEAR_WITHIN_S:g} s"
