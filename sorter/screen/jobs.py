"""Runs one of our own programs for a visitor who waits, where it gives way to sorting."""

import asyncio
import contextlib
import os
import subprocess
import sys
from collections.abc import AsyncIterator
from pathlib import Path

from sorter.daemon.supervision import WORKER_ENVIRONMENT

NICE, NICEST = 10, 19


@contextlib.asynccontextmanager
async def output_of(
    module: str, *arguments: str | Path
) -> AsyncIterator[tuple[asyncio.StreamReader, subprocess.Popen[bytes]]]:
    """It is held up while unread, and ended on leaving.

    It is nice, not idle: on a PC with no time to spare, an idle one would all but stand still,
    and the journal's log would grow for as long as it read.
    """
    reader, loop = asyncio.StreamReader(), asyncio.get_running_loop()
    process = subprocess.Popen(  # noqa: ASYNC220 - asyncio's would take a thread to wait for it
        [sys.executable, "-P", "-m", module, *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        env=os.environ | WORKER_ENVIRONMENT,
        start_new_session=True,
    )
    try:
        os.setpriority(os.PRIO_PROCESS, process.pid, max(NICE, os.nice(0)))
        _tell_kernel(process.pid, autogroup=NICE, oom_score_adj=1000)  # the first to go
        protocol = asyncio.StreamReaderProtocol(reader)
        pipe, _ = await loop.connect_read_pipe(lambda: protocol, process.stdout)
        with contextlib.closing(pipe):
            yield reader, process
    finally:
        process.kill()
        await exit_status(process)


async def exit_status(process: subprocess.Popen[bytes]) -> int:
    """Takes no thread, for which an operator's stop might have to wait."""
    while (status := process.poll()) is None:  # noqa: ASYNC110
        await asyncio.sleep(0.02)
    return status


def go_idle() -> None:
    """For the job itself, once it turns out to be long."""
    os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
    _tell_kernel(os.getpid(), autogroup=NICEST)


def _tell_kernel(pid: int, **settings: int) -> None:
    """Where the cores are shared out by session first, `autogroup` is that session's niceness."""
    for name, value in settings.items():
        with contextlib.suppress(OSError):  # not every kernel has them
            Path(f"/proc/{pid}/{name}").write_text(str(value))
