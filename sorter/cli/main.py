"""Assembles the commands, and turns bad input into a message and exit status 2."""

import io
import os
import sys

import typer

from sorter.cli import (
    bench,
    checking,
    commission,
    doctor,
    evaluation,
    inspection,
    laboratory,
    line,
    lots,
    prediction,
    recipes,
    replaying,
    reporting,
    screen,
    simulation,
    status,
    teaching,
    traces,
    training,
    upkeep,
)
from sorter.core.errors import BadInputError

app = typer.Typer(
    help="Sort items on a belt with cameras, spectrometers, ONNX models and PLC-timed air jets.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
COMMANDS = (
    simulation.demo, line.init, line.check, doctor.doctor, line.run, screen.screen, status.status,
    simulation.simulate, training.train, prediction.predict, evaluation.evaluate,
    inspection.inspect,
)  # fmt: skip
for command in COMMANDS:
    app.command()(command)
for commands in reporting, replaying, traces, teaching, laboratory, checking, upkeep:
    app.add_typer(commands.app)
app.add_typer(lots.app, name="lot")
app.add_typer(recipes.app, name="recipe")
app.add_typer(screen.users, name="user")
app.add_typer(commission.app, name="commission")
app.add_typer(bench.app, name="bench")


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Whatever the locale, since names come in any script.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        try:
            app(prog_name="sorter")
        finally:
            sys.stdout.flush()
    except OSError as error:
        if not isinstance(error, BrokenPipeError):
            print(f"error: {error}", file=sys.stderr, flush=True)
        os._exit(2)  # or the interpreter would try the same flush again
    except BadInputError as error:
        for mistake in error.mistakes:
            print(f"error: {mistake}", file=sys.stderr)
        sys.exit(error.status)
