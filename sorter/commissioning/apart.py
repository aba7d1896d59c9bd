"""Runs jobs side by side, each in a process of its own, so that a hang or crash costs only it."""

import contextlib
import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Callable, Mapping
from multiprocessing.connection import Connection
from typing import NamedTuple, TypeVar

T = TypeVar("T")
GRACE_S = 2


class Job(NamedTuple):
    work: Callable[[], object]
    limit_s: float


class Lost(NamedTuple):
    """In place of a job's result."""

    why: str
    hung: bool = False


def run_apart(jobs: Mapping[str, Job]) -> dict[str, object]:
    """Forks, which spares each job the imports; so call it before starting any thread."""
    context, started, results = multiprocessing.get_context("fork"), [], dict[str, object]()
    sys.stdout.flush()
    began = time.monotonic()
    try:
        for name, job in jobs.items():
            ours, theirs = context.Pipe(duplex=False)
            process = context.Process(target=_work, args=(job, theirs))
            process.start()
            theirs.close()
            started.append((name, job, ours, process))
        for name, job, ours, process in started:
            results[name] = Lost(f"hung for {job.limit_s:.0f} s", hung=True)
            try:
                if ours.poll(max(began + job.limit_s - time.monotonic(), 0)):
                    results[name] = ours.recv()
            except EOFError:
                process.join(GRACE_S)
                if (code := process.exitcode or 0) != -signal.SIGALRM:
                    how = signal.strsignal(-code) if code < 0 else f"exit status {code}"
                    results[name] = Lost(f"crashed ({how})")
    finally:
        for _, _, ours, process in started:
            ours.close()
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid or 0, signal.SIGKILL)  # with whatever its driver started
            process.kill()
            process.join(GRACE_S)
    return results


def _work(job: Job, result: Connection) -> None:
    os.setpgid(0, 0)
    os.dup2(2, 1)  # a library's chatter must not spoil a report
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(int(job.limit_s) + GRACE_S)  # in case that the parent is killed
    try:
        result.send(job.work())
    except Exception as error:
        result.send(Lost(f"failed ({type(error).__name__}: {error})"[:1000]))
    os._exit(0)  # a driver's threads may never end
