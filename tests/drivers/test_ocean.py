import contextlib
import socket
import struct
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from sorter.core.units import MS
from sorter.devices.device import DeviceError
from sorter.devices.opening import open_device
from sorter_drivers import ocean, ocean_usb
from sorter_drivers.emulations import ocean_usb as usb
from tests.drivers.fed import Fed, shots, spectrometer
from tests.lines import ROOT


def unit(serial="A1", model=usb.USB2000_PLUS):
    return usb.Spectrometer(model, serial, usb.calibration(model, 340, 1030))


def driver(*units):
    return type("OnBus", (ocean.OceanSpectrometer,), {"usb_backend": usb.Bus(*units)})


def opened(*units, **changes):
    return contextlib.closing(driver(*units)(spectrometer("seabreeze", **changes)))


def timed(hardware):
    """Makes each spectrum tell when it was finished."""
    ends = []

    def light(end_ns):
        ends.append(end_ns)
        return np.arange(2048) + len(ends) - 1

    hardware.light = light
    return lambda shot: ends[int(shot.data[0])]


@pytest.mark.parametrize(
    ("span", "model", "dark"), [((370, 1049), "USB2000PLUS", 15), ((900, 1700), "NIRQUEST512", 0)]
)
def test_the_simulators_counts_come_through_seabreeze_exactly(span, model, dark):
    with Fed(spectrometer("seabreeze"), span) as fed:
        device = open_device(fed.spec)
        for shot in shots(device, 5):
            assert np.array_equal(shot.data, fed.data(shot.sequence))
        device.close()
    assert device.wavelengths_nm.tolist() == fed.detector.wavelengths_nm
    assert device.response == fed.detector.response
    assert device.settings == {"model": model, "serial": "EMULATED", "integration_ms": "10"}
    assert len(device.response.dark_pixels) == dark and len(device.response.nonlinearity) == 3
    assert device.wavelengths_nm[dark and 21] <= span[0] and device.wavelengths_nm[-1] >= span[1]


def test_opening_one_leaves_the_others_alone_and_opens_no_socket(monkeypatch):
    monkeypatch.setattr(socket, "socket", None)
    units = running, idle, ours = unit("A1"), unit("B2"), unit("C3")
    with opened(*units, options={"serial": "A1"}) as first:
        before = running.resets, running.commands, running.holder
        with opened(*units, options={"serial": "C3"}) as second:
            assert second.settings["serial"] == "C3" and ours.holder and not idle.holder
        assert driver(*units).attached({}) == [
            {"state": "in use", "model": "USB2000PLUS"},
            {"serial": "B2", "model": "USB2000PLUS"},
            {"serial": "C3", "model": "USB2000PLUS"},
        ]
        assert (running.resets, running.commands, running.holder) == before
        assert idle.resets == 0 and shots(first, 1)


def test_ten_that_start_together_each_find_their_own():
    units = [unit(f"S{n}") for n in range(10)]
    specs = [spectrometer("seabreeze", options={"serial": f"S{9 - n}"}) for n in range(10)]
    with ThreadPoolExecutor(10) as pool:
        devices = list(pool.map(driver(*units), specs))
    assert [device.settings["serial"] for device in devices] == [s.options["serial"] for s in specs]
    assert [each.resets for each in units] == [1] * 10


@pytest.mark.parametrize(
    ("serials", "changes", "words"),
    [
        ([], {}, "no Ocean Insight spectrometer"),
        (["A1"], {"options": {"serial": "Z9"}}, r"'Z9' \(attached: A1\)"),
        (["A1", "B2"], {}, "choose one with the option serial"),
        (["A1"], {"exposure_ns": MS // 2}, "integration_ms from 1 "),
        (["A1"], {"options": {"trigger_mode": 9}}, r"one of \[0, 1, 2, 3, 4\]"),
    ],
)
def test_a_wrong_set_up_is_named_and_leaves_the_device_free(serials, changes, words):
    units = [unit(serial) for serial in serials]
    with pytest.raises(DeviceError, match=words):
        opened(*units, **changes)
    assert not any(each.holder for each in units)


def test_one_that_another_program_holds_is_reported_as_in_use(monkeypatch):
    monkeypatch.setattr(ocean_usb, "SEARCH_S", 0.1)
    hardware = unit()
    hardware.holder = "another program"
    with pytest.raises(DeviceError, match="attached: in use"):
        opened(hardware)
    assert hardware.resets == hardware.commands == 0


def test_denied_permission_names_a_rule_file_that_covers_every_model():
    hardware = unit()
    hardware.permitted = False
    with pytest.raises(DeviceError, match="no permission") as caught:
        opened(hardware)
    assert ocean_usb.RULE in caught.value.remedy
    vendors = {vendor for vendor, _ in ocean_usb._transport().USBTransport.vendor_product_ids}
    assert all(f"{vendor:04x}" in (ROOT / ocean_usb.RULE).read_text() for vendor in vendors)


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda reply: reply[:-1] + b"\0", "closing byte"),
        (lambda reply: reply[-1:], "every pixel the same"),
        (lambda reply: reply[:1000], "cut short"),
        (lambda reply: b"", "does not answer"),
    ],
)
def test_a_spoiled_reply_is_never_a_spectrum(spoil, words):
    with opened(hardware := unit()) as device:
        hardware.spoil = spoil
        with pytest.raises(DeviceError, match=words):
            shots(device, 1)


