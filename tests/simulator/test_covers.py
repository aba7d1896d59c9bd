import pytest

from sorter.core.commands import SetOutputs
from sorter.core.units import MS, SECOND
from tests.lines import edited, example, sorter, virtual

COVERS = "[plc]", "[plant]\nshutter = true\ntile = true\n[plc]"


@pytest.mark.parametrize("plc", [None, "s7-200", "soft"])
def test_shutter_and_tile_follow_the_pc_and_drop_without_it(tmp_path, plc):
    if plc == "soft":
        run = virtual(example(tmp_path, "soft-plc", COVERS), items=1)
    else:
        run = virtual(edited(tmp_path, station=[COVERS]), items=1, plc=plc)
    submit = run._talk.submit
    run.at(SECOND, submit, SetOutputs(True, shutter=True))
    run.at(1200 * MS, submit, SetOutputs(True, tile=True))
    run.world.troubles.spans["link-drops"].append((1500 * MS, 9 * SECOND))
    run.at(1400 * MS, setattr, run._talk, "submit", lambda _: None)
    run.at(3 * SECOND, setattr, run, "_running", False)
    run.run()
    (closed, opened), (moved_in, moved_out) = run.world.covers["shutter"], run.world.covers["tile"]
    assert [on for _, on in (closed, opened, moved_in, moved_out)] == [True, False, True, False]
    assert SECOND < closed[0] < 1100 * MS
    assert 1200 * MS < opened[0] == pytest.approx(moved_in[0], abs=MS)
    assert 1500 * MS < moved_out[0] < 1550 * MS + run.world.line.heartbeat_ms * MS


def test_wiring_list_shows_the_shutter_and_the_tile(tmp_path):
    sorter("commission", "plc-program", edited(tmp_path, station=[COVERS]), "--out", tmp_path / "o")
    wiring = (tmp_path / "o/wiring.csv").read_text()
    assert "Q0.6,Shutter," in wiring and "Q0.7,Tile," in wiring
