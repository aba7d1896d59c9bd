"""Examines an installed line's service, as systemd and the kernel see it."""

import grp
import os
import pwd
import subprocess
from collections.abc import Iterator
from pathlib import Path

from sorter.commissioning.findings import Finding
from sorter.commissioning.redaction import values_of
from sorter.config import mqtt

SERVICE = "service"
ANSWER_WITHIN_S = 10
# Never `Environment` or a command line, which may hold a password.
PROPERTIES = """
    Id LoadState UnitFileState ActiveState SubState StatusText Result NRestarts MainPID User
    ActiveEnterTimestamp ExecMainCode ExecMainStatus MemoryCurrent TasksCurrent CPUUsageNSec
    DropInPaths NeedDaemonReload ProtectHome PrivateTmp
"""
HIDDEN = {"ProtectHome": ("/home", "/root", "/run/user"), "PrivateTmp": ("/tmp", "/var/tmp")}
PATH_KEYS = (
    "recipe",
    "file",
    "path",
    "producer",
    "background",
    "wavelengths",
    "wavelengths_file",
    *mqtt.FILES,
)


def units_of(line: str) -> tuple[str, str]:
    return f"sorter@{line}.service", f"sorter-screen@{line}.service"


def output_of(*command: str) -> str:
    """Raises OSError, with what the command said of its failure."""
    try:
        done = subprocess.run(
            command, capture_output=True, errors="replace", encoding="utf-8",
            stdin=subprocess.DEVNULL, timeout=ANSWER_WITHIN_S,
        )  # fmt: skip
    except subprocess.TimeoutExpired:
        raise OSError(f"{command[0]} did not answer in {ANSWER_WITHIN_S} s") from None
    if done.returncode or (done.stderr and not done.stdout):
        raise OSError(f"{command[0]}: {' '.join((done.stderr or done.stdout).split())}")
    return done.stdout


def unit_state(unit: str) -> dict[str, str]:
    rows = output_of("systemctl", "show", "--property", ",".join(PROPERTIES.split()), unit)
    return dict(row.partition("=")[::2] for row in rows.splitlines())


def examine_service(line: str, station_file: Path) -> tuple[list[Finding], bool]:
    """With whether it is started: between two of its runs, nothing holds the line's lock."""
    try:
        state = unit_state(units_of(line)[0])
    except OSError as error:
        return [Finding(SERVICE, "warning", f"its state is not known: {error}")], False
    findings = [*_findings(state), *unseen(station_file, state)]
    return findings, state["ActiveState"] not in ("inactive", "failed")


def unseen(station_file: Path, state: dict[str, str]) -> Iterator[Finding]:
    """What the line's files name, and doctor can open, but the unit's sandbox hides."""
    hidden = [
        each for key, folders in HIDDEN.items() if state.get(key) == "yes" for each in folders
    ]
    recipes = [station_file.parent / each for each in values_of(station_file, "recipe")]
    for file in station_file, *recipes:
        for given in values_of(file, *PATH_KEYS):
            path = Path(os.path.realpath(file.parent / given.replace("\0", "")))
            for folder in filter(path.is_relative_to, hidden):
                text = f"{file.name} names {path}, and the service cannot see {folder}"
                yield Finding(SERVICE, "failed", text, f"keep it in {station_file.parent}")


def _findings(state: dict[str, str]) -> Iterator[Finding]:
    unit, restarts = state["Id"], int(state["NRestarts"])
    text, why = f"{unit} is {state['ActiveState']}", f"see why: sudo journalctl -u {unit}"
    if state["Result"] != "success":  # its cause, if that is still there, fails another check
        yield Finding(SERVICE, "warning", f"{text}; its last run failed ({state['Result']})", why)
    elif restarts:
        yield Finding(SERVICE, "warning", f"{text}; restarts after a failure: {restarts}", why)
    else:
        yield Finding(SERVICE, "ok", text)
    if state["UnitFileState"] != "enabled":
        text = f"{unit} will not start when the PC does"
        yield Finding(SERVICE, "warning", text, f"sudo systemctl enable {unit}")
    if state["SubState"] == "running":
        try:
            yield from _granted(unit, int(state["MainPID"]), state["User"] or "root")
        except (OSError, KeyError) as error:
            yield Finding(SERVICE, "warning", f"its process cannot be looked at: {error}")


def _granted(unit: str, pid: int, user: str) -> Iterator[Finding]:
    if os.sched_getscheduler(pid) & ~os.SCHED_RESET_ON_FORK == os.SCHED_FIFO:
        yield Finding(SERVICE, "ok", "its control loop has real-time priority")
    else:
        text = "its control loop has no real-time priority, so other programs can hold the link up"
        remedy = f"see that `systemctl cat {unit}` grants CAP_SYS_NICE, and restart it"
        yield Finding(SERVICE, "warning", text, remedy)
    status = Path(f"/proc/{pid}/status").read_text(errors="replace")
    held = set(map(int, status.partition("\nGroups:")[2].partition("\n")[0].split()))
    lacking = set(os.getgrouplist(user, pwd.getpwnam(user).pw_gid)) - held
    names = ", ".join(sorted(grp.getgrgid(each).gr_name for each in lacking or held))
    if lacking:
        text = f"it started before the user {user} joined {names}, and cannot use their devices"
        yield Finding(SERVICE, "warning", text, f"sudo systemctl restart {unit}")
    else:
        yield Finding(SERVICE, "ok", f"it can use the devices of the groups {names}")
