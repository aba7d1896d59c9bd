"""Commands that join a laboratory's values to the line's readings."""

from pathlib import Path
from typing import Annotated

import typer

from sorter.cli import lab_texts
from sorter.cli.batches import Pieces, await_records, start_batch
from sorter.cli.checking import Sheet
from sorter.cli.lab_fit import fit, period_of
from sorter.cli.line import StateFolder
from sorter.cli.options import AsJson
from sorter.cli.place import By, Line, change_lot, state_of, who
from sorter.cli.selecting import From, To
from sorter.core.errors import BadInputError

app = typer.Typer()
lab = typer.Typer(help="Run samples, import lab results, and fit to them.", no_args_is_help=True)
app.add_typer(lab, name="lab")

Again = Annotated[
    bool | None,
    typer.Option("--again/--new", help="Whether a number that was used before is the same sample."),
]


@lab.command()
def sample(
    number: Annotated[str, typer.Argument(metavar="[NUMBER]", show_default=False)] = "",
    each: Annotated[
        bool, typer.Option("--each", help="Each item is a sample, numbered on from NUMBER.")
    ] = False,
    pieces: Pieces = None,
    by_file: Annotated[
        bool, typer.Option("--by-file", help="At a watched folder: a file's name is the number.")
    ] = False,
    up_to: Annotated[
        str, typer.Option(metavar="TEXT", help="With --by-file: only the name before this.")
    ] = "",
    again: Again = None,
    state: StateFolder = None,
    line: Line = None,
    by: By = "",
    as_json: AsJson = False,
) -> None:
    """Take the items from now on as this sample, until `end` or the next sample."""
    from sorter.records.laboratory.samples import batch_report, sample_batch
    from sorter.records.schema import FILE_NAME

    if pieces and not each:
        raise BadInputError("lab sample: --pieces needs --each")
    folder, (label, options) = state_of(line, state), sample_batch(number, each, by_file, up_to)
    batch = start_batch(folder, by, "sample", label, pieces=pieces, again=again, **options)
    lab_texts.tell(batch_report(folder / FILE_NAME, batch), lab_texts.started, as_json)


@lab.command()
def end(
    pieces: Pieces = None,
    discard: Annotated[bool, typer.Option("--discard", help="Its items are no sample.")] = False,
    again: Again = None,
    batch: Annotated[
        int | None, typer.Option(min=1, max=2**62, help="Amend this earlier one, not the latest.")
    ] = None,
    state: StateFolder = None,
    line: Line = None,
    by: By = "",
    as_json: AsJson = False,
) -> None:
    """End the batch of samples and show its count. Its options also amend one that has ended."""
    from sorter.records import journal, queries
    from sorter.records.checks.batches import options_of, with_options
    from sorter.records.laboratory.samples import batch_report
    from sorter.records.schema import FILE_NAME, reading

    folder = state_of(line, state)
    with reading(path := folder / FILE_NAME) as database:
        clause = "WHERE kind = 'sample' AND id = coalesce(?, id) ORDER BY id DESC LIMIT 1"
        found = queries.lots(database, clause, (batch,))
        if not found:
            raise BadInputError("there is no such batch of samples; see `sorter lab list`")
        if pieces and "first" not in options_of(database, found[0]):
            raise BadInputError("lab end: --pieces is for a batch that was started with --each")
    said = with_options(who(by), found[0].id, pieces=pieces, again=again, discarded=discard or None)
    if found[0].ended_ns is None:
        change_lot(folder, "lot-end", by, batch="sample")
    if said.detail:
        journal.note(path, said)
    late = await_records(folder, found[0].id) if found[0].ended_ns is None else ""
    report = batch_report(path, found[0].id)
    report["doubts"] += [late] * bool(late)
    lab_texts.tell(report, lab_texts.ended, as_json)
    raise typer.Exit(int(bool(report["doubts"]) and not discard))


@lab.command("list")
def list_samples(
    last: Annotated[int, typer.Option(min=1, max=10**6, help="How many of the latest.")] = 100,
    state: StateFolder = None,
    line: Line = None,
    as_json: AsJson = False,
) -> None:
    """List the samples with their items and results, oldest first."""
    from sorter.records.laboratory.samples import listed, samples_in
    from sorter.records.schema import FILE_NAME, reading

    with reading(state_of(line, state) / FILE_NAME) as database:
        samples = samples_in(database)
        report = {"samples": listed(database, samples[-last:]), "of": len(samples)}
    lab_texts.tell(report, lab_texts.listing, as_json)


@lab.command("import")
def import_(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The lab's CSV or .xlsx.")],
    column: Annotated[
        list[str] | None,
        typer.Option(metavar="HEADER[=NAME]", help="Read only these results; repeatable."),
    ] = None,
    sample_column: Annotated[str | None, typer.Option(metavar="HEADER")] = None,
    sheet: Sheet = None,
    from_: From = None,
    to: To = None,
    state: StateFolder = None,
    line: Line = None,
    by: By = "",
    as_json: AsJson = False,
) -> None:
    """Import or correct lab results. --from and --to say when their samples were run."""
    from sorter.records.laboratory.results import import_results
    from sorter.records.schema import FILE_NAME

    path = state_of(line, state) / FILE_NAME
    how = period_of(path, from_, to), sample_column, column or (), sheet
    lab_texts.tell(import_results(path, file, who(by), *how), lab_texts.imported, as_json)


@lab.command()
def export(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    column: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="The results to write; repeatable.")
    ] = None,
    from_: From = None,
    to: To = None,
    state: StateFolder = None,
    line: Line = None,
    as_json: AsJson = False,
) -> None:
    """Write the samples' readings and results as a data set for `train`."""
    from sorter.records.laboratory.export import export_samples
    from sorter.records.schema import FILE_NAME

    state = state_of(line, state)
    report = export_samples(state, folder, column or (), period_of(state / FILE_NAME, from_, to))
    lab_texts.tell(report, lab_texts.exported, as_json)


lab.command()(fit)
