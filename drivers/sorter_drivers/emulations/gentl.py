"""The GenTL driver on our own producer, which the simulator feeds."""

import contextlib

from msgspec.structs import replace

from sorter.devices.device import DeviceSpec, Shot
from sorter_drivers.emulations.gentl_camera import FakeCamera
from sorter_drivers.feed import Feed
from sorter_drivers.genicam.camera import PROBE_EVERY_S
from sorter_drivers.gentl import GenTlCamera


class EmulatedGenTl(GenTlCamera):
    clocked = True

    def __init__(self, spec: DeviceSpec) -> None:
        with contextlib.ExitStack() as self._hardware:
            self._feed: Feed | None = None
            with contextlib.suppress(OSError):
                self._feed = self._hardware.enter_context(contextlib.closing(Feed(spec)))
            offset_ns = self._feed and self._feed.greeting.clock_offset_ns
            self.fake = self._hardware.enter_context(
                FakeCamera(f"EMULATED-{spec.name}"[:63], tick_hz=0 if offset_ns is None else 10**9)
            )
            if self._feed:
                self.fake.controls.drift = self._feed.greeting.drift
                self.fake.controls.clock_offset_ns = offset_ns or 0
            else:
                self.fake.unplug()
            super().__init__(replace(spec, options=self.fake.options | spec.options))
            self._hardware = self._hardware.pop_all()

    def read(self, timeout_s: float) -> Shot | None:
        assert self._feed
        try:
            delivery = self._feed.next(timeout_s)
        except OSError:
            self.fake.unplug()
            return super().read(2 * PROBE_EVERY_S)
        if delivery:
            self.fake.push(delivery.data, delivery.sequence, delivery.started_ns)
        return super().read(0)

    def trigger(self) -> None:
        assert self._feed
        before = self.fake.controls.software_triggers
        super().trigger()
        if self.fake.controls.software_triggers > before:
            with contextlib.suppress(OSError):  # `read` will find it unplugged
                self._feed.trigger()

    def shutter(self, closed: bool) -> None:
        assert self._feed
        super().shutter(closed)
        with contextlib.suppress(OSError):
            self._feed.shutter(closed)

    def close(self) -> None:
        with self._hardware:
            super().close()
