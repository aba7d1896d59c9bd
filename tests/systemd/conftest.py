import contextlib
import itertools

import pytest

from tests.systemd.plant import Plant, installation

_numbers = itertools.count(1)


@pytest.fixture(scope="session")
def installed_and_outside():
    with installation() as both:
        yield both


@pytest.fixture(scope="session")
def installed(installed_and_outside):
    return installed_and_outside[0]


@pytest.fixture(scope="session")
def outside(installed_and_outside):
    return installed_and_outside[1]


@pytest.fixture
def plant(installed, outside):
    """A line of its own, whose PLC is plugged in and whose units have not been started."""
    with contextlib.closing(Plant(installed, f"line-{next(_numbers)}", outside)) as plant:
        yield plant
    print("\n".join(installed.log(plant.unit, "short-precise")))
