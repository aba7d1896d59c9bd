"""The command that looks a whole line over."""

import json
import shlex
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from sorter.cli.line import StateFolder
from sorter.cli.options import AsJson
from sorter.cli.place import only_line
from sorter.commissioning.findings import Finding
from sorter.core.errors import BadInputError

SUFFIX = ".tar.gz"


def doctor(
    config: Annotated[
        str | None,
        typer.Argument(
            metavar="CONFIG",
            help="A station file, an installed line or a preset. Default: the one installed line.",
        ),
    ] = None,
    file: Annotated[
        Path | None,
        typer.Argument(metavar=f"FILE{SUFFIX}", help="For --bundle. Default: named by the time."),
    ] = None,
    state: StateFolder = None,
    bundle: Annotated[
        bool, typer.Option("--bundle", help="Write one archive for support, with no secrets.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Check the link, devices, permissions, models and budget, and say how to mend each failure."""
    if bundle:
        if config and config.endswith(SUFFIX):
            config, file = str(file or ""), Path(config)
        _write_bundle(config or only_line(), state, file, as_json)
        return
    if file:
        raise BadInputError(f"{file}: doctor takes one line, and a file only with --bundle")
    from sorter.commissioning.doctor import examine
    from sorter.commissioning.site import Site

    report_findings(examine(Site(config or only_line(), state)), as_json)


def _write_bundle(config: str, state: Path | None, file: Path | None, as_json: bool) -> None:
    from sorter.commissioning.bundle import write_bundle
    from sorter.commissioning.bundle_parts import Subject
    from sorter.config.installed import is_service_user

    if file and not file.name.endswith(SUFFIX):
        raise BadInputError(f"{file}: a bundle's name must end in {SUFFIX}")
    line = Subject.find(config, state)
    file = file or Path(f"sorter-{line.state.name}-{time.strftime('%Y%m%d-%H%M%S')}{SUFFIX}")
    contents = write_bundle(line, file)
    if as_json:
        print(json.dumps({"file": str(file), **contents}, indent=2))
        return
    for name, why in contents["left_out"].items():
        print(f"left out {name}: {why.splitlines()[0]}")
    print(f"wrote {file}, with {len(contents['holds'])} parts; look through it before you send it")
    if is_service_user():
        print(f"to make it yours: sudo chown $USER {shlex.quote(str(file))}")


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
