"""Runs any driver, with its device attached, through the contract in `sorter.devices.device`."""

import functools
import inspect
import subprocess
import sys
import threading
import time
import zlib
from collections.abc import Callable, Iterator

import msgspec
import numpy as np

from sorter.commissioning import contract
from sorter.commissioning.contract import BreachError, Latch, Taken, require
from sorter.commissioning.findings import Finding
from sorter.config import plugins
from sorter.core.units import SECOND
from sorter.devices.device import Device, DeviceError, DeviceSpec, Shot, options_of
from sorter.devices.opening import driver_of

MAX_SERIES = 64
KEEP = 6  # the least that a line asks for
OPEN_S, GONE_S, OVERDUE_S = 15.0, 5.0, 0.25
TRIES = 5  # at a matter of timing, which a busy PC can spoil but not fake
Action = Callable[[], object]


def conform(
    spec: DeviceSpec,
    driver: type[Device] | None = None,
    *,
    stimulate: Action | None = None,
    unplug: Action | None = None,
    patience_s: float = 20.0,
) -> list[Finding]:
    """One finding for each check that applies, with the check's name as its subject.

    `stimulate` causes one reading, where that takes a pulse or a file. `unplug` removes the device
    for good. A driver that keeps a check waiting for `patience_s` fails it.
    """
    spec = msgspec.structs.replace(spec, keep=KEEP)
    suite = _Suite(spec, driver or driver_of(spec), stimulate, unplug, patience_s)
    thread = threading.Thread(target=suite.run, daemon=True)  # a hung one is left behind
    thread.start()
    while thread.is_alive():
        thread.join(0.1)
        if time.monotonic() > suite.deadline:
            hung = Finding(suite.check, "failed", "the driver hangs", "give every wait a timeout")
            return [*suite.findings, hung]
    return suite.findings


def assert_conforms(
    spec: DeviceSpec,
    driver: type[Device] | None = None,
    *,
    stimulate: Action | None = None,
    unplug: Action | None = None,
) -> None:
    findings = conform(spec, driver, stimulate=stimulate, unplug=unplug)
    if failed := [f"{f.subject}: {f.text}; {f.remedy}" for f in findings if f.state == "failed"]:
        raise AssertionError("\n".join(failed))


class _DoubtError(BreachError):
    """Worth a warning."""


