"""Commands that teach a line new product."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from sorter.cli import shadowing
from sorter.cli.batches import await_records, start_batch
from sorter.cli.line import StateFolder
from sorter.cli.options import AsJson
from sorter.cli.place import By, Line, change_lot, state_of, who
from sorter.cli.progress import Progress, ProgressFd
from sorter.core.errors import BadInputError

app = typer.Typer()
teach = typer.Typer(help="Collect known product, and make a data set of it.", no_args_is_help=True)
app.add_typer(teach, name="teach")
app.add_typer(shadowing.app, name="shadow")

Items = Annotated[
    list[str] | None,
    typer.Argument(metavar="[ITEM]...", help="Numbers, or FIRST-LAST.", show_default=False),
]
Batch = Annotated[
    str | None, typer.Option(metavar="N", help="A whole batch, by its number in `teach list`.")
]


@teach.command()
def start(
    label: Annotated[str, typer.Argument(metavar="LABEL", help="What the items are.")],
    state: StateFolder = None,
    line: Line = None,
    by: By = "",
    as_json: AsJson = False,
) -> None:
    """Collect every item from now on under this label. Any open lot waits."""
    from sorter.records.teaching.inventory import doubts
    from sorter.records.teaching.relabelling import label_as

    folder, label = state_of(line, state), label_as(label)["label"]
    batch = start_batch(folder, by, "teach", label)
    report = {"batch": batch, "label": label, "warnings": doubts(folder, label)}
    _tell(report, [f"started batch {batch}: {label}"], as_json)


@teach.command()
def end(state: StateFolder = None, line: Line = None, by: By = "", as_json: AsJson = False) -> None:
    """End the batch, and say how many items were collected."""
    from sorter.records.teaching.inventory import settled, worded

    folder = state_of(line, state)
    answer = change_lot(folder, "lot-end", by, batch="teach")
    late = await_records(folder, answer["changed"]["id"])
    batch = settled(folder, answer["changed"]["id"])
    left_out = f"; left out: {worded(batch)}" * bool(worded(batch))
    lines = [f"ended batch {batch['id']}: {batch['label']}, {batch['usable']} collected{left_out}"]
    lines += [f"items now count under {lot['id']}: {lot['name']}" for lot in [answer["lot"]] if lot]
    _tell(batch | {"warnings": [late] * bool(late)}, lines, as_json)


@teach.command("list")
def list_collected(state: StateFolder = None, line: Line = None, as_json: AsJson = False) -> None:
    """List the batches, and how many items each label has."""
    from sorter.records.reports.local_time import worded as when
    from sorter.records.teaching.inventory import inventory, worded

    report = inventory(state_of(line, state))
    lines = ["batch  started               items  label"] * bool(report["batches"])
    for each in report["batches"]:
        was = f"was {each['first_label']}" * (each["label"] != each["first_label"])
        remarks = ", ".join(filter(None, ("open" * each["open"], was, worded(each))))
        label = (each["label"] or "-") + f"  ({remarks})" * bool(remarks)
        lines.append(f"{each['id']:5}  {when(each['started_ns']):19}  {each['usable']:6}  {label}")
    lines += ["", " items  batches  singly  label"] * bool(report["labels"])
    for each in report["labels"]:
        counts = f"{each['usable']:6}  {len(each['batches']):7}  {each['singly']:6}"
        lines.append(f"{counts}  {each['label']}")
    _tell(report, lines or ["nothing is collected; begin with `sorter teach start LABEL`"], as_json)


@teach.command("label")
def relabel(
    label: Annotated[str, typer.Option("--as", metavar="LABEL", help="What they are.")],
    items: Items = None,
    batch: Batch = None,
    state: StateFolder = None,
    line: Line = None,
    by: By = "",
    as_json: AsJson = False,
) -> None:
    """Label items whose readings are kept or traced, or relabel a batch."""
    from sorter.records.teaching.relabelling import label_as

    _relabel(state_of(line, state), by, items, batch, label_as(label), "labelled", as_json)


@teach.command()
def drop(
    items: Items = None,
    batch: Batch = None,
    state: StateFolder = None,
    line: Line = None,
    by: By = "",
    as_json: AsJson = False,
) -> None:
    """Leave items or a batch out of data sets. Nothing is deleted."""
    from sorter.records.teaching.relabelling import DROP

    _relabel(state_of(line, state), by, items, batch, DROP, "dropped", as_json)


@teach.command()
def withdraw(
    items: Items = None,
    batch: Batch = None,
    state: StateFolder = None,
    line: Line = None,
    by: By = "",
    as_json: AsJson = False,
) -> None:
    """Take back `label` or `drop`: an item has its batch's label again, and a batch its first."""
    from sorter.records.teaching.relabelling import WITHDRAW

    _relabel(state_of(line, state), by, items, batch, WITHDRAW, "restored", as_json)


@teach.command()
def export(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or an empty folder.")],
    lot: Annotated[
        list[str] | None,
        typer.Option(metavar="N", help="Only this batch or lot, by number or name; repeatable."),
    ] = None,
    label: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="Only this label; repeatable.")
    ] = None,
    station: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Repeatable. Default: those of the recipe's model."),
    ] = None,
    target: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The labels' column. Default: as the recipe's model."),
    ] = None,
    progress_fd: ProgressFd = None,
    state: StateFolder = None,
    line: Line = None,
    by: By = "",
    as_json: AsJson = False,
) -> None:
    """Write the collected and labelled items as a data set for `train`."""
    from sorter.records.teaching.export import export
    from sorter.records.teaching.inventory import worded

    choice = lot or (), label or (), station or (), target
    advance = Progress("teach export", progress_fd).advance
    report = export(state_of(line, state), folder, who(by), *choice, advance)
    labels = ", ".join(f"{count} {name}" for name, count in report["labels"].items())
    lines = [f"exported {report['items']} items: {labels}"]
    lines += [f"left out: {each}" for each in [worded(report["left_out"])] if each]
    lines += [
        f"{kind}: {each['rows']} rows in {each['path']}" for kind, each in report["sets"].items()
    ]
    purpose = f"to replace the model {report['model']!r}" if report["model"] else "to train"
    _tell(report, [*lines, f"{purpose}: {report['train']}"], as_json)


def _relabel(
    state: Path,
    by: str,
    items: list[str] | None,
    batch: str | None,
    to: dict[str, Any],
    did: str,
    as_json: bool,
) -> None:
    from sorter.records.teaching import relabelling
    from sorter.records.teaching.inventory import doubts

    if bool(items) == (batch is not None):
        raise BadInputError("teach: give either items' numbers or --batch")
    if batch is not None:
        number, label = relabelling.relabel_batch(state, who(by), batch, to)
        report: dict[str, Any] = {"batch": number, "label": label, "warnings": []}
        what = f"batch {number}"
    else:
        done, label = relabelling.relabel_items(state, who(by), items or (), to), to["label"]
        report = done._asdict() | {"label": label, "warnings": relabelling.told(done.left_out)}
        what = f"{len(done.items)} item{'s' * (len(done.items) > 1)}"
    report["warnings"] += doubts(state, label) if to["label"] else []
    _tell(report, [f"{did} {what}" + f" as {label}" * bool(label)], as_json)


def _tell(report: dict[str, Any], lines: Iterable[str], as_json: bool) -> None:
    print(json.dumps(report, indent=2) if as_json else "\n".join(lines))
    for warning in report.get("warnings", ()):
        print(f"warning: {warning}", file=sys.stderr)
