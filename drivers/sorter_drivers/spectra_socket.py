"""Spectra that another program sends to a Unix socket, as lines of JSON. See docs/drivers.md."""

import contextlib
import fcntl
import os
import select
import socket
import time
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec
import numpy as np
from msgspec import Meta, Struct

from sorter.core.units import SECOND, DeviceNs
from sorter.devices.device import Device, DeviceError, DeviceSpec, Options, Shot, options_of
from sorter.sensing.arrays import MAX_BANDS, Nm
from sorter.sensing.references import Response

PROTOCOL = 1
MAX_LINE_BYTES = 1 << 20
MAX_AGE_NS = 60 * SECOND
WAIT_S = 5.0
MEND = "mend the sender: docs/drivers.md has the protocol"
T = TypeVar("T")


class SocketOptions(Options, frozen=True):
    path: Annotated[str, Meta(pattern="^[^\0]+$")] | None = None
    group_access: bool = False


class Version(Struct):
    protocol: int


class Counts(Struct, forbid_unknown_fields=True):
    full_scale: Annotated[float, Meta(gt=0)]
    dark_pixels: tuple[Annotated[int, Meta(ge=0)], ...] = ()
    nonlinearity: Annotated[tuple[float, ...], Meta(max_length=16)] = ()


class Hello(Version, forbid_unknown_fields=True):
    wavelengths_nm: Annotated[list[Nm], Meta(min_length=2, max_length=MAX_BANDS)]
    counts: Counts | None = None
    timed: bool = False
    settings: Annotated[dict[str, str], Meta(max_length=64)] = {}


class Spectrum(Struct, forbid_unknown_fields=True):
    values: list[float | None]  # null stands for a value that could not be measured
    sequence: Annotated[int, Meta(ge=0, lt=1 << 32)] | None = None
    started_ns: int | None = None


def path_of(spec: DeviceSpec) -> Path:
    path = options_of(spec, SocketOptions).path
    return Path(spec.folder, path) if path else Path(spec.state, f"{spec.name}.spectra")


class SocketSpectrometer(Device):
    kinds = ("spectrometer",)
    takes = SocketOptions

    def __init__(self, spec: DeviceSpec) -> None:
        super().__init__(spec)
        self._buffer, self._lines, self._count = bytearray(), 0, 0
        with contextlib.ExitStack() as stack:
            self._sender = stack.enter_context(self._accept(path_of(spec), stack))
            self._poller = select.poll()
            self._poller.register(self._sender, select.POLLIN)
            self._greet()
            self._held = stack.pop_all()

    def read(self, timeout_s: float) -> Shot | None:
        until = time.monotonic() + timeout_s
        while (line := self._line(until)) is not None:
            spectrum = self._decode(line, Spectrum)
            if (count := len(spectrum.values)) != self._bands:
                raise self._wrong(f"it has {count} values for {self._bands} wavelengths")
            started_ns = self._started(spectrum.started_ns)
            self._count += 1
            # An untimed spectrum with another behind it has waited for nobody knows how long.
            if self._timed or b"\n" not in self._buffer:
                sequence = self._count if spectrum.sequence is None else spectrum.sequence
                with np.errstate(over="ignore"):
                    return Shot(sequence, np.array(spectrum.values, np.float32), started_ns)
            if time.monotonic() >= until:
                break
        return None

    def clock_ns(self) -> DeviceNs | None:
        return DeviceNs(time.monotonic_ns()) if self._timed else None

    def close(self) -> None:
        self._held.close()

    def _accept(self, path: Path, stack: contextlib.ExitStack) -> socket.socket:
        """The socket exists only until a sender has come, so that a second one is turned away."""
        if os.path.lexists(path) and not path.is_socket():
            raise DeviceError(f"{path} exists, and is no socket", "give another path")
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = stack.enter_context(Path(f"{path}.lock").open("a"))  # noqa: SIM115
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            path.unlink(missing_ok=True)
            with socket.socket(socket.AF_UNIX) as listener, contextlib.ExitStack() as bound:
                listener.bind(str(path))
                bound.callback(path.unlink, missing_ok=True)
                path.chmod(0o660 if options_of(self.spec, SocketOptions).group_access else 0o600)
                listener.listen(0)  # only now can anyone connect
                listener.settimeout(WAIT_S)
                return listener.accept()[0]
        except BlockingIOError:
            raise DeviceError(f"another device listens at {path}", "give each its own") from None
        except TimeoutError:
            raise DeviceError(f"no sender has connected to {path}", "start the sender") from None
        except OSError as error:
            cause = f"cannot listen at {path}: {error.strerror or error}"
            raise DeviceError(cause, "give a short path in a folder of yours") from None

    def _greet(self) -> None:
        if (line := self._line(time.monotonic() + WAIT_S)) is None:
            raise DeviceError("the sender has connected, but sent no whole line", MEND)
        if (version := self._decode(line, Version).protocol) != PROTOCOL:
            raise self._wrong(f"it asks for protocol {version}, and only {PROTOCOL} is known")
        hello = self._decode(line, Hello)
        self.wavelengths_nm = np.array(hello.wavelengths_nm)
        self.settings, self._timed = hello.settings, hello.timed
        self._bands = len(hello.wavelengths_nm)
        if not np.all(np.diff(self.wavelengths_nm) > 0):
            raise self._wrong("wavelengths_nm must rise")
        if counts := hello.counts:
            if max(counts.dark_pixels, default=0) >= self._bands:
                raise self._wrong(f"dark_pixels must be under {self._bands}")
            self.response = Response(counts.full_scale, counts.dark_pixels, counts.nonlinearity)

    def _started(self, started_ns: int | None) -> DeviceNs | None:
        if self._timed != (started_ns is not None):
            raise self._wrong('"timed": true in the first line and started_ns go together')
        if started_ns is None:
            return None
        if not -SECOND < (self.clock_ns() or 0) - started_ns < MAX_AGE_NS:
            raise self._wrong(f"started_ns = {started_ns} is no recent time of CLOCK_MONOTONIC")
        return DeviceNs(started_ns)

    def _line(self, until: float) -> bytes | None:
        while (end := self._buffer.find(b"\n", 0, MAX_LINE_BYTES + 1)) < 0:
            if len(self._buffer) > MAX_LINE_BYTES:
                self._lines += 1
                raise self._wrong(f"it is longer than the limit of {MAX_LINE_BYTES} bytes")
            if not self._poller.poll(max(until - time.monotonic(), 0) * 1000):
                return None
            received = b""
            with contextlib.suppress(ConnectionError):
                received = self._sender.recv(1 << 16)
            if not received:
                raise DeviceError("the sender has gone", "start it again")
            self._buffer += received
        line = bytes(self._buffer[:end])
        del self._buffer[: end + 1]
        self._lines += 1
        return line

    def _decode(self, line: bytes, kind: type[T]) -> T:
        try:
            return msgspec.json.decode(line.decode("utf-8-sig"), type=kind)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise self._wrong(str(error)[:200]) from None

    def _wrong(self, why: str) -> DeviceError:
        return DeviceError(f"line {self._lines} from the sender is wrong: {why}", MEND)
