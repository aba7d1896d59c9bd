import ctypes
import os
import select

import numpy as np
import pytest

from tests.limits.capped import capped_commands

IN_OPEN = 0x20


@pytest.fixture(scope="session")
def capped():
    with capped_commands() as run:
        yield run


@pytest.fixture
def canary():
    """Makes a file that could pass for weights, and fails the test if any process opens it."""
    libc = ctypes.CDLL(None)
    events = libc.inotify_init()

    def make(path):
        path.write_bytes(np.full(4, 7, np.float32).tobytes())
        assert libc.inotify_add_watch(events, os.fsencode(path), IN_OPEN) > 0
        return path

    make.opened = lambda: bool(select.select([events], [], [], 0)[0] and os.read(events, 4096))
    yield make
    opened = make.opened()
    os.close(events)
    assert not opened, "the canary file was opened"
