"""The commands of a shift test."""

import signal
import sys
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from sorter.cli.batches import LOOK_EVERY_S, Pieces, await_records, start_batch
from sorter.cli.line import StateFolder
from sorter.cli.options import AsJson, show
from sorter.cli.place import By, Line, change_lot, request, state_of, who
from sorter.core.errors import BadInputError, NotRunningError

app = typer.Typer()

Expect = Annotated[
    str | None, typer.Option(metavar="EXIT_OR_GRADE", help="Where every piece must end.")
]


@app.callback(invoke_without_command=True)
def shift_test(
    context: typer.Context,
    expect: Expect = None,
    pieces: Pieces = None,
    timeout: Annotated[
        float, typer.Option(min=0.1, max=3600, metavar="SECONDS", help="How long to wait for them.")
    ] = 300.0,
    state: StateFolder = None,
    line: Line = None,
    by: By = "",
    as_json: AsJson = False,
) -> None:
    """Send known pieces through, and record pass or fail."""
    if step := context.invoked_subcommand:
        if expect or pieces or state or line or by or as_json:
            raise BadInputError(f"shift-test: put the options after `{step}`")
        return
    folder, stopped = state_of(line, state), list[int]()
    request(folder, "status")
    # Not an exception, which could strike between the start of the batch and its `finally`.
    for each in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        signal.signal(each, lambda number, _: stopped.append(number))
    batch, cut_short = _start(folder, by, expect, pieces), "the command failed"
    try:
        print(f"send the {pieces} pieces now", file=sys.stderr, flush=True)
        cut_short = _await_pieces(folder, batch, pieces or 0, timeout, stopped)
    finally:
        result = _end(folder, batch, by, cut_short)
    _tell(result, as_json)


@app.command()
def start(
    expect: Expect = None,
    pieces: Pieces = None,
    state: StateFolder = None,
    line: Line = None,
    by: By = "",
    as_json: AsJson = False,
) -> None:
    """Count the items that pass the eye from now on as test pieces, until `end`."""
    batch = _start(state_of(line, state), by, expect, pieces)
    if as_json:
        show({"batch": batch}, as_json)
    else:
        print(f"started batch {batch}: send the {pieces} pieces, then run `sorter shift-test end`")


@app.command()
def end(state: StateFolder = None, line: Line = None, by: By = "", as_json: AsJson = False) -> None:
    """End the test, and record pass or fail."""
    from sorter.records.checks.shift_tests import unjudged
    from sorter.records.schema import FILE_NAME, reading

    folder = state_of(line, state)
    with reading(folder / FILE_NAME) as database:
        if not (batch := unjudged(database)):
            raise BadInputError("no shift test is under way")
    _tell(_end(folder, batch.id, by, ""), as_json)


def _start(state: Path, by: str, expect: str | None, pieces: int | None) -> int:
    from sorter.records.checks.shift_tests import expected
    from sorter.records.schema import FILE_NAME, reading

    if not (expect and pieces):
        raise BadInputError("shift-test: give --expect EXIT_OR_GRADE and --pieces N")
    goal = None
    if (state / FILE_NAME).exists():
        with reading(state / FILE_NAME) as database:
            goal = expected(database, expect)
    label = goal.name if goal else expect
    return start_batch(state, by, "test", label, pieces=pieces, expect=goal and [*goal])


def _await_pieces(state: Path, batch: int, pieces: int, within_s: float, stopped: list[int]) -> str:
    from sorter.records.checks.batches import items_of
    from sorter.records.schema import FILE_NAME, reading

    until = time.monotonic() + within_s
    while not stopped:
        with reading(state / FILE_NAME) as database:
            if len(items_of(database, [batch])[batch]) >= pieces:
                return ""
        try:
            if (request(state, "status")["lot"] or {}).get("id") != batch:
                return "its batch was ended by another command"
        except NotRunningError:
            return "the daemon stopped"
        if time.monotonic() > until:
            return f"the pieces had not come within {within_s:g} s"
        time.sleep(LOOK_EVERY_S)
    return "it was interrupted"


def _end(state: Path, batch: int, by: str, cut_short: str) -> dict[str, Any]:
    from sorter.records.checks.shift_tests import record_result
    from sorter.records.queries import lots
    from sorter.records.schema import FILE_NAME, reading

    with reading(state / FILE_NAME) as database:
        ended = lots(database, "WHERE id = ? AND ended_ns NOT NULL", (batch,))
    if not ended:
        change_lot(state, "lot-end", by, batch="test")
    cut_short = cut_short or await_records(state, batch)
    return record_result(state / FILE_NAME, batch, who(by), cut_short)


def _tell(result: dict[str, Any], as_json: bool) -> None:
    if as_json:
        show(result, as_json)
    else:
        named = [
            f"item {each['item']}: {each['why']}" for each in result["failures"] if each["item"]
        ]
        print("\n".join([result["summary"], *named]))
    raise typer.Exit(int(not result["passed"]))
