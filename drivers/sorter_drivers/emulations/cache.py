"""Where the emulations keep what they make once for each user."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

from sorter.devices.device import DeviceError


@contextlib.contextmanager
def cache() -> Iterator[Path]:
    """The folder, with other processes locked out of it."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "sorter").absolute()
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        with (folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield folder
    except OSError as error:
        raise DeviceError(
            f"the emulation cannot write in {folder} ({error.strerror})",
            "set XDG_CACHE_HOME to a folder of your own",
        ) from None
