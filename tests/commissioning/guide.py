"""Follows the commissioning guide on a practice line: `python -m tests.commissioning.guide`."""

import os
import re
import shlex
import subprocess
import sys
import tempfile
import time

from sorter.core.record import ItemRecord
from sorter.records.journal import read_records
from sorter.records.schema import FILE_NAME
from tests.commissioning.integrator import Command, attend
from tests.lines import ROOT

ASKS = (
    "find-plc",
    "pulse",
    "exposure",
    "background",
    "scale",
    "white-balance",
    "lanes",
    "integration",
)
GUIDE = (ROOT / "docs/commissioning.md").read_text()
STEPS = re.findall(r"^    sorter ([^#\n]+?) *(?:# (?:do: ([^,\n]+))?.*)?$", GUIDE, re.MULTILINE)


def follow(line, arguments, act):
    sorter = [sys.executable, "-m", "sorter", *arguments]
    if arguments[:2] == ["commission", "geometry"]:
        with Command(*arguments[1:]) as geometry:
            attend(line, geometry, show=lambda text: "ece" in text or "land" in text or print(text))
            return geometry.process.wait()
    if arguments[0] == "run":
        with subprocess.Popen(sorter) as daemon:
            time.sleep(40)
            daemon.terminate()
        return daemon.returncode
    if arguments[:2] == ["commission", "devices"]:  # it broadcasts
        sorter = ["unshare", "-rn", *sorter]
    with subprocess.Popen(sorter + ["--yes"] * (arguments[1] in ASKS)) as command:
        time.sleep(1.5 * bool(act and act[-1].isdigit()))
        line.type(act)
    if act[-1:].isdigit():  # until the last piece has left
        line.said.clear()
        while sum(each.startswith("piece") for each in line.said) < int(act.split()[1]):
            line.read(1)
    return command.returncode


def main():
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["XDG_STATE_HOME"] = folder
        (practice, _), *steps = STEPS
        with Command(*shlex.split(practice)[1:]) as line:
            line.until("The line stands")
            for text, act in steps:
                if not text.startswith("init"):
                    print(f"\n$ sorter {text}", flush=True)
                    line.read()
                    started = time.monotonic()
                    status = follow(line, shlex.split(text), act)
                    print(f"[{status}, {time.monotonic() - started:.0f} s]", flush=True)
            (journal,) = os.scandir("sorter")
            for each in read_records(ROOT / folder / journal.path / FILE_NAME):
                if isinstance(each, ItemRecord):
                    print(each.exit, each.reason or "", end=", ")
            line.said.clear()
            line.type("quit")
            print("\n".join(line.until().splitlines()[-12:]))


if __name__ == "__main__":
    main()
