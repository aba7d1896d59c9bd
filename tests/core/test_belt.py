import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sorter.core.belt import KEPT_SAMPLES, Belt
from sorter.core.clock import ClockFit
from sorter.core.units import MS, SECOND, unwrap


@settings(derandomize=True, database=None)
@given(st.integers(-(2**40), 2**40), st.integers(-(2**15), 2**15 - 1))
def test_unwrapping_recovers_any_nearby_count(near, step):
    assert unwrap((near + step) & 0xFFFF, near, 16) == near + step


@pytest.mark.parametrize("drift", [-500e-6, 0, 100e-6, 500e-6])
def test_clock_fit_ignores_delays_and_follows_drift(drift):
    draw, fit = random.Random(1), ClockFit()
    for sent in range(0, 600 * SECOND, 20 * MS):
        read_at = sent + int(draw.expovariate(1 / (3 * MS)))
        fit.observe(int(read_at * (1 + drift)) + 10**12, sent, read_at + 20 * MS)
    assert fit.to_host(int(sent * (1 + drift)) + 10**12) == pytest.approx(sent, abs=0.4 * MS)


@pytest.mark.parametrize("reads", [5, 10**12 + SECOND + 50 * MS])
def test_clock_fit_starts_over_when_the_clock_is_reset_or_steps(reads):
    fit = ClockFit()
    fit.observe(10**12, 0, MS)
    fit.observe(reads, SECOND, SECOND + MS)
    assert fit.to_host(reads) == SECOND


def test_bounds_hold_the_true_position_between_sparse_samples():
    belt = Belt(max_acceleration=2000)
    for tenth in range(10):
        belt.add(tenth * 100 * MS, 1000 * (tenth / 10) ** 2)
    for ms in range(1, 900, 7):
        least, most = belt.bounds(ms * MS, ms * MS)
        assert least - 1e-6 <= 1000 * (ms / 1000) ** 2 <= most + 1e-6
    assert belt.bounds(0, SECOND) is None


def test_track_begins_after_the_last_roll_back_out_of_the_span():
    belt = Belt(2000)
    for step, place in enumerate([0, 10, 14, 8, 8, 12, 30]):
        belt.add(step * 10 * MS, place)
    track = belt.track(10, 21, SECOND)
    assert (track[0], track[-1]) == ((45 * MS, 10), (55 * MS, 21))


def test_long_stop_does_not_push_out_the_history():
    belt = Belt(2000)
    for step in range(3 * KEPT_SAMPLES):
        belt.add(step * 10 * MS, min(step, 5) * 10.0)
    assert belt.time_at(25) == 25 * MS
    assert belt.speed == 0
