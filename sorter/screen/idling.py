"""Runs a long command of ours on what the line leaves of the cores, the memory and the disk."""

import contextlib
import json
import os
import select
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import psutil

from sorter.core.errors import BadInputError
from sorter.daemon.asking import request
from sorter.daemon.supervision import WORKER_ENVIRONMENT
from sorter.records.topics import reserve_of

LEAST_MEMORY_BYTES = 750 << 20  # with less available, the line's own pages would begin to go
LOOK_EVERY_S = 0.05
MOST_DETAIL = 600
# Each sets one thing and becomes the next, so every thread and child inherits all from the start.
WRAPPERS = "setpriv --pdeathsig KILL chrt --idle 0 ionice -t --class idle choom --adjust 1000 --"
# A GPU has no lower priority.
ENVIRONMENT = WORKER_ENVIRONMENT | {"MKL_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
ENVIRONMENT |= {"OPENCV_FOR_THREADS_NUM": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}


class EndedError(Exception):
    """It did not finish: `why` is one word."""

    def __init__(self, why: str, detail: str = "") -> None:
        super().__init__(why)
        self.why, self.detail = why, detail


def run(
    state: Path, words: Sequence[str], hear: Callable[[dict[str, Any]], None], stop: threading.Event
) -> dict[str, Any]:
    """Gives its report. A user's text must come as `--option=TEXT`."""
    ours, theirs = os.pipe()
    with open(ours, "rb", buffering=0) as told, tempfile.TemporaryFile() as said:  # noqa: PTH123
        with open(theirs, "wb"), tempfile.TemporaryFile() as report:  # noqa: PTH123
            options = "--json", f"--progress-fd={theirs}"
            streams = {"stdout": report, "stderr": said, "pass_fds": [theirs]}
            process, rest = _start(state, *words, *options, **streams), b""
            try:
                while True:
                    ended = process.poll() is not None
                    if select.select([told], [], [], 0 if ended else LOOK_EVERY_S)[0]:
                        *lines, rest = (rest + told.read(1 << 16)).split(b"\n")
                        for line in lines:
                            hear(json.loads(line))
                    if ended:
                        break
                    if why := "cancelled" if stop.is_set() else _lacking(state):
                        raise EndedError(why)
            finally:
                process.kill()
                process.wait()
            if not process.returncode:
                report.seek(0)
                return dict(json.load(report))
        said.seek(max(said.seek(0, os.SEEK_END) - 8 * MOST_DETAIL, 0))
        last = said.read().decode(errors="replace").splitlines()
    errors = [each.removeprefix("error: ") for each in last if each.startswith("error: ")]
    why = "killed" if process.returncode < 0 else "failed"
    raise EndedError(why, "\n".join(errors or last[-1:])[:MOST_DETAIL])


def _start(state: Path, *words: str, **streams: Any) -> subprocess.Popen[bytes]:
    """The kernel kills it when the calling thread ends, as that does with a screen that is killed.

    Where it shares the cores out by session, a priority counts only within one. So a job that is
    not in the line's gets a session of its own, with the least share.
    """
    apart = not _in_session_of_line(state)
    process = subprocess.Popen(
        [*WRAPPERS.split(), sys.executable, "-P", "-m", "sorter", *words],
        stdin=subprocess.DEVNULL,
        env=os.environ | ENVIRONMENT,
        start_new_session=apart,
        process_group=None if apart else 0,
        **streams,
    )
    for _ in range(10 * apart):
        try:
            Path(f"/proc/{process.pid}/autogroup").write_text("19")
        except BlockingIOError:  # the kernel takes ten of these a second
            time.sleep(0.1)
            continue
        except OSError:  # it has no such groups
            pass
        break
    return process


def _in_session_of_line(state: Path) -> bool:
    with contextlib.suppress(BadInputError, OSError):
        workers = request(state, "status", 2.0)["processes"].values()
        return any(os.getsid(pid) == os.getsid(0) for pid in workers if pid)
    return False


def _lacking(state: Path) -> str:
    if psutil.virtual_memory().available < LEAST_MEMORY_BYTES:
        return "memory"
    # Retention keeps the whole reserve free; the rest of it is the journal's.
    disk = shutil.disk_usage(state)
    return "disk" * (disk.free < reserve_of(disk.total) // 2)
