"""Gives a replay's outcome as text, JSON and CSV. Its changes may be millions, so they stream."""

import shutil
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any

import msgspec
from msgspec.structs import astuple

from sorter.cli.report_file import ReportFile
from sorter.records.reports.local_time import iso
from sorter.sensing.csv_text import UTF8_MARK, write_csv
from sorter.simulator.replay.outcome import Changed, Fate, Outcome
from sorter.simulator.replay.wording import worded_outcome

SIDES = [f"{name}_{side}" for side in ("before", "after") for name in Fate.__struct_fields__]
HEAD = "item", "lot_number", "lane", "time", *SIDES
TABLE = ReportFile("replay", "--csv", (".csv",), ",".join(HEAD))
NO_FATE = Fate(None, None, None, None, None)
SPOOLED_BYTES = 8 << 20


def show_replay(
    replay: Callable[[Callable[[Changed], None]], Outcome], csv: Path | None, as_json: bool
) -> Outcome:
    with SpooledTemporaryFile(SPOOLED_BYTES, "w+", encoding="utf-8") as spool:
        with ExitStack() as stack:
            if table := stack.enter_context(TABLE.writing(csv)) if csv else None:
                table.write(UTF8_MARK)
                write_csv(table, [HEAD])
            joint = "\n    "

            def add(change: Changed) -> None:
                nonlocal joint
                if table:
                    write_csv(table, [_row(change)])
                if as_json:
                    spool.write(joint + msgspec.json.encode(_timed(change)).decode())
                    joint = ",\n    "

            outcome = replay(add)
        if as_json:
            report = _timed(outcome) | {"gaps": [*map(_timed, outcome.gaps)]}
            del report["first_changes"]
            head = msgspec.json.format(msgspec.json.encode(report)).decode()
            print(head.removesuffix("\n}"), '  "changes": [', sep=",\n", end="")
            spool.seek(0)
            shutil.copyfileobj(spool, sys.stdout)
            print("\n  ]\n}")
        else:
            more = f"all are in {csv}" if csv else "--csv FILE or --json gives them all"
            print(*worded_outcome(outcome, more), sep="\n")
    return outcome


def _row(change: Changed) -> list[object]:
    fates = [*astuple(change.before or NO_FATE), *astuple(change.after or NO_FATE)]
    return [
        change.item,
        change.lot_number,
        change.lane,
        iso(change.time_ns, "milliseconds"),
        *fates,
    ]


def _timed(struct: msgspec.Struct) -> dict[str, Any]:
    """With its times as people read them."""
    found = {}
    for key, value in msgspec.structs.asdict(struct).items():
        if key.endswith("_ns"):
            key, value = key[:-3], None if value is None else iso(value, "milliseconds")
        found[key] = value
    return found
