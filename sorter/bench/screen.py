"""Whether panels and a broker, sound or not, can hurt a line; and how well the page keeps up."""

from collections.abc import Callable

from sorter.bench.panels import NICE, SIZES
from sorter.bench.records import sorting_of
from sorter.bench.scene import Say, brokered, play, require_tools, with_tables
from sorter.bench.screen_trial import STEPS, Trial
from sorter.bench.usage import growth
from sorter.simulator.realtime import RealtimeRun
from sorter.simulator.report import Report
from sorter.simulator.scenario import Scenario, prepare
from sorter.simulator.visit import ENDLESS

DRAWN_MS, BETWEEN_FRAMES_MS, LOST_MS, GROWTH_MB = 250, 100, 2000, 5.0  # the targets


def measure(config: str, rate: float | None, seconds: int, say: Say) -> Report:
    require_tools("screen")
    scenario = _with_level_switch(prepare(config, items=ENDLESS, rate=rate))
    with brokered(scenario) as (wired, broker, state):
        broker.close()
        say(f"Three browsers stand in for panels, on this PC, at nice {NICE}.")
        found, report = play(
            RealtimeRun(wired, state), broker, SIZES,
            lambda scene: Trial(scene, seconds / STEPS, say).carry_out(), say,
        )  # fmt: skip
    counts = sorting_of(report) | {"examples": report["examples"]}
    counts["met"] = report["clean"] and not counts["missed_deadlines"]
    parts = {"sorting": counts, **judged(found)}
    about = {key: report[key] for key in ("line", "items_per_s", "bare_model_ms")}
    about |= {"seconds": seconds, "browsers_nice": NICE, "share_of_a_core": found["cpu"]}
    return {**about, **parts, "met": all(part["met"] for part in parts.values())}


def _with_level_switch(scenario: Scenario) -> Scenario:
    """By which to raise an alarm."""
    station = scenario.setup.station
    switches = station.plant.bin_switches or [station.exits[0].name]
    return with_tables(scenario, plant=station.plant.model_copy(update={"bin_switches": switches}))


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
