"""Examines the recipe, the models and the latency budget."""

from collections.abc import Iterator

from sorter.commissioning.findings import Finding
from sorter.commissioning.site import Site
from sorter.core.errors import BadInputError
from sorter.daemon.setup import Setup, load
from sorter.daemon.survey import survey

BUDGET = "budget"
MEND = "mend that, then run `sorter check`"
SMALLER = "train smaller models with `sorter train --budget-ms`, or lower items.rate_per_s"

Ranges = dict[tuple[str, str], tuple[float, float]]  # by station and device


def recipe_findings(site: Site, ranges_nm: Ranges) -> Iterator[Finding]:
    """`ranges_nm` are those that the devices were found to have."""
    try:
        setup = load(str(site.path))
    except BadInputError as error:
        for each in error.mistakes:
            subject = "station file" if each.startswith(f"{site.path}: ") else "recipe"
            yield Finding(subject, "failed", each, MEND)
        return
    yield from _models(setup, ranges_nm)
    capacity, rate = 1000 / (sum(setup.bare_ms.values()) or 1e-9), setup.station.items.rate_per_s
    if slow := capacity < rate and not setup.station.bench:
        text = f"the models are too slow: they carry {capacity:.3g} items/s here, of {rate:g}"
        yield Finding(BUDGET, "failed", text, SMALLER)
    try:
        report = survey(setup)
    except BadInputError as error:
        hints = [each for each in error.mistakes if each.endswith("items/s") and " = " not in each]
        remedy = "; ".join([MEND, *(each.rpartition(": ")[2] for each in hints)])
        yield from (Finding(BUDGET, "failed", m, remedy) for m in error.mistakes if m not in hints)
        return
    for warning in report["warnings"][slow:]:
        yield Finding(BUDGET, "warning", warning)
    for name, station in report.get("stations", {}).items():
        text = f"{name} has {station['spare_ms']:.0f} of its {station['available_ms']:.0f} ms spare"
        yield Finding(BUDGET, "ok", text)


def _models(setup: Setup, ranges_nm: Ranges) -> Iterator[Finding]:
    for use in (use for use in setup.plan.models if use.output == use.name):
        faults = [
            f"{name} {why}"
            for (station, name), range_nm in ranges_nm.items()
            if station in use.stations and (why := setup.models[use.name].uncovered(*range_nm))
        ]
        for fault in faults:
            yield Finding(use.name, "failed", fault, "train the model on this device's spectra")
        if not faults:
            yield Finding(use.name, "ok", f"the model takes {setup.bare_ms[use.name]:.2f} ms")
