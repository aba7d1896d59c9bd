"""The command that says how a line is doing."""

from sorter.cli.line import StateFolder
from sorter.cli.options import AsJson, show
from sorter.cli.place import Line, request, state_of


def status(state: StateFolder = None, line: Line = None, as_json: AsJson = False) -> None:
    """Say how a running line is doing."""
    show(request(state_of(line, state), "status"), as_json)
