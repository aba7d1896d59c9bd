"""A spectral device's references: whether they still hold, and taking new ones."""

import statistics
from collections import defaultdict, deque
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import asdict, replace

from sorter.core.commands import SHADES, Shade
from sorter.core.formats import FORMATS
from sorter.core.units import MS
from sorter.devices.device import Device, DeviceSpec
from sorter.devices.reference_file import Kept, Stored, Taken, load, path_of, save
from sorter.sensing import references
from sorter.sensing.arrays import Floats, Pixels
from sorter.sensing.references import Correction, RefusedError, Response

DUE = 0.8  # of the longest age, and of the most drift
CLOCK_SLACK_S = 60
BELT_SAMPLES = 9
DARKEST_BELT = 0.02  # below this reflectance it says nothing of the lamp
LIKE_TILE = 0.03  # it is no belt, but a tile that is still in the way
SUDDEN = 3  # times the most drift, which one sample of the belt is enough to show


class Ages(Struct, frozen=True, tag=True):
    """For the status alone: the core has no wall clock, and needs only `ReferenceState`."""

    dark_s: float | None  # since 1970
    white_s: float | None
    max_age_s: float  # of the white
    max_dark_age_s: float


def response_of(spec: DeviceSpec, device: Device) -> Response | None:
    """None for a device that needs no references."""
    if spec.scan and spec.frame:
        return device.response or Response((1 << FORMATS[spec.frame.pixel_format].bits) - 1)
    return None if spec.frame else device.response


def taking_ns(spec: DeviceSpec) -> int:
    """How long to read for a reference."""
    return max(100 * MS, (references.FEWEST_READINGS + 2) * spec.period_ns) + 2 * spec.tolerance_ns


