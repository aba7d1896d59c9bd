"""How a model file describes itself: JSON in the ONNX metadata, under `CARD_KEY`."""

from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from sorter.core.errors import BadInputError, mistake
from sorter.core.nesting import MAX_DEPTH, too_deep
from sorter.sensing.arrays import MAX_BANDS, Nm

CARD_KEY = "sorter"
CARD_FORMAT = 1
MIN_PHOTO_PX, MAX_PHOTO_PX = 8, 1024
MARKS = 12
MAX_CARD_BYTES = 64 << 20
MAX_ABOUT_BYTES = 1 << 20  # of the card without its training rows, which the journal stores
MAX_CLASS_BYTES = 1 << 15  # of all their names, which must fit one message from a worker
_TOO_DEEP = f"is nested deeper than the limit of {MAX_DEPTH}"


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
    wavelengths_nm: Annotated[list[Nm], Meta(min_length=2, max_length=MAX_BANDS)] | None = None
    process: list[str] = []  # the process inputs, in order
    either_sensor: bool = False  # it takes `present`, and can do without one of the two
    # It learnt from tiles of this side, cut from larger pictures.
    tile_px: Annotated[int, Meta(ge=1)] | None = None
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

    @property
    def about(self) -> "Card":
        return msgspec.structs.replace(self, trained_on=[], marks=[])


def read_card(path: Path, text: str) -> Card:
    key = f"metadata.{CARD_KEY}"
    if len(text) > MAX_CARD_BYTES:
        raise BadInputError(mistake(path, key, text, f"at most {MAX_CARD_BYTES:,} bytes"))
    try:
        version = msgspec.json.decode(text, type=dict[str, Any]).get("format")
        if version != CARD_FORMAT:
            allowed = f"this version of sorter reads format {CARD_FORMAT}"
            raise BadInputError(mistake(path, f"{key}.format", version, allowed))
        card = msgspec.json.decode(text, type=Card)
    except RecursionError:
        raise BadInputError(mistake(path, key, text, _TOO_DEEP)) from None
    except msgspec.DecodeError as error:
        raise BadInputError(mistake(path, key, text, str(error))) from None
    if too_deep(card.scores):
        raise BadInputError(mistake(path, key, text, _TOO_DEEP))
    if not card.inputs:
        raise BadInputError(mistake(path, key, text, "needs photo_px, wavelengths_nm or both"))
    if card.either_sensor and len(card.inputs) < 2:
        allowed = "needs both photo_px and wavelengths_nm"
        raise BadInputError(mistake(path, f"{key}.either_sensor", True, allowed))
    if card.classes and len(set(card.classes)) < len(card.classes):
        raise BadInputError(mistake(path, f"{key}.classes", card.classes, "must all differ"))
    if card.wavelengths_nm and any(a >= b for a, b in pairwise(card.wavelengths_nm)):
        raise BadInputError(
            mistake(path, f"{key}.wavelengths_nm", card.wavelengths_nm, "must rise")
        )
    return card


def require_modest(path: Path, card: Card) -> None:
    """For what the control process has to carry."""
    if len(msgspec.json.encode(card.classes)) > MAX_CLASS_BYTES:
        allowed = f"their names may have {MAX_CLASS_BYTES:,} bytes in all"
        raise BadInputError(mistake(path, "classes", (card.classes or [])[:20], allowed))
    if (size := len(msgspec.json.encode(card.about))) > MAX_ABOUT_BYTES:
        allowed = f"at most {MAX_ABOUT_BYTES:,} bytes, besides `trained_on` and `marks`"
        raise BadInputError(mistake(path, f"size of metadata.{CARD_KEY}", size, allowed))
