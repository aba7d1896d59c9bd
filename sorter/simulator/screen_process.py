"""The screen beside a simulated line, as a process: see `sorter.screen.process`."""

import os
import select
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from sorter.core.errors import BadInputError
from sorter.daemon.supervision import START_WITHIN_S, WORKER_ENVIRONMENT
from sorter.simulator.tied import tied

NICE = 5  # from its first import on, so that the daemon starts no later for it
STOP_WITHIN_S = 10


class ScreenProcess:
    def __init__(self, pid: int, said: IO[bytes]) -> None:
        self.pid, self._said = pid, said
        self.address, self.viewers, self.ended = "", 0, False

    def look(self, wait_s: float = 0.0) -> None:
        while not self.ended and select.select([self._said], [], [], wait_s)[0]:
            wait_s, line = 0.0, self._said.readline().decode(errors="replace")
            match line.split():
                case ["address", address]:
                    self.address = address
                case ["viewers", count]:
                    self.viewers = int(count)
            if not line:
                self.viewers, self.ended = 0, True

    def wait(self) -> str:
        """For its address."""
        self.look(0 if self.address else START_WITHIN_S)
        if not self.address:
            raise BadInputError("the screen did not start")
        return self.address


@contextmanager
def screen_process(config: Path, state: Path, port: int = 0) -> Iterator[ScreenProcess]:
    """It does not wait for it to start."""
    command = [sys.executable, "-P", "-m", "sorter.screen.process"]
    command += [str(config.absolute()), str(state.absolute()), str(port)]
    with subprocess.Popen(
        tied(command, signal.SIGTERM, NICE),  # which lets it end its own jobs
        bufsize=0,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        env=os.environ | WORKER_ENVIRONMENT,
        process_group=0,
    ) as process:
        try:
            assert process.stdout
            yield ScreenProcess(process.pid, process.stdout)
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(STOP_WITHIN_S)
            process.kill()
