"""What each message says. Users' names go into these as JSON text, and never into a topic."""

from datetime import UTC, datetime
from typing import Any

from sorter.core.alarms import ALARMS, Alarm
from sorter.core.outputs import Output
from sorter.core.record import AlarmRecord, ModeRecord
from sorter.records.entries import Product
from sorter.records.reports.counts import Counts
from sorter.records.rows import Row
from sorter.records.summary import Summary, went

FORMAT = 1
COUNTS = "items", "exits", "unknown", "reasons", "items_per_s", "lot_counts"

Body = dict[str, Any]
Event = tuple[str, Body]  # its topic, below the line's


def iso(time_ns: int | None) -> str | None:
    if time_ns is None:
        return None
    moment = datetime.fromtimestamp(time_ns // 10**6 / 1000, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def state(status: Body) -> Body:
    return {
        "online": True,
        "run": str(status["run"]),  # too large for JavaScript's numbers
        "mode": status["mode"],
        "wish": status["wish"],
        "recipe": {key: status["recipe"][key] for key in ("name", "id")},
        "lot": status["lot"] and lot(status["lot"]),
    }


def counts(status: Body) -> Body:
    about = {"run": str(status["run"]), "lot": status["lot"] and status["lot"]["id"]}
    return about | {key: status[key] for key in COUNTS}


def alarms(status: Body) -> Body:
    def posted(row: Body) -> Body:
        times = {"since": iso(row["since_ns"]), "cleared": iso(row["cleared_ns"])}
        seen = {"acknowledged": bool(row["acknowledged_by"])}
        return _alarm(Alarm(row["alarm"]), row["subject"], row["detail"]) | times | seen

    return {
        "standing": [posted(row) for row in status["alarms"]],
        "cleared": [posted(row) for row in status["cleared_alarms"]],
    }


def lot(fields: Body) -> Body:
    times = {"started": iso(fields["started_ns"]), "ended": iso(fields["ended_ns"])}
    return {k: value for k, value in fields.items() if k != "type" and k[-3:] != "_ns"} | times


def totals(summary: Summary) -> Body:
    counted = Counts(summary, (), {})
    return {
        "items": counted.items,
        **counted.totals(),
        "rejects": counted.rejects()["items"],
        "exits": {row["exit"]: row["items"] for row in counted.exits()},
        "grades": {row["grade"]: row["items"] for row in counted.grades() if row["grade"]},
    }


def happening(run: int, number: int, time_ns: int, record: AlarmRecord | ModeRecord) -> Event:
    head = _entry(run, number, time_ns)
    if isinstance(record, ModeRecord):
        return "events/mode", head | {"mode": record.mode}
    about = _alarm(record.alarm, record.subject, record.detail)
    return "events/alarm", head | {"active": record.active} | about


def item(row: Row, product: Product | None) -> Body:
    r, uses = row.record, product.plan.models if product else ()
    cards = {use.output: product.models[use.name].card for use in uses if product}
    return _entry(row.run, row.number, row.time_ns) | {
        "item": r.item,
        "seen": iso(row.seen_time_ns),
        "lane": r.lane,
        "lot": r.lot or None,
        "recipe": product and product.plan.name,
        "grade": r.grade,
        "reject": r.reject,
        "rule": r.rule,
        "exit": went(r),
        "result": r.result,
        "reason": r.reason,
        "outputs": {name: _output(each, cards.get(name, {})) for name, each in r.outputs.items()},
        "process": r.process,
        "length_mm": r.length_mm,
        "source": r.source,
        "completes": row.completes,
    }


def _output(output: Output, card: Body) -> Body:
    if output.unknown:  # its numbers mean nothing
        return {"unknown": True}
    if output.value is not None:
        return {"value": output.value, "quantity": card.get("target"), "unit": card.get("unit")}
    shares = {"shares_percent": output.shares} if output.shares else {}
    return {"class": output.label, "confidence": output.confidence, **shares}


def _entry(run: int, number: int, time_ns: int) -> Body:
    return {"id": f"{run}-{number}", "time": iso(time_ns), "run": str(run)}


def _alarm(alarm: Alarm, subject: str, detail: str) -> Body:
    return {"alarm": alarm, "subject": subject, "detail": detail} | ALARMS[alarm]._asdict()
