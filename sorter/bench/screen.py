"""Whether panels and a broker, sound or not, can hurt a line; and how well the page keeps up."""

import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from sorter.bench.broker import Broker
from sorter.bench.panels import NICE, chromium, panels
from sorter.bench.records import sorting_of
from sorter.bench.screen_trial import STEPS, Say, Trial
from sorter.bench.usage import growth
from sorter.config.mqtt import Mqtt
from sorter.config.screen import Screen
from sorter.core.errors import BadInputError
from sorter.simulator.mosquitto import HOST, mosquitto
from sorter.simulator.realtime import RealtimeRun
from sorter.simulator.report import Report
from sorter.simulator.scenario import Scenario, prepare
from sorter.simulator.stand import SHORT_PATHS
from sorter.simulator.visit import ENDLESS

DRAWN_MS, BETWEEN_FRAMES_MS, LOST_MS, GROWTH_MB = 250, 100, 2000, 5.0  # the targets


def measure(config: str, rate: float | None, seconds: int, say: Say) -> Report:
    _require_tools()
    scenario = prepare(config, items=ENDLESS, rate=rate)
    abandoned = threading.Event()

    def unless_abandoned(_: RealtimeRun) -> None:
        if abandoned.is_set():  # so that Ctrl-C waits for no referee
            raise CancelledError

    with (
        tempfile.TemporaryDirectory(prefix="sorter-", dir=SHORT_PATHS) as name,
        closing(Broker(Path(name))) as broker,
        ThreadPoolExecutor(1) as pool,
    ):
        broker.run()
        broker.events()
        broker.close()
        run = RealtimeRun(_wired(scenario, broker.port), Path(name, "state"))
        with panels() as browsers:
            say(f"Three browsers stand in for panels, on this PC, at nice {NICE}.")
            sorting = pool.submit(run.run, unless_abandoned)
            try:
                found = Trial(run, sorting, broker, browsers, say).carry_out(seconds / STEPS)
            except BaseException:
                abandoned.set()
                raise
            run.finish()
        say("The referee is judging.")
        report = sorting.result()
    counts = sorting_of(report) | {"examples": report["examples"]}
    counts["met"] = report["clean"] and not counts["missed_deadlines"]
    parts = {"sorting": counts, **judged(found)}
    about = {key: report[key] for key in ("line", "items_per_s", "bare_model_ms")}
    about |= {"seconds": seconds, "browsers_nice": NICE, "share_of_a_core": found["cpu"]}
    return {**about, **parts, "met": all(part["met"] for part in parts.values())}


def _require_tools() -> None:
    needed = {
        "playwright, to drive the browsers: pip install playwright": find_spec("playwright"),
        "Chromium: apt install chromium": chromium(),
        "mosquitto, as the broker: apt install mosquitto": mosquitto(),
    }
    if missing := [f"bench screen needs {what}" for what, found in needed.items() if not found]:
        raise BadInputError(*missing)


def _wired(scenario: Scenario, port: int) -> Scenario:
    """To our broker, and with a level switch by which to raise an alarm."""
    station = scenario.setup.station
    switches = station.plant.bin_switches or [station.exits[0].name]
    ours = {
        "mqtt": Mqtt(host=HOST, port=port, items=True, when_simulated=True),
        "plant": station.plant.model_copy(update={"bin_switches": switches}),
        "screen": Screen(),
    }
    return replace(scenario, setup=replace(scenario.setup, station=station.model_copy(update=ours)))


def judged(found: Report) -> dict[str, Report]:
    """Each part of a trial's findings, with its target and whether that was met."""
    pages, noticed, cut_off = found["pages"], found["noticed_ms"], found["cut_off"]

    def part(keys: tuple[str, ...], target: int, met: Callable[[Report], bool]) -> Report:
        figures = {name: {key: page[key] for key in keys} for name, page in pages.items()}
        return {"pages": figures, "target": target, "met": all(map(met, pages.values()))}

    def drawn(page: Report) -> bool:
        whole = page["items"] and not (page["never_drawn"] or page["lost_contact"])
        return bool(whole) and page["verdict_to_frame_ms"]["max"] <= DRAWN_MS

    def smooth(page: Report) -> bool:
        return bool(page["frames"]) and page["between_frames_ms"]["p99"] <= BETWEEN_FRAMES_MS

    return {
        "drawn": part(
            ("items", "never_drawn", "lost_contact", "verdict_to_frame_ms"), DRAWN_MS, drawn
        ),
        "smooth": part(
            ("frames", "between_frames_ms", "long_tasks", "longest_task_ms"),
            BETWEEN_FRAMES_MS,
            smooth,
        ),
        "stalled": {"cut_off_and_back": cut_off, "met": all(cut_off.values())},
        "memory": growth(found["memory"][0], found["memory"][1], GROWTH_MB),
        "broker": found["broker"],
        "lost_daemon": {
            "noticed_ms": noticed,
            "target": LOST_MS,
            "met": all(ms is not None and ms <= LOST_MS for ms in noticed.values()),
        },
    }
