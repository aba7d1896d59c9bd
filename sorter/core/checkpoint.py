"""The core's whole state as data, from which a replay can start in the middle of a run.

Each field is named after the attribute that it holds. Traces store this, so a change here is a
change of their format. A renewal of references is a running script, so none is taken during one.
"""

from collections import Counter, deque
from collections.abc import Callable
from dataclasses import fields
from typing import Any, TypeVar, get_args

import msgspec
from msgspec import Struct

from sorter.core import events
from sorter.core.agenda import Agenda
from sorter.core.alarms import Alarm
from sorter.core.commands import SetOutputs, Shade
from sorter.core.controller import Controller
from sorter.core.item import Item
from sorter.core.line import Line, Station
from sorter.core.modes import Mode, Situation
from sorter.core.readings import Reading
from sorter.core.reasons import Reason
from sorter.core.reject_share import Excess
from sorter.core.rules import Plan
from sorter.core.views import views_of

S = TypeVar("S", bound=Struct)
_LINKS = "plan", "views", "before", "after"
_FACTS = [field.name for field in fields(Item) if field.name not in _LINKS]


class _Controller(Struct):
    lot: int
    last_item: int
    _flags: int
    _dropped: int
    _boot: int | None
    _earlier: events.Resumed | None
    _heard_ns: int | None
    _gap: Reason | None


class _Health(Struct):
    situation: Situation
    mode: Mode
    alarms: dict[tuple[Alarm, str], str]
    down: set[str]
    referenced: set[str]
    cover: Shade | None
    _devices: set[str]
    _awaited: set[str]
    _optional: set[str]
    _covered: tuple[int, int]
    _misses: dict[str, int]
    _expiries: dict[tuple[Alarm, str], int]
    _outputs: SetOutputs


class _Bins(Struct):
    full: tuple[int, ...]
    _seen_ns: dict[int, int]


class _Judge(Struct):
    _jobs: int
    _gauges: dict[str, events.Gauged]


class _Tracker(Struct):
    recorded: set[tuple[int, int]]
    _first_mm: float | None
    _heard_mm: float
    _unsteady: bool


class _Belt(Struct):
    speed: float
    sampled_ns: int
    at_mm: float
    top_mm: float
    _times: list[int]
    _places: list[float]
    _tops: list[float]


class _Beltless(Struct):
    _triggers: dict[int, events.Triggered]


class _Renewal(Struct):
    states: dict[str, events.ReferenceState]
    refused: dict[str, str]
    _asked: bool
    _retry_ns: int
    _failures: int


class _Stall(Struct):
    _mark: tuple[int, float] | None
    _slow_ns: int | None


class _Streaks(Struct):
    _runs: dict[int, int]


class _Rejects(Struct):
    _usual: float
    _seen: int
    _above: Excess
    _below: Excess
    _lot: int


class _Trust(Struct):
    trusted: bool
    _recent: list[bool]


class _Item(Struct, array_like=True):
    plan: int
    before: int | None
    after: int | None
    facts: dict[str, Any]


class _Work(Struct, array_like=True):
    at: int | float
    item: int
    view: str | None = None
    reading: Reading | None = None


class _Checkpoint(Struct):
    plans: list[Plan]  # the first is the one in force
    parts: tuple[
        _Controller, _Health, _Bins, _Judge, _Tracker, _Belt, _Beltless, _Renewal,
        _Stall, _Streaks, _Rejects,
    ]  # fmt: skip
    trusts: list[dict[str, _Trust]]
    items: dict[int, _Item]  # with those already recorded that something still points at
    on_belt: list[int]
    beltless: list[int]
    awaited: list[int]  # the beltless ones that a PLC waits for
    lanes: list[tuple[int | None, events.Tag | None]]  # the last item, and the next tag
    agendas: list[list[_Work]]


_PARTS = get_args(_Checkpoint.__annotations__["parts"])
_encode = msgspec.msgpack.Encoder(enc_hook=list).encode  # the hook is for a deque


def can_checkpoint(core: Controller) -> bool:
    return not core.renewal.busy


