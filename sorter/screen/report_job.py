"""The process that makes one report. It writes a line of JSON, `name` or `error`, then the file."""

import io
import json
import signal
import sqlite3
import sys
from pathlib import Path
from typing import Any

from sorter.core.errors import BadInputError
from sorter.records import queries
from sorter.records.reports.forms import Forms, of_item, of_selection
from sorter.records.reports.selection import lots_called, of_lots, selected
from sorter.records.schema import FILE_NAME, reading
from sorter.screen.jobs import go_idle

IDLE_AFTER_S = 2.0  # of its own CPU time


def forms_of(state: Path, database: sqlite3.Connection, order: dict[str, Any]) -> Forms:
    if "item" in order:
        return of_item(state, database, order["item"])
    if "lot" not in order:
        chosen = order.get("shift"), order.get("date"), order.get("from_"), order.get("to")
        return of_selection(state, database, selected(database, None, *chosen))
    # By its number alone, which as text might be another lot's name.
    if not (lots := queries.lots(database, "WHERE id = ?", (order["lot"],))):
        raise BadInputError(f"there is no lot number {order['lot']}")
    parts = lots_called(database, lots[0].name) if lots[0].kind == "product" else lots
    return of_selection(state, database, of_lots(database, parts))


def make(state: Path, order: dict[str, Any]) -> None:
    form = order["form"]
    with reading(state / FILE_NAME) as database:
        forms = forms_of(state, database, order)
        if form == "items":
            print(json.dumps({"name": f"{forms.name}-items.csv"}), flush=True)
            # It lets go of the journal, so a long one can wait for the time that is spare.
            signal.signal(signal.SIGVTALRM, lambda *_: go_idle())
            signal.setitimer(signal.ITIMER_VIRTUAL, IDLE_AFTER_S)
            forms.writers[form](sys.stdout)
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            return
        forms.writers[form](made := io.StringIO(newline=""))
    # Only now, so that a slow visitor cannot keep the journal's log from being emptied.
    print(json.dumps({"name": f"{forms.name}.{form}"}), made.getvalue(), sep="\n", end="")


def main() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # it ends with a screen that is killed
    assert isinstance(sys.stdout, io.TextIOWrapper)
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="")
    sys.stdout.reconfigure(write_through=False)  # or each row might wake the screen
    try:
        make(Path(sys.argv[1]), json.loads(sys.argv[2]))
    except BadInputError as error:
        print(json.dumps({"error": str(error)}))
        sys.exit(2)


if __name__ == "__main__":
    main()
