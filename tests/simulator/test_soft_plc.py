import pytest

from sorter.config.presets import copy_preset
from sorter.core.alarms import Alarm
from sorter.core.events import LinkChanged
from sorter.core.record import AlarmRecord, GapRecord, ItemRecord, Result
from sorter.core.signals import Kind, Signal
from sorter.core.units import MS, SECOND
from sorter.daemon.links import talk_of
from sorter.daemon.setup import load
from sorter.daemon.survey import survey
from sorter.plc.requests import Area, Failure
from tests.lines import ROOT, report, sorter, virtual

RTU = [
    ('link = "modbus-tcp"', 'link = "modbus-rtu"\nport = "/dev/ttyUSB0"'),
    ("jitter_ms = 60.0", "jitter_ms = 55.0"),
]
NO_ENCODER = [
    ("ticks_per_mm = 5.0", ""),
    ("counter_register = 0", ""),
    ("min_speed_m_s = 0.05", "min_speed_m_s = 0.1"),
    ("rate_per_s = 1.2", "rate_per_s = 0.8"),
    ("jitter_ms = 60.0", "jitter_ms = 15.0"),
]
FIXED = [('counting = "quadrature"', 'counting = "fixed"'), *NO_ENCODER]
CUPS = [
    ('counting = "quadrature"', 'counting = "cups"\ncup_pitch_mm = 10.0'),
    ("max_acceleration_m_s2 = 0.5", "max_acceleration_m_s2 = 0.05"),
    *NO_ENCODER,
]
PLANT = [
    (
        "[soft_plc]",
        '[plant]\nair_switch = true\nbin_switches = ["bin-1"]\nconfirming_eyes = ["bin-2"]\n'
        "confirm_ms = [50, 200]\nsecond_eye_mm = 150.0\n[soft_plc]",
    ),
    ("jitter_ms = 60.0", "jitter_ms = 25.0"),
    ('trigger = "eye"', 'trigger = "plc"'),
]
EACH_LANE = "devices = [" + ", ".join(f"{{lanes = [{n}]}}" for n in range(1, 7)) + "]"
SIX_LANES = [
    ("format = 1", "format = 1\nlanes = 6"),
    ("rate_per_s = 1.2", "rate_per_s = 6.0"),
    ("pulse_ms = 25", "pulse_ms = 20"),
    ("delay_ms =", f"{EACH_LANE}\ndelay_ms ="),
]
TO_THE_END = [('exit = "bin-3"', 'exit = "end"')]


def rig(folder, edits=(), recipe=()):
    copy_preset("plums", folder)
    for source, name, changes in (
        (ROOT / "docs/examples/soft-plc.toml", "station.toml", edits),
        (folder / "recipe.toml", "recipe.toml", recipe),
    ):
        text = source.read_text()
        for old, new in changes:
            assert old in text, old
            text = text.replace(old, new)
        (folder / name).write_text(text)
    return str(folder / "station.toml")


def journal(run):
    records = []
    run.listeners.append(records.append)
    return records


def of(kind, records):
    return [record for record in records if isinstance(record, kind)]


def link_alarms(records):
    return [r for r in of(AlarmRecord, records) if r.alarm is Alarm.LINK_LOST and r.active]


def stall(run, chosen, stall_ms, sent=False):
    """Hold the PC up before it sends each chosen request, or before it hears the reply."""
    run.world.faults |= {"link-drops"}  # so that the referee knows this pause for a fault
    link, starts = run._link, []
    request, ended = link._request, link._ended

    def delay_ns(talk):
        if not chosen(talk.request, starts):
            return 0
        starts.append(run.now)
        return stall_ms * MS

    def late_request(free_ns, talk):
        if late_ns := delay_ns(talk):
            free_ns = max(free_ns, talk.request.not_before_ns) + late_ns
        request(free_ns, talk)

    def late_end(outcome, free_ns, talk):
        now = outcome.now + delay_ns(talk)
        run.at(now, ended, outcome._replace(now=now), max(free_ns, now), talk)

    if sent:
        link._ended = late_end
    else:
        link._request = late_request
    return starts


