import gc
import sys
from itertools import pairwise

import pytest

from sorter.config.station_reader import read_station
from sorter.core.commands import SetOutputs
from sorter.core.errors import BadInputError
from sorter.core.units import SECOND
from sorter.daemon.setup import load
from sorter.plc.session import Session
from sorter.simulator.practice_files import misplaced, write_files
from sorter.simulator.scenario import prepare
from tests.commissioning.integrator import Trial


def stand(trial, seconds, permit=False):
    """What is seen in so long, with a PC on the link."""
    talk, seen, until_ns = Session(trial.world.line), [], trial.now + seconds * SECOND
    talk.submit(SetOutputs(permit))
    trial.person.see = seen.append

    def script():
        while trial.now < until_ns:
            talk.replied((yield talk.request))

    trial.run(script())
    del trial.person.see
    return seen


def test_pieces_by_hand_need_no_permit_and_have_irregular_gaps():
    trial = Trial("plums")
    assert not stand(trial, 3)
    trial.hands.act(trial.now, "feed 5 30")
    stand(trial, 1)
    bodies = list(trial.world.lanes[0])
    assert [body.trail - body.lead for body in bodies] == pytest.approx([30] * 5)
    assert len({round(body.nearest_mm) for body in bodies}) > 2
    assert stand(trial, 4) == [f"piece {n} rode to the belt end" for n in range(1, 6)]


def test_belt_takes_up_a_new_speed_within_its_acceleration():
    trial = Trial("plums")
    trial.hands.act(0, "speed 0.5")
    assert stand(trial, 9) == ["the belt runs at 0.5 m/s"]
    motion = trial.world.motion
    assert motion.at(trial.now) - motion.at(trial.now - SECOND) == pytest.approx(500)
    speeds = [motion.speed(n * SECOND // 10) for n in range(90)]
    assert max(a - b for a, b in pairwise(speeds)) <= 200


def test_it_feeds_on_a_permit_until_switched_off_and_keeps_nothing_of_it():
    def held():
        gc.collect()
        return sys.getallocatedblocks()

    trial = Trial("coal")
    assert len(stand(trial, 10, permit=True)) > 100
    before = held()
    assert len(stand(trial, 100, permit=True)) > 1500
    assert held() - before < 500
    trial.hands.act(trial.now, "feeder off")
    stand(trial, 3, permit=True)
    assert not stand(trial, 3, permit=True)


def test_tile_and_cover_are_held_until_cleared():
    trial = Trial("plums")
    for now, act in enumerate(("white", "dark", "clear")):
        trial.hands.act(now, act)
    assert trial.world.instruments["nir"].covers == {
        "tile": [(0, True), (1, False), (2, False)],
        "shutter": [(0, False), (1, True), (2, False)],
    }


def test_what_cannot_be_done_is_refused_and_changes_nothing():
    trial = Trial("plums")
    for text in (
        "speed 0", "speed nan", "speed 99", "speed", "feed 0", "feed 1.5", "feed 1 -3",
        "feed 1001", "feed 1 2 3", "lane 2", "feeder maybe", "dance",
    ):  # fmt: skip
        with pytest.raises(BadInputError):
            trial.hands.act(0, text)
    assert not stand(trial, 5)


@pytest.mark.parametrize("name", ["plums", "ten-lane", "small-rig"])
def test_written_line_loads_with_its_comments_and_planted_mistakes(tmp_path, name):
    setup = prepare(name, items=1, symbolic=True).setup
    wrong = misplaced(setup.station, 1)
    path = write_files(tmp_path, setup, wrong)
    written = read_station(path)
    assert written.model_dump() == wrong.model_dump() | {"name": f"{name}-practice"}
    assert path.read_text().count("#") >= setup.path.read_text().count("#") - 1
    assert load(str(path)).plan == setup.plan
    for true, stated in zip(setup.station.exits, written.exits, strict=True):
        assert 0 < abs(true.offset_mm - stated.offset_mm) <= 100 and true.lead_ms != stated.lead_ms
