"""Runs a peer from `sorter_peers`, in a process for each core, each with a Modbus server."""

import importlib.util
import json
import os
import signal
import statistics
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from sorter.config import plugins
from sorter.core.errors import BadInputError
from sorter.simulator.tied import tied

PACED_PER_S = 20
PACKAGE = "sorter_peers"


class Rival:
    """Each figure is the better of one process on all the cores, and one on each."""

    def __init__(self, name: str, processes: list[subprocess.Popen[str]], log: Path) -> None:
        self.name, self._processes, self._log = name, processes, log
        self.per_s, self.verdicts = 0.0, list[int]()
        self._latencies_ms: dict[int, list[float]] = {1: [], len(processes): []}

    @property
    def latency_ms(self) -> float:
        return min(map(statistics.median, self._latencies_ms.values()))

    def pace(self, seconds: float) -> None:
        for threads, found in self._latencies_ms.items():
            found += self._turn(1, threads, PACED_PER_S, seconds)[0]["latencies_ms"]

    def race(self, seconds: float) -> None:
        for threads in self._latencies_ms:
            results = self._turn(len(self._processes) // threads, threads, 0, seconds)
            self.per_s = max(self.per_s, sum(each["per_s"] for each in results))
            self.verdicts = results[0]["verdicts"]

    def _turn(self, count: int, threads: int, per_s: int, seconds: float) -> list[dict[str, Any]]:
        self._ask(count, json.dumps({"threads": threads, "per_s": per_s, "seconds": seconds}))
        return [json.loads(line) for line in self._ask(count, "go")]

    def _ask(self, count: int, line: str) -> list[str]:
        answers = []
        try:
            for process in self._processes[:count]:
                print(line, file=process.stdin, flush=True)
            answers = [each.stdout.readline() for each in self._processes[:count] if each.stdout]
        except BrokenPipeError:
            pass
        if not (answers and all(answers)):
            why = "".join(self._log.read_text(errors="replace").strip().splitlines()[-1:])
            raise BadInputError(f"bench: the peer {self.name!r} failed: {why}")
        return answers


@contextmanager
def rival(name: str, job: dict[str, Any], folder: Path, python: Path | None) -> Iterator[Rival]:
    """`python` is another environment's, which is shown nothing of ours but the peers."""
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    if python:
        spec = importlib.util.find_spec(PACKAGE)
        assert spec and spec.origin
        (shown := folder / f"{name}-path").mkdir()
        (shown / PACKAGE).symlink_to(Path(spec.origin).parent)
        environment["PYTHONPATH"] = str(shown)
    with ExitStack() as stack:
        log, processes = stack.enter_context((folder / f"{name}.log").open("ab")), []
        for _ in os.sched_getaffinity(0):
            port = stack.enter_context(_plc())
            command = [
                str(python or sys.executable),
                "-m",
                PACKAGE,
                name,
                json.dumps(job),
                str(port),
            ]
            process = subprocess.Popen(
                tied(command, signal.SIGKILL), stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                stderr=log, text=True, env=environment, cwd=folder,
            )  # fmt: skip
            stack.callback(_end, process)
            processes.append(process)
        yield Rival(name, processes, Path(log.name))


def _end(process: subprocess.Popen[str]) -> None:
    process.kill()
    process.communicate()


@contextmanager
def _plc() -> Iterator[int]:
    """Gives its port. It answers at once, where a real one would take a scan."""
    slave = plugins.load("emulations", "modbus-tcp")(1, lambda now, _: ([], now), lambda _: None)
    serving = threading.Thread(target=slave.serve, args=[stop := threading.Event()])
    serving.start()
    try:
        yield slave.settings["tcp_port"]
    finally:
        stop.set()
        serving.join()
        slave.close()
