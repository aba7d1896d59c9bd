import contextlib
import itertools
import tempfile
from pathlib import Path

import pytest

from sorter.simulator.stand import SHORT_PATHS
from tests.deploy.wheels import wheel_folder
from tests.systemd.plant import PTYS, SOCKETS, STATES, Plant
from tests.systemd.rig import booted

_numbers = itertools.count(1)


@pytest.fixture(scope="session")
def outside():
    with tempfile.TemporaryDirectory(prefix="sorter-", dir=SHORT_PATHS) as folder:
        for name in "sockets", "states":
            Path(folder, name).mkdir()
        yield Path(folder)


@pytest.fixture(scope="session")
def installed(outside):
    shared = {SOCKETS: outside / "sockets", STATES: outside / "states", PTYS: "/dev/pts"}
    with booted(wheels := wheel_folder(), shared=shared) as rig:
        rig.run("sh", wheels / "deploy/install.sh", "--wheels", wheels, timeout=600)
        yield rig


@pytest.fixture
def plant(installed, outside):
    """A line of its own, whose PLC is plugged in and whose units have not been started."""
    with contextlib.closing(Plant(installed, f"line-{next(_numbers)}", outside)) as plant:
        yield plant
