"""A journal written by hand, with times in minutes from 06:00 UTC on a day in March."""

import sqlite3
from contextlib import contextmanager

from msgspec.structs import replace

from sorter.core.outputs import Output
from sorter.core.record import AlarmRecord, ItemRecord, ModeRecord, Result
from sorter.core.rules import Grade, ModelUse, Plan, Rule
from sorter.records.entries import Identity, Lot, Numbered, Product, Run, RunEnded
from sorter.records.journal import Journal
from sorter.records.reports.report import report_of
from sorter.records.reports.selection import selected
from sorter.records.schema import FILE_NAME, reading

SHIFTS = {"early": "06:00", "late": "14:00", "night": "22:00"}
ITEM = ItemRecord(
    now=0, item=0, lane=1, tag=1, boot=1, seen_ns=0, length_mm=30.0, recipe="r1",
    models={"looks": "l1", "sugar": "s1"}, readings={}, grade="good", rule="looks", ordered="bin",
    outputs={"looks": Output("sound", 0.9), "sugar": Output(value=8.0)}, result=Result.FIRED,
    exit="bin", reason=None, latency_ms={}, link_wait_ms={},
)  # fmt: skip
REJECT = {"grade": "bad", "reject": True, "ordered": "waste", "exit": "waste"}


def at(minutes):
    return 1_773_468_000 * 10**9 + round(minutes * 60e9)  # 2026-03-14


def product(recipe="r1", looks="l1", name="fruit", classes=("sound", "rot"), unit="%"):
    cards = {
        "looks": (looks, {"target": "label", "classes": list(classes)}),
        "sugar": ("s1", {"target": "brix", "unit": unit}),
    }
    sugar = Rule(
        name="sugar", model="sugar", edges=(4.0, 9.0), edge_goes_up=(True, False), bands=(1, 0, 1)
    )
    plan = Plan(
        name=name, digest=recipe, grades=(Grade("good", 1), Grade("bad", 2)), rejects=("bad",),
        rules=(Rule(name="looks", model="looks", classes={"sound": 0}, min_confidence=0.6), sugar),
        models=tuple(
            ModelUse(name=key, output=key, digest=digest, stations=("eye",), views=("eye",))
            for key, (digest, _) in cards.items()
        ),
        views={"eye": 1},
    )  # fmt: skip
    models = {
        key: Identity(
            file=f"{key}.onnx", digest=digest, card=card, described={}, flags_unknown=True,
            gives_confidence=True,
        )
        for key, (digest, card) in cards.items()
    }  # fmt: skip
    return Product(id=recipe + looks, plan=plan, recipe="", models=models)


class Ledger:
    def __init__(self, folder):
        self.folder, self.path = folder, folder / FILE_NAME
        self.journal = Journal(self.path)
        self.journal.database.execute("PRAGMA synchronous = OFF")
        self.run = self.number = self.last_item = 0

    def add(self, minutes, *records):
        first, self.number = self.number + 1, self.number + len(records)
        entries = [Numbered(self.run, n, at(minutes), r) for n, r in enumerate(records, first)]
        self.journal.append(entries)

    def start(self, minutes, mode="sorting", exits=("end", "bin", "waste"), **options):
        self.run, self.number = at(minutes), 0
        options = {"shifts": SHIFTS, "failsafe": "end"} | options
        self.add(
            minutes, Run(version="0", name="one", station="", exits=exits, **options), product()
        )
        if mode:
            self.mode(minutes, mode)

    def stop(self, minutes):
        self.add(minutes, RunEnded())

    def mode(self, minutes, mode):
        self.add(minutes, ModeRecord(at(minutes), mode))

    def alarm(self, minutes, alarm, active, mode=None, subject="", detail=""):
        self.add(minutes, AlarmRecord(at(minutes), alarm, subject, active, detail))
        if mode:
            self.mode(minutes, mode)

    def items(self, minutes, count=1, **changes):
        times = {"now": at(minutes), "seen_ns": at(minutes) - 2 * 10**9}
        first, self.last_item = self.last_item + 1, self.last_item + count
        numbers = range(first, first + count)
        self.add(minutes, *(replace(ITEM, item=n, **times, **changes) for n in numbers))
        return first

    def lot(self, number, name, start, end=None, **options):
        ended_ns = None if end is None else at(end)
        lot = Lot(id=number, name=name, started_ns=at(start), ended_ns=ended_ns, **options)
        self.journal.note([lot])

    def selection(self, now=10_000, **chosen):
        with reading(self.path) as database:
            return selected(database, now_ns=at(now), **chosen)

    def report(self, now=10_000, **chosen):
        with reading(self.path) as database:
            return report_of(database, self.selection(now, **chosen), at(now))


@contextmanager
def counting_steps(database: sqlite3.Connection):
    """SQLite's own measure of work, in hundreds, which no busy machine changes."""
    steps = []
    database.set_progress_handler(lambda: steps.append(1), 100)
    yield steps
    database.set_progress_handler(None, 0)


def by(rows, key, value="items"):
    return {row[key]: row[value] for row in rows}
