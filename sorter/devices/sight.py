"""What a device sees now, made small for a screen. It has its own thread, and takes no lock."""

import math
import queue
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from msgspec import Struct

from sorter.core.formats import FORMATS, group_px, layout
from sorter.core.messages import MAX_MESSAGE_BYTES
from sorter.devices.calibration import response_of
from sorter.devices.device import Device, DeviceSpec, Shot
from sorter.sensing.arrays import Floats, Pixels
from sorter.sensing.colours import balanced
from sorter.sensing.grid import sampled
from sorter.sensing.opencv import cv2
from sorter.sensing.pixels import eight_bit
from sorter.sensing.view import BAYER_CELLS, View

MOST_PX = 648
MOST_POINTS = 256
QUALITIES = 80, 40, 10  # a picture of noise fits a message only at the last


class Look(Struct, frozen=True, tag=True):
    """Asks for a `Sight`. Neither is an event, so the core and the trace know nothing of them."""


class Sight(Struct, frozen=True, tag=True):
    taken_ns: int | None = None  # None before its first reading
    jpeg: bytes | None = None
    nm: list[float] = []
    values: list[float] = []
    across: list[float] = []  # a line camera's mean light, from its first column to its last
    of_full_scale: bool = False  # else the values are as the device gives them
    by_file: bool = False


class Sighter:
    def __init__(
        self,
        spec: DeviceSpec,
        device: Device,
        latest: Callable[[], tuple[int, Shot] | None],
        send: Callable[[Sight], None],
    ) -> None:
        self._spec, self._device, self._latest, self._send = spec, device, latest, send
        self._asked: queue.SimpleQueue[Look] = queue.SimpleQueue()
        self.ask = self._asked.put
        threading.Thread(target=self._run, daemon=True).start()

    def _run(self) -> None:
        while self._asked.get():
            taken_ns, shot = self._latest() or (None, None)
            try:
                seen = seen_in(self._spec, self._device, shot.data) if shot else {}
            except Exception:  # a malformed reading shows nothing, and must not end the thread
                seen = {}
            self._send(Sight(taken_ns, by_file=self._device.by_file, **seen))


def seen_in(spec: DeviceSpec, device: Device, data: Pixels) -> dict[str, Any]:
    """Spectra are of the raw light, so they need no references, and show a dim or blinding lamp."""
    if spec.frame and not (spec.frame.fits(data) or device.by_file):
        return {}
    if spec.view and spec.frame:
        name = "RGB8" if device.by_file and data.ndim == 3 else spec.frame.pixel_format
        return {"jpeg": _jpeg(small_picture(data, name, spec.view))}
    response = response_of(spec, device)
    full = response.full_scale if response else 1.0
    seen: dict[str, Any] = {"of_full_scale": bool(response)}
    if spec.scan:
        step = math.ceil(len(data) / MOST_POINTS)
        light = spec.counts(data[::step].copy())
        across = light.mean(0)
        nm, values = np.array(spec.scan.wavelengths_nm[::step]), light[:, across.argmax()]
        seen["across"] = _points(across / full)
    else:
        nm, values = data if data.ndim == 2 else (np.asarray(device.wavelengths_nm), data)
    rising = slice(None, None, -1 if nm[0] > nm[-1] else 1)
    return seen | {"nm": _points(nm[rising]), "values": _points(values[rising] / full)}


def small_picture(raw: Pixels, name: str, view: View) -> Pixels:
    """In RGB. Only the pixels that it keeps are unpacked."""
    plain = FORMATS[name].plain
    cell = 2 if plain in BAYER_CELLS else 1
    group = max(cell, group_px(name))
    own = layout(name, group, 1)[0][1]  # a group's columns, as delivered
    skip = math.ceil(max(len(raw), raw.shape[1] // own * group) / MOST_PX / group)
    kept = raw.take(_runs(len(raw), cell, skip * group), 0)
    kept = eight_bit(kept.take(_runs(raw.shape[1], own, skip * own), 1), name)
    if group > cell:
        kept = kept.take(_runs(kept.shape[1], cell, group), 1)
    if plain == "Mono8":
        return cv2.cvtColor(kept, cv2.COLOR_GRAY2RGB)
    return balanced(kept if cell == 1 else sampled(kept, view, cell), view.white_balance)


def _runs(size: int, length: int, every: int) -> Pixels:
    return np.add.outer(np.arange(0, size - length + 1, every), np.arange(length)).ravel()


def _jpeg(rgb: Pixels) -> bytes | None:
    bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
    tries = (cv2.imencode(".jpg", bgr, (cv2.IMWRITE_JPEG_QUALITY, q))[1] for q in QUALITIES)
    return next((each.tobytes() for each in tries if each.size < MAX_MESSAGE_BYTES - 1000), None)


def _points(values: Floats) -> list[float]:
    """The highest of each few, so that a saturated peak still shows."""
    starts = np.arange(0, len(values), math.ceil(len(values) / MOST_POINTS))
    finite = np.nan_to_num(values.astype(np.float64), posinf=0.0, neginf=0.0)
    return list(np.maximum.reduceat(finite, starts).round(5).tolist())
