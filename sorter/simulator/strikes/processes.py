"""Kills and freezes each of the daemon's processes, and takes its cores away."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from functools import partial

from sorter.core.health import INFERENCE, JOURNAL, RECORDER, SHADOW
from sorter.core.units import MS
from sorter.simulator.strikes.scene import Act, Scene, Status, Steps, Strike, pause, until
from sorter.simulator.tied import tied

RESTART_NS, WATCHDOG_S = 100 * MS, 5.0  # as in systemd/sorter@.service
PAST_HEARTBEAT_S = 0.5
SHADOW_FROZEN_S = 3.0  # the daemon would wait minutes for it, as it runs at idle priority
HOGS_A_CORE, HOGGED_S = 2, 4.0
MQTT = "mqtt"
WORKERS = "camera", "spectrometer", INFERENCE, JOURNAL, RECORDER, MQTT, SHADOW


def working(status: Status, part: str) -> int | None:
    """Its process, if that is at work."""
    if not status:
        return None
    if part in (MQTT, SHADOW):
        own = status[part] or {}
        return own["pid"] if own.get("connected") or own.get("ready") else None
    down = any(each["alarm"].endswith("_down") and _names(each, part) for each in status["alarms"])
    return None if down else status["processes"][part]


def _names(alarm: Status, part: str) -> bool:
    return part in (alarm["subject"], alarm["alarm"].removesuffix("_down"))


def _send(pid: int, number: signal.Signals) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, number)


def _worker(part: str, number: signal.Signals, scene: Scene, strike: Strike) -> Steps:
    """It is for the daemon to notice, and to replace it."""
    if device := part in ("camera", "spectrometer"):
        part = scene.device(camera=part == "camera")
    pid = yield from until(lambda: working(scene.status, part))
    strike.land()
    _send(pid, number)
    try:
        yield from until(lambda: working(scene.status, part) not in (None, pid))
    finally:
        scene.confess(f"device {part}" if device else f"{part} gone", strike.start_ns)
        _send(pid, signal.SIGCONT)


def _shadow_frozen(scene: Scene, strike: Strike) -> Steps:
    pid = yield from until(lambda: working(scene.status, SHADOW))
    with strike.lasting(), contextlib.ExitStack() as stack:
        _send(pid, signal.SIGSTOP)
        stack.callback(_send, pid, signal.SIGCONT)
        yield from pause(SHADOW_FROZEN_S)
    before = yield from until(lambda: scene.status.get(SHADOW))
    yield from until(lambda: (scene.status.get(SHADOW) or before)["compared"] != before["compared"])


def _kill_control(scene: Scene, strike: Strike) -> None:
    down = strike.start_ns, time.monotonic_ns() + RESTART_NS
    scene.world.troubles.spans["pc-killed"].append(down)
    scene.daemon.kill()


def _control_killed(scene: Scene, strike: Strike) -> Steps:
    yield from until(lambda: scene.status)
    strike.land()
    _kill_control(scene, strike)
    yield


def _control_frozen(hangs: bool, scene: Scene, strike: Strike) -> Steps:
    yield from until(lambda: scene.status)
    thawed_s = scene.world.line.heartbeat_ms / 1000 + PAST_HEARTBEAT_S
    with strike.lasting(), scene.daemon.frozen():
        yield from pause(WATCHDOG_S if hangs else thawed_s)
        if hangs:
            _kill_control(scene, strike)
    scene.confess("pc-frozen", strike.start_ns)
    yield


def _cores_hogged(scene: Scene, strike: Strike) -> Steps:
    command = tied([sys.executable, "-I", "-S", "-c", "while True: pass"], signal.SIGKILL)
    with strike.lasting(), contextlib.ExitStack() as stack:
        hogs = []
        for _ in range(HOGS_A_CORE * len(os.sched_getaffinity(0))):
            hogs.append(stack.enter_context(subprocess.Popen(command)))
            stack.callback(hogs[-1].kill)
        yield from pause(HOGGED_S)
        if any(hog.poll() is not None for hog in hogs):
            strike.failures.append("a process that was to hog a core ended early")
    scene.confess("cores-hogged", strike.start_ns)


ACTS: dict[str, Act] = {
    **{f"{part}-killed": partial(_worker, part, signal.SIGKILL) for part in WORKERS},
    **{f"{part}-frozen": partial(_worker, part, signal.SIGSTOP) for part in WORKERS},
    "shadow-frozen": _shadow_frozen,
    "control-killed": _control_killed,
    "control-frozen": partial(_control_frozen, False),
    "control-hung": partial(_control_frozen, True),
    "cores-hogged": _cores_hogged,
}
