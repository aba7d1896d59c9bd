import itertools
import re

import pytest

from sorter.daemon.finishing import MOST_S, PATIENCE_S, QUIET_S, Finishing
from tests.lines import ROOT, plum_line

LINE = plum_line()
LENGTH_MM = LINE.clear_mm + LINE.longest_mm()


def waited_s(speed_mm_s, feeding=False, halt_s=1e9, short_mm=0):
    """The last item is that far short of the eye, with another just past it."""
    finishing = Finishing(LINE, 0.0, 5000.0, 7)
    for now_s in itertools.count(0.0, 0.05):
        travel_mm = speed_mm_s * min(now_s, halt_s)
        last = 7 + (int(travel_mm / 10) if feeding else 0 < short_mm <= travel_mm)
        in_flight = feeding or travel_mm < short_mm + LINE.clear_mm
        if not finishing.waits(now_s, 5000 + travel_mm, in_flight, last):
            break
    return pytest.approx(now_s, abs=0.5)


@pytest.mark.parametrize("speed_mm_s", [LINE.min_speed, LINE.max_speed])
def test_stop_sees_the_last_item_out_at_any_speed(speed_mm_s):
    assert LINE.clear_mm / LINE.min_speed > PATIENCE_S + 1
    assert waited_s(speed_mm_s) == LINE.clear_mm / speed_mm_s + QUIET_S
    assert waited_s(speed_mm_s, short_mm=600) == (600 + LINE.clear_mm) / speed_mm_s + QUIET_S


def test_stop_gives_up_on_a_belt_that_stands_or_creeps():
    assert waited_s(0) == PATIENCE_S
    assert waited_s(LINE.min_speed, halt_s=4) == 4 + PATIENCE_S
    assert waited_s(1) == MOST_S


def test_stop_gives_up_on_a_feeder_that_ignores_the_permit():
    for speed_mm_s in LINE.min_speed, LINE.max_speed:
        assert waited_s(speed_mm_s, feeding=True) == PATIENCE_S + LENGTH_MM / speed_mm_s


def test_unit_leaves_time_to_store_the_records_after_the_longest_wait():
    unit = (ROOT / "systemd/sorter@.service").read_text()
    assert int(re.search(r"^TimeoutStopSec=(\d+)$", unit, re.M)[1]) >= MOST_S + 30
