"""Every route of the API, with the right that it needs."""

from collections.abc import Iterator
from typing import NamedTuple

from fastapi.routing import APIRoute

from sorter.screen.api import (
    alarms,
    devices,
    line,
    live,
    metrics,
    recipes,
    reports,
    review,
    session,
    teaching,
)
from sorter.screen.place import Needs
from sorter.screen.users import Right

PARTS = session, line, live, alarms, recipes, review, teaching, devices, reports, metrics
ROUTERS = [part.router for part in PARTS]


class Listed(NamedTuple):
    method: str
    path: str
    right: Right
    does: str


def listed() -> Iterator[Listed]:
    for route in (each for router in ROUTERS for each in router.routes):
        if isinstance(route, APIRoute):
            calls = (each.call for each in route.dependant.dependencies)
            right = next((call.right for call in calls if isinstance(call, Needs)), Right.NONE)
            for method in route.methods or ():
                yield Listed(method, route.path, right, route.description.partition("\n")[0])
