"""Run in a mount namespace of its own: a line on a small disk that fills, refuses and stalls."""

import contextlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path

from sorter.daemon.asking import ask
from sorter.daemon.places import SOCKET_NAME
from sorter.records import queries
from sorter.records.schema import FILE_NAME, reading
from tests.running import scripted, until

STALL_S = 10
ITEMS = 260


def alarms(run):
    return {each["alarm"]: each["detail"] for each in run.status()["alarms"]}


def failing(run, seen, name, cause):
    yield from until(lambda: "journal_down" in alarms(run))
    seen[name] = alarms(run)["journal_down"]
    yield from until(lambda: "recorder_down" in alarms(run))
    cause.unlink()
    yield from until(lambda: not {"journal_down", "recorder_down"} & alarms(run).keys())


def script(run, disk, seen):
    socket, feeder = run.state / SOCKET_NAME, run.world.feeder
    yield from until(lambda: run.status()["items"])
    with contextlib.suppress(OSError), (disk / "filler").open("wb", buffering=0) as filler:
        while True:
            filler.write(bytes(1 << 16))
    yield from failing(run, seen, "full", disk / "filler")
    disk.with_suffix(".read-only").touch()
    yield from failing(run, seen, "read-only", disk.with_suffix(".read-only"))

    disk.with_suffix(".stalled").touch()
    end_s = time.monotonic() + STALL_S
    yield from until(lambda: time.monotonic() > end_s - 2 or feeder.fed > ITEMS - 40)
    for command, given in ("lot-start", {"name": "stalled"}), ("stop", {}):
        with contextlib.suppress(TimeoutError):  # the answer may wait for the disk
            ask(socket, command, 0.1, **given)
        yield from until(lambda: run.status()["lot"])
        seen.setdefault("lot_ns", time.time_ns())
        fed = feeder.fed
        yield from until(lambda fed=fed: feeder.fed > fed + 5 or not run.world.permit)
    seen["stopped"] = run.status()["mode"], run.world.permit
    yield from until(lambda: time.monotonic() > end_s)
    seen["stalled"] = alarms(run)
    disk.with_suffix(".stalled").unlink()
    ask(socket, "start", 30)


def main(disk, shim):
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=48m", "none", disk], check=True)
    os.environ |= {"LD_PRELOAD": str(shim), "BAD_DISK": str(disk)}
    seen, state = {}, disk / "s"
    report = scripted(lambda run: script(run, disk, seen), "coal", ITEMS, state)
    with reading(state / FILE_NAME) as database:
        (lot,) = queries.lots(database)
        query = "SELECT DISTINCT lot FROM items WHERE seen_time_ns > ?"
        lots = database.execute(query, [seen["lot_ns"]]).fetchall()
        seen["in_the_lot"] = lots == [(lot.id,)]
        (seen["integrity"],) = database.execute("PRAGMA integrity_check").fetchone()
    print(json.dumps({**report, "seen": seen}))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
