import pytest

from sorter.core import wire
from sorter.core.events import Born, Reported, Tail
from sorter.core.reasons import Reason
from sorter.core.signals import AIR, CUP, RUNNING, Kind, Signal
from sorter.plc import registers as reg
from sorter.plc.geometry import Geometry, JetGeometry
from sorter.plc.machine import CUPS, FIXED, Plc
from sorter.plc.registers import Fitted
from sorter.plc.status import Status
from tests.plc.bench import Bench, verdict

FIRST = Born(0, 0, (201, 261))
ALL_FOLLOW = 0b11110


def jets(pulse, share, max_on):
    return (JetGeometry(4000, 0, pulse, share, max_on),) * 4


def last_report(bench, exit_=1, ms=3200):
    bench.item()
    bench.verdicts(verdict(0, exit_))
    bench.run(ms)
    return bench.entries()[-1]


def test_map_agrees_with_the_code_that_reads_it():
    assert Status._fields == tuple(field.name for field in reg.STATUS.fields)
    assert Geometry._fields[:-1] == tuple(field.name for field in reg.LINE_FIELDS)
    assert JetGeometry._fields == tuple(field.name for field in reg.JET_FIELDS)
    assert len(reg.STATUS.fields) == wire.STATUS_WORDS
    assert len(reg.COMMAND.fields) == wire.COMMAND_WORDS
    assert (len(reg.LINE_FIELDS), len(reg.JET_FIELDS)) == (wire.LINE_WORDS, wire.JET_WORDS)
    assert set(reg.NOTICES) == set(reg.Notice)
    assert reg.GEOMETRY_WORDS <= wire.MAX_REGISTERS


def test_air_is_centred_on_the_item_and_an_item_costs_five_registers():
    bench = Bench()
    last_report(bench, exit_=2)
    ((count, lane, exit_, ms),) = bench.pulses
    middle_of_air = count + 2 * (5 + ms / 2)
    assert (lane, exit_, ms) == (0, 2, 8)
    assert middle_of_air == pytest.approx(230 + 2 * 2300, abs=2)
    assert bench.entries() == [FIRST, Reported(0, 0, 2)]
    assert bench.status().waiting + 1 == 5


@pytest.mark.parametrize("wrong", ["late", "boot", "tag", "exit", "stale"])
def test_verdict_is_refused_unless_right_and_in_time(wrong):
    bench = Bench()
    bench.item()
    bench.run({"late": 1561, "stale": 1100}.get(wrong, 0))
    given = verdict(int(wrong == "tag"), 9 if wrong == "exit" else 1)
    if wrong == "stale":
        bench.command(given)
    else:
        bench.verdicts(given, boot=7 if wrong == "boot" else None)
    bench.run(3000)
    assert not bench.pulses
    assert bench.entries()[-1] == Reported(0, 0, 0)


def test_committed_exit_cannot_be_changed():
    bench = Bench()
    last_report(bench, exit_=4, ms=1600)
    bench.verdicts(verdict(0, 2))
    bench.run(2000)
    assert [pulse[2] for pulse in bench.pulses] == [4]


@pytest.mark.parametrize(("delay_ms", "fired"), [(0, 2), (1530, 0)])
def test_chained_verdicts_stand_or_fall_together(delay_ms, fired):
    bench = Bench()
    bench.item(), bench.item()
    bench.run(delay_ms)
    for _ in range(2):
        bench.verdicts(verdict(0, 1), verdict(1, 1, chained=True))
    bench.run(2500)
    assert len(bench.pulses) == fired


def test_bounce_and_dust_make_no_items():
    bench = Bench()
    for blocked, ms in [(True, 1), (False, 1), (True, 30), (False, 2), (True, 1), (False, 30)]:
        bench.eye(blocked)
        bench.run(ms)
    bench.item(ms=1)
    assert bench.entries() == [Born(0, 0, (201, 271))]


def test_roll_back_repeats_no_edge_and_no_blast():
    bench = Bench()
    bench.item()
    bench.verdicts(verdict(0, 1))
    for ticks, blocked in [(-2, True), (1, False)]:
        bench.run(15, ticks)
        bench.eye(blocked)
    bench.run(1985)
    assert bench.pulses
    bench.run(30, -2)
    bench.run(100)
    assert [type(entry) for entry in bench.entries()] == [Born, Reported]
    assert len(bench.pulses) == 1


