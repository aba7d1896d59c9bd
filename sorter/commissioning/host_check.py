"""Examines the PC: the state folder, its disk, real-time priority, and a running daemon."""

import contextlib
import fcntl
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from sorter.commissioning.findings import Finding
from sorter.commissioning.site import Site
from sorter.core.alarms import ALARMS, Alarm
from sorter.core.errors import BadInputError
from sorter.daemon.asking import request
from sorter.daemon.places import SOCKET_NAME
from sorter.daemon.plc_claim import require_unclaimed
from sorter.daemon.priority import PRIORITY
from sorter.daemon.state import MAX_SOCKET_PATH

STATE, DAEMON = "state folder", "daemon"
STOP_IT = "stop it for a full check"
FULL_MB, LOW_MB = 100, 2000


@contextlib.contextmanager
def claimed(site: Site, service_started: bool) -> Iterator[str]:
    """Says who else has the line, if anyone. Unlike `state.lock`, this makes no folder or file."""
    with contextlib.ExitStack() as stack:
        holder = "the service is started" * service_started
        try:
            require_unclaimed(site.station)  # a daemon may have another state folder
            if not holder:
                lock = stack.enter_context((site.state / "lock").open())
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BadInputError as error:
            holder = str(error)
        except (BlockingIOError, PermissionError):
            # A folder that cannot be looked into may be a running daemon's.
            holder = "another sorter may have the line"
        except OSError:
            pass
        yield holder


def daemon_findings(state: Path, holder: str) -> Iterator[Finding]:
    untried = "so the link and the devices were left alone"
    try:
        status = request(state, "status")
    except (BadInputError, OSError) as error:
        text = f"{holder}, {untried}; it gives no status ({error})"
        yield Finding(DAEMON, "failed", text, f"{STOP_IT}, or use its own user and --state")
        return
    text = f"it is running, in mode {status['mode']}, {untried}"
    yield Finding(DAEMON, "warning", text, STOP_IT)
    for each in status["alarms"]:
        row = ALARMS[Alarm(each["alarm"])]
        text = f"alarm {each['alarm']}: {row.cause}" + f" ({each['detail']})" * bool(each["detail"])
        yield Finding(each["subject"] or DAEMON, "failed", text, row.remedy)


def state_findings(state: Path) -> Iterator[Finding]:
    # os.path's tests take a folder that cannot be entered for one that is missing.
    there = next(each for each in (state, *state.absolute().parents) if os.path.exists(each))  # noqa: PTH110
    remedy = "give it to the user who runs sorter, or name another with --state"
    if len(os.fsencode(state / SOCKET_NAME)) > MAX_SOCKET_PATH:
        text = f"the path {state} is too long for its control socket"
        yield Finding(STATE, "failed", text, "name a shorter one with --state")
    elif not there.is_dir():
        yield Finding(STATE, "failed", f"{there} is not a folder", "name another with --state")
    elif barred := _unwritable(there, there == state):
        yield Finding(STATE, "failed", f"no permission to write to {barred}", remedy)
    elif (free_mb := shutil.disk_usage(there).free // 10**6) < LOW_MB:
        text = f"the disk of {state} has only {free_mb} MB free"
        remedy = "make room for the journal, or name another disk with --state"
        yield Finding(STATE, "failed" if free_mb < FULL_MB else "warning", text, remedy)
    else:
        yield Finding(STATE, "ok", f"{state} can be written, with {free_mb // 1000} GB free")


def priority_finding() -> Finding:
    """To be run in a process of its own, which then has that priority."""
    try:
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(PRIORITY))
    except PermissionError:
        text = "real-time priority is not allowed, so other programs can hold the link up"
        remedy = f"give the daemon CAP_SYS_NICE, or an rtprio limit of {PRIORITY}"
        return Finding("priority", "warning", text, remedy)
    return Finding("priority", "ok", "real-time priority is allowed")


def _unwritable(folder: Path, with_files: bool) -> Path | None:
    if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
        return folder
    files = sorted(folder.glob("*")) if with_files else []
    own = [each for each in files if each.stem in ("lock", "journal", "references")]
    return next((each for each in own if not os.access(each, os.W_OK)), None)
