"""Commands that record hand checks: audits and shift tests."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from sorter.cli import shift_test
from sorter.cli.line import StateFolder
from sorter.cli.options import AsJson, show
from sorter.cli.place import By, Line, state_of, who
from sorter.cli.selecting import Date, From, LotName, Shift, To
from sorter.core.errors import BadInputError

app = typer.Typer()
app.add_typer(shift_test.app, name="shift-test")

Sheet = Annotated[str | None, typer.Option(metavar="NAME", help="The workbook's sheet to read.")]


@app.command()
def audit(
    table: Annotated[Path | None, typer.Argument(metavar="[TABLE]", show_default=False)] = None,
    found: Annotated[
        list[str] | None,
        typer.Option(metavar="EXIT:GRADE=N,...", help="What was counted in a bin; repeatable."),
    ] = None,
    whole: Annotated[
        list[str] | None,
        typer.Option(metavar="EXIT", help="All of this bin was counted; repeatable."),
    ] = None,
    sheet: Sheet = None,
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
    """Enter a hand check of the bins; get purity, recovery and good product lost."""
    from sorter.records.checks import audits, counts
    from sorter.records.reports.selection import EVERYTHING, last_lots, of_lots, selected
    from sorter.records.schema import FILE_NAME, reading

    if bool(table) == bool(found):
        raise BadInputError("audit: give either a TABLE, or --found bin-1:coal=97,gangue=3")
    path, signed = state_of(line, state) / FILE_NAME, who(by)
    with reading(path) as database:
        if (selection := selected(database, lot, shift, date, from_, to)) is EVERYTHING:
            if not (lots := last_lots(database)):
                raise BadInputError(
                    "audit: no lot was ever started; give --shift, --date or --from"
                )
            selection = of_lots(database, lots)
        told = audits.sorted_in(database, selection)
    if table:
        counted = counts.read_counts(table, told.sent, told.kinds, sheet)
    else:
        counted = counts.typed_counts(found or (), told.sent, told.kinds)
    result = audits.audited(told, counted, whole or ())
    replaced = audits.record_audit(path, told, result, signed)
    result["notes"] += [replaced] * bool(replaced)
    if as_json:
        show(result, as_json)
    else:
        print("\n".join(_audit_lines(result)))


def _audit_lines(result: dict[str, Any]) -> Iterator[str]:
    from sorter.records.checks.shares import in_words

    yield f"audit of {result['name']}, with 95% intervals"
    for each in (each for each in result["exits"] if each["sent"] or each["checked"]):
        found = ", ".join(f"{count} {grade}" for grade, count in each["found"].items())
        pure = f"; purity {in_words(each['purity'])}" if each["purity"] else ""
        yield f"{each['exit']}: sent {each['sent']}, found {found or 'nothing'}{pure}"
    for each in result["grades"]:
        yield f"recovery of {each['grade']} in {each['exit']}: {in_words(each['recovery'])}"
    yield f"good product lost: {in_words(result['good_lost'])}"
    yield from (f"note: {note}" for note in result["notes"])
