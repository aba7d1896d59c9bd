"""References, from the counts of a made-up detector to an item's reflectance."""

import time
from contextlib import closing

import numpy as np
import pytest
from msgspec.structs import replace

from sorter.core.commands import TakeReference
from sorter.core.events import Warned
from sorter.core.readings import Window
from sorter.core.reasons import Reason
from sorter.devices.calibration import Calibration, taking_ns
from sorter.devices.device import Device, DeviceSpec, Shot
from sorter.devices.optics import AcceptOptics
from sorter.devices.reader import Reader
from sorter.devices.reference_file import path_of
from sorter.devices.spectra import Spectral
from sorter.sensing.references import Policy, RefusedError, Response
from sorter.sensing.signs import OpticsLimits

NM = np.linspace(400, 1000, 300)
LAMP = 50_000 * np.exp(-(((NM - 750) / 400) ** 2)) * (np.arange(300) >= 10)
FRUIT = 0.2 + 0.5 / (1 + np.exp((600 - NM) / 30))
NOW = 1.8e9


class Detector(Device):
    kinds = ("spectrometer",)
    wavelengths_nm = NM
    response = Response(65535, tuple(range(10)), (1.0, -2e-6))
    settings = {"serial": "A1"}

    def read(self, timeout_s):
        return None


def seen(share, offset=1500, count=8, seed=0):
    """Light x reads as x / (1 + 2e-6 x), which the stated polynomial undoes."""
    light = LAMP * share
    noise = np.random.default_rng(seed).normal(0, 8, (count, len(NM)))
    return list(np.minimum(offset + light / (1 + 2e-6 * light) + noise, 65535))


@pytest.fixture
def spec(tmp_path):
    return DeviceSpec(
        name="nir",
        station="nir",
        driver="x",
        exposure_ns=10**6,
        period_ns=10**6,
        state=str(tmp_path),
    )


def referenced(spec):
    calibration = Calibration(spec, Detector(spec))
    calibration.take("dark", seen(0), NOW)
    calibration.take("white", seen(1, seed=1), NOW)
    calibration.save()
    return calibration


def spectrum(spec, readings):
    return Spectral(spec, NM, referenced(spec).correction).of(0, readings)


def test_counts_become_reflectance_despite_a_drifting_offset_and_nonlinearity(spec):
    (wavelengths, values), used = spectrum(spec, seen(FRUIT, offset=2100, seed=2))
    assert np.allclose(wavelengths, NM) and len(used) == 8
    assert np.abs(values - FRUIT).max() < 0.003


def test_tile_and_absorbance_are_applied(spec):
    spec = replace(spec, policy=Policy(white_reflectance=0.5, absorbance=True))
    assert np.allclose(spectrum(spec, seen(FRUIT))[0][1], -np.log10(FRUIT / 2), atol=0.005)


def test_saturated_readings_are_left_out(spec):
    (_, values), used = spectrum(spec, [*seen(3, count=1), *seen(FRUIT, count=2)])
    assert used == [1, 2] and np.abs(values - FRUIT).max() < 0.005
    assert spectrum(spec, seen(3)) is Reason.SATURATED


@pytest.mark.parametrize("share", [0, 1])
def test_stuck_shutter_or_tile_is_no_item(spec, share):
    assert spectrum(spec, seen(share, seed=3)) is Reason.BAD_READING


def test_references_outlive_a_restart_until_they_are_stale(spec):
    assert "no dark" in Calibration(spec, Detector(spec)).problem(NOW)
    referenced(spec)
    again, hour = Calibration(spec, Detector(spec)), 3600
    assert (again.problem(NOW + hour), again.due(NOW + hour)) == (None, ())
    assert (again.problem(NOW + 7 * hour), again.due(NOW + 7 * hour)) == (None, ("white",))
    assert "white reference is stale" in again.problem(NOW + 9 * hour)
    assert "dark reference is stale" in again.problem(NOW + 25 * hour)
    assert "future" in again.problem(NOW - hour)


@pytest.mark.parametrize("step_s", [9 * 3600, -9 * 3600])
def test_step_of_the_clock_ages_no_reference_unless_the_pc_was_restarted(spec, monkeypatch, step_s):
    referenced(spec)
    true = time.time
    monkeypatch.setattr("time.time", lambda: true() + step_s)
    again = Calibration(spec, Detector(spec))
    assert (again.problem(NOW + step_s), again.ages.white_s) == (None, NOW + step_s)
    assert "stale" in again.problem(NOW + step_s + 9 * 3600)
    monkeypatch.setattr("sorter.devices.reference_file._boot", lambda: "another")
    assert again.problem(NOW + step_s)


