"""How a model file describes itself: JSON in the ONNX metadata, under `CARD_KEY`."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from sorter.sensing.arrays import MAX_BANDS

CARD_KEY = "sorter"
CARD_FORMAT = 1
MIN_PHOTO_PX, MAX_PHOTO_PX = 8, 1024
MARKS = 12


class Card(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The graph's inputs are `photo`, `spectrum` or both, and hold any further preprocessing.

    `photo` is uint8 [N, photo_px, photo_px, RGB]; `spectrum` is float32 [N, bands].
    There may also be `process`, float32 [N, names]; and `present`, float32 [N, 2], which is 1 or
    0 for the photo and for the spectrum.
    The output is `probabilities` [N, classes] or `value` [N, 1]. An optional output
    `unknown` [N, 1] is above 0.5 for an item unlike the training data.
    """

    format: int
    target: str
    arch: str = ""
    photo_px: Annotated[int, Meta(ge=MIN_PHOTO_PX, le=MAX_PHOTO_PX)] | None = None
    wavelengths_nm: Annotated[list[float], Meta(min_length=2, max_length=MAX_BANDS)] | None = None
    process: list[str] = []  # the process inputs, in order
    either_sensor: bool = False  # it takes `present`, and can do without one of the two
    tile_px: int | None = None  # it learnt from tiles of this side, cut from larger pictures
    classes: Annotated[list[str], Meta(min_length=2)] | None = None
    unit: str = ""
    quantiles: list[float] = []  # of a numeric target in training, at 0, 1, ... 100 percent
    data: str = ""  # the training set's name
    trained_on: list[str] = []  # fingerprints of the rows that shaped the weights
    # Of those rows' spectra, the values at evenly spread bands: a digest does not survive rounding.
    marks: list[Annotated[list[float], Meta(min_length=MARKS, max_length=MARKS)]] = []
    scores: dict[str, Any] = {}

    @property
    def inputs(self) -> tuple[str, ...]:
        given = {"photo": self.photo_px, "spectrum": self.wavelengths_nm}
        return tuple(name for name, size in given.items() if size is not None)
