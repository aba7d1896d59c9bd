"""Warns of a dirty lens or a fading lamp, and keeps what a camera's belt first looked like."""

import contextlib
import hashlib
import math
import queue
import random
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from sorter.core.alarms import Alarm
from sorter.core.events import Warned
from sorter.core.readings import Reading, Window
from sorter.core.units import SECOND
from sorter.core.watch import PREDICTED
from sorter.devices.device import Device, DeviceSpec
from sorter.devices.reference_file import Notes, Stored, Taken, load, path_of, save
from sorter.devices.ring import Timed, expected_place
from sorter.sensing.arrays import Floats, Pixels
from sorter.sensing.clarity import LOOKS, Clarity
from sorter.sensing.patches import CLEARANCE, GRAIN, Patches
from sorter.sensing.references import RefusedError
from sorter.sensing.signs import OpticsLimits, Sign

CLEARS_UNDER = 0.6  # of its limit
RESTATED_AT = 1.5  # times the strength last told
REVIEW_EVERY = 4  # looks
MOST_WAITING = 16  # samples, while the disk stalls
ACCEPT = "check them, and run `sorter commission optics`"


class AcceptOptics(msgspec.Struct, frozen=True, tag=True):
    """The light and the lens are good as they are now."""


class Warner:
    def __init__(self, device: str, send: Callable[[Warned], None]) -> None:
        self._device, self._send = device, send
        self._told: dict[Alarm, float] = {}  # at first unknown: a process before may have told

    def tell(self, alarm: Alarm, sign: Sign) -> None:
        told = self._told.get(alarm)
        if sign.strength >= max(RESTATED_AT * (told or 0), 1):
            self._told[alarm] = sign.strength
            self._send(Warned(0, alarm, sign.why, subject=self._device))
        elif told != 0 and sign.strength < CLEARS_UNDER:
            self._told[alarm] = 0
            self._send(Warned(0, alarm, subject=self._device))


class Sample(NamedTuple):
    window: Window
    expected: tuple[float, float] | None
    found: Reading | None
    pixels: Pixels


class Inspector:
    """It looks only at frames taken for an item, so a belt at rest teaches it nothing."""

    def __init__(
        self, spec: DeviceSpec, read_back: dict[str, str], limits: OpticsLimits, warner: Warner
    ) -> None:
        assert spec.view and spec.frame
        self._view, self._frame, self._limits, self._warner = spec.view, spec.frame, limits, warner
        self._path, self._settings = path_of(spec.state, spec.name), _settings(spec) | read_back
        every = {lane: Patches(spec.view, spec.frame.pixel_format, lane) for lane in spec.lanes}
        self._patches = {lane: each for lane, each in every.items() if all(each.shape)}
        self._due_ns, self._random = dict.fromkeys(self._patches, 0), random.Random(0)
        self._begin({})

    def restore(self) -> None:
        """Raises `RefusedError`: to learn afresh would take today's dirt and light for good."""
        stored = load(self._path)
        if not (taken := stored.notes.taken.get("belt")) or taken.settings != self._settings:
            return
        whole, shapes = stored.counts["belt"], [each.shape for each in self._patches.values()]
        ends = np.cumsum([lines * count for lines, count in shapes], dtype=int)
        fits = whole.dtype == np.float32 and whole.shape == (ends.max(initial=0), GRAIN + 1)
        if not (fits and (np.isnan(whole).all(1) | ((whole > 0) & (whole < np.inf)).all(1)).all()):
            raise RefusedError(f"{self._path} cannot be read: it does not hold this camera's belt")
        parts = zip(self._patches, np.split(whole, ends), shapes, strict=False)
        self._begin({lane: part.reshape(*shape, GRAIN + 1) for lane, part, shape in parts})

    def sample(self, window: Window, frame: Timed[Any], found: Reading | None) -> Sample | None:
        """All that must be done while the frame is still there."""
        due = frame.arrived_ns >= self._due_ns.get(window.lane, np.inf)
        if not (due and window.attempt == PREDICTED and self._frame.fits(frame.data)):
            return None
        # Unevenly, or it could keep step with a stain that comes round with the belt.
        wait_s = self._limits.optics_s / LOOKS * self._random.uniform(0.5, 1.5)
        self._due_ns[window.lane] = frame.arrived_ns + int(wait_s * SECOND)
        pixels = self._patches[window.lane].copied(frame.data)
        return Sample(window, expected_place(window, frame), found, pixels)

    def examine(self, sample: Sample) -> None:
        window, expected, found, pixels = sample
        lane = window.lane
        patches, clarity = self._patches[lane], self._lanes[lane]
        found = found if _in_place(expected, found) else None  # in poor light it may be the belt
        if not (found or clarity.known.any()):
            return  # a camera that is not yet set up right must not give the yardstick
        clarity.add(patches.measured(pixels), patches.bare(expected, window.gaps_mm, found))
        self._looks[lane] += 1
        if self._looks[lane] % REVIEW_EVERY or self._looks[lane] < LOOKS:
            return
        *signs, learned = clarity.review()
        where = f"lane {lane + 1}: " * (len(self._view.lanes) > 1)
        self._signs[lane] = [Sign(sign.strength, where + sign.why) for sign in signs]
        self._tell(*map(max, zip(*self._signs.values(), strict=True)))
        if learned or self._unsaved:
            self._save()

    def accept(self) -> None:
        self._begin({})
        self._save()
        self._tell(Sign(), Sign())

    def _tell(self, light: Sign, dirt: Sign) -> None:
        self._warner.tell(Alarm.LIGHT_FADING, light)
        self._warner.tell(Alarm.DIRTY_LENS, dirt)

    def _begin(self, usual: dict[int, Floats]) -> None:
        self._lanes = {
            lane: Clarity(self._view, patches, self._limits, usual.get(lane))
            for lane, patches in self._patches.items()
        }
        self._looks, self._unsaved = dict.fromkeys(self._lanes, 0), False
        self._signs: dict[int, list[Sign]] = {}

    def _save(self) -> None:
        """A full disk has alarms of its own, so this only tries again at the next review."""
        levels = np.concatenate([[], *(each.usual.ravel() for each in self._lanes.values())])
        notes = Notes(taken={"belt": Taken(time.time(), self._settings)})
        whole = levels.astype(np.float32).reshape(-1, GRAIN + 1)
        self._unsaved = True
        with contextlib.suppress(OSError):
            save(self._path, Stored(notes, {"belt": whole}))
            self._unsaved = False


