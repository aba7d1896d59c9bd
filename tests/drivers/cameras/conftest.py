import contextlib

import pytest

from sorter_drivers.emulations.gentl_camera import FakeCamera
from sorter_drivers.gentl import GenTlCamera
from tests.drivers.cameras.rig import spec


@pytest.fixture
def closed_later():
    with contextlib.ExitStack() as stack:
        yield lambda thing: stack.enter_context(contextlib.closing(thing))


@pytest.fixture
def plug(closed_later):
    return lambda *arguments, **named: closed_later(FakeCamera(*arguments, **named))


@pytest.fixture
def fake(plug):
    return plug()


@pytest.fixture
def opened(closed_later):
    def open_it(fake, options=(), **named):
        return closed_later(GenTlCamera(spec(fake.options | dict(options), **named)))

    return open_it
