"""The seabreeze driver over an emulated USB spectrometer that the simulator lights."""

import time

from sorter.devices.device import DeviceSpec, Shot
from sorter.sensing.arrays import Pixels
from sorter.sensing.references import Response
from sorter.simulator.bus import Detector
from sorter_drivers.emulations import ocean_usb as usb
from sorter_drivers.feed import Feed
from sorter_drivers.ocean import OceanSpectrometer

SERIAL = "EMULATED"


class _Fed(usb.Spectrometer):
    """Its cycle is the simulator's period, as if reading out took up the rest of that."""

    def __init__(self, spec: DeviceSpec) -> None:
        self.feed, self.sequence, self._period_ns = Feed(spec), 0, spec.period_ns
        pixels = self.feed.greeting.wavelengths_nm or []
        model = next(m for m in (usb.USB2000_PLUS, usb.NIRQUEST_512) if m.pixels == len(pixels))
        super().__init__(model, SERIAL, usb.calibration(model, round(pixels[0]), round(pixels[-1])))

    def acquire(self, timeout_s: float) -> Pixels | None:
        until = time.monotonic() + timeout_s
        oldest_ns = time.monotonic_ns() - self.held_cycles * self._period_ns
        try:
            while (left_s := until - time.monotonic()) > 0:
                if (delivery := self.feed.next(left_s)) and delivery.arrived_ns > oldest_ns:
                    self.sequence = delivery.sequence
                    return delivery.data
        except OSError:
            self.plugged = False
        return None


class EmulatedOcean(OceanSpectrometer):
    clocked = False

    def __init__(self, spec: DeviceSpec) -> None:
        try:
            self._fed = [_Fed(spec)]
        except OSError:
            self._fed = []
        self.usb_backend = usb.Bus(*self._fed)
        try:
            super().__init__(spec)
        except Exception:
            self._let_go()
            raise

    @staticmethod
    def detector(wavelengths_nm: list[float]) -> Detector:
        model, cubic = usb.fitted(wavelengths_nm)
        response = Response(65535.0, model.dark_pixels, usb.NONLINEARITY)
        return Detector(usb.wavelengths(model, cubic), response)

    def read(self, timeout_s: float) -> Shot | None:
        shot = super().read(timeout_s)
        return shot and Shot(self._fed[0].sequence, shot.data)  # the wire carries no counter

    def close(self) -> None:
        super().close()
        self._let_go()

    def _let_go(self) -> None:
        for each in self._fed:
            each.feed.close()
