"""Runs other programs, and tells the person what happens."""

import contextlib
import os
import pwd
import shlex
import subprocess
from pathlib import Path
from typing import Any

from installer.layout import HOME, USER

PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
LAST_LINES = 20


class FailedError(Exception):
    status = 1


class BadInputError(FailedError):
    status = 2


def say(text: str) -> None:
    with contextlib.suppress(OSError):  # a switch goes on though the terminal has gone
        os.write(1, f"{text}\n".encode(errors="backslashreplace"))


def attempt(*command: str | Path, **options: Any) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        **options,
    )


def run(*command: str | Path, **options: Any) -> str:
    done = attempt(*command, **options)
    if done.returncode:
        raise FailedError(f"`{shlex.join(map(str, command[:4]))}` failed:\n{last_words(done)}")
    return done.stdout


def last_words(done: subprocess.CompletedProcess[str]) -> str:
    lines = (done.stdout + done.stderr).splitlines() or [f"exit status {done.returncode}"]
    return "\n".join(f"    {line}" for line in lines[-LAST_LINES:])


def as_service(environment: dict[str, str]) -> dict[str, Any]:
    """Options with which a program has the service's rights and no more."""
    user = pwd.getpwnam(USER)
    return {
        "user": user.pw_uid,
        "group": user.pw_gid,
        "extra_groups": os.getgrouplist(USER, user.pw_gid),
        "cwd": "/",
        "env": {"PATH": PATH, "HOME": str(HOME), "LANG": "C.UTF-8", **environment},
    }
