"""A dirty lens and a fading lamp, through the real daemon and its camera's process."""

from sorter.records import queries
from sorter.records.schema import FILE_NAME, reading
from sorter.simulator.realtime import RealtimeRun
from sorter.simulator.scenario import prepare
from tests.lines import POINT, edited, sorter, sound

OPTICS = "dirty_lens", "light_fading"
FOREVER = 1 << 62


def test_dirt_warns_until_it_is_wiped_off_and_a_dim_lamp_until_it_is_accepted(tmp_path):
    faults, state = frozenset({"dirty-lens", "fading-lamp"}), tmp_path / "state"
    config = edited(tmp_path / "line", POINT)
    run = RealtimeRun(prepare(config, items=1000, faults=faults), state)
    run.world.troubles.on_cue, spans = True, run.world.troubles.spans

    def standing():
        alarms = run.status()["alarms"]
        return {(a["alarm"], a["subject"]) for a in alarms if a["alarm"] in OPTICS}

    def until(wanted):
        while (now := standing()) != wanted:
            assert not now - wanted - seen[-1]
            yield
        seen.append(wanted)

    def script():
        while not (state / "references/camera.npz").exists():
            assert not standing()
            yield
        spans["dirty-lens"].append((run.world.now + 10**8, FOREVER))
        yield from until({("dirty_lens", "camera")})
        spans["dirty-lens"][0] = spans["dirty-lens"][0][0], run.world.now + 10**8
        yield from until(set())
        spans["fading-lamp"].append((run.world.now + 10**8, FOREVER))
        yield from until({("light_fading", "camera")})
        assert run.status()["mode"] == "degraded"
        accept = "commission", "optics", config, "--state", state
        assert "one of camera, nir" in sorter(*accept, "lens").stderr
        assert not sorter(*accept, "camera", "--by", "Li").returncode
        yield from until(set())
        run.finish()

    seen, steps = [set()], script()
    result = sound(run.run(lambda _: next(steps, None)))
    assert len(seen) == 5 and result["as_decided"] > result["fed"] / 2
    with reading(state / FILE_NAME) as database:
        (change,) = [each for _, each in queries.changes(database) if each.kind == "optics"]
    assert change.subject == "camera" and change.who.startswith("Li")