def opens_valve(request):
    return request.area is Area.COILS and any((request.values or [])[:-2])


def at_blast(run, area):
    """The first such request of a blast, once the belt is full."""

    def chosen(request, starts):
        blowing = opens_valve(request) if area is Area.COILS else run.world.air.opened
        return not starts and run.now > 8 * SECOND and request.area is area and blowing

    return chosen


def reads_lamp(request):
    return request.area is Area.COILS and request.values is None


@pytest.mark.parametrize(
    "edits", [[], RTU, FIXED, CUPS, PLANT, SIX_LANES + RTU],
    ids=["tcp", "rtu", "fixed", "cups", "plant", "six lanes"],
)  # fmt: skip
def test_every_item_is_sorted(tmp_path, edits):
    result = virtual(rig(tmp_path, edits), items=12).run()
    assert result["clean"] and result["as_decided"] == 12


@pytest.mark.parametrize("fault", ["pc-killed", "power-cycle", "unplugged", "rough"])
def test_run_stays_clean_and_sorts_between_faults(tmp_path, fault):
    result = virtual(rig(tmp_path, RTU), fault, items=40).run()
    assert result["clean"] and result["as_decided"] >= 10, result["examples"]
    assert (result["link_back_s"] or 0) < 2


@pytest.mark.parametrize("fault", ["bad-crc", "late-reply", "stray-byte", "echo"])
def test_lost_frames_are_made_good_within_the_jitter(tmp_path, fault):
    result = virtual(rig(tmp_path, RTU), fault, items=30).run()
    assert result["clean"] and result["as_decided"] >= 12


def test_check_states_the_jitter_and_a_speed_that_is_clean(tmp_path):
    found = survey(load(rig(tmp_path)))
    speed = found["highest_speed_m_s"]
    assert found["plc"]["jitter_ms"] == 70
    assert 0.1 < speed < found["plc"]["highest_speed_with_a_plc_m_s"]
    (tmp_path / "fast").mkdir()
    fast = rig(tmp_path / "fast", [("speed_m_s = 0.1\n", f"speed_m_s = {speed}\n")])
    result = virtual(fast, "ramps", items=20).run()
    assert result["clean"] and result["as_decided"] == 20


@pytest.mark.parametrize("sent", [False, True])
def test_stalls_within_the_jitter_cost_nothing(tmp_path, sent):
    run = virtual(rig(tmp_path), items=20)
    stall(run, lambda _, starts: run.now > (starts or [SECOND])[-1] + 97 * MS, 58, sent)
    result = run.run()
    assert result["clean"] and result["as_decided"] == 20


def test_pc_killed_in_its_very_first_blast_leaves_a_gap_record(tmp_path):
    assert virtual(rig(tmp_path, FIXED), "pc-killed", items=6).run()["clean"]


def test_standing_alarm_takes_the_newest_cause(tmp_path):
    run = virtual(rig(tmp_path), items=1)
    records = journal(run)
    run.world.cabinet.watchdog_works = False
    run.world.troubles.spans["unplugged"].append((0, SECOND))
    assert "no connection" in refusal(run)
    assert "watchdog" in link_alarms(records)[-1].detail


def test_commissioning_writes_only_a_wiring_list(tmp_path):
    out = tmp_path / "out"
    assert sorter("commission", "plc-program", rig(tmp_path), "--out", out).returncode == 0
    assert [path.name for path in out.iterdir()] == ["wiring.csv"]
    assert "coil 5,Alarm lamp" in (out / "wiring.csv").read_text()


