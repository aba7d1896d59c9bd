"""Finds the line that a command means, asks its daemon, and words who is asking."""

import os
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from sorter.core.errors import BadInputError, NotRunningError

Line = Annotated[
    str | None,
    typer.Option(
        "--line",
        metavar="CONFIG",
        help="An installed line's name, a station file or a preset. "
        "Not needed with --state, or where there is only one.",
    ),
]
By = Annotated[
    str, typer.Option(metavar="NAME", envvar="SORTER_BY", help="Who does this, for the journal.")
]


def state_of(line: str | None, state: Path | None) -> Path:
    from sorter.config import installed
    from sorter.daemon.places import permitted, state_folder
    from sorter.records.schema import FILE_NAME

    given = state or Path(line or "")
    if given.suffix.lower() == ".mcap":
        raise BadInputError(f"{given}: give a state folder; a trace is for `replay` and `inspect`")
    if given.name == FILE_NAME:
        return permitted(given.parent)
    if state:
        return permitted(state)
    if not line:
        return permitted(_only_state())
    # Without reading its station file, which may be the very thing that is wrong.
    if name := line if line in installed.names() else installed.line_of(given):
        return permitted(installed.STATE / name)
    if (given / FILE_NAME).is_file():
        return given
    from sorter.config.presets import locate
    from sorter.config.station_reader import read_station

    return state_folder(None, path := locate(line), read_station(path).name)


def only_line() -> str:
    """The name of the one that is installed."""
    from sorter.config import installed

    if len(names := installed.names()) != 1:
        there = f"this PC has {', '.join(names)}" if names else "none is installed"
        raise BadInputError(f"which line? {there}; name one")
    return names[0]


def _only_state() -> Path:
    from sorter.config import installed
    from sorter.daemon.places import own_states
    from sorter.records.schema import FILE_NAME

    found = sorted(path.parent for path in own_states().glob(f"*/{FILE_NAME}"))
    if (names := installed.names()) and (installed.is_service_user() or not found):
        if len(names) > 1:
            raise BadInputError(f"which line? this PC has {', '.join(names)}; give --line NAME")
        return installed.STATE / names[0]
    if len(found) != 1:
        seen = f"{len(found) or 'no'} lines have run in {own_states()}"
        raise BadInputError(f"which line? {seen}; give --state DIR or --line CONFIG")
    return found[0]


def who(by: str) -> str:
    from sorter.daemon.control_socket import signed

    return signed(by, os.getuid())


def request(state: Path, command: str, timeout_s: float = 10.0, **given: Any) -> dict[str, Any]:
    from sorter.config import installed
    from sorter.daemon import asking

    if (given.get("file") or given.get("models")) and installed.line_of(state) and state.is_dir():
        from sorter.daemon.handover import handed_over

        with handed_over(state, given.get("file", ""), given.get("models", [])) as copies:
            return asking.request(state, command, timeout_s, **given | copies)
    return asking.request(state, command, timeout_s, **given)


def change_lot(state: Path, command: str, by: str = "", **given: Any) -> dict[str, Any]:
    """Through the daemon if it runs, else in the journal. Gives `changed`, and the open `lot`."""
    try:
        return request(state, command, by=by, **given)
    except NotRunningError:
        pass
    from contextlib import closing

    import msgspec

    from sorter.daemon.lot_requests import LOT_REQUESTS, carry_out
    from sorter.daemon.places import lock
    from sorter.records.journal import Journal
    from sorter.records.lots import Lots
    from sorter.records.queries import last_run
    from sorter.records.schema import FILE_NAME

    new = not (state / FILE_NAME).exists()
    if new and command != "lot-start":
        raise BadInputError(f"{state}: there is no daemon there, and no journal")
    with lock(state), closing(Journal(state / FILE_NAME)) as journal:
        last = last_run(journal.database)  # one in virtual time may have run into the future
        lots = Lots(journal.database, last.alive_ns if last and last.record.simulated else 0)
        changed, change = carry_out(lots, LOT_REQUESTS[command][0](command, who(by), **given))
        journal.note([*changed, change])
    where = f"no line has run in {state}, so a journal was begun" if new else "no daemon is running"
    print(f"{where}; this holds from the line's next start", file=sys.stderr)
    return dict(msgspec.to_builtins({"changed": changed[-1], "lot": lots.current}))
