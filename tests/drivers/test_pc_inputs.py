"""Eyes and encoders on the PC, over fakes beneath gpiod and pyserial."""

import fcntl
import os
import random
import struct
import sys
import termios
import time
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest
from gpiod.line import Bias

from sorter.config import plugins
from sorter.config.station_reader import read_station
from sorter.daemon.links import pc_inputs_of
from sorter.daemon.pc_inputs import sampling
from tests.drivers.gpio_chip import ON_THE_PC, FakeChip
from tests.lines import example

CHIP = {"chip": "/dev/gpiochip0"}


@pytest.fixture
def chip(monkeypatch):
    chip = FakeChip(monkeypatch)
    yield chip
    assert not chip.requests


def eye(**options):
    return closing(plugins.load("eyes", "gpiod")(CHIP | options))


def encoder(quadrature=True, **options):
    lines = {"line": 5, "line_b": 6} if quadrature else {"line": 5}
    return closing(plugins.load("encoders", "gpiod")(CHIP | lines | options, quadrature))


@pytest.mark.parametrize(("line", "inverted"), [(17, False), ("GPIO17", True)])
def test_gpio_eye_follows_its_line(chip, line, inverted):
    with eye(line=line, inverted=inverted, bias="pull-up", debounce_ms=2.5) as watching:
        for level in (True, False):
            chip.set(17, level)
            assert watching.blocked() is (level != inverted)
        given = chip.requests[0].settings[17]
        assert (given.bias, given.debounce_period) == (Bias.PULL_UP, timedelta(microseconds=2500))


@pytest.mark.parametrize(
    ("opening", "message"),
    [
        (lambda: eye(), "missing required field `line`"),
        (lambda: eye(line=17, invert=True), "unknown field `invert`"),
        (lambda: eye(line=99), "range"),
        (lambda: eye(line="GPIO99"), "line GPIO99: No such file.*gpioinfo"),
        (lambda: eye(chip="/dev/gpiochip9", line=1), "/dev/gpiochip9, line 1: No such file"),
        (lambda: eye(line=3), "another program or input has that line"),
        (lambda: encoder(line_b=None), "give line_b"),
        (lambda: encoder(False, line_b=6), "and only then"),
        (lambda: encoder(debounce_ms=1), "leave debounce_ms out"),
    ],
)
def test_gpio_mistake_is_named(chip, opening, message):
    with eye(line=3), pytest.raises((OSError, ValueError), match=message):
        opening()


def test_missing_library_gets_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "gpiod", None)
    with pytest.raises(OSError, match=r"pip install .*\[gpio\]"):
        eye(line=17)


@pytest.mark.parametrize("start", range(4))
def test_quadrature_count_follows_the_belt_both_ways(chip, start):
    chip.turn(start)
    with encoder() as counting:
        chip.turn(2)
        true, draw = counting.count(), random.Random(start)
        for _ in range(30):
            for ticks in [draw.randint(-40, 80) for _ in range(10)]:
                chip.turn(ticks)
                true += ticks
            assert counting.count() == true


def test_single_pulses_count_once_each(chip):
    with encoder(False) as counting:
        for level in [True, False] * 300:
            chip.set(5, level)
        assert counting.count() == 300


@pytest.mark.parametrize("quadrature", [False, True])
def test_edges_that_the_kernel_dropped_are_noticed(chip, quadrature):
    with encoder(quadrature) as counting:
        chip.turn(1028 if quadrature else 4 * 1028)  # whole turns, so the phases show nothing
        with pytest.raises(OSError, match="edges were lost"):
            counting.count()


def test_edges_count_in_the_order_of_their_timestamps(chip):
    with encoder() as counting:
        chip.turn(4)
        before = counting.count()
        chip.set(6, True, 9_000_002)
        chip.set(5, True, 9_000_001)
        assert counting.count() == before + 2


def test_half_seen_bounce_counts_nothing_but_a_missed_edge_is_noticed(chip):
    with encoder() as counting:
        chip.turn(5)
        before = counting.count()
        chip.set(5, True)
        assert counting.count() == before
        chip.set(6, True)
        chip.set(6, False)  # with no fall of phase A between them
        chip.set(5, True)
        with pytest.raises(OSError, match="an edge was missed"):
            counting.count()


def sampled(pc, wanted):
    give_up = time.monotonic() + 30
    while not wanted(pc.latest):
        assert time.monotonic() < give_up, pc
        time.sleep(0.005)
    return pc.latest


def test_unplugged_chip_is_named_and_opened_again(chip, tmp_path):
    station = read_station(Path(example(tmp_path, "soft-plc", ON_THE_PC)))
    with sampling(station, pc := pc_inputs_of(station.soft_plc)):
        sampled(pc, bool)
        chip.set(17, True)
        chip.turn(41)
        sampled(pc, lambda sample: (sample.blocked, sample.ticks) == ((True,), 40))
        chip.unplug()
        sampled(pc, lambda sample: sample is None)
        assert pc.failure.startswith("soft_plc.e") and "No such" in pc.failure
        chip.plugged = True
        assert sampled(pc, bool).failures
        chip.answering.clear()
        sampled(pc, lambda sample: time.monotonic_ns() - sample.done_ns > 5e7 and pc.asking)
        assert pc.asking == "soft_plc.eyes[1]"
        chip.answering.set()


@pytest.fixture
def port():
    ends = os.openpty()
    yield os.ttyname(ends[1])
    for end in ends:
        os.close(end)


@pytest.mark.parametrize(("line", "field"), [("cts", 0), ("dsr", 1), ("cd", 3)])
def test_modem_line_counts_a_pulse_for_two_changes_across_the_wrap(monkeypatch, port, line, field):
    counters, ioctl = [7] * 20, fcntl.ioctl

    def counted(descriptor, request, *arguments):
        if request != termios.TIOCGICOUNT:
            return ioctl(descriptor, request, *arguments)
        return struct.pack("20I", *counters)

    monkeypatch.setattr(fcntl, "ioctl", counted)
    driver, counts = plugins.load("encoders", "modem-line"), []
    with closing(driver({"port": port, "line": line}, False)) as counting:
        for counters[field] in (2**32 - 3, 2**32 - 2, 2**32 - 1, 17):
            counts.append(counting.count())
    assert counts == [0, 0, 1, 10]


def test_port_that_cannot_count_says_so(port):
    driver = plugins.load("encoders", "modem-line")
    with (
        closing(driver({"port": port}, False)) as pty,
        pytest.raises(OSError, match="cannot count"),
    ):
        pty.count()
    for options, quadrature in (({"port": port}, True), ({"port": port, "line": "ri"}, False)):
        with pytest.raises(ValueError, match="single pulses, on cts, dsr or cd"):
            driver(options, quadrature)
