"""Takes one item's spectra from an ENVI cube, as the line takes them from a push-broom camera."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sorter.core.errors import BadInputError, mistake
from sorter.core.reasons import Reason
from sorter.sensing.arrays import Floats, Pixels
from sorter.sensing.envi import Cube, read_cube, read_header
from sorter.sensing.references import Correction, RefusedError, Response, require_white
from sorter.sensing.scaling import bridged
from sorter.sensing.scans import Scan, Strip
from sorter.sensing.tables import is_number

MAX_CUBE_VALUES = 2**30
MAX_CUBE_LINES, MAX_LINE_VALUES = 100_000, 2**24
_LEAST_SAMPLES = 8
# The line works in 16-bit counts, so other numbers become these: room for -0.25 to 3 of the white.
_ZERO, _WHITE, _FULL = 5000, 20_000, 65_535
_BELT = "give the belt's own range with --belt-reflectance LOW HIGH"
_WHY = {
    Reason.DOUBTFUL_MATCH: f"no item stands out from the belt: {_BELT}",
    Reason.TWO_OBJECTS: f"shows several objects side by side: crop it to one, or {_BELT}",
    Reason.SATURATED: (
        "most of the item is saturated, glare or not a number. Raw counts need white.hdr and "
        "dark.hdr beside them, and percentages `reflectance scale factor = 100` in the header"
    ),
}


@dataclass(frozen=True)
class ScannedItem:
    header: Path
    white: Path | None  # None if the cube holds reflectance
    dark: Path | None
    belt_reflectance: tuple[float, float] | None = None


def holds_reflectance(header: Path, white: Path | None) -> bool:
    """Programs save a calibrated cube as fractions, often beside the counts that it came from."""
    own = read_header(header)
    if white is None or "reflectance scale factor" in own.fields:
        return True
    return own.data_type in (4, 5) and read_header(white).data_type not in (4, 5)


class Scanned:
    """An item's cube, calibrated and in memory. Its spectra run with the rising wavelengths."""

    def __init__(self, item: ScannedItem) -> None:
        cube, self._path = _cube(item.header), item.header
        self._order = np.argsort(cube.wavelengths_nm)
        self.wavelengths_nm: Floats = cube.wavelengths_nm[self._order]
        self.shape = cube.data.shape[::2]  # lines x samples
        self._lines, self._correction = _counts(item, cube)
        belt: Any = {"belt_reflectance": item.belt_reflectance} if item.belt_reflectance else {}
        scan = Scan(wavelengths_nm=tuple(cube.wavelengths_nm), **belt)
        self._strip = Strip(scan, "Mono16", self._correction, 0)

    def mean(self) -> Floats:
        return self._finished(self._strip.spectrum(self._lines)).ravel()

    def pixels(self) -> Floats:
        return self._finished(self._strip.pixels(self._lines))

    def at(self, places: Pixels) -> tuple[Floats, Pixels]:
        """The spectra at these (line, sample) rows, and which are neither saturated nor unlit."""
        correction, samples = self._correction, places[:, 1]
        counts = np.array([self._lines[line][:, sample] for line, sample in places])
        alive = correction.alive.T[samples]
        shares = (counts - correction.dark.T[samples]) * correction.gain.T[samples]
        sound = alive.any(1) & ~((counts >= correction.response.full_scale) & alive).any(1)
        return self._finished(np.where(alive, shares, np.nan)[sound]), np.asarray(sound)

    def _finished(self, rows: Floats | Reason) -> Floats:
        if isinstance(rows, Reason):
            raise BadInputError(f"{self._path}: {_WHY[rows]}")
        return bridged(np.atleast_2d(rows))[:, self._order].astype(np.float32)


def _cube(header: Path) -> Cube:
    cube = read_cube(header)
    lines, bands, samples = shape = cube.data.shape
    if cube.data.size > MAX_CUBE_VALUES or samples < _LEAST_SAMPLES or bands < 2:
        allowed = (
            f"at least 2 bands and {_LEAST_SAMPLES} samples; at most {MAX_CUBE_VALUES:,} values"
        )
        raise BadInputError(mistake(header, "lines, bands, samples", shape, allowed))
    if lines > MAX_CUBE_LINES or bands * samples > MAX_LINE_VALUES:
        allowed = f"at most {MAX_CUBE_LINES:,} lines, of {MAX_LINE_VALUES:,} values each"
        raise BadInputError(mistake(header, "lines, bands, samples", shape, allowed))
    if len(np.unique(cube.wavelengths_nm)) < bands:
        raise BadInputError(f"{header}: two bands have the same wavelength")
    return cube


def _counts(item: ScannedItem, cube: Cube) -> tuple[list[Pixels], Correction]:
    data, flat = np.asarray(cube.data), np.zeros(cube.data.shape[1:])
    white = _reference(item.white, item, cube) if item.white else flat + _scale(item.header, data)
    dark = _reference(item.dark, item, cube) if item.dark else flat
    if item.white and data.dtype.kind == "u" and data.dtype.itemsize <= 2:
        lines = [np.ascontiguousarray(line, np.uint16) for line in data]
        # A header does not say how many bits the camera has. Saturation shows as all of them set.
        full = 2 ** max(int(max(white.max(), *(line.max() for line in lines))).bit_length(), 8) - 1
    else:
        gain, full = _WHITE / max(white.max(), 1e-12), _FULL
        lines = [_quantised(line * np.float32(gain)) for line in data]
        white, dark = _ZERO + gain * white, _ZERO + gain * dark
    correction = Correction(Response(min(full, _FULL)), dark, white)
    try:
        require_white(correction, white, ())
    except RefusedError as error:
        raise BadInputError(f"{item.white}: {error}") from None
    return lines, correction


def _quantised(line: Floats) -> Pixels:
    """A pixel with no number at all was masked out, so is belt. One that lacks some is left out."""
    counts = np.nan_to_num(line + _ZERO, nan=_FULL).clip(0, _FULL).round().astype(np.uint16)
    counts[:, np.isnan(line).all(axis=0)] = _ZERO
    return counts


def _reference(header: Path, item: ScannedItem, cube: Cube) -> Floats:
    data, nm = _cube(header)
    if data.shape[1:] != cube.data.shape[1:] or not np.allclose(nm, cube.wavelengths_nm, atol=0.1):
        allowed = f"it must have the bands, wavelengths and samples of {item.header}"
        raise BadInputError(mistake(header, "bands, samples", data.shape[1:], allowed))
    mean: Floats = np.asarray(data).mean(axis=0, dtype=np.float64)
    return np.where(np.isfinite(mean), mean, 0)


def _scale(header: Path, data: NDArray[Any]) -> float:
    """What the white reads as, in a cube of reflectance."""
    key = "reflectance scale factor"
    factor = read_header(header).fields.get(key, "1" if data.dtype.kind == "f" else None)
    if factor is None:
        raise BadInputError(
            f"{header}: holds counts, so needs white.hdr and dark.hdr beside it. If it is scaled "
            f"reflectance, say so in the header, as in `{key} = 10000`"
        )
    if not (
        is_number(factor) and factor[0] != "−" and 1e-6 < float(factor.replace(",", ".")) < 1e12
    ):
        raise BadInputError(mistake(header, key, factor, "must be a number above 0"))
    return float(factor.replace(",", "."))
