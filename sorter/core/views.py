"""Several views of one item by one camera, each from its own stretch of the item's passage."""

from msgspec.structs import replace

from sorter.core.line import Line, Station
from sorter.core.rules import Plan

MAX_VIEWS = 8


def numbered(name: str, index: int) -> str:
    """The name of a station's view, or of a model's output for one; the first is not marked."""
    return f"{name}#{index + 1}" if index else name


def station_of(view: str) -> str:
    return view.partition("#")[0]


def views_of(line: Line, plan: Plan) -> dict[str, Station]:
    """To the core, each view is a station of its own."""
    return {
        numbered(station.name, index): replace(
            station, name=numbered(station.name, index), view=(index, count)
        )
        for station in line.stations
        if (count := plan.views.get(station.name, 0))
        for index in range(count)
    }
