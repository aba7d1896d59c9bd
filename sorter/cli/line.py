"""The commands that set up, check and run a line."""

import json
import os
import signal
from pathlib import Path
from typing import Annotated

import typer

from sorter.cli.options import AsJson

PRESET_NAMES = "plums, coal, wool, macerals, tailings, ten-lane or small-rig."
Config = Annotated[
    str, typer.Argument(metavar="CONFIG", help="A station file, an installed line or a preset.")
]
StateFolder = Annotated[
    Path | None,
    typer.Option(
        metavar="DIR",
        help="Holds the journal, traces, references and control socket. "
        "Default: /var/lib/sorter/NAME for an installed line, else ~/.local/state/sorter/NAME.",
    ),
]


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write the files.")],
    preset: Annotated[str, typer.Option(metavar="NAME", help=PRESET_NAMES)] = "plums",
) -> None:
    """Write a commented station file and recipe, with the preset's demo models."""
    from sorter.config.presets import copy_preset

    written = copy_preset(preset, folder)
    print("\n".join(f"wrote {path}" for path in written))
    print(f"next: sorter check {folder / 'station.toml'}")


def check(config: Config, as_json: AsJson = False) -> None:
    """Validate a line, and print its latency budget and its highest safe speed and rate."""
    from sorter.cli.texts import survey_text
    from sorter.daemon.broker_link import checked
    from sorter.daemon.setup import load
    from sorter.daemon.survey import survey

    setup = load(config)
    report = survey(setup)
    report["warnings"] += checked(setup.station.mqtt)
    print(json.dumps(report, indent=2) if as_json else survey_text(report))


def run(
    config: Config,
    state: StateFolder = None,
) -> None:
    """Run the line until SIGINT or SIGTERM."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # a closed terminal is no reason to stop sorting
    import asyncio

    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # or numpy starts a spinning thread for each core

    from sorter.daemon.control import Daemon
    from sorter.daemon.log import background_log
    from sorter.daemon.plc_claim import claiming
    from sorter.daemon.preflight import checked_apart, give_back_memory
    from sorter.daemon.priority import keep_capability_from_children
    from sorter.daemon.state import State
    from sorter.daemon.systemd import Notifier, Progress

    notifier = Notifier()
    notifier.send(STATUS="opening the models")
    keep_capability_from_children()
    setup = checked_apart(config, state, resuming=True)
    with claiming(setup.station), background_log():
        daemon = Daemon(setup, State(setup.state))
        give_back_memory()
        asyncio.run(daemon.run(Progress(notifier)))
