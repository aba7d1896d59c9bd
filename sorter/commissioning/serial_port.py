"""What the system can tell of a serial port: who may open it, who has, and its latency."""

import contextlib
import errno
import grp
import os
import shlex
from collections.abc import Iterator
from pathlib import Path

from sorter.commissioning.findings import Finding
from sorter.commissioning.link_measure import LINK
from sorter.commissioning.probe import Probe, UnfitPortError, cause_of

SYSFS = Path("/sys")
LATENCY_RULE = 'ACTION=="add", SUBSYSTEM=="usb-serial", DRIVER=="ftdi_sio", ATTR{latency_timer}="1"'
FREE_IT = "end that program; keep ModemManager off the port with a udev rule, or remove it"


def held(port: str) -> Finding | None:
    """Most programs take no lock. Only root sees those of other users."""
    device = os.path.realpath(port)
    for process in Path("/proc").glob("[0-9]*"):
        files = set()
        with contextlib.suppress(OSError):
            for descriptor in (process / "fd").iterdir():
                with contextlib.suppress(OSError):
                    files.add(str(descriptor.readlink()))
            # The maker of a virtual port holds both of its ends.
            makes_it = device.startswith("/dev/pts/") and files & {"/dev/ptmx", "/dev/pts/ptmx"}
            if device in files and not makes_it and int(process.name) != os.getpid():
                name = (process / "comm").read_text(errors="replace").strip()
                text = f"another program has {port} open: {name} (process {process.name})"
                return Finding(LINK, "failed", text, FREE_IT)
    return None


def unopened(port: str, error: OSError, probe: Probe) -> Finding:
    text = f"{port} cannot be used: {cause_of(error)}"
    there = ", ".join(each["port"] for each in probe.ports()) or "none"
    remedy = f"check the adapter's plug, and plc.port; this PC's ports are: {there}"
    if error.errno == errno.ENOENT:
        text = f"the port {port} does not exist"
    elif error.errno in (errno.EACCES, errno.EPERM):
        text, remedy = f"no permission to open {port}", _access(port)
    elif error.errno == errno.EBUSY or "another program" in text:
        text, remedy = f"another program has {port} open", FREE_IT
    elif isinstance(error, UnfitPortError):
        remedy = "use another adapter, or other settings in the PLC and the station file"
    return Finding(LINK, "failed", text, remedy)


def adapter(port: str, probe: Probe) -> Iterator[Finding]:
    """Once the port has been opened, which asks its driver for low latency."""
    name = Path(port).resolve().name
    timer = SYSFS / "class/tty" / name / "device/latency_timer"
    with contextlib.suppress(OSError, ValueError):  # only FTDI's have one
        if (ms := int(timer.read_text())) > 1:
            yield Finding(
                LINK,
                "failed",
                f"the FTDI adapter's latency timer holds each reply back by up to {ms} ms",
                f"as root, run: echo 1 > {shlex.quote(str(timer))}; to make that last, add the "
                f"udev rule {LATENCY_RULE}",
            )
    for lasting in (each["port"] for each in probe.ports()):
        if lasting != port == os.path.realpath(lasting):
            text = f"{port} may get another name when the adapter is plugged in again"
            yield Finding(LINK, "warning", text, f'set plc.port = "{lasting}"')


def _access(port: str) -> str:
    with contextlib.suppress(OSError, KeyError):
        status = Path(port).stat()
        if status.st_mode & 0o060 == 0o060 and status.st_gid not in os.getgroups():
            group = grp.getgrgid(status.st_gid).gr_name
            return f"join its group: sudo usermod -aG {group} $USER, and log in again"
    return "let the group dialout read and write it, and join that group"