def checkpoint(core: Controller) -> bytes:
    assert can_checkpoint(core)
    plans, items, waiting = {id(core.plan): core.plan}, dict[int, _Item](), list[Item]()

    def name(item: Item) -> int:
        waiting.append(item)
        return item.number

    def work(at: float, what: Any) -> _Work:
        if isinstance(what, Item):
            return _Work(at, name(what))
        return _Work(at, name(what[0]), what[1].name, *what[2:])

    tracker, beltless = core.tracker, core._beltless
    places: tuple[Any, ...] = (
        [*map(name, tracker.items.values())],
        [*map(name, beltless.items.values())],
        [*map(name, beltless._tagged.values())],
        [(lane.last and name(lane.last), lane.next_tag) for lane in tracker._lanes],
        [[work(*each) for each in agenda.in_order()] for agenda in _agendas(core)],
    )
    while waiting:
        if (item := waiting.pop()).number not in items:
            plans.setdefault(id(item.plan), item.plan)
            before, after = (name(each) if each else None for each in (item.before, item.after))
            facts = {key: getattr(item, key) for key in _FACTS}
            items[item.number] = _Item([*plans].index(id(item.plan)), before, after, facts)
    parts: Any = tuple(map(_taken, _PARTS, _owners(core)))
    trusts = [{k: _taken(_Trust, v) for k, v in each.items()} for each in _trusts(core)]
    return _encode(_Checkpoint([*plans.values()], parts, trusts, items, *places))


def restore(line: Line, content: bytes) -> Controller:
    """Raises `ValueError` or `LookupError` if it is no checkpoint of this line."""
    saved = msgspec.msgpack.decode(content, type=_Checkpoint)
    core = Controller(line, saved.plans[0])
    for part, owner in zip(saved.parts, _owners(core), strict=True):
        _put(part, owner)
    for trusts, owners in zip(saved.trusts, _trusts(core), strict=True):
        for device, trust in trusts.items():
            _put(trust, owners[device])
    views = [views_of(line, plan) for plan in saved.plans]
    items = {n: _item(each, saved.plans, views) for n, each in saved.items.items()}
    named: Callable[[int | None], Item | None] = lambda n: None if n is None else items[n]  # noqa: E731
    for number, each in saved.items.items():
        items[number].before, items[number].after = named(each.before), named(each.after)
    tracker, beltless = core.tracker, core._beltless
    for item in map(items.__getitem__, saved.on_belt):
        tracker.items[item.number] = tracker._lanes[item.lane].by_tag[item.tag] = item
    beltless.items.update({n: items[n] for n in saved.beltless})
    beltless._tagged.update({(items[n].lane, items[n].tag): items[n] for n in saved.awaited})
    for lane, (last, next_tag) in zip(tracker._lanes, saved.lanes, strict=True):
        lane.last, lane.next_tag = named(last), next_tag
    for agenda, works in zip(_agendas(core), saved.agendas, strict=True):
        for work in works:
            item = items[work.item]
            parts = item, item.views[work.view] if work.view else None, work.reading
            agenda.add(work.at, tuple(filter(None, parts)) if work.view else item)
    return core


def _item(saved: _Item, plans: list[Plan], views: list[dict[str, Station]]) -> Item:
    links = {"plan": plans[saved.plan], "views": {}}
    item = msgspec.convert(saved.facts | links, Item)
    item.plan, item.views = plans[saved.plan], views[saved.plan]
    return item


def _owners(core: Controller) -> tuple[object, ...]:
    tracker, beltless = core.tracker, core._beltless
    return (
        core, core.health, core.bins, core.judge, tracker, tracker.belt, beltless, core.renewal,
        core._stall, core._streaks, core._rejects,
    )  # fmt: skip


def _trusts(core: Controller) -> list[dict[str, Any]]:
    return [core.tracker.watch._trust, core._beltless._trust]


def _agendas(core: Controller) -> list[Agenda[Any]]:
    tracker, watch, beltless = core.tracker, core.tracker.watch, core._beltless
    return [
        tracker._deadlines, tracker._followers, tracker._overdue,
        watch._coming, watch._missed, watch._silent, watch._unchecked,
        beltless._deadlines, beltless._silent,
    ]  # fmt: skip


def _taken(kind: type[S], owner: object) -> S:
    return kind(*(getattr(owner, name) for name in kind.__struct_fields__))


def _put(saved: Struct, owner: object) -> None:
    for name in saved.__struct_fields__:
        now, value = getattr(owner, name), getattr(saved, name)
        if isinstance(now, deque):
            now.extend(value)
        else:
            setattr(owner, name, Counter(value) if isinstance(now, Counter) else value)
