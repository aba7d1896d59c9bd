import os
import subprocess
import sys
from pathlib import Path

import msgspec
import numpy as np
import pytest

from sorter.core.clock import ClockFit
from sorter.core.readings import Window
from sorter.core.reasons import Reason
from sorter.core.units import MS
from sorter.devices.promptness import waits_for_a_core
from sorter.devices.reduction import reduce
from sorter.devices.ring import Ring, Timed
from sorter.devices.spectra import Spectral
from sorter.sensing.scans import Scan
from tests.lines import preset

CAMERA, NIR = preset("ten-lane").devices[0], preset("ten-lane").devices[-1]


def ring_of(spec, clock=True, **changes):
    fit = ClockFit()
    if clock:
        fit.observe(0, 0, 0)
    return Ring(msgspec.structs.replace(spec, **changes), fit)


def window(start_ms, end_ms):
    return Window(1, "s", "d", 0, 1, start_ms * MS, end_ms * MS, 1000 * MS)


def play(ring, shots):
    answers = [a for n, start, at in shots for a in ring.add(n, start * MS, int(at * MS), n)]
    return [[reading.data for reading in readings] for _, readings in answers]


def test_spectrum_uses_only_readings_that_lie_wholly_in_the_window():
    ring = ring_of(NIR)
    ring.ask(window(12, 43), 0)
    assert play(ring, [(n, 10 * n, 10 * n + 5) for n in range(6)]) == [[2, 3]]


def test_late_reading_is_placed_by_its_clock_not_by_its_arrival():
    ring = ring_of(NIR)
    ring.ask(window(9, 15), 0)
    ring.ask(window(89, 95), 0)
    assert play(ring, [(n, 10 * n, 95 + n) for n in range(10)]) == [[1], [9]]


def test_reading_that_arrives_twice_counts_once():
    ring = ring_of(NIR)
    ring.ask(window(9, 25), 0)
    assert play(ring, [(1, 10, 15), (1, 10, 15), (2, 20, 25)]) == [[1, 2]]


def test_device_without_a_clock_is_not_believed_when_out_of_step():
    ring = ring_of(NIR, clock=False)
    ring.ask(window(9, 66), 0)
    arrivals = [5, 15, 42, 42.1, 45, 55, 65]
    assert play(ring, [(n, 0, at) for n, at in enumerate(arrivals)]) == [[1, 5, 6]]


def test_frame_whose_buffer_was_given_back_is_not_used():
    ring = ring_of(CAMERA, keep=2)
    play(ring, [(n, 33 * n, 33 * n + 10) for n in range(4)])
    assert ring.ask(window(30, 40), 200 * MS)[0][1] == []


def test_window_is_answered_when_no_frame_ever_comes():
    ring = ring_of(CAMERA, trigger="eye")
    assert not ring.ask(window(0, 10), 0)
    assert ring.answers(1000 * MS) == [(window(0, 10), [])]


@pytest.mark.parametrize(
    ("spec", "data"),
    [(CAMERA, np.zeros((10, 10), np.uint8)), (NIR, np.ones(3)), (NIR, np.array([1.0, np.nan]))],
)
def test_malformed_reading_is_refused(spec, data):
    readings = [Timed(1, 0, 0, 0, data)]
    spectral = None if spec.view else Spectral(spec, np.array([1.0, 2.0]))
    assert reduce(spec, spectral, window(0, 1), readings, len) is Reason.BAD_READING


@pytest.mark.parametrize(("arrivals", "used"), [([100], [0]), ([100, 103], []), ([80], [])])
def test_triggered_frame_with_no_clock_must_come_alone_and_on_time(arrivals, used):
    ring = ring_of(CAMERA, clock=False, trigger="eye", trigger_mm=15.0)
    track = (61 * MS, -30.0), (121 * MS, 30.0)  # so its own frame is due to arrive at 100 ms
    ring.ask(Window(1, "s", "d", 0, 1, 61 * MS, 121 * MS, 200 * MS, track, 30.0), 0)
    assert not play(ring, [(n, 0, at) for n, at in enumerate(arrivals)])
    assert [frame.data for frame in ring.answers(200 * MS)[0][1]] == used


def test_line_camera_does_not_pass_an_items_tail_for_all_of_it():
    for keep, lines in ((4, 0), (20, 9)):
        ring = ring_of(NIR, scan=Scan(wavelengths_nm=(1.0, 2.0)), keep=keep)
        for turn in range(12):
            ring.add(turn, turn * 10 * MS, (turn * 10 + 6) * MS, turn)
        assert len(ring.ask(window(5, 100), 200 * MS)[0][1]) == lines


def test_reading_that_waited_for_a_core_is_not_timed_by_its_arrival():
    ring = ring_of(NIR, clock=False)
    for turn in range(1, 6):
        ring.add(turn, None, turn * 10 * MS, turn, waited_ns=3 * MS * (turn == 3))
    assert [each.data for each in ring.between(0, 100 * MS)] == [1, 2, 4, 5]


def test_wait_for_a_core_is_seen():
    cores, waits = os.sched_getaffinity(0), waits_for_a_core()
    os.sched_setaffinity(0, {min(cores)})
    try:
        with subprocess.Popen([sys.executable, "-c", "sum(range(10**7))"]) as rival:
            next(waits)
            while rival.poll() is None:
                pass
    finally:
        os.sched_setaffinity(0, cores)
    assert next(waits) > 0 or not Path("/proc/thread-self/schedstat").exists()