def test_long_item_is_announced_at_once_and_takes_no_verdict():
    bench = Bench()
    bench.item(ms=100)
    bench.verdicts(verdict(0, 1))
    bench.run(2000)
    born, tail, report = bench.entries()
    assert (born.too_long, tail, report) == (True, Tail(0, 0, 401), Reported(0, 0, 0))


def test_valve_is_never_held_past_its_limit_when_the_belt_stops_under_it():
    bench = Bench(valves=jets(16, 256, 90), following=ALL_FOLLOW)
    last_report(bench, ms=0)
    while not bench.pulses:
        bench.run(1)
    bench.run(500, ticks=0)
    bench.run(200)
    assert [pulse[3] for pulse in bench.pulses] == [90, 0]
    assert bench.entries()[-1] in [Reported(0, 0, None, r) for r in ("too_slow", "cut_short")]


def test_blast_is_withheld_and_the_permit_drops_above_the_highest_speed():
    bench = Bench()
    last_report(bench, ms=0)
    bench.run(990, ticks=4)
    assert not bench.pulses
    assert not bench.plc.permit
    assert bench.entries()[-1] == Reported(0, 0, None, Reason.TOO_FAST)


def test_permit_drops_without_a_heartbeat():
    bench = Bench()
    assert bench.plc.permit
    bench.run(500)
    bench.plc.write(reg.COMMAND.address, [1, bench.sequence, 0, reg.PERMIT])  # an old one again
    bench.run(401)
    assert not bench.plc.permit


def test_full_register_drops_the_permit_and_says_which_item_it_missed():
    bench = Bench(slots=4)
    for _ in range(4):
        bench.item()
    assert not bench.plc.permit
    assert bench.entries()[-1] == Reported(0, 3, 0, Reason.REGISTER_FULL)
    bench.run(1600)
    bench.command()
    assert bench.plc.permit


def test_blocked_eye_drops_the_permit():
    bench = Bench()
    bench.eye(True)
    bench.run(500)
    assert not bench.plc.permit


def test_reports_stay_until_acknowledged_and_overflow_is_counted():
    bench = Bench(slots=4)
    for _ in range(10):
        bench.item()
        bench.run(1700)
    assert [entry.tag for entry in bench.entries()[::2]] == list(range(8))
    assert bench.status().overflow == 4
    bench.command(acknowledge=4)
    assert bench.entries()[0].tag == 1


def test_geometry_is_taken_only_on_an_empty_belt():
    bench = Bench()
    bench.item()
    bench.plc.write(reg.GEOMETRY.address, bench.geometry._replace(commit=999).words())
    for expected in (bench.geometry.commit, 999):
        bench.command(control=reg.APPLY_GEOMETRY)
        active = bench.plc.read(reg.ACTIVE_GEOMETRY.address, reg.GEOMETRY_WORDS)
        assert Geometry.from_words(active).commit == expected
        bench.run(2000)


def test_blast_below_the_lowest_speed_is_reported_as_unknown():
    bench = Bench(slowest=48)
    last_report(bench, ms=0)
    bench.run(4500, ticks=1)
    assert len(bench.pulses) == 1
    assert bench.entries()[-1] == Reported(0, 0, None, Reason.TOO_SLOW)


def test_overlapping_blasts_share_the_valve_up_to_its_limit():
    bench = Bench(valves=jets(60, 0, 130))
    for _ in range(3):
        bench.item()
    bench.verdicts(*(verdict(tag, 1) for tag in range(3)))
    bench.run(2200)
    assert [pulse[3] for pulse in bench.pulses] == [60, 60, 50]
    assert [entry.reason for entry in bench.entries()[3:]] == [None, None, Reason.CUT_SHORT]


def test_end_of_one_blast_does_not_cut_off_the_next():
    bench = Bench(valves=jets(80, 256, 250), following=ALL_FOLLOW, longest=200)
    bench.item(ms=90), bench.item(ms=10)
    bench.verdicts(verdict(0, 1), verdict(1, 1))
    bench.run(2300)
    first, second, shut = bench.pulses
    assert (shut[3], shut[0] - second[0]) == (0, 80)
    assert second[0] - first[0] < 180