def test_references_at_other_settings_are_refused(spec):
    referenced(spec)
    longer = replace(spec, exposure_ns=2 * 10**6)
    assert "integration_ms = 1.0, not 2.0" in Calibration(longer, Detector(spec)).problem(NOW)
    other = Detector(spec)
    other.settings = {"serial": "B2"}
    swapped = Calibration(spec, other)
    assert "serial = A1, not B2" in swapped.problem(NOW) and swapped.correction is None


@pytest.mark.parametrize(
    ("shade", "readings", "why"),
    [
        ("white", seen(FRUIT), "on product"),
        ("white", seen(0.5), "on product"),
        ("white", seen(0.8 + 0.2 * FRUIT / FRUIT.max() ** 3 * (NM > 700)), "on product"),
        ("white", [*seen(1), *seen(FRUIT, count=1)], "product passed"),
        ("white", seen(0.04), "under 10%"),
        ("white", seen(2), "saturated"),
        ("white", seen(1, count=2), "only 2 readings"),
        ("dark", seen(0.04), "not dark"),
    ],
)
def test_bad_reference_is_refused_and_the_old_one_stays(spec, shade, readings, why):
    calibration = referenced(spec)
    with pytest.raises(RefusedError, match=why):
        calibration.take(shade, readings, NOW + 60)
    assert (calibration.white_s, calibration.unsaved) == (NOW, False)


def test_first_dark_on_a_lit_belt_is_found_out_by_the_white(spec):
    calibration = Calibration(spec, Detector(spec))
    calibration.take("dark", seen(0.04), NOW)
    with pytest.raises(RefusedError, match="not dark"):
        calibration.take("white", seen(1), NOW)


def test_new_lamp_is_accepted_afresh(spec):
    calibration = referenced(spec)
    calibration.take("white", seen(0.5), NOW + 60, afresh=True)
    assert calibration.white_s == NOW + 60


def test_fading_lamp_voids_the_white_even_across_a_restart(spec):
    calibration, states = referenced(spec), []
    for level in [0.1] * 9 + list(np.linspace(0.1, 0.085, 60)):
        assert calibration.note_belt(0, level)
        states.append((bool(calibration.due(NOW)), bool(calibration.problem(NOW))))
    assert list(dict.fromkeys(states)) == [(False, False), (True, False), (True, True)]
    calibration.save()
    again = Calibration(spec, Detector(spec))
    assert "drifted" in again.problem(NOW)
    again.take("white", seen(0.85), NOW)
    assert again.problem(NOW) is None


def test_stain_costs_one_item_but_not_the_reference(spec):
    calibration = referenced(spec)
    believed = [calibration.note_belt(0, level) for level in [0.1] * 9 + [0.05, 0.1]]
    assert believed[-3:] == [True, False, True] and calibration.problem(NOW) is None


def test_items_in_a_predicted_stretch_of_belt_do_not_pass_for_drift(spec):
    calibration = referenced(spec)
    assert all(calibration.note_belt(0, 0.1, predicted=True) for _ in range(9))
    assert not any(calibration.note_belt(0, 0.3, predicted=True) for _ in range(9))
    assert calibration.problem(NOW) is None
    assert not any(calibration.note_belt(0, 0.3) for _ in range(9))
    assert "drifted" in calibration.problem(NOW)


@pytest.mark.parametrize("spoil", [lambda b: b"", lambda b: b[:500], lambda b: b"\x93NUMPY" + b])
def test_damaged_file_is_named_and_can_be_replaced(spec, spoil):
    referenced(spec)
    path = path_of(spec.state, "nir")
    path.write_bytes(spoil(path.read_bytes()))
    assert "nir.npz cannot be read" in Calibration(spec, Detector(spec)).problem(NOW)
    assert referenced(spec).problem(NOW) is None


def test_spoilt_readings_cannot_smuggle_a_white_in_or_blind_the_belt(spec):
    calibration, readings = referenced(spec), seen(FRUIT)
    readings[3][100] = np.nan
    with pytest.raises(RefusedError, match="on product"):
        calibration.take("white", readings, NOW)
    spectral = Spectral(spec, NM, calibration.correction)
    assert 0.2 < spectral.belt(0, readings) < 0.7
    assert spectral.of(0, readings) is Reason.BAD_READING


