"""Runs the real command line with little memory and CPU, in a new process each time.

Each is forked from one that has made the imports, which cost more than any refusal.
"""

import importlib
import json
import multiprocessing
import os
import resource
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import psutil

ROOM_MIB, CPU_S, PATIENCE_S = 256, 10, 240
IMPORTS = """
    onnxruntime openpyxl sorter.cli.main sorter.commissioning.contents sorter.daemon.control
    sorter.daemon.choosing sorter.inference.predictions sorter.simulator.replay.candidate
    sorter.simulator.replay.driving sorter.simulator.virtual
"""


class Done(NamedTuple):
    status: int
    said: str

    def refused(self, words):
        assert self.status == 2 and words in self.said, self
        assert "Traceback" not in self.said and len(self.said) < 100_000, self


@contextmanager
def capped_commands():
    def run(*arguments, room_mib=ROOM_MIB, lowered=None):
        """`lowered` gives other values to limits, by "module:NAME"."""
        order = [[*map(str, arguments)], room_mib, lowered or {}]
        print(json.dumps(order), file=server.stdin, flush=True)
        return Done(*json.loads(server.stdout.readline()))

    with subprocess.Popen(
        [sys.executable, "-P", __file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "1"},
    ) as server:
        yield run


def cap_memory(pid, room_mib=ROOM_MIB):
    most = psutil.Process(pid).memory_info().vms + (room_mib << 20)
    resource.prlimit(pid, resource.RLIMIT_AS, (most, most))


def _command(output, arguments, room_mib, lowered):
    for descriptor in 1, 2:
        os.dup2(output, descriptor)
    for place, value in lowered.items():
        module, name = place.split(":")
        assert hasattr(sys.modules[module], name)
        setattr(sys.modules[module], name, value)
    cap_memory(os.getpid(), room_mib)
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_S, CPU_S))
    signal.alarm(PATIENCE_S)
    sys.argv[1:] = arguments
    sys.modules["sorter.cli.main"].main()


def _serve():
    for name in "sorter", *IMPORTS.split():
        importlib.import_module(name)
    for line in sys.stdin:
        with tempfile.NamedTemporaryFile() as output:
            given = output.fileno(), *json.loads(line)
            process = multiprocessing.get_context("fork").Process(target=_command, args=given)
            process.start()
            process.join()
            said = Path(output.name).read_text(errors="replace")
        print(json.dumps([process.exitcode, said]), flush=True)


if __name__ == "__main__":
    _serve()
