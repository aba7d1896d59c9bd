import time

from sorter.simulator.outlets import Outlet
from tests.running import scripted, until


def test_real_daemon_is_neither_blamed_nor_excused_for_readings_that_a_busy_pc_held_up(monkeypatch):
    deliver, pauses = Outlet.deliver, []

    def starved(outlet, now):
        time.sleep(pauses.pop() if pauses else 0)
        return deliver(outlet, now)

    def script(run):
        yield from until(lambda: run.world.feeder.fed > 8)
        pauses.append(1.3)

    monkeypatch.setattr(Outlet, "deliver", starved)
    result = scripted(script, "coal", items=40)
    assert result["failsafe"] and not result["missorted"] and not result["unaccounted"], result
    assert any("PC too busy" in each for each in result["examples"]) and not result["clean"]
