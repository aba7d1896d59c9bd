"""Assembles the commands, and turns bad input into a message and exit status 2."""

import sys

import typer

from sorter.cli import line, models, simulation
from sorter.core.errors import BadInputError

app = typer.Typer(
    help="Sort items on a belt with cameras, spectrometers, ONNX models and PLC-timed air jets.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
COMMANDS = (
    simulation.demo, line.init, line.check, line.run, simulation.simulate,
    models.train, models.predict, models.evaluate,
)  # fmt: skip
for command in COMMANDS:
    app.command()(command)


def main() -> None:
    try:
        app(prog_name="sorter")
    except BadInputError as error:
        for mistake in error.mistakes:
            print(f"error: {mistake}", file=sys.stderr)
        sys.exit(2)
