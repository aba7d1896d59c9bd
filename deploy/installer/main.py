"""Reads install.sh's arguments, and turns a failure into a message and an exit status."""

import os
import shutil
import signal
import sys
from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path

from installer import actions
from installer.choices import EXTRAS
from installer.running import PATH, BadInputError, FailedError
from installer.switching import INTERRUPTIONS

COMMANDS = {
    "install": (actions.install, "install or upgrade; the default"),
    "add-line": (actions.add_line, "add a line, and leave the others running"),
    "rollback": (actions.rollback, "go back to the previous release"),
    "uninstall": (actions.uninstall, "remove the program, and keep the lines' config and state"),
    "wheels": (actions.wheels, "make a folder that installs with no network"),
}


def _extras(text: str) -> list[str]:
    if unknown := [name for name in text.split(",") if name not in EXTRAS]:
        raise ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(EXTRAS)}")
    return text.split(",")


def _folder(text: str) -> Path:
    return Path(text).resolve()


def _parser() -> ArgumentParser:
    parser = ArgumentParser("install.sh", description="Install sorter on a line's PC.")
    commands = parser.add_subparsers(metavar="COMMAND")
    each = {name: commands.add_parser(name, help=text) for name, (_, text) in COMMANDS.items()}
    for name, (action, _) in COMMANDS.items():
        each[name].set_defaults(action=action)
    parser.epilog = each["install"].format_usage()
    for name in "install", "wheels":
        add = each[name].add_argument
        for flag, about in ("--extras", "add: train"), ("--without", f"drop: {', '.join(EXTRAS)}"):
            add(flag, type=_extras, action="extend", default=[], metavar="A,B", help=about)
        add("--gpu", action="store_const", const=True, help="run models with onnxruntime-gpu")
    add = each["install"].add_argument
    add("--cpu", dest="gpu", action="store_const", const=False, help="undo an earlier --gpu")
    add("--wheels", type=_folder, metavar="DIR", help="install from it, with no network")
    add("--line", metavar="NAME", help="add this line too")
    add("--preset", metavar="NAME", help="that the line begins as")
    each["add-line"].add_argument("line", metavar="NAME")
    each["add-line"].add_argument("--preset", metavar="NAME", required=True)
    each["wheels"].add_argument("folder", type=_folder, metavar="DIR")
    for name in "install", "rollback":
        about = "for a restarted line to come ready; default 120"
        each[name].add_argument("--wait-s", type=int, default=120, metavar="N", help=about)
    return parser


def main() -> None:
    words = sys.argv[1:]
    implied = not words or (words[0].startswith("-") and words[0] not in ("-h", "--help"))
    given = _parser().parse_args(["install"] * implied + words)
    os.environ["PATH"] = PATH
    os.umask(0o022)
    for each in INTERRUPTIONS:
        if signal.getsignal(each) != signal.SIG_IGN:
            signal.signal(each, signal.default_int_handler)
    try:
        if not shutil.which("dpkg-query"):
            raise BadInputError("this installer is for Debian and Ubuntu")
        given.action(given)
    except (FailedError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.status if isinstance(error, FailedError) else 1)
    except KeyboardInterrupt:
        sys.exit("interrupted; run it again to finish")
