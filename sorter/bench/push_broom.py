"""Times all that a push-broom camera's process does, on an emulated GenTL camera."""

import queue
import tempfile
import time
from contextlib import closing
from typing import Any

import cv2
import numpy as np
import psutil

from sorter.config import plugins
from sorter.core.commands import SHADES, TakeReference
from sorter.core.events import ReadingDone
from sorter.core.readings import Window
from sorter.core.units import MS, SECOND
from sorter.devices.device import DeviceSpec, Frame
from sorter.devices.reader import Reader
from sorter.sensing.arrays import Pixels
from sorter.sensing.pixels import packed
from sorter.sensing.scans import Scan

WIDTH_PX, BANDS, LINES_PER_S, LANES = 1024, 224, 330, 4
TARGETS = {"Mono12": 0.25, "Mono12Packed": 0.5}  # of a core
ITEM_NS = 100 * MS  # nose to tail in every lane, so that next to no line is idle
REEL = 16


def measure(pixel_format: str, seconds: float) -> dict[str, Any]:
    cv2.setNumThreads(0)
    draw, along = np.random.default_rng(0), np.linspace(0, 1, BANDS)
    lamp = np.outer(1500 + 1500 * along, draw.uniform(0.8, 1, WIDTH_PX))
    truths = [0.5 + 0.3 * np.sin(along * (lane + 2)) for lane in range(LANES)]
    scene, strip = np.full(lamp.shape, 0.04), WIDTH_PX // LANES
    for lane, truth in enumerate(truths):
        scene[:, lane * strip + 16 : (lane + 1) * strip - 16] = truth[:, None]
        scene[:, lane * strip + 100 : lane * strip + 110] = 3  # glare

    def reel(shares: Pixels | float) -> Pixels:
        lines = 100 + lamp * shares + draw.normal(0, 4, (REEL, *lamp.shape))
        return np.array([packed(np.minimum(each, 4095).round(), pixel_format) for each in lines])

    reels = {"dark": reel(0.0), "white": reel(1.0), "items": reel(scene)}
    with tempfile.TemporaryDirectory() as state:
        spec = _spec(pixel_format, state)
        with closing(plugins.load("emulations", "genicam-reel")(spec, reels["dark"])) as device:
            told: queue.SimpleQueue[object] = queue.SimpleQueue()
            spectra: list[Pixels] = []

            def store(spectrum: Pixels) -> int:
                spectra.append(spectrum[1])
                return len(spectra) - 1

            with closing(Reader(spec, device, store, told.put, told.put)) as reader:
                for shade in SHADES:
                    device.load(reels[shade])
                    start_ns = time.monotonic_ns() + ITEM_NS
                    time.sleep(3 * ITEM_NS / SECOND)
                    reader.obey(TakeReference("line", shade, start_ns, start_ns + ITEM_NS))
                device.load(reels["items"])
                time.sleep(spec.keep / LINES_PER_S)
                cost = _sort(reader, round(seconds * SECOND / ITEM_NS))
    answers = [
        each for each in (told.get() for _ in range(told.qsize())) if isinstance(each, ReadingDone)
    ]
    found = [(each.item % LANES, each.result) for each in answers if each.result]
    errors = [np.abs(spectra[each.slot] - truths[lane]).max() for lane, each in found]
    lines = {number for _, each in found for number in each.sequences}
    share = cost.pop("cpu_s") / cost.pop("wall_s")
    items = cost.pop("items")
    return {
        "pixel_format": pixel_format,
        "share_of_a_core": round(share, 3),
        "target": TARGETS[pixel_format],
        "lines_used_per_s": round(len(lines) * SECOND / ITEM_NS * LANES / items),
        "items": items,
        "spectra": len(found),
        "largest_error": round(float(max(errors, default=1)), 5),
        **cost,
        "met": share <= TARGETS[pixel_format] and len(found) == items,
    }


def _spec(pixel_format: str, state: str) -> DeviceSpec:
    lanes = tuple(range(LANES))
    return DeviceSpec(
        name="line",
        station="line",
        driver="genicam",
        lanes=lanes,
        exposure_ns=MS // 4,
        period_ns=SECOND // LINES_PER_S,
        tolerance_ns=MS // 4,
        keep=LINES_PER_S // 2,
        frame=Frame(width_px=WIDTH_PX, height_px=BANDS, pixel_format=pixel_format),
        scan=Scan(wavelengths_nm=tuple(np.linspace(400, 1000, BANDS).tolist()), lanes=lanes),
        state=state,
    )


def _sort(reader: Reader, rows: int) -> dict[str, Any]:
    process, cpu_s, start_ns = psutil.Process(), time.process_time(), time.monotonic_ns()
    before = process.memory_info().rss
    for row in range(rows + 1):
        start = start_ns + row * ITEM_NS
        for lane in range(LANES * (row < rows)):
            span = start, start + ITEM_NS, start + 3 * ITEM_NS
            reader.obey(Window(row * LANES + lane, "line", "line", lane, 1, *span))
        reader.review(time.monotonic_ns())
        time.sleep(max(start + ITEM_NS - time.monotonic_ns(), 0) / SECOND)
    return {
        "items": rows * LANES,
        "cpu_s": time.process_time() - cpu_s,
        "wall_s": (time.monotonic_ns() - start_ns) / SECOND,
        "memory_growth_mb": round((process.memory_info().rss - before) / 1e6, 1),
    }
