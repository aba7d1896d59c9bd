"""What one command costs in a fresh process, and one page on a screen that was just started."""

import contextlib
import http.client
import re
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import psutil

from sorter.core.errors import BadInputError
from sorter.simulator.daemon_process import cpu_s

SORTER = sys.executable, "-P", "-m", "sorter"
ANSWER_WITHIN_S = 120
_SPENT = sys.executable, "-I", "-S", str(Path(__file__).with_name("spent.py"))


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float


def run(*arguments: object) -> Cost:
    """A whole command of ours, which must succeed."""
    command = [*_SPENT, *SORTER, *map(str, arguments)]
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", check=False
    )
    if done.returncode or not done.stdout.startswith("0 "):
        raise BadInputError(f"`sorter {arguments[0]}` failed: {done.stderr.strip()[-2000:]}")
    wall_s, spent_s, peak = map(float, done.stdout.split()[1:])
    return Cost(wall_s, spent_s, peak / 1e6)


class Screen:
    def __init__(self, pid: int, port: int) -> None:
        self._process, self._port = psutil.Process(pid), port

    def visit(self, paths: Sequence[str]) -> Cost:
        """The CPU includes that of a report's process. The peak is the screen's own, so far."""
        before_s, began_s = cpu_s(self._process), time.monotonic()
        connection = http.client.HTTPConnection("127.0.0.1", self._port, ANSWER_WITHIN_S)
        with contextlib.closing(connection):
            for path in paths:
                while _get(connection, path) == b'{"valves":null}':  # still being counted
                    pass
        wall_s, status = time.monotonic() - began_s, Path(f"/proc/{self._process.pid}/status")
        (peak_kib,) = re.findall(r"VmHWM:\s*(\d+)", status.read_text())
        return Cost(wall_s, cpu_s(self._process) - before_s, 1024 * int(peak_kib) / 1e6)


def _get(connection: http.client.HTTPConnection, path: str) -> bytes:
    connection.request("GET", path)
    body = (answer := connection.getresponse()).read()
    if answer.status != http.client.OK:
        raise BadInputError(f"the screen answered {path} with {answer.status}: {body[:2000]!r}")
    return body


@contextlib.contextmanager
def serving(preset: str, state: Path) -> Iterator[Screen]:
    """On a free port of this PC alone, with no daemon."""
    command = [*SORTER, "screen", preset, "--state", str(state), "--host=127.0.0.1", "--port=0"]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout
            if not (port := urlsplit(process.stdout.readline().strip()).port):
                raise BadInputError("`sorter screen` did not start")
            (screen := Screen(process.pid, port)).visit(["/api/session"])  # until it answers
            yield screen
        finally:
            process.terminate()