class _Suite:
    def __init__(
        self,
        spec: DeviceSpec,
        driver: type[Device],
        stimulate: Action | None,
        unplug: Action | None,
        patience_s: float,
    ) -> None:
        self._spec, self._driver, self._stimulate, self._unplug = spec, driver, stimulate, unplug
        self._patience_s = patience_s + 3 * spec.period_ns / SECOND
        self._free = not (spec.triggered or driver.by_file)
        self._run: list[Taken] = []
        self._spoiled = False
        self.findings: list[Finding] = []
        self.check, self.deadline = "imports", float("inf")

    def run(self) -> None:
        self._try("imports", self._imports, allow_s=60)
        if not self._try("opens", self._opens, allow_s=OPEN_S):
            return
        device = self._device
        if self._spec.kind == "spectrometer" and not device.by_file:
            self._try("wavelengths", lambda: contract.wavelengths(device))
        if self._try("delivers", self._delivers):
            self._try("layout", lambda: contract.layout(device, self._run))
            self._try("sequences", lambda: contract.sequences(self._run))
            self._try("keep", self._keeps)
            self._try("clock", self._keeps_time)
            self._try("timeout", self._times_out)
            self._try("threads", self._lets_threads_run)
            if self._free:
                self._try("rate", self._keeps_rate)
            if self._spec.trigger == "software":
                self._try("trigger", self._triggers)
            if self._try("reopens", self._reopens, allow_s=OPEN_S):
                self._try("settings", self._same_settings)
                if self._unplug:
                    self._try("unplugged", self._notices_removal, allow_s=OPEN_S + GONE_S)
                    return
        self._try("closes", self._closes)

    def _try(self, check: str, test: Callable[[], str], allow_s: float = 0.0) -> bool:
        self.check, self.deadline = check, time.monotonic() + self._patience_s + allow_s
        try:
            finding = Finding(check, "ok", test())
        except _DoubtError as doubt:
            finding = Finding(check, "warning", doubt.cause, doubt.remedy)
        except (BreachError, DeviceError) as error:
            finding = Finding(check, "failed", error.cause, error.remedy)
        except BaseException as error:  # a driver may even call sys.exit
            finding = Finding(check, "failed", f"it raises {error!r}", "mend the driver")
        self.findings.append(finding)
        return finding.state != "failed"

    def _imports(self) -> str:
        name = self._spec.driver  # an emulation may import what its real driver must not
        real = plugins.load("devices", name) if name in plugins.installed("devices") else None
        driver = real if real and issubclass(self._driver, real) else self._driver
        done = _trespasses(driver.__module__, inspect.getfile(driver))
        remedy = "open nothing on import, and fetch the vendor's library with `library`"
        require(not done, f"on import, {driver.__module__} {done}", remedy)
        return "without a vendor's library or a device"

    def _opens(self) -> str:
        spec, driver = self._spec, self._driver
        for needed, offered in ((spec.kind, driver.kinds), (spec.trigger, driver.triggers)):
            require(needed in offered, f"it offers {offered}, not {needed!r}", "use another driver")
        options_of(spec, driver.takes)
        began = time.monotonic()
        self._device = driver(spec)
        took = f"in {time.monotonic() - began:.1f} s"
        require(time.monotonic() - began < OPEN_S, took, f"the line allows {OPEN_S:g} s")
        return took

    def _take(self) -> Shot:
        if self._spec.trigger == "software":
            threading.Timer(2 * self._spec.period_ns / SECOND, self._device.trigger).start()
        elif self._stimulate and not self._free:
            self._stimulate()
        until = time.monotonic() + self._patience_s
        self.deadline = max(self.deadline, until + 2)
        while (shot := self._device.read(0.25)) is None:
            remedy = "check the device" if self._free else "trigger it, or give it files, meanwhile"
            require(time.monotonic() < until, f"no reading in {self._patience_s:.0f} s", remedy)
        require(isinstance(shot, Shot), f"read gives a {type(shot).__name__}", "return a Shot")
        return shot

    def _series(self) -> Iterator[Taken]:
        """Enough to go round the driver's buffers, and to judge a rate by."""
        count = min(self._free * SECOND // 4 // self._spec.period_ns, MAX_SERIES)
        for _ in range(max(count, KEEP + 2)):
            shot, now = self._take(), time.monotonic_ns()
            yield Taken(shot, now, Latch(now, self._device.clock_ns(), time.monotonic_ns()))

    def _delivers(self) -> str:
        sums: list[int] = []
        for taken in self._series():
            # What is overwritten with the same picture shows only by its address.
            data, held = taken.shot.data, [each.shot.data for each in self._run[-KEEP:]]
            self._spoiled |= any(np.may_share_memory(data, each) for each in held)
            self._spoiled |= len(held) == KEEP and _sum(held[1]) != sums[1 - KEEP]
            sums.append(_sum(data))
            self._run.append(taken)
        return f"{len(self._run)} readings"

    def _keeps(self) -> str:
        cause = f"a shot's data is overwritten before {KEEP} more have been read"
        require(not self._spoiled, cause, "copy it, or keep more than spec.keep buffers")
        return f"data stays valid for {KEEP} reads"

    def _keeps_time(self) -> str:
        for _ in range(TRIES):
            if self._free and contract.stale(self._device, self._run):
                self._run = list(self._series())  # those may have queued while it was opening
        return contract.clock(self._device, self._run)

    def _times_out(self) -> str:
        for timeout_s in (0.0005, 0.05):
            for _ in range(TRIES):
                began = time.monotonic()
                while self._device.read(timeout_s) and time.monotonic() - began < 0.05:
                    pass  # what was queued needed no waiting for
                if (took_s := time.monotonic() - began) < timeout_s + OVERDUE_S:
                    break
            else:
                raise BreachError(f"read({timeout_s}) took {took_s:.2f} s", "return None in time")
        return "read returns in time"

    def _lets_threads_run(self) -> str:
        for _ in range(TRIES):
            if _wakes(lambda: self._device.read(0.05)) > _wakes(lambda: time.sleep(0.05)) / 3:
                return "other threads run while read waits"
        raise BreachError("read holds the GIL while it waits", "poll, and sleep in between")

    def _keeps_rate(self) -> str:
        share, gap_ms = contract.beat(self._device, self._run)
        for _ in range(TRIES):
            if share < 0.5:
                again = contract.beat(self._device, list(self._series()))
                share, gap_ms = max((share, gap_ms), again)
        text = f"a reading every {gap_ms:.2f} ms, {share:.0%} of them one period after the last"
        require(share >= 0.2, text, "state the rate that the device has, or mend the driver")
        if share < 0.9:
            raise _DoubtError(text, "lighten the PC's load, or raise timing_tolerance_ms")
        return text

    def _triggers(self) -> str:
        quiet_s, remedy = 0.1 + 3 * self._spec.period_ns / SECOND, "take one frame for each trigger"
        asked_ns, shot = self._device.clock_ns(), self._take()
        cause = "a frame was taken before its trigger"
        require((shot.started_ns or 0) >= (asked_ns or 0) - self._spec.tolerance_ns, cause, remedy)
        require(self._device.read(quiet_s) is None, "a frame came without a trigger", remedy)
        return "one frame for each, from another thread"

    def _closes(self) -> str:
        self._device.close()
        return "without an error"

    def _reopens(self) -> str:
        self._before = self._identity()
        self._device.close()
        self._device = self._driver(self._spec)
        self._take()
        return "after closing, and delivers again"

    def _identity(self) -> dict[str, object]:
        device = self._device
        nm = np.asarray(device.wavelengths_nm).tolist()
        return {"settings": dict(device.settings), "wavelengths": nm, "response": device.response}

    def _same_settings(self) -> str:
        settings = self._device.settings
        texts = all(isinstance(part, str) for pair in settings.items() for part in pair)
        require(texts, f"its settings are {settings}", "give names and values as text")
        for name, now in self._identity().items():
            cause = f"reopening changes its {name} from {self._before[name]!s:.200} to {now!s:.200}"
            require(now == self._before[name], cause, "a restart would then void its references")
        return "the same after reopening"

    def _notices_removal(self) -> str:
        assert self._unplug
        self._unplug()
        until, remedy = time.monotonic() + GONE_S, "raise DeviceError(cause, remedy)"
        try:
            while time.monotonic() < until:
                self._device.read(0.25)
        except Exception as error:
            self._device.close()
            if not isinstance(error, DeviceError):
                raise _DoubtError(f"read raises {error!r}, which has no remedy", remedy) from None
            return error.cause
        self._device.close()
        raise BreachError(f"read has not raised after {GONE_S:g} s", remedy)


def _sum(data: object) -> int:
    return zlib.crc32(np.ascontiguousarray(data).data)


def _wakes(wait: Action) -> float:
    """How often, in a second, a thread that naps for 1 ms gets to run during that wait."""
    stop, wakes = threading.Event(), [0]

    def nap() -> None:
        while not stop.wait(0.001):
            wakes[0] += 1

    began = time.monotonic()
    threading.Thread(target=nap, daemon=True).start()
    try:
        while time.monotonic() - began < 0.1:
            wait()
        return wakes[0] / (time.monotonic() - began)
    finally:
        stop.set()


@functools.cache
def _trespasses(module: str, file: str) -> str:
    command = [sys.executable, "-m", "sorter.commissioning.import_probe", module, file, *sys.path]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=60)
    said = (done.stderr if done.returncode else done.stdout).splitlines() or [""]
    return f"fails: {said[-1]}" if done.returncode else said[-1]
