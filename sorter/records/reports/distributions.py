"""Sizes and values as histograms and percentiles, and the rate of items over time."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import timedelta
from functools import reduce
from itertools import accumulate, count, pairwise
from operator import add
from statistics import median
from typing import Any

from sorter.core.units import MINUTE_NS
from sorter.records.entries import Identity
from sorter.records.reports.counts import Counts
from sorter.records.reports.local_time import iso, local
from sorter.records.reports.timeline import Span
from sorter.records.spread import PER_UNIT, Spread
from sorter.records.summary import Quantity, Summary

PERCENTILES = 5, 25, 50, 75, 95
MOST_BARS, MOST_STEPS = 24, 120
_TAILS = 0.002  # may share a bar at each end, so that a few wild values do not flatten the rest
_STEPS_MIN = 1, 2, 5, 10, 15, 30, 60, 120, 240, 360, 720


def named(quantity: Quantity, models: Mapping[str, Identity]) -> tuple[str, str, str]:
    """Its key, its name for people, and its unit."""
    source, digest, part = quantity
    if not digest:
        size, _, unit = part.partition("_")
        key = f"{source}.{part}" if source else part
        return key, f"{size} by {source or 'the eye'}", unit.replace("2", "²")
    if part:
        return f"{source}.{part}_percent", f"{source}: share of {part}", "%"
    card = models[digest].card if digest in models else {}
    target = card.get("target", source)
    return source, source if target == source else f"{source}: {target}", card.get("unit", "")


def distributions(
    summary: Summary, models: Mapping[str, Identity], counts: Counts
) -> list[dict[str, Any]]:
    """A model and its successor share one, if they give the same thing in the same unit."""
    alike: dict[tuple[str, str, str], Spread] = {}
    for quantity, spread in sorted(summary.spreads.items(), key=lambda e: (not e[0][1], e[0])):
        alike.setdefault(named(quantity, models), Spread()).merge(spread)
    return [
        {"quantity": key, "name": name, "unit": unit} | _described(spread, counts)
        for (key, name, unit), spread in alike.items()
    ]


def _described(spread: Spread, counts: Counts) -> dict[str, Any]:
    whole, numbers = reduce(add, spread.exits.values()), sorted(spread.bins)
    reached = list(accumulate(spread.bins[number] for number in numbers))

    def bin_at(share: float) -> int:
        return bisect_left(reached, share * whole.count)

    def percentile(percent: int) -> float:
        index = bin_at(percent / 100)
        beyond = (reached[index] - percent * whole.count / 100) / spread.bins[numbers[index]]
        value = (numbers[index] * spread.width + (1 - beyond) * (spread.width - 1)) / PER_UNIT
        return round(min(max(value, whole.least), whole.most), 6)

    low, high = (numbers[bin_at(share)] * spread.width for share in (_TAILS, 1 - _TAILS))
    if (numbers[-1] - numbers[0]) * spread.width <= 2 * (high - low):
        low, high = numbers[0] * spread.width, numbers[-1] * spread.width
    return {
        "items": whole.count,
        "mean": whole.mean,
        "sd": whole.sd,
        "min": whole.least,
        **{f"p{percent}": percentile(percent) for percent in PERCENTILES},
        "max": whole.most,
        "resolution": spread.width / PER_UNIT,
        "exits": [
            {"exit": name, "items": own.count, "mean": own.mean, "sd": own.sd}
            | {"min": own.least, "max": own.most}
            for name in counts.in_order(spread.exits)
            for own in [spread.exits[name]]
        ],
        "histogram": _bars(spread, low, high, whole.count),
    }


def _bars(spread: Spread, low: int, high: int, items: int) -> list[dict[str, Any]]:
    """Each holds its `from` and not its `to`. A bar of the tails has only one of the two."""
    most = min(max(2 * math.isqrt(items), 8), MOST_BARS)
    # An eye or a camera measures in steps, and narrower bars than those would make a comb.
    apart = [after - before for before, after in pairwise(sorted(spread.bins))]
    grain = median(apart) * spread.width if items >= 2 * len(spread.bins) > 8 else 0
    least = max((high - low or abs(low) or PER_UNIT) / most, grain)
    steps = (spread.width * times * 10**power for power in count() for times in (1, 2, 5))
    step = next(each for each in steps if each >= least)
    if step < 5 * grain:  # or some bars would hold one step more than others
        step = round(math.ceil(least / grain) * grain)
    first, last, bars = low // step, high // step, Counter[int]()
    for number, held in spread.bins.items():
        bars[min(max(number * spread.width // step, first - 1), last + 1)] += held
    return [
        {
            "from": bar * step / PER_UNIT if bar >= first else None,
            "to": (bar + 1) * step / PER_UNIT if bar <= last else None,
            "items": bars[bar],
        }
        for bar in range(first - 1, last + 2)
        if bars[bar] or first <= bar <= last
    ]


def rate(summary: Summary, spans: list[Span], sorting_s: float) -> dict[str, Any]:
    minutes, items = summary.minutes, summary.minutes.total()
    found: dict[str, Any] = {
        "per_min_while_sorting": 60 * items / sorting_s if sorting_s else None,
        "busiest_minute": max(minutes.values(), default=0),
    }
    if not items:
        return found | {"step_min": 1, "steps": []}
    ends = [min(minutes), max(minutes)]
    ends += [edge // MINUTE_NS for start, end in spans for edge in (start, end - 1)]
    step = next(each for each in _steps() if max(ends) - min(ends) < each * MOST_STEPS)
    offset = local(min(ends) * MINUTE_NS).astimezone().utcoffset() or timedelta()
    first = min(ends) - (min(ends) + offset // timedelta(minutes=1)) % min(step, 24 * 60)
    held = [[0, 0] for _ in range(first, max(ends) + 1, step)]
    for column, counted in enumerate((minutes, summary.reject_minutes)):
        for minute, number in counted.items():
            held[(minute - first) // step][column] += number
    steps = [
        {"from": iso((first + index * step) * MINUTE_NS), "items": all_, "rejects": rejects}
        | {"per_min": all_ / step}
        for index, (all_, rejects) in enumerate(held)
    ]
    return found | {"step_min": step, "steps": steps}


def _steps() -> Iterator[int]:
    yield from _STEPS_MIN
    yield from (24 * 60 * days for days in count(1))