def test_jam_cleared_after_a_roll_back_gives_the_permit_back():
    bench = Bench()
    bench.eye(True)
    bench.run(500)
    bench.run(3, ticks=-1)
    bench.eye(False)
    bench.run(100)
    assert bench.plc.permit


def test_restarted_plc_tags_items_before_the_pc_is_back():
    bench = Bench(configured=False)
    bench.plc = Plc(print, boot=2, kept=bench.geometry)
    bench.item()
    assert [type(entry) for entry in bench.entries()] == [Born]


def test_blast_that_cannot_be_queued_in_time_is_withheld():
    bench = Bench(commit=3990)
    assert last_report(bench) == Reported(0, 0, 0, Reason.PLC_LATE)
    assert not bench.pulses


@pytest.mark.parametrize("air", [True, False])
def test_low_air_withholds_the_blast_and_drops_the_permit(air):
    bench = Bench(fitted=Fitted.AIR_SWITCH, heartbeat=9000)
    bench.plc.sense(AIR, air)
    assert last_report(bench) == (Reported(0, 0, 1) if air else Reported(0, 0, 0, Reason.LOW_AIR))
    assert (bool(bench.pulses), bench.plc.permit, bench.plc.lamp) == (air, air, not air)


def test_bin_switch_that_is_off_reads_as_full():
    bench = Bench(bins=0b101)
    bench.plc.sense(Signal(Kind.BIN, 0, 0), True)
    bench.run(1)
    assert bench.status().full == 0b100


@pytest.mark.parametrize(("flight_ms", "seen"), [(49, False), (50, True), (60, True), (61, False)])
def test_confirming_eye_counts_only_within_its_window(flight_ms, seen):
    bench = Bench(chutes=0b10, confirm_from=50, confirm_until=60)
    last_report(bench, ms=0)
    while not bench.pulses:
        bench.run(1)
    bench.run(flight_ms - 1)
    bench.plc.sense(Signal(Kind.CHUTE_EYE, 0, 1), True)
    bench.run(20)
    unseen = Reported(0, 0, None, Reason.UNCONFIRMED)
    assert bench.entries()[-1] == (Reported(0, 0, 1, confirmed=True) if seen else unseen)


@pytest.mark.parametrize("slipped_ms", [0, 5, -5, 8, None])
def test_second_eye_moves_the_blast_with_the_item_or_withholds_it(slipped_ms):
    bench = Bench(fitted=Fitted.SECOND_EYE, second_eye=2000, window=12)
    last_report(bench, ms=960 + (slipped_ms or 0))
    for blocked in (slipped_ms is not None, False):
        bench.plc.sense(Signal(Kind.SECOND_EYE), blocked)
        bench.run(30)
    bench.run(1500)
    if slipped_ms in (8, None):
        assert (bench.entries()[-1], bench.pulses) == (Reported(0, 0, 0, Reason.SLIPPED), [])
    else:
        assert bench.pulses[0][0] == pytest.approx(230 + 4000 - 18 + 2 * slipped_ms, abs=2)


def test_camera_is_triggered_at_its_place():
    bench = Bench(fitted=Fitted.TRIGGER, trigger=1000)
    bench.item()
    bench.run(600)
    assert [(count, exit_) for count, _, exit_, _ in bench.pulses] == [(1202, 0)]


def test_stop_of_a_belt_with_no_encoder_withholds_what_was_on_it():
    bench = Bench(counting=FIXED, settle=150, slowest=30, heartbeat=30000)
    bench.plc.sense(RUNNING, True)
    bench.run(5000)
    assert bench.plc.permit
    last_report(bench, ms=100)
    for running, ms in ((False, 40), (True, 4100)):
        bench.plc.sense(RUNNING, running)
        bench.run(ms)
    assert (bench.pulses, bench.plc.permit) == ([], False)
    assert bench.entries()[-1] == Reported(0, 0, 0, Reason.BELT_UNSTEADY)


def test_count_runs_on_between_cups_but_never_into_the_next():
    bench, counts = Bench(counting=CUPS, cup=80, settle=10), []
    for ms in range(400):
        bench.plc.sense(CUP, ms < 200 and ms % 64 < 5)
        bench.run(1)
        counts.append(bench.status().count_low)
    assert counts[128:193:16] == pytest.approx([768, 832, 896, 960, 1024], abs=1)
    assert counts[-1] == 1279
    assert not bench.plc.permit