class Calibration:
    def __init__(self, spec: DeviceSpec, device: Device) -> None:
        self.response = response_of(spec, device)
        self.correction: Correction | None = None
        self.light = 1.0  # of the white, as a share of the first at these settings
        self.unsaved = False
        self._spec, self._path = spec, path_of(spec.state, spec.name)
        own = {"driver": spec.driver, "integration_ms": spec.exposure_ns / MS}
        own |= asdict(spec.frame) if spec.frame else {}
        if device.wavelengths_nm is not None:
            own["bands"] = len(device.wavelengths_nm)
        self._settings = {key: str(value) for key, value in own.items()} | device.settings
        self._belt: dict[int, deque[float]] = defaultdict(lambda: deque(maxlen=BELT_SAMPLES))
        self._drift: dict[int, float] = {}  # by lane, as a share of the most allowed
        self._stored, self._unreadable = Stored(), ""
        try:
            self._stored = load(self._path)
        except RefusedError as error:
            self._unreadable = str(error)
        self._correct()

    @property
    def white_s(self) -> int:
        taken = self._stored.notes.taken.get("white")
        return int(taken.time_s) if taken else 0

    @property
    def ages(self) -> Ages | None:
        if self.response is None:
            return None
        taken, policy = self._stored.notes.taken, self._spec.policy
        dark_s, white_s = (taken[shade].dated_s if shade in taken else None for shade in SHADES)
        return Ages(dark_s, white_s, 60 * policy.max_age_min, 60 * policy.max_dark_age_min)

    def problem(self, now_s: float) -> str | None:
        """Why spectra cannot be trusted. The words stay the same for as long as the cause does."""
        if self.response is None:
            return None
        return next(filter(None, (self._fault(shade, now_s, 1.0) for shade in SHADES)), None)

    def due(self, now_s: float) -> tuple[Shade, ...]:
        return tuple(shade for shade in SHADES if self.response and self._fault(shade, now_s, DUE))

    def take(self, shade: Shade, raw: Sequence[Pixels], now_s: float, afresh: bool = False) -> None:
        """Raises `RefusedError`, and then keeps what it had. `afresh` forgets earlier whites."""
        assert self.response
        raw = [self._spec.counts(each) for each in raw]
        mean, stored = references.averaged(raw, self.response), self._stored
        dark = self._current("dark")
        if shade == "dark":
            references.require_dark(mean, self._current("white"), self.response)
        elif dark is None:
            raise RefusedError("take a dark reference first")
        else:
            new = Correction(self.response, dark, mean)
            # Cleaning may bring back at once all the light that was lost little by little.
            earlier = [] if afresh else [self._white("first"), self.correction]
            references.require_white(new, mean, [*filter(None, earlier)])
            references.require_dark(dark, mean, self.response)
        notes = replace(
            stored.notes, taken=stored.notes.taken | {shade: Taken.at(now_s, self._settings)}
        )
        if shade == "white":
            notes.belt, notes.drifted, self._drift = {}, False, {}
            self._belt.clear()
        self._stored, self.unsaved = Stored(notes, stored.counts | {shade: mean}), True
        if shade == "white" and (afresh or self._current("first") is None):
            self.accept_light()
        self._correct()

    def accept_light(self) -> None:
        """Later whites are held against the present one, or with none against the next."""
        notes, counts = self._stored.notes, self._stored.counts
        if white := notes.taken.get("white"):
            notes = replace(notes, taken=notes.taken | {"first": white})
            self._stored, self.unsaved = Stored(notes, counts | {"first": counts["white"]}), True
            self.light = 1.0

    def note_belt(self, lane: int, reflectance: float, predicted: bool = False) -> bool:
        """The bare belt is the one thing that can show the lamp between two whites.

        Returns whether the item that followed this stretch can be believed. A `predicted` stretch
        may have been an item, if the speed changed, so only the second try can blame the lamp.
        """
        if abs(reflectance - 1) < LIKE_TILE:
            return False
        notes, samples = self._stored.notes, self._belt[lane]
        usual = notes.belt.get(lane, 0.0)
        limit = self._spec.policy.max_drift_percent / 100
        if (
            predicted
            and usual >= DARKEST_BELT
            and abs(reflectance - usual) > SUDDEN * limit * usual
        ):
            return False
        samples.append(reflectance)
        level, full = statistics.median(samples), len(samples) == BELT_SAMPLES
        if lane not in notes.belt and full:
            notes.belt, self.unsaved = notes.belt | {lane: level}, True
        if (usual := notes.belt.get(lane, 0.0)) < DARKEST_BELT:
            return True
        most = usual * limit
        self._drift[lane] = abs(level - usual) / most * full
        if self._drift[lane] > 1 and not notes.drifted:
            notes.drifted = self.unsaved = True
        return abs(reflectance - usual) <= SUDDEN * most

    def save(self) -> None:
        self.unsaved = False  # first, as another thread may change it meanwhile
        try:
            save(self._path, self._stored)
        except OSError:
            self.unsaved = True
            raise

    def _current(self, shade: Kept) -> Floats | None:
        taken = self._stored.notes.taken.get(shade)
        return self._stored.counts[shade] if taken and taken.settings == self._settings else None

    def _correct(self) -> None:
        self.correction = self._white("white") or self.correction
        if self.correction and (first := self._white("first")):
            self.light, _ = references.compared(self.correction, first)

    def _white(self, which: Kept) -> Correction | None:
        dark, white = self._current("dark"), self._current(which)
        if self.response and dark is not None and white is not None:
            return Correction(self.response, dark, white)
        return None

    def _fault(self, shade: Shade, now_s: float, share: float) -> str | None:
        notes, policy = self._stored.notes, self._spec.policy
        if not (taken := notes.taken.get(shade)):
            return self._unreadable or f"it has no {shade} reference"
        for key in sorted(taken.settings.keys() | self._settings.keys()):
            if (then := taken.settings.get(key)) != (now := self._settings.get(key)):
                return f"its {shade} reference was taken with {key} = {then}, not {now}"
        limit_min = policy.max_age_min if shade == "white" else policy.max_dark_age_min
        if (age_s := now_s - taken.dated_s) < -CLOCK_SLACK_S:
            return f"its {shade} reference is dated in the future; check the PC's clock"
        if age_s > share * 60 * limit_min:
            return f"its {shade} reference is stale: older than {limit_min:g} minutes"
        if shade == "white" and (notes.drifted or max(self._drift.values(), default=0) > share):
            most = policy.max_drift_percent
            return f"the bare belt's light has drifted by over {most:g}% since its white reference"
        return None
