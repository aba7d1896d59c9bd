"""The socket driver, with a thread for the vendor's program that sends the simulator's spectra."""

import contextlib
import socket
import threading

import msgspec

from sorter.core.units import DeviceNs
from sorter.devices.device import DeviceSpec
from sorter.simulator.bus import Detector
from sorter_drivers.feed import Feed
from sorter_drivers.spectra_socket import PROTOCOL, SocketSpectrometer, path_of

RETRY_S = 0.05


class EmulatedSender(SocketSpectrometer):
    clocked = True

    def __init__(self, spec: DeviceSpec) -> None:
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._send, args=[spec], daemon=True)
        self._thread.start()
        try:
            super().__init__(spec)
        except Exception:
            self._stop.set()
            raise

    @staticmethod
    def detector(wavelengths_nm: list[float]) -> Detector:
        return Detector(wavelengths_nm, None)

    def clock_ns(self) -> DeviceNs | None:
        return self._feed.clock_ns()

    def close(self) -> None:
        self._stop.set()
        super().close()
        self._thread.join(1)

    def _send(self, spec: DeviceSpec) -> None:
        while not self._stop.wait(RETRY_S):
            with (
                contextlib.suppress(OSError),
                contextlib.closing(Feed(spec)) as self._feed,
                socket.socket(socket.AF_UNIX) as sorter,
            ):
                while sorter.connect_ex(str(path_of(spec))):
                    if self._stop.wait(RETRY_S):
                        return
                self._stream(self._feed, sorter)

    def _stream(self, feed: Feed, sorter: socket.socket) -> None:
        def say(**message: object) -> None:
            sorter.sendall(msgspec.json.encode(message) + b"\n")

        pixels, timed = feed.greeting.wavelengths_nm, feed.clock_ns() is not None
        say(protocol=PROTOCOL, wavelengths_nm=pixels, counts=feed.greeting.response, timed=timed)
        while not self._stop.is_set():
            if delivery := feed.next(RETRY_S):
                sequence, values, started_ns, _ = delivery
                say(values=values.tolist(), sequence=sequence, started_ns=started_ns)
