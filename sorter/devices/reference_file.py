"""Keeps a device's references in the line's state folder."""

import os
import time
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np

from sorter.core.commands import Shade
from sorter.sensing.arrays import Floats
from sorter.sensing.references import RefusedError

FORMAT = 1
MAX_BYTES = 1 << 30
MAX_COUNTS = 1e19  # its square still fits a float32

# The last two are what later light is held against: a first white, and a camera's bare belt.
Kept = Shade | Literal["first", "belt"]


class Taken(msgspec.Struct, frozen=True):
    time_s: float  # since 1970
    settings: dict[str, str]
    boot: str = ""  # of the PC
    booted_s: float = 0.0  # when that was, by the wall clock as it then stood

    @classmethod
    def at(cls, time_s: float, settings: dict[str, str]) -> "Taken":
        return cls(time_s, settings, _boot(), _booted_s())

    @property
    def dated_s(self) -> float:
        """By the wall clock as it stands now, so that a step of it changes no age."""
        same_boot = self.boot == _boot()
        return self.time_s + (round(_booted_s() - self.booted_s, 0) if same_boot else 0)


@cache
def _boot() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


def _booted_s() -> float:
    return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)


class Notes(msgspec.Struct):
    format: int = FORMAT
    taken: dict[Kept, Taken] = {}
    belt: dict[int, float] = {}  # by lane: the bare belt's reflectance just after the white
    drifted: bool = False


@dataclass
class Stored:
    notes: Notes = field(default_factory=Notes)
    counts: dict[Kept, Floats] = field(default_factory=dict)


def path_of(state: str, device: str) -> Path:
    return Path(state) / "references" / f"{device}.npz"


def load(path: Path) -> Stored:
    try:
        if path.stat().st_size > MAX_BYTES or not path.is_file():
            raise ValueError(f"it is no plain file within the limit of {MAX_BYTES} bytes")
        with np.load(path) as arrays:
            if any(entry.compress_type for entry in arrays.zip.infolist()):
                raise ValueError("it is compressed, so could be of any size")
            text = arrays["notes"].tobytes()
            if (version := msgspec.json.decode(text, type=dict).get("format")) != FORMAT:
                raise ValueError(f"it has format {version}, and this version reads {FORMAT}")
            notes = msgspec.json.decode(text, type=Notes)
            return _checked(Stored(notes, {shade: arrays[shade] for shade in notes.taken}))
    except FileNotFoundError:
        return Stored()
    except MemoryError:  # an array's header states its size
        raise RefusedError(f"{path} claims more than the limit of {MAX_BYTES} bytes") from None
    except Exception as error:  # those of zipfile, its codecs and numpy share no narrower base
        raise RefusedError(f"{path} cannot be read: {error}") from None


def _checked(stored: Stored) -> Stored:
    shapes: dict[object, tuple[int, ...]] = {}  # by the settings that they were taken with
    for name, counts in stored.counts.items():
        if not isinstance(counts, np.ndarray) or counts.dtype.kind != "f":
            raise ValueError(f"its {name} is no array of numbers")
        if name == "belt":  # which has gaps, and is checked against the camera
            continue
        settings = frozenset(stored.notes.taken[name].settings.items())
        alike = shapes.setdefault(settings, counts.shape) == counts.shape
        if not (alike and counts.ndim in (1, 2) and np.abs(counts).max() < MAX_COUNTS):
            raise ValueError(f"its {name} holds no detector's counts")
    return stored


def save(path: Path, stored: Stored) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".new")
    notes = np.frombuffer(msgspec.json.encode(stored.notes), np.uint8)
    arrays = {str(shade): counts for shade, counts in stored.counts.items()}
    with draft.open("wb") as file:
        np.savez(file, allow_pickle=False, notes=notes, **arrays)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
