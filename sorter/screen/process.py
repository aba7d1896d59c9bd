"""A screen beside a simulated line."""

import os
import select
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sorter.core.errors import BadInputError
from sorter.daemon.supervision import START_WITHIN_S, WORKER_ENVIRONMENT


@contextmanager
def screen_process(config: Path, state: Path, port: int = 0) -> Iterator[tuple[str, int]]:
    """Gives its address and its process id."""
    command = [sys.executable, "-P", "-m", "sorter", "screen", str(config), "--host", "127.0.0.1"]
    with subprocess.Popen(
        [*command, "--port", str(port), "--state", str(state)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        env=os.environ | WORKER_ENVIRONMENT,
        text=True,
    ) as process:
        try:
            assert process.stdout
            spoke = select.select([process.stdout], [], [], START_WITHIN_S)[0]
            if not (address := process.stdout.readline().strip() if spoke else ""):
                raise BadInputError("the screen did not start")
            yield address, process.pid
        finally:
            process.terminate()
            try:
                process.wait(10)
            except subprocess.TimeoutExpired:
                process.kill()
