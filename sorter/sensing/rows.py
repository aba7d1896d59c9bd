"""A data set's rows: photos, spectra or pairs of both, with their labels and groups."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from sorter.sensing.arrays import Floats, Pixels
from sorter.sensing.cubes import ScannedItem
from sorter.sensing.labels import Labels
from sorter.sensing.masks import Mask
from sorter.sensing.photos import read_photo


@dataclass(frozen=True, eq=False)
class DataSet:
    name: str
    ids: list[str]
    groups: list[str]
    target: str | None = None
    labels: Labels | None = None
    wavelengths_nm: Floats | None = None  # rising
    spectra: Floats | None = None  # rows x bands
    photos: Sequence[Path | Pixels] | None = None
    unit: str = ""  # if the target's cells carry one
    has_group_column: bool = False
    ignored: tuple[str, ...] = ()  # the table's columns that serve no purpose
    process: dict[str, Floats] = field(default_factory=dict)  # numbers known beside the readings
    tile_px: int | None = None  # its photos are tiles of this side, cut from larger pictures
    masks: Sequence[Mask | None] | None = None  # of each photo, if it is to be cut into tiles
    cubes: Sequence[ScannedItem] | None = None  # that each spectrum is the mean of
    origins: list[str] | None = None  # digests of the cubes or pictures that the rows come from
    notes: tuple[str, ...] = ()  # to tell the user: what was left out, and what was assumed

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def has_photos(self) -> bool:
        return self.photos is not None

    @property
    def grouped(self) -> bool:
        """Whether the data says which rows belong together."""
        return self.has_group_column or len(set(self.groups)) < len(self)

    @property
    def inputs(self) -> tuple[str, ...]:
        given = {"photo": self.photos, "spectrum": self.spectra}
        return tuple(name for name, rows in given.items() if rows is not None)

    @property
    def classes(self) -> list[str] | None:
        """In order of name; None for a numeric target."""
        return sorted({label for label in self.labels or [] if isinstance(label, str)}) or None

    def photo(self, row: int) -> Pixels:
        assert self.photos is not None
        photo = self.photos[row]
        return read_photo(photo) if isinstance(photo, Path) else photo

    def spectrum(self, row: int) -> tuple[Floats, Floats]:
        assert self.wavelengths_nm is not None and self.spectra is not None
        return self.wavelengths_nm, self.spectra[row]

    def fingerprint(self, row: int) -> str:
        """Of the row's content, whatever its name, place and label.

        A pair's is `photo+spectrum`, and a tile's or a pixel's is `whole/part`.
        """
        if self.origins is not None:
            return self.origins[row]
        digests = []
        if self.photos is not None:
            photo = self.photos[row]
            digests.append(digest(photo if isinstance(photo, Path) else photo.tobytes()))
        if self.spectra is not None:
            digests.append(digest(self.spectra[row].astype("<f4").tobytes()))
        return "+".join(digests)

    def subset(self, indices: Iterable[int]) -> "DataSet":
        rows = list(indices)

        def pick(column: Sequence[Any] | None) -> Any:
            return None if column is None else [column[row] for row in rows]

        return replace(
            self,
            ids=pick(self.ids),
            groups=pick(self.groups),
            labels=pick(self.labels),
            photos=pick(self.photos),
            masks=pick(self.masks),
            cubes=pick(self.cubes),
            origins=pick(self.origins),
            spectra=None if self.spectra is None else self.spectra[rows],
            process={name: values[rows] for name, values in self.process.items()},
        )

    def in_parts(self, names: Sequence[Sequence[str]]) -> "DataSet":
        """Each row again for each of its tiles or pixels, which the caller then fills in."""
        wholes = [self.fingerprint(row) for row in range(len(self))]
        parts = [(row, name) for row, own in enumerate(names) for name in own]
        return replace(
            self.subset(row for row, _ in parts),
            ids=[f"{self.ids[row]}#{name}" for row, name in parts],
            origins=[f"{wholes[row]}/{name}" for row, name in parts],
            masks=None,
            cubes=None,
        )

    def noting(self, *notes: str) -> "DataSet":
        return replace(self, notes=(*self.notes, *notes))

    def only(self, *inputs: str) -> "DataSet":
        """The same rows as a model with these inputs sees, and fingerprints, them."""
        kept = self if "photo" in inputs else replace(self, photos=None)
        return kept if "spectrum" in inputs else replace(kept, wavelengths_nm=None, spectra=None)


def digest(content: bytes | Path) -> str:
    if isinstance(content, bytes):
        return hashlib.sha256(content).hexdigest()[:12]
    with content.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:12]


def sources_of(fingerprint: str) -> list[str]:
    """The digests of the whole readings behind it."""
    return re.sub("/.*", "", fingerprint).split("+")
