"""Keeps reading one open device, and answers the core's windows from what it has read."""

import threading
import time
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from sorter.core.agenda import Agenda
from sorter.core.alarms import Alarm
from sorter.core.clock import NEVER_NS, ClockFit
from sorter.core.commands import Shutter, TakeReference
from sorter.core.events import ReferenceState, ReferenceTaken, Triggered
from sorter.core.messages import Journalled
from sorter.core.readings import Reading, Window
from sorter.core.reasons import Reason
from sorter.core.units import SECOND
from sorter.core.watch import PREDICTED
from sorter.devices.calibration import Ages, Calibration, taking_ns
from sorter.devices.device import Device, DeviceError, DeviceSpec, Shot
from sorter.devices.optics import AcceptOptics, Warner, inspector_for
from sorter.devices.promptness import waits_for_a_core
from sorter.devices.reduction import Store, reading_done, reduce
from sorter.devices.ring import Answer, Ring, trigger_time
from sorter.devices.spectra import Spectral
from sorter.sensing.background import limits_of
from sorter.sensing.raw import RawSlots
from sorter.sensing.references import RefusedError
from sorter.sensing.signs import OpticsLimits, Sign, darker

READ_TIMEOUT_S, STEADY_TIMEOUT_S = 0.25, 0.05
LATCH_EVERY_NS = SECOND // 10
HUNG_AFTER_NS = 2 * SECOND
FILE_HUNG_AFTER_NS = 30 * SECOND  # a large file on a slow share
SILENT_PERIODS = 5
UNSEEN_ITEMS = 3
BELT_READINGS = 3
SAVE_AGAIN_S = 2.0
REPLUG = "check its cable and supply"
UNWATCHED = OpticsLimits()


