"""A wall clock for the daemon's processes alone, which can be stepped."""

import shutil
import struct
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sorter.core.errors import BadInputError

_STEP = struct.Struct("q")


def compiler() -> str | None:
    return shutil.which("cc")


class WallClock:
    def __init__(self, folder: Path) -> None:
        self._file, library = folder / "clock-step", folder / "wall_clock.so"
        self._file.write_bytes(_STEP.pack(0))
        self.environment = {"LD_PRELOAD": str(library), "SORTER_CLOCK_STEP": str(self._file)}
        source = Path(__file__).with_suffix(".c")
        command = [str(compiler()), "-shared", "-fPIC", "-o", str(library), str(source), "-ldl"]
        if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
            raise BadInputError(f"{source}: cannot be compiled: {done.stderr.strip()}")

    @contextmanager
    def wrong_by(self, seconds: int) -> Iterator[None]:
        self._set(seconds)
        try:
            yield
        finally:
            self._set(0)

    def _set(self, seconds: int) -> None:
        with self._file.open("r+b") as file:  # in place, as they have it mapped
            file.write(_STEP.pack(seconds))
