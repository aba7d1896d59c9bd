"""The commands that start, name and end lots."""

from typing import Annotated, Any

import typer

from sorter.cli.line import StateFolder
from sorter.cli.options import AsJson, show
from sorter.cli.place import By, Line, change_lot, state_of

app = typer.Typer(help="Start, name and end lots.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(metavar="NAME", show_default=False)]
Supplier = Annotated[str, typer.Option(metavar="TEXT")]
Variety = Annotated[str, typer.Option(metavar="TEXT")]


@app.command()
def start(
    name: Name = "",
    supplier: Supplier = "",
    variety: Variety = "",
    rerun: Annotated[
        bool, typer.Option("--rerun", help="These items have been through before.")
    ] = False,
    resume: Annotated[bool, typer.Option("--resume", help="More of a lot that was ended.")] = False,
    state: StateFolder = None,
    line: Line = None,
    by: By = "",
    as_json: AsJson = False,
) -> None:
    """Count the items that pass the eye from now on as this lot. Any open one ends."""
    given = {"name": name, "supplier": supplier, "variety": variety, "resume": resume}
    kind = "rerun" if rerun else "product"
    answer = change_lot(state_of(line, state), "lot-start", by, kind=kind, **given)
    tell_lot("started", answer, as_json)


@app.command("name")
def rename(
    name: Name = "",
    supplier: Supplier = "",
    variety: Variety = "",
    state: StateFolder = None,
    line: Line = None,
    by: By = "",
    as_json: AsJson = False,
) -> None:
    """Set the open lot's name, supplier or variety."""
    given = {"name": name, "supplier": supplier, "variety": variety}
    tell_lot("named", change_lot(state_of(line, state), "lot-name", by, **given), as_json)


@app.command()
def end(state: StateFolder = None, line: Line = None, by: By = "", as_json: AsJson = False) -> None:
    """End the open lot. Items that have passed the eye stay in it."""
    tell_lot("ended", change_lot(state_of(line, state), "lot-end", by), as_json)


@app.command("list")
def list_lots(
    last: Annotated[int, typer.Option(min=1, max=10**6, help="How many of the latest.")] = 20,
    state: StateFolder = None,
    line: Line = None,
    as_json: AsJson = False,
) -> None:
    """List lots, reruns and batches, oldest first."""
    import time

    import msgspec

    from sorter.records.queries import lots
    from sorter.records.schema import FILE_NAME, reading

    def when(time_ns: int | None) -> str:
        return time.strftime("%Y-%m-%d %H:%M", time.localtime(time_ns / 1e9)) if time_ns else "open"

    with reading(state_of(line, state) / FILE_NAME) as database:
        found = lots(database, "ORDER BY id DESC LIMIT ?", (last,))[::-1]
    if as_json:
        show({"lots": msgspec.to_builtins(found)}, as_json)
    for lot in found * (not as_json):
        about = ", ".join(filter(None, (lot.name, lot.supplier, lot.variety)))
        print(f"{lot.id:5}  {when(lot.started_ns)}  {when(lot.ended_ns):16}  {lot.kind:8} {about}")


def tell_lot(done: str, answer: dict[str, Any], as_json: bool) -> None:
    lot, now = answer["changed"], answer["lot"]
    if as_json:
        show(answer, as_json)
        return
    kind = {"product": "lot", "rerun": "rerun"}.get(lot["kind"], "batch")
    print(f"{done} {kind} {lot['id']}: {lot['name']}")
    if now and now["id"] != lot["id"]:
        print(f"items now count under {now['id']}: {now['name']}")
