"""The commands that serve the operator's screen, and say who may use it."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from sorter.cli.line import Config, StateFolder
from sorter.cli.options import AsJson, show
from sorter.cli.place import By, Line, state_of, who
from sorter.core.errors import BadInputError, mistake

users = typer.Typer(help="Say who may view, operate and engineer a screen.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(metavar="NAME", show_default=False)]


def screen(
    config: Config,
    host: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Default: 127.0.0.1. Any other needs a user."),
    ] = None,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="Default: 8480. 0 takes a free one.")
    ] = None,
    state: StateFolder = None,
) -> None:
    """Serve the operator's page, the HTTP API and the metrics."""
    from sorter.config.presets import locate
    from sorter.config.station_reader import read_station
    from sorter.daemon.places import state_folder
    from sorter.screen.place import Place
    from sorter.screen.serving import serve

    station = read_station(path := locate(config))
    where = host or station.screen.host, station.screen.port if port is None else port
    folder = state_folder(state, path, station.name)
    place = Place(path.absolute(), station, folder.absolute())
    serve(place, *where, lambda address: print(address, flush=True))


@users.command()
def add(
    name: Name,
    right: Annotated[
        Literal["view", "operate", "engineer"],
        typer.Option(help="Each includes those before it.", show_default=False),
    ],
    state: StateFolder = None,
    line: Line = None,
    by: By = "",
) -> None:
    """Add a user, or set one's password and right. The password is asked for, or piped in."""
    from sorter.screen.users import Right, as_known, changing_users, new_user, user_name

    folder, name, signed = state_of(line, state), user_name(name), who(by)
    if sys.stdin.isatty():
        password = typer.prompt("Password", hide_input=True, confirmation_prompt=True)
    else:
        password = sys.stdin.readline(1000).rstrip("\r\n")
    user = new_user(Right(right), password)
    with changing_users(folder) as known:
        name = as_known(known, name)
        done, known[name] = "changed" if name in known else "added", user
        _note(folder, signed, f"user-{done}", name, {"right": right})
    print(f"{done} {name}, who may {right}")


@users.command()
def remove(name: Name, state: StateFolder = None, line: Line = None, by: By = "") -> None:
    """Remove a user, whose sessions end."""
    from sorter.config.toml_file import one_of
    from sorter.screen.users import as_known, changing_users, user_name

    with changing_users(folder := state_of(line, state)) as known:
        if not known.pop(name := as_known(known, user_name(name)), None):
            raise BadInputError(mistake("user", "name", name, one_of(known)))
        _note(folder, who(by), "user-removed", name, {})
    print(f"removed {name}")


@users.command("list")
def list_users(state: StateFolder = None, line: Line = None, as_json: AsJson = False) -> None:
    """List the users, each with their right."""
    from sorter.screen.users import read_users

    rights = {name: user.right for name, user in read_users(state_of(line, state)).items()}
    show({"users": rights or ({} if as_json else "none")}, as_json)


def _note(state: Path, signed: str, kind: str, name: str, detail: dict[str, str]) -> None:
    from contextlib import closing

    from sorter.records.entries import Change
    from sorter.records.journal import Journal
    from sorter.records.schema import FILE_NAME

    with closing(Journal(state / FILE_NAME)) as journal:
        journal.note([Change(signed, kind, name, detail)])
