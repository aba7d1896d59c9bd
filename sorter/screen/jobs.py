"""Runs one of our own commands for a page, where it can take no time from sorting."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from sorter.daemon.supervision import WORKER_ENVIRONMENT


def start(*arguments: str | Path, **streams: Any) -> subprocess.Popen[str]:
    """A user's text must come as `--option=TEXT`, or after `--`."""
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", "sorter", *arguments],
        stdin=subprocess.DEVNULL,
        env=os.environ | WORKER_ENVIRONMENT,
        encoding="utf-8",
        errors="replace",
        process_group=0,
        **streams,
    )
    os.sched_setscheduler(process.pid, os.SCHED_IDLE, os.sched_param(0))
    Path(f"/proc/{process.pid}/oom_score_adj").write_text("1000")  # the first to go
    return process
