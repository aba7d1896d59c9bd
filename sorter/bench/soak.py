"""Whether a line stays as it began, over a long run with its records, its screen and MQTT on."""

import math
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

from sorter.bench import flatness
from sorter.bench.panels import SIZES
from sorter.bench.scene import Say, Scene, brokered, play, require_tools
from sorter.bench.soak_trial import Soak
from sorter.core.errors import BadInputError, mistake
from sorter.simulator.judged_apart import JudgedApart
from sorter.simulator.referee import COUNTS
from sorter.simulator.report import Report
from sorter.simulator.scenario import prepare
from sorter.simulator.visit import ENDLESS

ONE_LANE_MB = 400
FEWEST_ITEMS, SHORTEST_PERIOD_S = 10, 0.5  # of a period
MOST_MINUTES = 7 * 24 * 60


def measure(
    config: str,
    rate: float | None,
    minutes: float,
    data: Sequence[Path],
    models: Sequence[Path],
    say: Say,
    period_ended: Callable[[Report], None],
    sampled: Callable[[Report], None],
) -> Report:
    """`sampled` is given all of the report that does not wait for the referee."""
    require_tools("soak")
    scenario = prepare(config, items=ENDLESS, rate=rate, data=data, models=models, say=say)
    station = scenario.setup.station
    period_s = max(FEWEST_ITEMS / station.items.rate_per_s, SHORTEST_PERIOD_S)
    if not (least := math.ceil(flatness.PERIODS * period_s / 6) / 10) <= minutes <= MOST_MINUTES:
        allowed = f"must be {least:g} to {MOST_MINUTES}, so that each period has items to time"
        raise BadInputError(mistake("bench soak", "--minutes", minutes, allowed))
    about = {"line": station.name, "rate_per_s": station.items.rate_per_s, "minutes": minutes}

    def trial(scene: Scene) -> Report:
        soak = Soak(scene, lambda period: period_ended(period | {"judged": run.judged}))
        found = soak.carry_out(60 * minutes)
        sampled(figures := about | found | judged(found, station.lanes))
        return figures

    with (
        brokered(scenario) as (wired, broker, state),
        closing(JudgedApart(wired, state)) as run,
    ):
        figures, refereed = play(run, broker, SIZES[:1], trial, say)
    keys = "fed", *COUNTS, "phantom_records", "clean", "reasons", "examples"
    figures["sorting"] = {key: refereed[key] for key in keys} | {"met": refereed["clean"]}
    parts = [part for part in figures.values() if isinstance(part, dict)]
    return figures | {"met": all(part.get("met", True) for part in parts)}


def judged(found: Report, lanes: int) -> dict[str, Report]:
    """Each part of a soak's findings, with whether it met its target."""
    periods = found["periods"]
    memory, most_mb = _series(periods, "memory_mb"), max(p["summed_pss_mb"] for p in periods)
    target_mb = ONE_LANE_MB if lanes == 1 else None
    return {
        "size": {
            "most_mb": most_mb,
            "target": target_mb,
            "met": lanes > 1 or most_mb < ONE_LANE_MB,
        },
        "memory": _flat(memory, flatness.memory_is_flat)
        | {"climb": {name: flatness.climb(mb) for name, mb in memory.items()}},
        "descriptors": _flat(_series(periods, "descriptors"), flatness.count_is_flat),
        "threads": _flat(_series(periods, "threads"), flatness.count_is_flat),
        "latency": _latency(periods),
        "restarts": {"of": found["restarted"], "met": not found["restarted"]},
        "screen": {"met": all(period["watched"] for period in periods)},
    }


def _series(periods: list[Report], key: str) -> dict[str, list[float]]:
    """By process. One that ended is left out, as it counts among the restarts."""
    lasting = [name for name in periods[0][key] if all(name in p[key] for p in periods)]
    return {name: [period[key][name] for period in periods] for name in lasting}


def _flat(series: dict[str, list[float]], is_flat: Callable[[list[float]], bool]) -> Report:
    rising = [name for name, values in series.items() if not is_flat(values)]
    grown = {name: flatness.growth(values) for name, values in series.items()}
    return {"growth": grown, "rising": rising, "met": not rising}


def _latency(periods: list[Report]) -> Report:
    """A station with no reading for a whole period is a miss."""
    ends, rising, silent = {}, [], []
    for station in periods[0]["latency_ms"]:
        marks = [period["latency_ms"][station] for period in periods]
        silent += [station] * (not all(each["max"] for each in marks[flatness.WARMING :]))
        for mark in flatness.DRIFTS:
            values, name = [each[mark] for each in marks], f"{station} {mark}"
            ends[name] = flatness.latency_ends(values)
            rising += [name] * (not flatness.latency_is_flat(values, mark))
    met = not (rising or silent)
    return {"early_and_late_ms": ends, "rising": rising, "silent": silent, "met": met}