@pytest.mark.parametrize("sent", [False, True])
@pytest.mark.parametrize("area", [Area.INPUTS, Area.INPUT_REGISTERS, Area.COILS])
@pytest.mark.parametrize("stall_ms", [80, 750])
def test_stall_in_a_blast_makes_the_items_in_flight_unknown(tmp_path, stall_ms, area, sent):
    run = virtual(rig(tmp_path, recipe=TO_THE_END), items=12)
    records, starts = journal(run), stall(run, at_blast(run, area), stall_ms, sent)
    result = run.run()
    assert result["clean"] and result["uncontrolled"], result["examples"]
    (alarm,) = link_alarms(records)
    assert "soft_plc.jitter_ms" in alarm.detail
    since = [r for r in of(ItemRecord, records) if r.seen_ns < starts[0] < r.now]
    assert {(r.result, r.now) for r in since} == {(Result.UNKNOWN, alarm.now)}


def test_item_has_passed_only_once_it_is_beyond_every_jet(tmp_path):
    run = virtual(rig(tmp_path, recipe=TO_THE_END), items=12)
    records, motion = journal(run), run.world.motion
    assert run.run()["clean"]
    passed = [r for r in of(ItemRecord, records) if r.result is Result.PASSED]
    assert passed
    for record in passed:
        assert motion.at(record.now) - motion.at(record.seen_ns) > run.world.line.clear_mm


def test_outage_is_announced_before_it_ends(tmp_path):
    run = virtual(rig(tmp_path), "unplugged", items=16)
    records = journal(run)
    run.run()
    start_ns, end_ns = run.world.troubles.spans["unplugged"][0]
    unknown = [r for r in of(ItemRecord, records) if r.result is Result.UNKNOWN]
    assert start_ns < link_alarms(records)[0].now == unknown[0].now < end_ns
    assert of(GapRecord, records)


def test_each_new_cause_of_an_outage_is_announced_once(tmp_path):
    setup = load(rig(tmp_path))
    talk = talk_of(setup.station, setup.line, 0)
    assert not talk.failed(0, "one lost frame") + talk.failed(0, "and another")
    told = [e for why in ["no plug"] * 6 + ["no reply"] * 6 for e in talk.failed(0, why)]
    assert [(e.up, e.detail) for e in told] == [(False, "no plug"), (False, "no reply")]


def test_later_run_never_repeats_a_boot_count(tmp_path):
    """Or the core would expect the PLC to remember the belt, and record no gap."""
    config, boots = rig(tmp_path), []
    for second in (1000, 1001):
        run = virtual(config, items=1)
        run._talk = talk_of(run.world.station, run.world.line, second)
        stall(run, lambda _, starts, run=run: not starts and run.now > SECOND, 200)
        events, tell = [], run.tell
        run._link._tell = lambda event, events=events, tell=tell: (
            events.append(event),
            tell(event),
        )
        run.run()
        boots += [event.boot for event in of(LinkChanged, events) if event.up]
    assert len(set(boots)) == len(boots) == 4


def refusal(run):
    """What the operator is told by a line that never feeds."""
    records = journal(run)
    run.at(3 * SECOND, setattr, run, "_running", False)
    assert run.run()["fed"] == 0 and not run.world.air.longest_on_ns
    return link_alarms(records)[0].detail


@pytest.mark.parametrize(
    ("setting", "value", "message"),
    [
        ("watchdog_works", False, "did not turn an output off in 100 ms"),
        ("watchdog_ms", 125, "did not turn an output off in 100 ms"),
        ("watchdog_ms", 40, "drop in under 100 ms"),
    ],
)
def test_module_with_the_wrong_watchdog_is_refused(tmp_path, setting, value, message):
    run = virtual(rig(tmp_path), items=5)
    setattr(run.world.cabinet, setting, value)
    assert message in refusal(run)


def test_late_pc_cannot_pass_a_slow_watchdog(tmp_path):
    run = virtual(rig(tmp_path), items=5)
    run.world.cabinet.watchdog_ms = 130
    stall(run, lambda request, _: reads_lamp(request), 40)
    assert "too late to time" in refusal(run)


def test_late_pc_does_not_fail_a_good_watchdog(tmp_path):
    run = virtual(rig(tmp_path), items=2)
    stall(run, lambda request, starts: reads_lamp(request) and len(starts) < 2, 300)
    result = run.run()
    assert result["as_decided"] == 2 and not result["alarms"]