def test_the_first_spectrum_is_not_awaited_for_eleven_minutes():
    hardware, waits = unit(), []
    hardware.acquire = waits.append
    with opened(hardware) as device, pytest.raises(DeviceError, match="does not answer"):
        device.read(0.1)
    assert waits == [1.02]


@pytest.mark.parametrize("period_ms", [10, 100])
def test_unplugging_is_a_device_error(period_ms):
    with opened(hardware := unit(), period_ns=period_ms * MS) as device:
        hardware.plugged = False
        with pytest.raises(DeviceError, match="has gone"):
            shots(device, 1)


def test_a_saturated_spectrum_reads_full_scale_whatever_the_units_own_level():
    hardware = unit()
    level = next(n for n in range(30_000, 65_535) if n * (65535 / n) < 65535)
    hardware.slots[17] = struct.pack("<4xH", level)
    hardware.light = lambda end_ns: np.full(2048, level)
    with opened(hardware) as device:
        assert np.all(shots(device, 1)[0].data >= device.response.full_scale)


@pytest.mark.parametrize("slots", [{14: b""}, {14: b"\xff" * 15}, {6: b"0", 7: b"0", 8: b"0"}])
def test_blank_nonlinearity_is_a_doubt(slots):
    hardware = unit()
    hardware.slots |= slots
    with opened(hardware) as device:
        assert device.response.nonlinearity == ()
        assert "nonlinearity" in device.doubts()[0].cause


def test_an_integration_time_that_the_model_rounds_is_stated():
    with opened(unit(model=usb.NIRQUEST_512), exposure_ns=int(2.5 * MS)) as device:
        assert device.settings["integration_ms"] == "2"
        assert device.doubts()[0].remedy == "set integration_ms = 2"


@pytest.mark.parametrize(("cycle_ms", "held_cycles"), [(40, 2), (40, 1000), (60, 1000)])
def test_a_spectrum_that_was_held_is_not_passed_on(cycle_ms, held_cycles):
    hardware = unit()
    ended, hardware.held_cycles = timed(hardware), held_cycles
    with opened(hardware, exposure_ns=cycle_ms * MS, period_ns=cycle_ms * MS) as device:
        for pause in (1.5, 3.5):
            shots(device, 1)
            device.read(0.001)
            time.sleep(pause * cycle_ms / 1000)
            asked_ns = time.monotonic_ns()
            assert ended(shots(device, 1)[0]) > asked_ns


def test_a_longer_period_takes_every_third_spectrum():
    ended = timed(hardware := unit())
    with opened(hardware, period_ns=30 * MS) as device:
        assert np.median(np.diff([ended(shot) for shot in shots(device, 12)])) == 30 * MS


@pytest.mark.parametrize(
    ("changes", "remedy"),
    [
        ({"period_ns": 28 * MS}, r"set readings_per_s = (4[5-9]|5[0-5])"),
        ({"period_ns": 20 * MS, "delay_ns": 25 * MS}, "lower delay_ms"),
    ],
)
def test_a_rate_that_it_cannot_follow_is_a_doubt_and_then_an_error(changes, remedy, monkeypatch):
    with opened(unit(), exposure_ns=20 * MS, **changes) as device:
        assert len(doubts := device.doubts()) == 1
        monkeypatch.setattr(ocean, "PATIENCE_NS", 100 * MS)
        with pytest.raises(DeviceError, match=remedy) as caught:
            shots(device, 1000)
    assert doubts[0].remedy[:20] == caught.value.remedy[:20]


def test_in_a_trigger_mode_read_returns_in_time_and_missing_pulses_are_named():
    with opened(hardware := unit(), options={"trigger_mode": 3}) as device:
        assert device.read(0.01) is None and hardware.trigger_mode == 3
        hardware.pulses.release(4)
        assert shots(device, 1)
        with pytest.raises(DeviceError, match="needs a pulse"):
            shots(device, 4)
    assert hardware.trigger_mode == 0 and not hardware.hung


@pytest.mark.parametrize("hung", [False, True])
def test_one_that_a_killed_process_left_in_a_trigger_mode_runs_free_again(hung):
    hardware = unit()
    hardware.trigger_mode, hardware.hung = 3, hung
    with opened(hardware) as device:
        assert shots(device, 2)
