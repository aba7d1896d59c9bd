"""The commands that check, back up and restore a line as a whole."""

import os
from pathlib import Path
from typing import Annotated

import typer

from sorter.cli.line import Config, StateFolder
from sorter.cli.options import AsJson, show
from sorter.cli.place import Line, state_of
from sorter.core.errors import BadInputError

app = typer.Typer()

Archive = Annotated[Path, typer.Argument(metavar="FILE.tar.gz", show_default=False)]
NO_OTHERS = 0o027  # a backup holds the line's passwords and keys


@app.command()
def preflight(config: Config, state: StateFolder = None, as_json: AsJson = False) -> None:
    """Check that a line would start, with its recipe in force and stored state. It may run."""
    from sorter.daemon.preflight import checked_apart

    setup = checked_apart(config, state)
    from sorter.commissioning.stored_state import require_readable
    from sorter.daemon.broker_link import checked
    from sorter.screen.serving import tls_files
    from sorter.screen.users import read_users

    require_readable(setup)
    checked(setup.station.mqtt)
    tls_files(setup.path, setup.station)
    users = len(read_users(setup.state))
    show({"recipe": setup.plan.name, "state": str(setup.state), "users": users}, as_json)


@app.command()
def backup(file: Archive, line: Line = None) -> None:
    """Write an installed line's config and state, but for traces and pictures. It may run."""
    from sorter.commissioning.backup import back_up
    from sorter.config import installed

    if not (name := installed.line_of(state := state_of(line, None))):
        raise BadInputError(f"{state}: not an installed line's; stop it, and copy its folders")
    os.umask(NO_OTHERS)
    os.nice(19)
    count, left_out = back_up(name, file)
    print(f"wrote {file}, with {count} files of the line {name}")
    for folder in left_out:
        print(f"left out {folder!r}, which is watched or is a link")


@app.command()
def restore(
    file: Archive,
    name: Annotated[
        str | None, typer.Option("--as", metavar="NAME", help="Default: the name that it had.")
    ] = None,
) -> None:
    """Put a line on this PC from its backup. It replaces nothing, and starts nothing."""
    from sorter.commissioning.backup import restore as restored
    from sorter.config import installed

    if not installed.CONFIG.is_dir():
        raise BadInputError("sorter is not installed on this PC: run deploy/install.sh first")
    installed.require_service_user("a restored line")
    os.umask(NO_OTHERS)
    name, left_out = restored(file, name)
    for folder in left_out:
        print(f"make the folder or link {folder!r} again in {installed.CONFIG / name}")
    print(f"restored the line {name}. Next:\n    sudo sorter preflight {name}")
    print(f"    sudo systemctl enable --now sorter@{name} sorter-screen@{name}")
