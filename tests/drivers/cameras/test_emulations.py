"""Both emulations, fed as the simulator feeds them."""

import threading

import numpy as np
import pytest
from msgspec.structs import replace

from sorter.devices.opening import open_device
from sorter.simulator import bus
from tests.drivers.cameras.rig import WAIT_S, Bus, noise, refusal, spec

pytestmark = pytest.mark.parametrize("driver", ["pylon", "genicam"])


@pytest.fixture
def line(driver, closed_later):
    def start(clocked=True, **named):
        wanted = spec(driver=driver, **named)
        end = closed_later(Bus(wanted.frame, clocked))
        return end, closed_later(open_device(replace(wanted, simulator=end.path)))

    return start


@pytest.mark.parametrize(
    ("size", "form", "trigger"),
    [
        ((2448, 2048), "BayerRG8", "eye"),
        ((1024, 224), "Mono12", "free"),
        ((66, 50), "RGB8", "plc"),
        ((66, 50), "BGR8", "plc"),
        ((66, 50), "BayerGB10", "plc"),
    ],
)
def test_burst_comes_bit_exact_with_its_numbers_and_times(line, size, form, trigger):
    frame = {"gain_db": 6.0, "left_px": 16, "top_px": 2}
    end, camera = line(size=size, form=form, trigger=trigger, frame=frame)
    assert camera.read(0.01) is None
    frames, numbers = noise(3, size, form), [65535, 0, 2]
    for frame, number in zip(frames, numbers, strict=True):
        end.send(frame, number, 10**12 + number)
    shots = [camera.read(WAIT_S) for _ in frames]
    assert [(s.sequence, s.started_ns - 10**12) for s in shots] == [(n, n) for n in numbers]
    assert np.array_equal([shot.data for shot in shots], frames)
    assert end.clock_ns() <= camera.clock_ns() <= end.clock_ns()


def test_simulated_camera_without_a_clock_has_none(line):
    end, camera = line(clocked=False)
    end.send(noise(1)[0], 1)
    assert (camera.clock_ns(), camera.read(WAIT_S).started_ns) == (None, None)


def test_software_trigger_and_shutter_reach_the_simulator(line):
    shutter = {"close": {"BlackLevel": 1}, "open": {"BlackLevel": 0}}
    end, camera = line(trigger="software", options={"shutter": shutter})
    camera.trigger()
    camera.shutter(True)
    assert isinstance(end.order(), bus.Triggered) and end.order().closed
    assert camera.read(0.05) is None


def test_unplugging_is_noticed_by_the_real_driver(line):
    end, camera = line()
    end.close()
    assert "has gone" in refusal(camera.read, WAIT_S).cause
    camera.close()
    assert refusal(open_device, camera.spec).cause == "no camera was found"


def test_wrong_serial_number_fails_as_on_a_line(line):
    assert "no camera has the serial" in refusal(lambda: line(options={"serial": "7"})).cause


def test_hang_keeps_read_from_returning(line):
    end, camera = line()
    end.driver.send(bus.HANG)
    reader = threading.Thread(target=camera.read, args=[0.01], daemon=True)
    reader.start()
    reader.join(0.2)
    assert reader.is_alive()
