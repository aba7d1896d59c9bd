"""The demo and `simulate --screen`, with somebody at their screen."""

import contextlib
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import psutil

from sorter.core.units import SECOND
from sorter.records.rows import select
from sorter.records.schema import reading
from sorter.simulator import newest, realtime, visit
from sorter.simulator.scenario import prepare
from tests.lines import edited, sorter, sound
from tests.screen.rig import small_plums, wait
from tests.screen.viewing import viewer

ADDRESS = r"http://127\.0\.0\.1:\d+/"


def client(address):
    return httpx.Client(base_url=f"{address}api", timeout=60, trust_env=False)


def post(http, path, **body):
    reply = http.post(path, json=body)
    assert reply.is_success, reply.text
    return reply.json()


def choose(http, name):
    version = http.get("/recipes/versions", params={"name": name}).json()[0]
    post(http, "/recipes/choose", id=version["id"])


@contextlib.contextmanager
def started(*arguments):
    """In a group of its own, as a terminal would have it."""
    command = [sys.executable, "-m", "sorter", *map(str, arguments), "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, **pipes, text=True, process_group=0) as process:
        try:
            found = next(filter(None, (re.search(ADDRESS, line) for line in process.stderr)))
            yield process, found[0]
        finally:
            process.kill()


def test_line_feeds_while_a_page_is_open_through_all_that_its_visitor_does(
    tmp_path, tmp_path_factory, monkeypatch
):
    monkeypatch.setattr(visit, "LINGER_S", 0.5)
    monkeypatch.setattr(realtime, "FEWEST", 50)
    monkeypatch.setattr(newest, "MARGIN_NS", SECOND)
    config, said = small_plums(tmp_path), []
    other = (tmp_path / "recipe.toml").read_text().replace("green-plums", "other")
    (tmp_path / "recipes").mkdir()
    other = other.replace('file = "', 'file = "../').replace("below = 6.0", "below = 7.0")
    (tmp_path / "recipes/recipe.toml").write_text(other)
    visiting = visit.Visit(prepare(config, items=3), False, said.append)
    run = realtime.RealtimeRun(visiting.scenario, state := tmp_path_factory.mktemp("s"), visiting)
    world = run.world

    def feed(count):
        wanted = world.feeder.fed + count
        wait(lambda: sorting.done() or world.feeder.fed >= wanted, 60)

    world.feeder.switched_on = False
    with ThreadPoolExecutor(1) as pool, contextlib.ExitStack() as stack:
        sorting = pool.submit(run.run)
        stack.callback(lambda: sys.exception() and visiting.end())
        address = wait(lambda: re.search(ADDRESS, "".join(said)), 60)[0]
        with viewer(address), client(address) as http:
            wait(lambda: "A page is open" in said[-1])
            world.feeder.switched_on = True
            feed(40)
            post(http, "/mode", wish="stop")
            wait(lambda: run._held)
            monkeypatch.setattr(realtime, "GIVE_UP_NS", 2 * SECOND)
            world._give_up_ns = 0
            assert post(http, "/references", shade="white")["taken"] == ["nir"]
            choose(http, "other")
            assert world.stuck and not sorting.done()
            world._give_up_ns = 60 * SECOND
            post(http, "/mode", wish="start")
            feed(10)
            batch = post(http, "/teaching/batch/start", label="rot")["changed"]["id"]
            feed(20)
            post(http, "/lot/end", batch="teach")
            post(http, "/mode", wish="bypass")
            feed(12)
            post(http, "/mode", wish="clean")
        report = sound(sorting.result(60))
    assert report["unjudged"] + report["fed"] == world.feeder.fed
    with reading(state / "journal.sqlite") as database:
        taught = [row.record.outputs for row in select(database, "WHERE lot = ?", (batch,))]
    assert {each["defects"].label for each in taught[3:] if "defects" in each} == {"rot"}
    assert report["as_decided"] and report["reasons"]["bypass"] and not report["gave_up"]


def test_ctrl_c_ends_a_stopped_bench_with_its_report(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]  # the real screen's, which a simulation must leave to it
        free.close()
        config = edited(tmp_path, "tailings", [("[bench]", f"[screen]\nport = {port}\n[bench]")])
        with started("simulate", config, "--screen") as (process, address), client(address) as http:
            assert f":{port}/" not in address
            for wish in "start", "bypass":
                wait(lambda: http.get("/status").is_success)
                post(http, "/mode", wish=wish)
                wanted = "normal watch losing-coal" if wish == "start" else "end"
                wait(lambda names=wanted: {*names.split()} & {*http.get("/status").json()["exits"]})
            post(http, "/mode", wish="stop")
            os.killpg(process.pid, signal.SIGINT)
            report = sound(json.loads(process.communicate(timeout=60)[0]))
    assert report["as_decided"] and report["reasons"]["bypass"] and not report["gave_up"]


def test_demo_keeps_to_its_users_offers_two_recipes_and_leaves_no_process_if_killed(
    tmp_path_factory,
):
    state = tmp_path_factory.mktemp("s")
    add = [sys.executable, "-m", "sorter", "user", "add", "operator-1", "--right", "operate"]
    subprocess.run([*add, "--state", state], input="a long password\n", text=True, check=True)
    with started("demo", "coal", "--seconds", 600, "--state", state) as (process, address):
        with client(address) as http:
            wait(lambda: http.get("/status").json().get("mode") == "sorting", 60)
            assert http.post("/mode", json={"wish": "stop"}).status_code == 401
            assert "coal-and-gangue-reversed" in http.get("/recipes").text
            folder = Path(http.get("/status").json()["station_file"]).parent
        family = psutil.Process(process.pid).children(recursive=True)
    assert len(family) > 4
    wait(lambda: all(map(has_ended, family)))
    shutil.rmtree(folder)


def has_ended(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def test_screen_needs_real_time():
    done = sorter("simulate", "coal", "--screen")
    assert (done.returncode, "--screen needs --realtime" in done.stderr) == (2, True)