class InspectorThread:
    """Keeps the sums, the disk and any error off every item's path."""

    def __init__(self, inspector: Inspector, warner: Warner) -> None:
        self._inspector, self._warner, self._broken = inspector, warner, False
        self._work: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._work.put(inspector.restore)
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def offer(self, window: Window, frame: Timed[Any], found: Reading | None) -> None:
        if not self._broken and self._work.qsize() < MOST_WAITING:
            with self._guarded():
                if sample := self._inspector.sample(window, frame, found):
                    self._work.put(partial(self._examine, sample))

    def accept(self) -> None:
        self._work.put(self._accept)

    def close(self) -> None:
        self._work.put(None)
        self._thread.join()

    def _run(self) -> None:
        while work := self._work.get():
            with self._guarded():
                work()

    def _examine(self, sample: Sample) -> None:
        if not self._broken:
            self._inspector.examine(sample)

    def _accept(self) -> None:
        self._broken = False
        self._inspector.accept()

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._broken = True
            why = f"its light and lens are not watched: {str(error)[:500]}; {ACCEPT}"
            self._warner.tell(Alarm.LIGHT_FADING, Sign(math.inf, why))


def inspector_for(
    spec: DeviceSpec, device: Device, limits: OpticsLimits, warner: Warner
) -> InspectorThread | None:
    """None where the whole picture is the item: a change of product is all that it could show."""
    sees_belt = spec.view and (spec.view.belt_rgb or spec.view.background)
    if not (sees_belt and (limits.light_percent or limits.dirt_percent)):
        return None
    return InspectorThread(Inspector(spec, device.settings, limits, warner), warner)


def _in_place(expected: tuple[float, float] | None, found: Reading | None) -> bool:
    if not (found and found.edges_mm):
        return False
    if not expected:
        return True
    (centre, length), (back, front) = expected, found.edges_mm
    return abs(centre - (back + front) / 2) + abs(length - front + back) / 2 <= CLEARANCE * length


def _settings(spec: DeviceSpec) -> dict[str, str]:
    """A background goes by its content, so that moving the station's folder renews nothing."""
    view = spec.view
    assert view
    picture = Path(view.background).read_bytes() if view.background else b""
    own = view.lanes, view.lane_edges_px, view.travel, view.mm_per_px, view.min_length_mm
    return {key: str(value) for key, value in view.settings} | {
        "lanes": str(own),
        "belt": hashlib.sha256(picture or bytes(view.belt_rgb)).hexdigest(),
    }
