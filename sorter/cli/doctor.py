"""The command that looks a whole line over."""

import json
from collections.abc import Iterable

import typer

from sorter.cli.line import Config, StateFolder
from sorter.cli.options import AsJson
from sorter.commissioning.findings import Finding


def doctor(config: Config, state: StateFolder = None, as_json: AsJson = False) -> None:
    """Check the link, devices, permissions, models and budget, and say how to mend each failure."""
    from sorter.commissioning.doctor import examine
    from sorter.commissioning.site import Site

    report_findings(examine(Site(config, state)), as_json)


def report_findings(findings: Iterable[Finding], as_json: bool, **figures: object) -> None:
    """Prints each as it comes, and ends the command."""
    told = []
    for each in findings:
        told.append(each)
        if not as_json:
            print(f"{each.state:8}{each.subject}: {each.text}", flush=True)
            print(f"{'':8}remedy: {each.remedy}\n" * bool(each.remedy), end="")
    failed, warned = (sum(each.state == state for each in told) for state in ("failed", "warning"))
    if as_json:
        figures |= {"failed": failed, "warnings": warned, "findings": [f._asdict() for f in told]}
        print(json.dumps(figures, indent=2))
    else:
        print(f"{failed} failed, {warned} with a warning, {len(told) - failed - warned} ok")
    raise typer.Exit(failed > 0)