def test_only_the_watchdog_shuts_the_valve_of_a_dead_pc(tmp_path):
    run = virtual(rig(tmp_path), "pc-killed", items=20)
    run.at(2 * SECOND, setattr, run.world.cabinet, "watchdog_works", False)
    run.at(15 * SECOND, setattr, run.world.cabinet, "watchdog_works", True)
    result = run.run()
    assert result["valves"]["over_limit"] and not result["clean"]


def test_module_that_restarts_within_the_jitter_is_set_up_again(tmp_path):
    run = virtual(rig(tmp_path, [*FIXED[:-1], ("width_mm = 25.0", "width_mm = 35.0")]), items=1)
    records = journal(run)
    for time_ms, on in ((1000, False), (1010, True)):
        run.world._at(time_ms * MS, run.world.cabinet.switch, time_ms * MS, on, True)
    run.run()
    assert "dropped its outputs" in link_alarms(records)[0].detail
    assert run.world.cabinet._registers


def test_counter_that_restarts_starts_the_plc_afresh(tmp_path):
    run = virtual(rig(tmp_path), items=1)
    records, module = journal(run), run.world.cabinet
    run.at(SECOND, lambda: setattr(module, "_first_count", -module.wires.count(run.now)))
    run.run()
    assert "counter restarted" in link_alarms(records)[0].detail


def test_belt_that_is_too_fast_gets_no_permit(tmp_path):
    run = virtual(rig(tmp_path), items=5)
    run.world._ticks_per_mm *= 1.6
    assert "too fast" in refusal(run)


def test_failed_read_is_followed_by_a_request_of_another_shape(tmp_path):
    """On RTU, its late reply would pass for the answer to the same request."""
    run = virtual(rig(tmp_path, RTU), "late-reply", items=3)
    ended, pairs = run._link._ended, []

    def noted(outcome, free_ns, talk):
        asked = talk.request
        ended(outcome, free_ns, talk)
        if isinstance(outcome, Failure) and asked.area in (Area.INPUTS, Area.INPUT_REGISTERS):
            pairs.append((asked.area, talk.request.area))

    run._link._ended = noted
    run.run()
    assert pairs and all(failed is not following for failed, following in pairs)


def openings(run):
    """When each valve opened and shut."""
    air, shut, found = run.world.air, run.world.air.shut, []

    def timed(now, valve):
        found.append((air.opened[valve], now))
        return shut(now, valve)

    air.shut = timed
    return found


def test_blast_is_journalled_only_once_its_valve_has_shut(tmp_path):
    run = virtual(rig(tmp_path), items=1)
    records, blasts = journal(run), openings(run)
    run.run()
    ((_, shut_ns),), (record,) = blasts, of(ItemRecord, records)
    assert record.result is Result.FIRED and record.now > shut_ns


def test_blasts_in_a_row_are_whole_and_hold_no_valve_past_its_limit(tmp_path):
    run = virtual(rig(tmp_path), items=1)
    talk, replied, line = run._talk, run._talk.replied, run.world.line
    # As the PLC asks for items so close that it shuts the valve for only a moment.
    due, asked = [SECOND + turn * 26 * MS for turn in range(20)], []

    def with_blasts(reply):
        if due and due[0] <= reply.now and talk.request.area is Area.INPUT_REGISTERS:
            due.pop(0)
            asked.append(reply.now)
            talk.plc._pulse(Signal(Kind.VALVE, 0, 1), 25)
        return replied(reply)

    talk.replied, blasts = with_blasts, openings(run)
    run.run()
    limit_ns = line.jets[0].max_on_ms * MS + 2 * line.cycle_ns
    assert len(asked) == 20 and all(shut - opened <= limit_ns for opened, shut in blasts)
    for now in asked:
        air_ns = sum(max(min(shut, now + 30 * MS) - max(opened, now), 0) for opened, shut in blasts)
        assert air_ns >= 23 * MS


def test_real_daemon_sorts_through_the_module(tmp_path):
    result = report("simulate", rig(tmp_path), "--realtime", "--items", 2)
    assert result["clean"] and result["as_decided"], result
