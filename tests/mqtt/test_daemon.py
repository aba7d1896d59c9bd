"""The real daemon and mosquitto."""

import itertools
import shutil
import signal
import subprocess
import sys
import time

import numpy as np

from sorter.daemon.asking import request
from sorter.daemon.mqtt.commands import MOST_A_MINUTE
from sorter.records import queries
from sorter.records.reports.report import report_of
from sorter.records.reports.selection import selected
from sorter.records.schema import FILE_NAME, reading
from sorter.records.trace_file import read_trace
from sorter.simulator.rendered import render
from tests.lines import EXAMPLES, edited, sound
from tests.mosquitto import Listener, Mosquitto, wait
from tests.running import scripted, until

SECRET = "never-to-be-seen"
RECIPE = """format = 1
name = "{name}"
grades = [{{ name = "good", exit = "good" }}, {{ name = "bad", exit = "reject" }}]
[models.sugar]
file = "sugar.onnx"
stations = ["nir"]
[[rules]]
name = "sugar"
model = "sugar"
bands = [{{ below = 5.0, grade = "bad" }}, {{ grade = "good" }}]
"""


def test_sorting_goes_on_with_the_broker_absent_frozen_and_restarted(folder, tmp_path):
    state, line, seen = folder / "state", folder / "line", {}
    with Mosquitto(tmp_path, users={"line": SECRET}) as broker:
        table = f"""[mqtt]\nhost = "127.0.0.1"\nport = {broker.port}\nitems = true
            when_simulated = true\nuser = "line"\npassword_file = "password"\n[belt]"""
        config = edited(line, station=[("[belt]", table)])
        (line / "password").write_text(f"{SECRET}\n")

        def script(run):
            def lot(name):
                request(state, "lot-start", name=name)
                fed = run.world.feeder.fed
                yield from until(lambda: run.world.feeder.fed > fed + 10)
                request(state, "lot-end")

            def down():
                return [x for x in run.status()["alarms"] if x["alarm"] == "broker_down"]

            yield from lot("absent")
            yield from until(down)
            assert "Connection refused" in down()[0]["detail"]
            with Listener(broker.start(), "sorter/plums.simulated") as plant:
                yield from until(lambda: plant.heard("events/lot", event="ended"))
                yield from until(lambda: plant.heard("events/alarm", active=False, subject=""))
                yield from until(lambda: not down())
                assert plant.heard("events/alarm", alarm="broker_down", active=True)
                assert plant.heard("events/item", item=1, simulated=True)
            broker.freeze()
            yield from lot("frozen")
            yield from until(lambda: not run.status()["mqtt"]["connected"])
            broker.stop()
            with Listener(broker.start(), "sorter/plums.simulated") as plant:
                yield from until(lambda: len(plant.latest("lots").get("ended", ())) == 2)
                seen.update({x["lot"]["name"]: x["totals"] for x in plant.latest("lots")["ended"]})
            assert run.status()["mqtt"]["skipped"] == 0
            shutil.copy(run.folder / "log", state)
            run.finish()

        sound(scripted(script, config, items=1000, rate=8, state=state))
        with Listener(broker, "sorter/plums.simulated") as late:
            assert late.awaited("state", online=False)["why"] == "stopped"
    with reading(state / FILE_NAME) as database:
        for name, totals in seen.items():
            report = report_of(database, selected(database, lot=name), time.time_ns())
            assert totals["items"] == report["items"] > 0
            assert totals["exits"] == {x["exit"]: x["items"] for x in report["exits"] if x["items"]}
            assert SECRET not in str(report)
    files = [path for path in state.rglob("*") if path.is_file()]
    assert {".mcap", ".sqlite", ".json"} <= {path.suffix for path in files}
    assert not [path for path in files if SECRET.encode() in path.read_bytes()]
    traced = [each[3] for path in files if path.suffix == ".mcap" for each in read_trace(path)]
    assert b"broker_down" in b"".join(traced) and SECRET.encode() not in b"".join(traced)
    assert "Traceback" not in (state / "log").read_text()


