"""Process inputs, from the station file to the record."""

import asyncio
import threading
import time
from types import SimpleNamespace

import cv2
import pytest

from sorter.config.process import ProcessInput
from sorter.core.errors import BadInputError
from sorter.core.record import AlarmRecord, ModeRecord
from sorter.core.units import SECOND
from sorter.daemon import gauges
from sorter.daemon.asking import ask
from sorter.daemon.setup import load
from sorter.devices.gauge import Sample
from sorter.records.journal import read_records
from sorter.records.schema import FILE_NAME
from sorter.simulator.rendered import render
from tests.daemon.test_bench_station import items, running, wait
from tests.drivers.test_gauges import meter
from tests.lines import edited

NAME = "concentration_g_per_l"
LINK = 'host = "127.0.0.1"'


def told_of(monkeypatch, reads, until, **keys):
    """What the core hears of a gauge that gives these, and then hangs."""
    reads, told, ended = iter(reads), [], threading.Event()

    def read():
        if isinstance(given := next(reads, None) or ended.wait(), Exception):
            raise given
        return given

    async def run():
        entry = ProcessInput(name="c", driver="", every_s=0.05, **keys)
        task = asyncio.create_task(gauges.Gauges([entry], None, told.append).run())
        async with asyncio.timeout(60):
            while not (told and until in told[-1].why):
                await asyncio.wait([task], timeout=0.02)

    monkeypatch.setattr(ProcessInput, "gauge", lambda *_: SimpleNamespace(read=read))
    asyncio.run(run())
    ended.set()
    return told


def test_lost_reply_keeps_the_last_value_but_a_wrong_one_voids_it(monkeypatch):
    reads = [Sample(10), OSError("no reply"), Sample(11), Sample(float("nan")), Sample(12)]
    reads += [Sample(60), Sample(12), Sample(12, 700), Sample(13), BadInputError("ERR")]
    keys = {"scale": 2.0, "offset": 1.0, "range": [0.0, 100.0], "max_age_s": 600.0}
    told = told_of(monkeypatch, reads, "ERR", **keys)
    assert [each.value for each in told] == [21, 23, None, 25, None, 25, None, 27, None]
    assert ("outside its range" in told[4].why, "older than 600 s" in told[6].why) == (True, True)


def test_value_expires_by_its_own_age_and_the_alarm_gives_the_cause(monkeypatch):
    reads = [Sample(1, 599.7), *[OSError("no reply")] * 1000]
    first, *_, last = told_of(monkeypatch, reads, "no reply", max_age_s=600.0)
    assert first.good_until_ns < first.now + SECOND
    assert (last.value, last.now > first.good_until_ns) == (None, True)


def test_gauge_that_hangs_raises_the_alarm(monkeypatch):
    monkeypatch.setattr(gauges, "FIRST_WITHIN_S", 0.1)
    assert [each.value for each in told_of(monkeypatch, [], gauges.SILENT)] == [None]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (f'name = "{NAME}"', 'name = "ph"', f"takes the process input '{NAME}'"),
        ('driver = "modbus"', 'driver = "opc"', "must be one of 'csv', 'modbus'"),
        (LINK, f'{LINK}, port = "x"', "needs either `host`, for TCP, or `port`"),
        ('"uint16"', '"real"', "this driver's options: register, table"),
        ("[5.0, 150.0]", "[150.0, 5.0]", "must be [lowest, highest]"),
        ("max_age_s = 10.0", "max_age_s = 1.0", "at least 2 x every_s"),
        ("[[process]]", f'[[process]]\nname = "{NAME}"\ndriver = "csv"\n[[process]]', "differ"),
    ],
)
def test_mistakes_are_named(tmp_path, old, new, words):
    with pytest.raises(BadInputError) as refused:
        load(edited(tmp_path, "tailings", [(old, new)]))
    assert words in str(refused.value)


def test_plcs_own_port_is_refused(tmp_path):
    table = '[[process]]\nname = "c"\ndriver = "modbus"\n'
    table += 'options = { port = "/dev/ttyUSB0", register = 0 }\n[plc]'
    with pytest.raises(BadInputError, match="is the PLC's link"):
        load(edited(tmp_path, "coal", [("[plc]", table)]))


def test_first_measurement_waits_for_a_slow_meter_and_a_failed_one_costs_items(tmp_path_factory):
    line, (slurry,), tenths = tmp_path_factory.mktemp("p"), render("tailings", 1, 0), [455]
    video = cv2.VideoWriter(str(line / "v.avi"), cv2.VideoWriter.fourcc(*"FFV1"), 10, (128, 128))
    for _ in range(50):
        video.write(slurry.photo(0)[..., ::-1].copy())
    video.release()
    answered_ns = []

    def answer(now, request):
        time.sleep(0.3 * (not answered_ns))
        answered_ns.append(time.monotonic_ns())
        return tenths, now

    with meter(answer) as link:
        edits = [(LINK, f"{LINK}, tcp_port = {link['tcp_port']}, timeout_ms = 2000")]
        edits += [("every_s = 10.0", "every_s = 0.3"), ("every_s = 1.0", "every_s = 0.1")]
        edits += [('"genicam"', '"opencv"\noptions = { file = "v.avi" }'), ("BayerRG8", "BGR8")]
        edits += [("left_px", "#"), ("top_px", "#"), ("= 600", "= 128"), ("= 600", "= 128")]
        edited(line, "tailings", edits)
        with running(line):
            wait(lambda: (ask(line / "control.sock", "status")["latest"] or {}).get("grade"))
            changed_ns, tenths[0] = time.monotonic_ns(), 9999
            wait(lambda: any(e.reason == "no_process_value" for e in items(line)[-1:]))
            status = ask(line / "control.sock", "status")
    records = list(read_records(line / FILE_NAME))
    assert all(each.now > answered_ns[0] for each in records if isinstance(each, ModeRecord))
    early = [each for each in items(line) if each.now < changed_ns]
    assert "no_process_value" not in [each.reason for each in early]
    assert all(each.process == {NAME: 45.5} for each in early if each.grade)
    assert (status["process"], status["latest"]["ordered"]) == ({NAME: None}, "end")
    alarms = [each for each in records if isinstance(each, AlarmRecord)]
    assert [each.detail for each in alarms].count("it is outside its range, 5 to 150") == 1