class Reader:
    """Whichever thread completes a window answers it, so nothing is handed over."""

    def __init__(
        self,
        spec: DeviceSpec,
        device: Device,
        store: Store,
        send: Callable[[object], None],
        fail: Callable[[BaseException], None],
        raw: RawSlots | None = None,
        optics: OpticsLimits = UNWATCHED,
    ) -> None:
        self._spec, self._device, self._raw = spec, device, raw
        self._store, self._send, self._fail = store, send, fail
        if spec.view and spec.view.background:
            limits_of(spec.view)  # so that the first item does not wait for it
        self._calibration = Calibration(spec, device)
        self._spectral = self._corrected()
        self._optics, self._warner = optics, Warner(spec.name, send)
        self._inspector = inspector_for(spec, device, optics, self._warner)
        self._ring: Ring[Any] = Ring(spec, ClockFit(), device.by_file)
        self._lock = threading.Lock()
        self._triggers: Agenda[None] = Agenda()
        self._told: ReferenceState | None = None
        self._unseen: dict[int, int] = {}  # when each item found no frame, since the last one came
        self._journalled = threading.Event()
        self._saving, self._unsaved = threading.Thread(), ""
        self._turned_ns = self._shot_ns = time.monotonic_ns()
        self._triggered_ns = 0
        # Its reading thread wakes often enough to give windows up, so no other need wake for each.
        self._steady = not (spec.triggered or device.by_file)
        self._steady &= spec.period_ns < STEADY_TIMEOUT_S * SECOND
        self.latest: tuple[int, Shot] | None = None  # with its arrival; to be read with no lock
        for _ in range(3):
            self._latch()
        self._open = True
        self._reading = threading.Thread(target=self._run, daemon=True)
        self._reading.start()

    def close(self) -> None:
        self._open = False
        for thread in (self._reading, self._saving):
            if thread.is_alive():
                thread.join()
        if self._inspector:
            self._inspector.close()

    @property
    def range_nm(self) -> tuple[float, float] | None:
        if self._spectral is None:
            return None
        return float(self._spectral.wavelengths_nm[0]), float(self._spectral.wavelengths_nm[-1])

    @property
    def ages(self) -> Ages | None:
        return self._calibration.ages

    def obey(self, order: Window | TakeReference | Shutter | Journalled | AcceptOptics) -> int:
        """Returns the latest time at which to `review`."""
        if isinstance(order, Window):
            now = time.monotonic_ns()
            with self._lock:
                self._answer(self._ring.ask(order, now))
            if self._spec.trigger == "software" and now < order.end_ns:
                self._triggers.add(trigger_time(self._spec, order), None)
            return int(NEVER_NS if self._steady else min(order.give_up_ns, self._triggers.next_at))
        if isinstance(order, TakeReference):
            self._take(order)
        elif isinstance(order, Shutter):
            self._device.shutter(order.closed)
        elif isinstance(order, AcceptOptics):
            with self._lock:
                self._calibration.accept_light()
            if self._inspector:
                self._inspector.accept()
        elif order.seen_ns == self._shot_ns:  # not for the file of a process before this one
            self._journalled.set()
        return 0

    def review(self, now: int) -> int:
        """Trigger, and give up on overdue windows. Returns when to do so again."""
        while self._triggers.next_at <= now:
            self._triggers.pop()
            if now >= self._triggered_ns + self._spec.period_ns:  # else that frame must serve
                self._device.trigger()
                self._triggered_ns = now
        with self._lock:
            self._require_alive(now)
            self._report()
            self._answer(self._ring.answers(now))
            waits = [window.give_up_ns for window in self._ring.waiting if not self._steady]
        return int(min(NEVER_NS, self._triggers.next_at, *waits))

    def _require_alive(self, now: int) -> None:
        spec, by_file = self._spec, self._device.by_file
        if now - self._turned_ns > (
            FILE_HUNG_AFTER_NS if by_file else HUNG_AFTER_NS + spec.exposure_ns
        ):
            raise DeviceError("it hangs in its driver", REPLUG)
        silent = now - self._shot_ns > HUNG_AFTER_NS + SILENT_PERIODS * spec.period_ns
        if silent and not (spec.triggered or by_file):
            raise DeviceError("it has stopped delivering readings", REPLUG)
        if len(self._unseen) >= UNSEEN_ITEMS and now - min(self._unseen.values()) > HUNG_AFTER_NS:
            cause = f"it took no frame of {len(self._unseen)} items in a row"
            raise DeviceError(cause, "check its trigger and its link")

    def _report(self) -> None:
        calibration, spec = self._calibration, self._spec
        if not calibration.response:
            return
        if limit := self._optics.light_percent / 100:
            change = calibration.light - 1
            why = f"its white reference is {darker(change)} than at first"
            self._warner.tell(Alarm.LIGHT_FADING, Sign(abs(change) / limit, why))
        problem, due = calibration.problem(time.time()) or "", calibration.due(time.time())
        wait_ns = spec.delay_ns + spec.period_ns
        state = ReferenceState(
            0,
            spec.name,
            problem,
            due,
            self._device.has_shutter,
            taking_ns(spec),
            wait_ns,
            self._unsaved,
        )
        if state != self._told:
            self._told = state
            self._send(state)
        if calibration.unsaved and not self._saving.is_alive():
            self._saving = threading.Thread(target=self._save, daemon=True)
            self._saving.start()

    def _save(self) -> None:
        """A restart would forget what could not be saved, so a full disk must not cause one."""
        try:
            self._calibration.save()
            self._unsaved = ""
        except OSError as error:
            self._unsaved = f"its references cannot be saved: {error.strerror}"
            time.sleep(SAVE_AGAIN_S)

    def _take(self, order: TakeReference) -> None:
        why = ""
        with self._lock:
            assert self._spectral
            readings = [each.data for each in self._ring.between(order.start_ns, order.end_ns)]
            try:
                self._calibration.take(
                    order.shade, [*filter(self._spectral.fits, readings)], time.time()
                )
                self._spectral = self._corrected()
            except RefusedError as error:
                why = str(error)
            self._report()
        self._send(ReferenceTaken(0, self._spec.name, why))

    def _corrected(self) -> Spectral | None:
        spec, correction = self._spec, self._calibration.correction
        return None if spec.view else Spectral(spec, self._device.wavelengths_nm, correction)

    def _run(self) -> None:
        try:
            self._read()
        except Exception as error:
            self._fail(error)

    def _read(self) -> None:
        waits, timeout_s = waits_for_a_core(), STEADY_TIMEOUT_S if self._steady else READ_TIMEOUT_S
        while self._open:
            held_s = (self._ring.held_until_ns - self._turned_ns) / SECOND
            shot = self._device.read(min(held_s, timeout_s) if held_s > 0 else timeout_s)
            now = self._turned_ns = time.monotonic_ns()
            if shot is not None:
                self._shot_ns, self.latest = now, (now, shot)
                waited_ns = next(waits) if shot.started_ns is None else 0
                with self._lock:
                    self._unseen.clear()
                    self._answer(
                        self._ring.add(shot.sequence, shot.started_ns, now, shot.data, waited_ns)
                    )
                if self._device.by_file:
                    self._announce(shot, now)
            elif held_s > 0 or self._steady:
                with self._lock:
                    self._answer(self._ring.answers(now))
            if now - self._latched_ns > LATCH_EVERY_NS:
                self._latch()

    def _announce(self, shot: Shot, now: int) -> None:
        """One file at a time, so that a burst waits in its folder and none is shed."""
        self._journalled.clear()
        self._send(Triggered(now, 0, shot.sequence, now, now, now, source=shot.source[:1000]))
        while not self._journalled.wait(READ_TIMEOUT_S):
            self._turned_ns = time.monotonic_ns()

    def _latch(self) -> None:
        self._latched_ns = time.monotonic_ns()
        if (device_ns := self._device.clock_ns()) is not None:
            self._ring.clock.observe(device_ns, self._latched_ns, time.monotonic_ns())

    def _answer(self, answers: list[Answer[Any]]) -> None:
        if not answers:  # as after most readings
            return
        spec, calibration, found = self._spec, self._calibration, list[Reading | None]()
        for window, readings in answers:
            result: Reading | Reason = Reason.NO_REFERENCE
            if spec.triggered and not readings and self._shot_ns < window.start_ns:
                self._unseen.setdefault(window.item, time.monotonic_ns())
            if not calibration.response or self._calibrated(window):
                by_file = self._device.by_file
                result = reduce(spec, self._spectral, window, readings, self._store, by_file)
            if calibration.response and isinstance(result, Reading):
                result = replace(result, reference_s=calibration.white_s)
            self._send(reading_done(time.monotonic_ns(), window, result))
            found.append(result if isinstance(result, Reading) else None)
        # Only now, so that no answer waits for a copy.
        for (window, readings), reading in zip(answers, found, strict=True):
            if self._inspector and readings:
                self._inspector.offer(window, readings[0], reading)
            if self._raw and readings:
                self._raw.offer(window, spec.frame.pixel_format if spec.frame else None, readings)

    def _calibrated(self, window: Window) -> bool:
        assert self._spectral
        bare = self._ring.between(*window.belt_ns)[-BELT_READINGS:] if window.belt_ns else []
        level = self._spectral.belt(window.lane, [each.data for each in bare])
        predicted = window.attempt == PREDICTED
        steady = level is None or self._calibration.note_belt(window.lane, level, predicted)
        return steady and not self._calibration.problem(time.time())