def test_a_bench_measures_and_obeys_only_fresh_commands_and_leaves_a_will(folder, broker):
    edited(folder)
    (folder / "exports").mkdir()
    for file, name in ("recipe", "first"), ("other", "a/+/#"):
        (folder / f"{file}.toml").write_text(RECIPE.format(name=name))
    table = f"""\n[mqtt]\nhost = "127.0.0.1"\nport = {broker.port}\nprefix = "plant/hall 2"
        commands = ["stop", "lot-start", "acknowledge", "recipe"]
        recipes = {{ "李子" = "other.toml" }}"""
    (folder / "station.toml").write_text((EXAMPLES / "bench.toml").read_text() + table, "utf-8")
    numbers = itertools.count()

    def command(name, /, **keys):
        return {"id": next(numbers), "time": time.time(), "command": name} | keys

    def answer(sent, retain=False):
        plant.say("commands", sent, retain)
        return plant.awaited("answers", id=sent["id"])

    def refusal(name, /, retain=False, **keys):
        found = answer(command(name, **keys), retain)
        assert found["ok"] is False
        return found["why"]

    run = [sys.executable, "-m", "sorter", "run", folder, "--state", folder]
    with Listener(broker, "plant/hall 2/bench") as plant:
        plant.say("commands", command("stop", time=time.time() + 5), retain=True)
        daemon = subprocess.Popen(run)
        try:
            plant.awaited("state", mode="sorting")
            assert "retained" in refusal("stop", retain=True)
            assert "within 10 s" in refusal("stop", time="2020-01-01T08:00:00+08:00")
            assert "`time`" in answer({"id": "x", "command": "stop"})["why"]
            assert "switched on" in refusal("bypass")
            assert "switched on" in refusal("start")
            assert "4096 bytes" in refusal("stop", by="x" * 5000)
            assert "does not take 'file'" in refusal("recipe", file=str(folder / "other.toml"))
            assert "李子" in refusal("recipe", name="other.toml")
            assert "printable" in refusal("lot-start", name="a\0b")
            assert "no such alarm" in refusal("acknowledge", alarm="low_air")
            for nonsense in b"\xff", b"[" * 4000, b"x" * 10**6:
                plant.say("commands", nonsense)
            start = command("lot-start", name="a/+/#", by="operator-1")
            plant.say("commands", start)
            assert answer(start)["lot"]["name"] == "a/+/#"
            spectrum = np.transpose(render("plums", 1, 5)[1].spectrum(0))
            np.savetxt(folder / "exports/one.csv", spectrum, delimiter=",")
            measured = plant.awaited("events/measurement", source="one.csv", lot=1)
            status = request(folder, "status")
            sugar = status["latest"]["outputs"]["sugar"]["value"], status["units"]["sugar"]
            assert tuple(measured["outputs"]["sugar"][key] for key in ("value", "unit")) == sugar
            assert plant.awaited("measurement") == measured
            assert status["wish"] == "start"
            plant.say("commands", slow := command("recipe", name="李子"))
            assert answer(command("stop"))["ok"]
            assert plant.awaited("answers", id=slow["id"])["ok"]
            wait(lambda: plant.latest("state")["recipe"]["name"] == "a/+/#")
            assert [each["ok"] for each in plant.heard("answers", id=start["id"])] == [True, True]
            for _ in range(2 * MOST_A_MINUTE):
                plant.say("commands", command("nothing"))
            plant.awaited("answers", why=f"commands are limited to {MOST_A_MINUTE} a minute")
            daemon.send_signal(signal.SIGSTOP)
            plant.awaited("state", online=False, why="not_answering")
        finally:
            daemon.kill()
            daemon.wait()
        plant.awaited("state", online=False, why="lost")
        assert len(plant.heard("answers")) <= MOST_A_MINUTE + 10
    with reading(folder / FILE_NAME) as database:
        done = [c for _, c in queries.changes(database) if c.who.startswith("MQTT")]
    kinds = [change.kind for change in done]
    assert [kind for kind in kinds if kind != "mqtt-refused"] == ["lot-start", "wish", "recipe"]
    assert kinds.index("lot-start") == 12
    assert done[12].who.startswith("MQTT: operator-1 (")
