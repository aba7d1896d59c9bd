"""The fault matrix: each fault alone and some in pairs, every one on a line of its own."""

import multiprocessing
import random
import signal
import sys
import time
from collections.abc import Callable, Sequence
from itertools import combinations
from multiprocessing.connection import Connection, wait
from typing import Any

from sorter.core.errors import BadInputError, mistake
from sorter.simulator.daemon_process import DaemonFailedError
from sorter.simulator.mosquitto import mosquitto
from sorter.simulator.referee import COUNTS
from sorter.simulator.report import Report
from sorter.simulator.strikes.harms import HARMS, go_together
from sorter.simulator.strikes.run import struck
from sorter.simulator.strikes.wall_clock import compiler

Case = tuple[str, ...]
KEPT = "fed", *COUNTS, "phantom_records", "reasons", "signs", "recover_s", "failures", "examples"
PAIRS = 20
# The first would strike the other lines too. With the others, any pause of the PC costs an item.
ALONE = {"cores-hogged", "no-clocks", "late-verdicts"}
STAGGER_S = 3.0  # between starts, each of which takes a core
TOOLS = {"MQTT": (mosquitto, "mosquitto"), "clock": (compiler, "gcc")}  # by the part struck


def cases(names: Sequence[str], pairs: int | None, seed: int) -> list[Case]:
    """A name may be a pair, as A+B. The random pairs are of those that are named alone."""
    if pairs is None:
        pairs = 0 if names else PAIRS
    chosen = [*dict.fromkeys(_case(name) for name in names or HARMS)]
    alone = [fault for fault in HARMS if (fault,) in chosen]
    possible = [p for p in combinations(alone, 2) if go_together(*p) and p not in chosen]
    return chosen + random.Random(seed).sample(possible, min(pairs, len(possible)))


def measure(chosen: list[Case], seed: int, jobs: int, done: Callable[[Report], None]) -> Report:
    for part, (found, package) in TOOLS.items():
        if any(HARMS[fault].part == part for case in chosen for fault in case) and not found():
            raise BadInputError(f"bench faults: {part} faults need `apt install {package}`")
    began_s, alone = time.monotonic(), [case for case in chosen if ALONE & {*case}]
    rows = _side_by_side([case for case in chosen if case not in alone], seed, jobs, done)
    rows |= _side_by_side(alone, seed, 1, done)
    return {
        "seed": seed,
        "jobs": jobs,
        "seconds": round(time.monotonic() - began_s),
        "runs": [rows[case] for case in chosen],
        "clean": all(row["clean"] for row in rows.values()),
    }


def _case(name: str) -> Case:
    faults = name.split("+")
    if not HARMS.keys() >= {*faults} or len(faults) > 2:
        allowed = f"must be one of these, or two joined by +: {', '.join(sorted(HARMS))}"
        raise BadInputError(mistake("bench faults", "FAULT", name, allowed))
    if len(faults) == 2 and not go_together(*faults):
        raise BadInputError(mistake("bench faults", "FAULT", name, "cannot strike together"))
    return tuple(fault for fault in HARMS if fault in faults)


def _side_by_side(
    chosen: list[Case], seed: int, jobs: int, done: Callable[[Report], None]
) -> dict[Case, Report]:
    """A process for each. A pool would hang if it were interrupted while replacing one."""
    context, rows = multiprocessing.get_context("forkserver"), dict[Case, Report]()
    context.set_forkserver_preload([__name__])
    waiting, running = chosen.copy(), dict[Any, Case]()
    try:
        while waiting or running:
            if waiting and len(running) < jobs:
                ours, theirs = context.Pipe(duplex=False)
                running[ours] = waiting.pop(0)
                with theirs:
                    context.Process(target=_run, args=(running[ours], seed, theirs)).start()
            for pipe in wait([*running], STAGGER_S):
                case = running.pop(pipe)
                rows[case] = {"faults": case} | _received(pipe)
                done(rows[case])
    finally:
        for child in multiprocessing.active_children() if running else ():
            child.terminate()
    return rows


def _received(pipe: Any) -> Report:
    with pipe:
        try:
            return dict(pipe.recv())
        except EOFError:
            return {"failures": ["its simulator ended early"], "clean": False}


def _run(case: Case, seed: int, pipe: Connection) -> None:
    signal.signal(signal.SIGINT, lambda *_: None)  # the parent passes it on, once
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    try:
        report = struck(case, seed)
        pipe.send({key: report[key] for key in (*KEPT, "clean")})
    except DaemonFailedError as error:
        pipe.send({"failures": str(error).splitlines(), "clean": False})
