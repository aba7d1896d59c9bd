"""The real daemon under test, as a process that can be killed and started again."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

import psutil

from sorter.config.recipe import Recipe
from sorter.config.station import StationFile
from sorter.config.writing import as_toml
from sorter.core.errors import BadInputError
from sorter.daemon.recording import SIMULATED
from sorter.simulator.tied import tied


class DaemonFailedError(Exception):
    """The daemon under test ended early, or never got to sorting."""


class DaemonProcess:
    def __init__(
        self, folder: Path, state: Path | None = None, environment: Mapping[str, str] = {}
    ) -> None:
        self.killed = self.is_frozen = False
        self._environment = {SIMULATED: "1", **environment}
        self._folder, self._state = folder, state or folder
        self._process: subprocess.Popen[bytes] | None = None
        self._spent_s = 0.0  # by those that were killed

    @property
    def ended(self) -> bool:
        return self._process is None or self._process.poll() is not None

    @contextlib.contextmanager
    def running(self, station: StationFile, recipe: Recipe) -> Iterator[None]:
        (self._folder / "station.toml").write_text(as_toml(station), encoding="utf-8")
        (self._folder / station.recipe).write_text(as_toml(recipe), encoding="utf-8")
        self.start()
        assert self._process
        try:
            yield
            self._process.terminate()
            if self._process.wait(30):
                raise self.failure()
        finally:
            self._process.kill()
            self._process.wait()

    def start(self) -> None:
        if self._process:
            self._process.wait()
        folder, state = str(self._folder), str(self._state)
        command = [sys.executable, "-P", "-m", "sorter", "run", folder, "--state", state]
        with (self._folder / "log").open("ab") as log:
            self._process = subprocess.Popen(
                tied(command, signal.SIGKILL),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=os.environ | self._environment,
                process_group=0,  # Ctrl-C is for the simulator, which may see the belt out first
            )
        self.killed = False

    def kill(self) -> None:
        if self._process and not self.killed:
            self.killed, family = True, self.family()
            self._spent_s += cpu_s(*family)
            self._process.kill()

    @contextlib.contextmanager
    def frozen(self) -> Iterator[None]:
        """The control process alone."""
        process = self._process
        assert process
        process.send_signal(signal.SIGSTOP)
        self.is_frozen = True
        try:
            yield
        finally:
            process.send_signal(signal.SIGCONT)
            self.is_frozen = False

    def kill_all(self) -> int:
        """Frozen first, so that none can finish its work on seeing another die. Gives the time."""
        assert self._process
        self._process.send_signal(signal.SIGSTOP)
        at_ns, family = time.monotonic_ns(), self.family()
        _signal(family, signal.SIGSTOP)
        self.kill()
        _signal(family, signal.SIGKILL)
        for process in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                while process.status() != psutil.STATUS_ZOMBIE:
                    time.sleep(0.005)
        return at_ns

    def family(self) -> list[psutil.Process]:
        assert self._process
        control = psutil.Process(self._process.pid)
        return [control, *control.children()]

    def cpu_s(self) -> float:
        return self._spent_s + cpu_s(*self.family())

    def failure(self) -> Exception:
        assert self._process
        lines = (self._folder / "log").read_text(errors="replace").splitlines()[-30:]
        if self._process.returncode == 2:
            return BadInputError(
                *(x.removeprefix("error: ") for x in lines if x.startswith("error"))
            )
        what = "ended" if self.ended else "gave no permit for a minute"
        return DaemonFailedError("\n".join([f"the daemon {what}; its log:", *lines]))


def _signal(processes: list[psutil.Process], number: signal.Signals) -> None:
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(number)


def cpu_s(*processes: psutil.Process, waited_for: bool = True) -> float:
    """`waited_for` counts children that have ended with their parent."""
    total = 0.0
    for process in processes:
        with contextlib.suppress(psutil.Error):
            total += sum(process.cpu_times()[: 4 if waited_for else 2])
    return total


def memory_mb(*processes: psutil.Process) -> int:
    total = 0
    for process in processes:
        with contextlib.suppress(psutil.Error):
            total += process.memory_full_info().pss
    return round(total / 1e6)
