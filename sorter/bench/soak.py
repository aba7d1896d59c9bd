"""Whether a line stays as it began, over a long run with its records, its screen and MQTT on."""

import math
from collections.abc import Callable
from contextlib import closing

from sorter.bench import flatness
from sorter.bench.panels import SIZES
from sorter.bench.scene import Say, Scene, brokered, play, require_tools
from sorter.bench.soak_trial import Soak
from sorter.core.errors import BadInputError, mistake
from sorter.simulator.judged_apart import JudgedApart
from sorter.simulator.referee import COUNTS
from sorter.simulator.report import Report
from sorter.simulator.scenario import Scenario

ONE_LANE_MB = 400
FEWEST_ITEMS = 10  # in a period
LEAST_WATCHED = 0.5  # of a period: the browser gives way to the line, and may be cut off at times


def measure(
    scenario: Scenario,
    seconds: int,
    say: Say,
    period_ended: Callable[[Report], None],
    sampled: Callable[[Report], None],
) -> Report:
    """`sampled` is given all of the report that does not wait for the referee."""
    require_tools("soak")
    station, models = scenario.setup.station, scenario.setup.models
    if seconds < (least := math.ceil(flatness.PERIODS * FEWEST_ITEMS / station.items.rate_per_s)):
        allowed = f"must be at least {least} at this rate, so that each period has items to time"
        raise BadInputError(mistake("bench soak", "--seconds", seconds, allowed))
    about = {"line": station.name, "rate_per_s": station.items.rate_per_s, "seconds": seconds}
    about["bare_model_ms"] = {name: round(model.bare_ms(300), 3) for name, model in models.items()}

    def trial(scene: Scene) -> Report:
        soak = Soak(scene, lambda period: period_ended(period | {"judged": run.judged}))
        found = soak.carry_out(seconds)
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
    memory, alone_mb = _series(periods, "memory_mb"), found["alone_mb"]
    watched = min(period["watched"] for period in periods)
    return {
        "size": {
            "alone_mb": alone_mb,
            "most_pss_mb": max(period["summed_pss_mb"] for period in periods),
            "target": ONE_LANE_MB if lanes == 1 else None,
            "met": lanes > 1 or alone_mb < ONE_LANE_MB,
        },
        "memory": _flat(memory, flatness.memory_is_flat)
        | {"climb": {name: flatness.climb(mb) for name, mb in memory.items()}},
        "descriptors": _flat(_series(periods, "descriptors"), flatness.count_is_flat),
        "threads": _flat(_series(periods, "threads"), flatness.count_is_flat),
        "latency": _latency(periods),
        "restarts": {"of": found["restarted"], "met": not found["restarted"]},
        "screen": {"least_watched": watched, "met": watched >= LEAST_WATCHED},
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
