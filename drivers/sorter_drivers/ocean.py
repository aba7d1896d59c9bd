"""Ocean Insight spectrometers on USB, through seabreeze's Python backend.

They run free, one spectrum for each integration time, and hand over at once a spectrum that was
finished before it was asked for. So every spectrum is fetched, only one that had to be waited for
is passed on, and of those one for each of the station's periods.
"""

import statistics
import threading
import time
from collections import deque
from concurrent.futures import Future, wait
from typing import Annotated, Any, NamedTuple

import numpy as np
from msgspec import Meta

from sorter.core.units import MS, SECOND
from sorter.devices.device import (
    Device,
    DeviceError,
    DeviceSpec,
    DeviceWarning,
    Options,
    Shot,
    library,
    options_of,
)
from sorter.sensing.arrays import Floats, Pixels
from sorter.sensing.references import Response
from sorter_drivers.ocean_usb import IN_USE, SILENT, claim, units

SYNC = 0x69
BRIEF_NS = 50 * MS  # a longer wait goes on in a thread, since seabreeze's has no timeout to give
CYCLES = 31  # that a rate is judged on
PATIENCE_NS = 3 * SECOND
CABLE = "check its USB cable and power, and keep the cable away from motor drives"


class OceanOptions(Options, frozen=True):
    serial: Annotated[str, Meta(min_length=1)] | None = None
    trigger_mode: Annotated[int, Meta(ge=0, le=255)] = 0


class Fetched(NamedTuple):
    asked_ns: int
    arrived_ns: int
    counts: Floats


