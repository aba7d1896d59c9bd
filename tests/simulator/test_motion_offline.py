import pickle

import pytest

from sorter.core.units import SECOND
from sorter.simulator.motion import Motion
from tests.lines import preset


def test_belt_that_runs_steadily_for_a_day_takes_no_more_memory():
    belt = preset("plums").station.belt
    motion, day_ns = Motion(belt, frozenset(), 0, 0), 86_400 * SECOND
    day_mm = 86_400 * belt.speed_m_s * 1000
    assert motion.at(day_ns) == pytest.approx(day_mm, abs=0.001)
    assert motion.reach(day_mm) == pytest.approx(day_ns, abs=10)
    assert len(pickle.dumps([each for each in vars(motion).values() if type(each) is list])) < 1000