def test_dark_on_a_dim_tile_is_refused(spec):
    calibration = Calibration(spec, Detector(spec))
    calibration.take("dark", seen(0), NOW)
    calibration.take("white", seen(0.25), NOW)
    with pytest.raises(RefusedError, match="not dark"):
        calibration.take("dark", seen(0.25), NOW)


def test_each_lane_has_its_own_belt_and_a_tile_left_in_is_none(spec):
    calibration = referenced(spec)
    assert not any(calibration.note_belt(0, 1.0) for _ in range(12))
    for lane, level in [(0, 0.05)] * 20 + [(1, 0.08)] * 20:
        assert calibration.note_belt(lane, level)
    assert calibration.problem(NOW) is None


def test_full_disk_is_a_warning_and_loses_no_reference(spec):
    class Capped(Detector):
        def read(self, timeout_s):
            time.sleep(0.002)
            return Shot(time.monotonic_ns(), seen(0, count=1)[0])

    spec, told = replace(spec, keep=500, tolerance_ns=50 * 10**6), []
    with closing(Reader(spec, Capped(spec), len, told.append, told.append)) as reader:
        path_of(spec.state, "nir").with_suffix(".new").mkdir(parents=True)
        start_ns = time.monotonic_ns()
        time.sleep(0.5)
        reader.obey(TakeReference("nir", "dark", start_ns, start_ns + taking_ns(spec)))
        time.sleep(0.3)
        reader.review(time.monotonic_ns())
    assert not [each for each in told if isinstance(each, Exception)]
    assert "cannot be saved" in told[-1].warning and "no white" in told[-1].problem


def test_file_that_falls_short_of_the_range_is_refused(spec):
    spectral, whole = Spectral(spec, np.array([400.0, 1000.0])), np.array([NM, FRUIT])
    assert np.allclose(spectral.of(0, [whole])[0], whole)
    assert spectral.of(0, [whole[:, :200]]) is Reason.BAD_READING


@pytest.mark.parametrize(("age_s", "believed"), [(60, True), (9 * 3600, False)])
def test_item_gets_no_spectrum_from_a_stale_white(spec, age_s, believed):
    class Fruit(Detector):
        def read(self, timeout_s):
            time.sleep(0.002)
            return Shot(time.monotonic_ns(), seen(FRUIT, count=1)[0])

    spec, told = replace(spec, keep=500, tolerance_ns=50 * 10**6), []
    calibration = Calibration(spec, Detector(spec))
    calibration.take("dark", seen(0), time.time() - age_s)
    calibration.take("white", seen(1), time.time() - age_s)
    calibration.save()
    with closing(Reader(spec, Fruit(spec), len, told.append, told.append)) as reader:
        time.sleep(0.3)
        reader.obey(Window(1, "nir", "nir", 0, 1, 0, time.monotonic_ns(), 0))
    assert bool(told[-1].result) == believed
    assert told[-1].result.reference_s if believed else told[-1].reason is Reason.NO_REFERENCE


def test_lamp_that_fades_from_white_to_white_is_held_against_the_first(spec):
    def warning(*orders):
        told, limits = [], OpticsLimits(light_percent=20)
        with closing(
            Reader(spec, Idle(spec), len, told.append, told.append, None, limits)
        ) as reader:
            for order in orders:
                reader.obey(order)
            reader.review(time.monotonic_ns())
        (warned,) = [each for each in told if isinstance(each, Warned)]
        assert (warned.alarm, warned.subject) == ("light_fading", "nir")
        return warned.why

    def white(share, afresh=False):
        calibration = Calibration(spec, Detector(spec))
        calibration.take("dark", seen(0), NOW)
        calibration.take("white", seen(share), NOW, afresh)
        calibration.save()
        return warning()

    class Idle(Detector):
        def read(self, timeout_s):
            time.sleep(0.01)

    assert not (white(1) or white(0.9))
    assert "25% darker" in white(0.75) and "40% darker" in white(0.6)
    assert not white(1)  # cleaned, and so unlike the last but like the first
    assert white(0.75) and not warning(AcceptOptics()) and not white(0.7)
    assert "brighter" in white(0.95) and not white(0.95, afresh=True)
    assert white(0.7)
    spec = replace(spec, exposure_ns=2 * 10**6)
    assert not white(0.7)
