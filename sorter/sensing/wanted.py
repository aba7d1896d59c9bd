"""What a caller asks of a data set."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sorter.sensing.arrays import Floats


class Bands(NamedTuple):
    wavelengths_nm: Floats
    missing: Callable[[Floats], str | None]  # why spectra at other wavelengths cannot give these


@dataclass(frozen=True)
class Wanted:
    target: str | None = None
    labelled: bool = True  # if not, labels that are missing or unclear give None, not an error
    classes: bool | None = None  # forces classes or numbers, where a model settles that
    inputs: Sequence[str] = ("photo", "spectrum")  # those to read, where there are both
    process: Sequence[str] = ()  # the columns of process inputs
    column: str | None = None  # of exports; or a workbook's sheet
    bands: Bands | None = None  # to bring files onto, in place of the first file's
    check_pixels: bool = True  # or else only each photo's header is checked
    masks: bool = False  # those of photos, which are to be cut into tiles
    pixels: bool = False  # a cube with a class gives a sample of its pixels, not their mean
    belt_reflectance: tuple[float, float] | None = None  # in cubes, if not the line's default
