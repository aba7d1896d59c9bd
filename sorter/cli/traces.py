"""The commands that list and save traces, and ask for raw frames."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from sorter.cli.line import StateFolder
from sorter.cli.options import AsJson, show
from sorter.cli.place import By, Line, request, state_of, who
from sorter.cli.selecting import Date, From, LotName, Shift, To
from sorter.core.errors import BadInputError, mistake

app = typer.Typer()
group = typer.Typer(help="List and save traces, and record raw frames.", no_args_is_help=True)
app.add_typer(group, name="trace")


@group.command("list")
def list_traces(
    last: Annotated[int, typer.Option(min=1, help="How many of the latest, of each kind.")] = 20,
    state: StateFolder = None,
    line: Line = None,
    as_json: AsJson = False,
) -> None:
    """List the recorder's files, then the saved ones."""
    from sorter.config.toml_file import printable
    from sorter.records.trace_summary import listing

    found = listing(state_of(line, state), last)
    if as_json:
        show({"traces": found}, as_json)
        return
    for each in found:
        span = f"{each['from'][:19]} to {each['to'][:19]}".replace("T", " ")
        print(f"{span} {each['bytes'] / 1e6:9.1f} MB  {printable(each['file'])}")
    if not found:
        print("no traces")


@group.command()
def save(
    file: Annotated[
        Path | None,
        typer.Argument(metavar="[FILE]", help="A new file; else one in traces/saved."),
    ] = None,
    minutes: Annotated[
        float | None, typer.Option(help="The last so many; by default, records.flight_min.")
    ] = None,
    lot: LotName = None,
    shift: Shift = None,
    date: Date = None,
    from_: From = None,
    to: To = None,
    state: StateFolder = None,
    line: Line = None,
    by: By = "",
    as_json: AsJson = False,
) -> None:
    """Save the last minutes, a lot or a period as one trace, which retention never deletes."""
    import msgspec

    from sorter.records import journal, saving
    from sorter.records.entries import Change
    from sorter.records.reports.selection import selected
    from sorter.records.schema import FILE_NAME, reading

    folder, person, chosen = state_of(line, state), who(by), (lot, shift, date, from_, to)
    if minutes is not None and not 0 < minutes <= saving.MAX_MINUTES:
        allowed = f"must be above 0, and at most {saving.MAX_MINUTES}"
        raise BadInputError(mistake("trace save", "--minutes", minutes, allowed))
    if all(each is None for each in chosen):
        part, detail = saving.last_minutes(folder, minutes), {"minutes": minutes}
    elif minutes:
        raise BadInputError("give --minutes, or a lot or a period, but not both")
    else:
        with reading(folder / FILE_NAME) as database:
            selection = selected(database, *chosen)
            part = saving.part_of(folder, database, *selection[:3])
        detail = {"of": selection.title}  # type: ignore[dict-item]
    saved = saving.save(folder, part, file)
    try:
        journal.note(folder / FILE_NAME, Change(person, "trace-save", saved.file, detail))
    except BadInputError as error:
        print(f"warning: saved, but not noted: {error}", file=sys.stderr)
    if not saved.readings:
        print("warning: the disk had no room for its crops and spectra", file=sys.stderr)
    show(msgspec.structs.asdict(saved), as_json)


@group.command()
def raw(
    seconds: Annotated[float, typer.Option(help="At most 600; 0 stops it.")] = 10.0,
    state: StateFolder = None,
    line: Line = None,
    by: By = "",
    as_json: AsJson = False,
) -> None:
    """Add each item's frames and counts, as the devices deliver them, to a running line's trace."""
    from sorter.records.topics import MAX_RAW_S

    if not 0 <= seconds <= MAX_RAW_S:
        raise BadInputError(mistake("trace raw", "--seconds", seconds, f"from 0 to {MAX_RAW_S}"))
    answer = request(state_of(line, state), "trace-raw", by=by, seconds=seconds)
    if as_json:
        show(answer, as_json)
    elif seconds:
        print(f"recording raw frames for {seconds:g} s; `sorter trace save` will keep them")
    else:
        print("no longer recording raw frames")
