"""Draws a picture's tiles in the colours of their classes, with a legend."""

import colorsys
import re
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from sorter.core.errors import BadInputError, mistake
from sorter.core.outputs import Output
from sorter.sensing.arrays import Pixels

_SIDE_PX, _ROW_PX, _LEGEND_PX = 800, 28, 360
_LONGEST_NAME = 150  # bytes


class Maps:
    def __init__(self, folder: Path) -> None:
        self._folder, self._taken = folder, dict[str, int]()
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            allowed = f"must be a folder to write to ({error.strerror})"
            raise BadInputError(mistake("predict", "--maps", str(folder), allowed)) from None

    def write(self, name: str, picture: Pixels, output: Output) -> None:
        """A row's name is the user's text, so must not lead out of the folder."""
        stem = re.sub(r"[^\w.-]+", "_", name).strip("._").encode()[-_LONGEST_NAME:]
        plain = stem.decode(errors="ignore")
        count = self._taken[plain.casefold()] = self._taken.get(plain.casefold(), 0) + 1
        file = self._folder / f"{plain}.map{count if count > 1 else ''}.png"
        Image.fromarray(drawn(picture, output)).save(file, compress_level=1)


def drawn(picture: Pixels, output: Output) -> Pixels:
    scale = _SIDE_PX / max(picture.shape[:2])
    height, width = (max(round(side * scale), 1) for side in picture.shape[:2])
    colours = np.array([colour_of(n) for n in range(len(output.shares))], np.uint8)
    tiles = cv2.resize(
        colours[np.array(output.map)], (width, height), interpolation=cv2.INTER_NEAREST
    )
    grey = cv2.cvtColor(
        cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA), cv2.COLOR_RGB2GRAY
    )
    page = np.full(
        (max(height, _ROW_PX * (len(colours) + 1)), width + _LEGEND_PX, 3), 255, np.uint8
    )
    page[:height, :width] = 0.6 * tiles + 0.4 * grey[..., None]
    for n, (name, share) in enumerate(output.shares.items()):
        top = _ROW_PX // 2 + n * _ROW_PX
        page[top : top + 20, width + 12 : width + 32] = colours[n]
        # Numbered, as the font lacks some scripts.
        text, corner = f"{n + 1}. {name}: {share:.1f}%", (width + 42, top + 16)
        cv2.putText(page, text, corner, cv2.FONT_HERSHEY_SIMPLEX, 0.6, (0, 0, 0), 1, cv2.LINE_AA)
    return page


def colour_of(index: int) -> list[int]:
    """Steps of the golden ratio keep any number of hues apart."""
    shares = colorsys.hsv_to_rgb((0.6 + 0.618 * index) % 1, 0.85, 0.95 - 0.3 * (index // 5 % 2))
    return [round(255 * share) for share in shares]