class OceanSpectrometer(Device):
    kinds = ("spectrometer",)
    takes = OceanOptions
    usb_backend: Any = None  # pyusb's choice

    def __init__(self, spec: DeviceSpec) -> None:
        super().__init__(spec)
        self._options = options_of(spec, OceanOptions)
        self._doubts: list[DeviceError] = []
        self._pending: Future[Fetched] | None = None
        self._cycles: deque[int] = deque(maxlen=CYCLES)
        self._count = self._arrived_ns = self._passed_ns = self._unusable_ns = 0
        self._unit = claim(self._options.serial, self.usb_backend)
        try:
            self._set_up(self._unit.device)
        except Exception as error:
            self.close()
            raise _explained(error) from None

    def read(self, timeout_s: float) -> Shot | None:
        until = time.monotonic() + timeout_s
        while fetched := self._next(until):
            if self._passes(fetched):
                self._count += 1
                return Shot(self._count, fetched.counts)
            if time.monotonic() >= until:
                break
        return None

    def doubts(self) -> list[DeviceError]:
        until = time.monotonic() + 1
        while len(self._cycles) < CYCLES and (left_s := until - time.monotonic()) > 0:
            self.read(left_s)
        return self._doubts + ([wrong] if (wrong := self._wrong_rate()) else [])

    def close(self) -> None:
        if self._pending:
            wait([self._pending])
        # By a reset, as a Flame-T hangs when it is told to leave a trigger mode.
        self._unit.release(reset=True)

    @classmethod
    def attached(cls, options: dict[str, Any]) -> list[dict[str, str]]:
        found = []
        for unit in units(cls.usb_backend):
            answer = unit.open()
            key = "state" if answer in (IN_USE, SILENT) else "serial"
            found.append({key: answer, "model": unit.device.model})
            unit.release()
        return found

    def _set_up(self, device: Any) -> None:
        spec, mode = self.spec, self._options.trigger_mode
        self._feature = feature = device.f.spectrometer
        least, most = feature.get_integration_time_micros_limits()
        if not least <= (asked_us := round(spec.exposure_ns / 1000)) < most:
            raise DeviceError(
                f"a {device.model} cannot integrate for {asked_us / 1000:g} ms",
                f"set integration_ms from {least / 1000:g} to under {most / 1000:g}",
            )
        if mode not in (modes := sorted(map(int, feature._trigger_modes))):
            raise DeviceError(f"a {device.model} has no trigger_mode {mode}", f"use one of {modes}")
        set_us = asked_us - asked_us % feature._integration_time_base
        if set_us != asked_us:
            cause = f"a {device.model} integrates for {set_us / 1000:g} ms, not {asked_us / 1000:g}"
            self._doubts.append(DeviceError(cause, f"set integration_ms = {set_us / 1000:g}"))
        self._integration_ns = set_us * 1000
        self.wavelengths_nm = feature.get_wavelengths()
        self._full_scale = feature.get_maximum_intensity()
        # For a NIRQuest, seabreeze gives a list that holds an empty one.
        dark = np.ravel(feature.get_electric_dark_pixel_indices()).tolist()
        self.response = Response(self._full_scale, tuple(dark), self._nonlinearity(device))
        self.settings = {
            "model": device.model,
            "serial": device.serial_number.strip(),
            "integration_ms": f"{set_us / 1000:g}",
        }
        if feature._spectrum_raw_length % 2:
            self._raw, feature._get_spectrum_raw = feature._get_spectrum_raw, self._synchronised
        # seabreeze waits for the integration time and this; until that time is set, for 656 s.
        self._unit.usb.default_timeout += spec.period_ns // MS
        feature.set_integration_time_micros(set_us)
        feature.set_trigger_mode(mode)

    def _nonlinearity(self, device: Any) -> tuple[float, ...]:
        """seabreeze offers it for few models, though all with an EEPROM keep it in one place."""
        module = library("seabreeze.pyseabreeze.features.nonlinearity", "ocean")
        stored = module.NonlinearityCoefficientsEEPromFeatureOOI
        protocol = device._transport.protocol
        source = device.f.nonlinearity_coefficients or (
            stored.supports_protocol(protocol) and stored(protocol, 0)
        )
        try:
            terms = tuple(source.get_nonlinearity_coefficients()) if source else ()
        except (ValueError, OverflowError):  # a blank slot
            terms = ()
        gains = np.polyval(terms[::-1], np.linspace(0, 0.9 * self._full_scale))
        if np.all((gains > 0.5) & (gains < 2)):
            return terms
        cause = "it gives no usable nonlinearity coefficients, so its counts are not corrected"
        self._doubts.append(
            DeviceWarning(cause, "keep the white reference under 80% of full scale")
        )
        return ()

    def _synchronised(self) -> Pixels:
        raw: Pixels = self._raw()
        if raw[-1] != SYNC:
            raise DeviceError("a spectrum came without its closing byte", CABLE)
        return raw

    def _fetch(self) -> Fetched:
        asked_ns = time.monotonic_ns()
        try:
            # Single precision also rounds a rescaled saturation to exactly the full scale.
            counts = self._feature.get_intensities().astype(np.float32)
        except Exception as error:
            raise _explained(error, self._options.trigger_mode) from None
        # seabreeze spreads a reply of one byte over all the pixels.
        if counts[0] == counts[-1] < self._full_scale and counts.min() == counts.max():
            raise DeviceError("a spectrum came with every pixel the same", CABLE)
        return Fetched(asked_ns, time.monotonic_ns(), counts)

    def _next(self, until: float) -> Fetched | None:
        brief = self.spec.period_ns <= BRIEF_NS or max(self._cycles, default=SECOND) <= BRIEF_NS
        if brief and not (self._options.trigger_mode or self._pending):
            return self._fetch()
        if self._pending is None:
            self._pending = Future()
            threading.Thread(target=self._fulfil, args=[self._pending], daemon=True).start()
        elif self._pending.done() and not self._pending.exception():
            self._pending = None  # it came while nobody was reading
            return self._next(until)
        if not wait([self._pending], max(until - time.monotonic(), 0)).done:
            return None
        done, self._pending = self._pending, None
        return done.result()

    def _fulfil(self, future: Future[Fetched]) -> None:
        try:
            future.set_result(self._fetch())
        except DeviceError as error:
            future.set_exception(error)

    def _passes(self, fetched: Fetched) -> bool:
        spec, (asked_ns, arrived_ns, _) = self.spec, fetched
        before_ns, self._arrived_ns = self._arrived_ns, arrived_ns
        if not before_ns:
            return False  # it may have been begun under the earlier integration time
        waited_ns, cycle_ns = arrived_ns - asked_ns, arrived_ns - before_ns
        fresh = waited_ns > max(spec.delay_ns, self._integration_ns // 4)
        early_ns = self._passed_ns + spec.period_ns - arrived_ns
        if passes := fresh and early_ns <= cycle_ns // 2:
            self._passed_ns = arrived_ns
        if passes and abs(early_ns) <= spec.tolerance_ns:
            self._unusable_ns = 0
        if waited_ns > cycle_ns // 2:  # or else the pace was the reader's
            self._cycles.append(cycle_ns)
            self._unusable_ns += cycle_ns
            if self._unusable_ns > PATIENCE_NS + 3 * spec.period_ns and (e := self._wrong_rate()):
                raise e
        return passes

    def _wrong_rate(self) -> DeviceError | None:
        if len(self._cycles) < 3:
            return None
        spec, cycle_ns = self.spec, statistics.median(self._cycles)
        cause = f"it gives a spectrum every {cycle_ns / MS:.2f} ms"
        if cycle_ns < spec.delay_ns + spec.tolerance_ns:
            return DeviceError(
                f"{cause}, too soon to tell a fresh one from one that it has held",
                f"lower delay_ms, which is {spec.delay_ns / MS:g}, or raise integration_ms",
            )
        nearest_ns = max(round(spec.period_ns / cycle_ns), 1) * cycle_ns
        if abs(nearest_ns - spec.period_ns) <= spec.tolerance_ns:
            return None
        return DeviceError(
            f"{cause}, so it cannot keep to {SECOND / spec.period_ns:.4g} readings a second",
            f"set readings_per_s = {SECOND / nearest_ns:.4g}",
        )


def _explained(error: Exception, trigger_mode: int = 0) -> DeviceError:
    if isinstance(error, DeviceError):
        return error
    if isinstance(error, library("usb.core", "ocean").USBTimeoutError):
        pulses = f"in trigger_mode {trigger_mode} it needs a pulse for each reading: check the wire"
        return DeviceError("the spectrometer does not answer", pulses if trigger_mode else CABLE)
    if isinstance(error, OSError):
        return DeviceError(f"the spectrometer has gone ({error.strerror})", CABLE)
    return DeviceError(f"the spectrometer's reply is cut short or garbled ({error})", CABLE)
