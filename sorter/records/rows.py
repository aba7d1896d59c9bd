"""An item's record as a row. What people query has a column; the rest is packed, to halve it."""

import sqlite3
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import astuple

from sorter.core.outputs import Output
from sorter.core.readings import Reading
from sorter.core.reasons import Reason
from sorter.core.record import ItemRecord, Result

INSERT = f"INSERT INTO items VALUES ({'?,' * 21}?)"


class Row(NamedTuple):
    place: int  # in the order of storing
    run: int
    number: int
    time_ns: int  # when it was recorded, since 1970
    record: ItemRecord
    completes: int | None = None  # the item that an earlier run recorded this one as

    @property
    def seen_time_ns(self) -> int:
        return self.time_ns - (self.record.now - self.record.seen_ns)


class _Reading(Reading, frozen=True, array_like=True):
    pass


class _Rest(msgspec.Struct, array_like=True, gc=False):
    now: int
    boot: int | None
    readings: dict[str, _Reading]
    latency_ms: dict[str, float]
    link_wait_ms: dict[str, float]
    source: str
    lacking: dict[str, Reason]
    process: dict[str, float]
    spare_ms: float | None = None


_json, _pack = msgspec.json.Encoder().encode, msgspec.msgpack.Encoder().encode
_rest = msgspec.msgpack.Decoder(_Rest).decode
_outputs = msgspec.json.Decoder(dict[str, Output]).decode
_models = msgspec.json.Decoder(dict[str, str]).decode


def columns_of(row: Row) -> tuple[Any, ...]:
    r = row.record
    readings = {name: astuple(reading) for name, reading in r.readings.items()}
    rest = r.now, r.boot, readings, r.latency_ms, r.link_wait_ms, r.source, r.lacking, r.process
    return (
        row.place, r.item, row.run, row.number, row.time_ns, row.seen_time_ns, r.lot, r.lane, r.tag,
        r.length_mm, r.recipe, _json(r.models).decode(), _json(r.outputs).decode(), r.grade,
        int(r.reject), r.rule, r.ordered, r.result.value, r.exit, r.reason and r.reason.value,
        row.completes, _pack((*rest, r.spare_ms)),
    )  # fmt: skip


def select(
    database: sqlite3.Connection, clause: str = "", values: Sequence[object] = ()
) -> Iterator[Row]:
    """`clause` is SQL of ours, with a ? for each of the user's `values`."""
    for columns in database.execute(f"SELECT * FROM items {clause}", values):
        (
            place, item, run, number, time_ns, seen_time_ns, lot, lane, tag, length_mm, recipe,
            models, outputs, grade, reject, rule, ordered, result, exit_, reason, completes, packed,
        ) = columns  # fmt: skip
        rest = _rest(packed)
        record = ItemRecord(
            now=rest.now, item=item, lane=lane, tag=tag, boot=rest.boot,
            seen_ns=rest.now - (time_ns - seen_time_ns), length_mm=length_mm, recipe=recipe,
            models=_models(models), outputs=_outputs(outputs), grade=grade, rule=rule,
            readings={name: Reading(*astuple(each)) for name, each in rest.readings.items()},
            ordered=ordered, result=Result(result), exit=exit_, reason=reason and Reason(reason),
            latency_ms=rest.latency_ms, link_wait_ms=rest.link_wait_ms, lot=lot,
            reject=bool(reject), source=rest.source, lacking=rest.lacking, process=rest.process,
            spare_ms=rest.spare_ms,
        )  # fmt: skip
        yield Row(place, run, number, time_ns, record, completes)
