"""What an integrator does at a simulated line, and sees there. No I/O."""

import math
from collections.abc import Callable

from sorter.core.errors import BadInputError
from sorter.core.signals import Signal
from sorter.core.units import MS
from sorter.simulator.feeder import Body
from sorter.simulator.world import World

MOST_PIECES = 1000  # that may wait to be laid in a lane
OVERSPEED = 1.5
HELP = """\
speed M_S            set the belt's drive
feed [COUNT [MM]]    lay test pieces on the belt, with irregular gaps; MM is their length
card [COUNT [MM]]    the same, with grey cards
lane NUMBER          choose the lane for those
feeder on|off        while on, it feeds whenever the PLC permits
white                hold the white tile under the spectrometers and line cameras
dark                 cover them
clear                take the tile and the cover away
help
quit"""


class Hands:
    def __init__(self, world: World) -> None:
        self._world, self._lane = world, 0
        self._sights: list[str] = []
        self._awaited: float | None = None  # a speed that the belt has yet to reach
        world.motion.hold(world.station.belt.speed_m_s * 1000)
        world.air.heard = self._blast

    def act(self, now: int, text: str) -> str:
        """Do what one line says. Raises `BadInputError` if that is nothing that can be done."""
        match text.lower().split():
            case []:
                return ""
            case ["speed", value]:
                belt = self._world.station.belt
                bounds = belt.min_speed_m_s / 2, belt.max_speed_m_s * OVERSPEED
                self._awaited = 1000 * _number("speed", value, float, *bounds)
                self._world.motion.hold(self._awaited)
                return ""
            case ["feed" | "card" as kind, *values] if len(values) <= 2:
                self._world.feeder.cards = kind == "card"
                return self._feed(*values)
            case ["lane", value]:
                self._lane = int(_number("lane", value, int, 1, self._world.station.lanes)) - 1
                return f"test pieces go in lane {self._lane + 1}"
            case ["feeder", "on" | "off" as state]:
                self._world.feeder.switched_on = self._world.invited = state == "on"
                return f"the feeder is {state}"
            case ["white" | "dark" | "clear" as cover]:
                self._world.covers["tile"].append((now, cover == "white"))
                self._world.covers["shutter"].append((now, cover == "dark"))
                shown = {"white": "the white tile", "dark": "nothing", "clear": "the belt"}
                return f"the spectral stations see {shown[cover]}"
            case ["help"]:
                return HELP
        raise BadInputError(f"{text.strip()[:80]!r} cannot be done here; type `help`")

    def look(self) -> list[str]:
        """What has happened since the last look."""
        world = self._world
        for body in world.forget():
            if body.blown_by is None:
                clipped = world.line.exit_names[body.clipped_by or 0]
                fate = f"was clipped by {clipped}, and missed its bin"
                self._tell(body, fate if body.clipped_by else "rode to the belt end")
        if self._awaited and math.isclose(world.motion.speed(world.now), self._awaited):
            self._sights.append(f"the belt runs at {self._awaited / 1000:g} m/s")
            self._awaited = None
        sights, self._sights = self._sights, []
        return sights

    def _feed(self, count: str = "1", length: str | None = None) -> str:
        waiting = self._world.feeder.by_hand[self._lane]
        pieces = int(_number("feed COUNT", count, int, 1, MOST_PIECES))
        if len(waiting) + pieces > MOST_PIECES:
            raise BadInputError(f"feed: {len(waiting)} pieces wait already, of {MOST_PIECES}")
        longest_mm = 10 * self._world.station.items.max_length_mm
        waiting += [_number("feed MM", length, float, 0.1, longest_mm) if length else None] * pieces
        return ""

    def _blast(self, valve: Signal, on_ns: int, blown: list[Body]) -> None:
        name = self._world.line.exit_names[valve.exit]
        for body in blown:
            self._tell(body, f"went into {name}")
        if not blown:
            self._sights.append(
                f"jet {name}{self._where(valve.lane)} blew for {on_ns / MS:.0f} ms, taking nothing"
            )

    def _tell(self, body: Body, fate: str) -> None:
        self._sights.append(f"piece {body.number + 1}{self._where(body.lane)} {fate}")

    def _where(self, lane: int) -> str:
        return f" in lane {lane + 1}" * (self._world.station.lanes > 1)


def _number(name: str, text: str, kind: Callable[[str], float], low: float, high: float) -> float:
    try:
        if low <= (value := kind(text)) <= high:
            return value
    except ValueError:
        pass
    whole = "whole " * (kind is int)
    raise BadInputError(f"{name} = {text[:40]!r}: must be a {whole}number from {low:g} to {high:g}")
