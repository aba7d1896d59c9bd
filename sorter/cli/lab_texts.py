"""The lab commands' reports in words."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from sorter.cli.options import show

Report = dict[str, Any]
MOST_NAMED = 20


def tell(report: Report, lines: Callable[[Report], Iterator[str]], as_json: bool) -> None:
    if as_json:
        show(report, as_json)
    else:
        print("\n".join(lines(report)))


def started(report: Report) -> Iterator[str]:
    yield f"started batch {report['batch']}: {report['name']}; end it with `sorter lab end`"
    yield from _reuse(report)


def ended(report: Report) -> Iterator[str]:
    numbers = report["samples"]
    yield f"batch {report['batch']}, {report['name']}: {report['items']} items"
    yield from (f"doubt: {why}" for why in report["doubts"])
    if "first" in report["options"] and report["doubts"]:
        remedy = "run them again" if "pieces" in report["options"] else "give `lab end --pieces N`"
        yield f"so none of them has a number: {remedy}"
    elif len(numbers) > 1:
        yield f"they are {len(numbers)} samples, {numbers[0]} to {numbers[-1]}"
    yield from _reuse(report)


def _reuse(report: Report) -> Iterator[str]:
    if again := report["again"]:
        yield f"taken as the same as before: {_some(again)} (if not: `lab end --new`)"
    if reused := report["reused"]:
        yield f"taken as new under a used number: {_some(reused)} (if not: `lab end --again`)"


def listing(report: Report) -> Iterator[str]:
    for each in report["samples"]:
        when, batches = each["time"][:16].replace("T", " "), ",".join(map(str, each["batches"]))
        values = ", ".join(f"{name} {_value(value)}" for name, value in each["values"].items())
        doubts = "".join(f"; doubt: {why}" for why in each["doubts"][:1])
        head = f"{when}  batch {batches:5} {each['items']:4} items"
        yield f"{head}  {each['sample']}: {values or 'no result'}{doubts}"
    yield f"{len(report['samples'])} of {report['of']} samples"


def imported(report: Report) -> Iterator[str]:
    counts = (
        f"{report['new']} new, {len(report['changed'])} changed, {report['unchanged']} unchanged"
    )
    yield f"results for {report['samples']} samples: {counts}"
    for each in report["changed"]:
        was, now = _value(each["was"]), _value(each["now"])
        yield f"changed: sample {each['sample']}, {each['column']}: {was} -> {now}"
    texts = [f"{e['sample']} ({e['column']} {e['text']})" for e in report["without_number"]]
    for what, names in (
        ("results that are no number, and so are not used", texts),
        ("not imported, as no such sample was run", list(map(repr, report["unknown"]))),
        ("samples that have no item yet, or only doubtful ones", report["unmatched"]),
    ):
        yield from [f"{what}: {_some(names)}"] * bool(names)
    yield from (f"note: {note}" for note in report["notes"])


def exported(report: Report) -> Iterator[str]:
    yield f"wrote {report['items']} items of {report['samples']} samples"
    process = [word for name in report["process"] for word in ("--process", name)]
    for kind, each in report["sets"].items():
        words = ["sorter", "train", each["path"], "--target", report["columns"][0], *process]
        yield f"{kind}, {each['rows']} rows: {shlex.join(words)} --out model.onnx"
    yield from (f"note: {note}" for note in report["notes"])


def fitted(report: Report) -> Iterator[str]:
    yield f"{report['column']} on the model {report['model']} of {report['recipe']}"
    for fit in report["fits"]:
        lanes = f"lane {', '.join(map(str, fit['lanes']))}" if fit["lanes"] else "all lanes"
        yield f"{lanes}: {fit['samples']} samples"
        yield from (f"  {line}" for line in (_figures(fit) if "bias" in fit else ()))
        yield from [f"  refused: {fit['refused']}"] * bool(fit["refused"])
    if report["recomputed"]:
        yield f"{report['recomputed']} items were judged again, from their readings"
    yield from (f"left out: {count} {why}" for why, count in report["left_out"].items())
    if not (done := report.get("applied")):
        usable = not all(fit["refused"] for fit in report["fits"])
        yield "nothing was changed" + "; --apply puts it in force" * usable
        return
    if done["file"]:
        yield f"wrote {done['file']}; it was kept as {done['backup']}"
    else:
        yield "the recipe in force was swapped in, so only the state folder's copy of it has this"
    now = "the line sorts by it now; `sorter recipe rollback` goes back"
    yield now if done["running"] else "the line will start with it"


def _figures(fit: Report) -> Iterator[str]:
    def figure(key: str) -> str:
        return "{value:.5g} (95%: {low:.5g} to {high:.5g})".format(**fit[key])

    yield "lab values from {:g} to {:g}".format(*fit["lab_range"])
    if fit["bias_alone"]:
        yield f"slope 1, as {fit['bias_alone']}: {figure('line_slope')}"
    else:
        yield f"slope {figure('slope')}"
    yield f"bias {figure('bias')}"
    after = f"{fit['error_after']:.3g} with it (each sample left out of its own fit)"
    yield f"RMS error {fit['error_before']:.3g} now, {after}"
    for each in fit["outliers"]:
        values = f"the lab has {each['lab']:g}, the others suggest {each['expected']:.4g}"
        yield f"outlier: sample {each['sample']}: {values}; correct it, or give --without"


def _value(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:.10g}"


def _some(names: Sequence[str]) -> str:
    more = len(names) - MOST_NAMED
    return ", ".join(names[:MOST_NAMED]) + f" and {more} more" * (more > 0)
