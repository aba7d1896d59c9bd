"""Gathers all that is known of one item."""

import sqlite3
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from sorter.core.alarms import ALARMS
from sorter.core.reasons import Reason
from sorter.core.record import AlarmRecord, ItemRecord
from sorter.core.rules import Plan, Rule, verdict_on
from sorter.core.views import station_of
from sorter.records import queries
from sorter.records.entries import Product, Shadowed
from sorter.records.journal import LEFT_ON_THE_BELT
from sorter.records.reports.drawing import thumbnail
from sorter.records.reports.evidence import Evidence, evidence_of
from sorter.records.reports.local_time import iso
from sorter.records.reports.report import FORMAT, SIMULATED, about_lot
from sorter.records.reports.timeline import states_from
from sorter.records.rows import Row, select
from sorter.records.teaching.labels import ITEM, Labels

_PICTURE_PX = 800, 400  # the largest that is shown, and the largest shown without loss


def story_of(state: Path, database: sqlite3.Connection, item: int) -> dict[str, Any]:
    row = queries.item_row(database, item)
    r = row.record
    run = next((each.record for each in queries.runs(database, "AND run = ?", (row.run,))), None)
    lot = next(iter(queries.lots(database, "WHERE id = ?", (r.lot,))), None)
    product = queries.product_of(database, r.recipe, [*r.models.values()])
    identities = product.models if product else {}
    return {
        "report": "sorter item",
        "format": FORMAT,
        "item": r.item,
        "line": run and run.name,
        "simulated": bool(run and run.simulated),
        "notes": [SIMULATED] * bool(run and run.simulated),
        "lot": about_lot(r.lot, lot) if r.lot else None,
        "lane": r.lane,
        "tag": r.tag,
        "source": r.source,
        "seen": iso(row.seen_time_ns, "milliseconds"),
        "recorded": iso(row.time_ns, "milliseconds"),
        "length_mm": r.length_mm,
        "grade": r.grade,
        "reject": r.reject,
        "rule": r.rule,
        "spare_ms": r.spare_ms,
        **_end(r),
        "readings": [
            {"view": view, "device": each.device, "frames": len(each.sequences)}
            | {"taken": iso(row.time_ns - r.now + each.start_ns, "milliseconds")}
            | {"latency_ms": r.latency_ms.get(view), "measures": each.measures}
            for view, each in r.readings.items()
        ],
        "lacking": [
            {"view": view, "reason": why.value, "meaning": why.meaning}
            for view, why in r.lacking.items()
        ],
        "process": r.process,
        "outputs": [_output(name, r, product) for name in r.outputs],
        "rules": [_judged(product.plan, rule, r) for rule in product.plan.rules] if product else [],
        "recipe": {"name": product and product.plan.name, "digest": r.recipe},
        "models": [
            {"model": name, "file": identities[name].file if product else None, "digest": digest}
            for name, digest in r.models.items()
        ],
        "alarms": _alarms(database, row),
        "completes": row.completes,
        "completed_by": _completion(database, row),
        "batch_label": Labels(database).of_batch[r.lot] if lot and lot.kind == "teach" else None,
        "labels": [
            {"time": iso(time_ns), "who": each.who, "label": each.detail.get("label", "")}
            | {"dropped": bool(each.detail.get("dropped"))}
            for time_ns, each in queries.changes(
                database, "WHERE kind = ? AND subject = ?", (ITEM, str(r.item))
            )
            if each.detail.get("run", row.run) == row.run
        ],
        "shadow": _shadowed(database, row),
        "evidence": _shown(evidence_of(state, row)),
    }


def _shown(evidence: Evidence) -> dict[str, Any]:
    pictures, spectra = [], []
    for view, data in evidence.views.items():
        if data.ndim == 3:
            size = {"width_px": data.shape[1], "height_px": data.shape[0]}
            pictures.append({"view": view, **size, "data_url": thumbnail(data, *_PICTURE_PX)})
        elif (sound := data[:2, np.isfinite(data[1])]).size:
            nm, values = sound.tolist()
            spectra.append({"view": view, "wavelengths_nm": nm, "values": values})
    return {
        "source": evidence.source,
        "why": evidence.why,
        "pictures": pictures,
        "spectra": spectra,
    }


def _end(r: ItemRecord) -> dict[str, Any]:
    why = {"reason": r.reason and r.reason.value, "meaning": r.reason and r.reason.meaning}
    return {"ordered": r.ordered, "result": r.result.value, "exit": r.exit, **why}


def _output(name: str, r: ItemRecord, product: Product | None) -> dict[str, Any]:
    model, output = product and product.models.get(station_of(name)), r.outputs[name]
    card = model.card if model else {}
    about = {"output": name, "target": card.get("target"), "unit": card.get("unit", "")}
    sure = output.label is not None and (not model or model.gives_confidence)
    fields = msgspec.structs.asdict(output)
    return about | fields | {"confidence": output.confidence if sure else None}


def _judged(plan: Plan, rule: Rule, r: ItemRecord) -> dict[str, Any]:
    """What the rule gives by itself, by the core's own logic."""
    told: dict[str, Any] = {"rule": rule.name, "decided": rule.name == r.rule}
    told |= {"looks_at": rule.model or rule.measure, "share_of": rule.share}
    told |= {"min_confidence": rule.min_confidence, "grade": None, "reason": None}
    told |= {"label": None, "value": None, "band": None, "doubt": None}
    if rule.model and rule.model not in r.outputs:
        return told
    verdict = verdict_on(replace(plan, rules=(rule,)), r.outputs, r.readings, r.length_mm, 0)
    if verdict.rule is None:
        return told
    told |= {"grade": verdict.grade, "reason": verdict.reason and verdict.reason.value}
    if output := r.outputs.get(rule.model or ""):
        value = (
            output.shares.get(rule.share, output.unknown_percent) if rule.share else output.value
        )
        told |= {"value": value, "label": output.label if value is None else None}
        if output.unknown or output.confidence < rule.min_confidence:
            return told | {"doubt": "unknown" if output.unknown else "confidence"}
    else:
        view, _, measure = (rule.measure or "").partition(".")
        told["value"] = r.readings[view].measures[measure] if measure else r.length_mm
    return told if told["value"] is None else told | {"band": _band(rule, told["value"])}


def _band(rule: Rule, value: float) -> dict[str, float]:
    """The nearest edges, under the names that a recipe gives them and their opposites."""
    lower: dict[str, float] = {}
    for edge, goes_up in zip(rule.edges, rule.edge_goes_up, strict=True):
        if value < edge or (value == edge and not goes_up):
            return lower | {"below" if goes_up else "up_to": edge}
        lower = {"from" if goes_up else "above": edge}
    return lower


def _alarms(database: sqlite3.Connection, row: Row) -> list[dict[str, Any]]:
    """Those that stood at any time between the eye and its record."""
    found: dict[tuple[str, str], AlarmRecord] = {}
    for _, _, each in states_from(database, row.run, row.seen_time_ns, row.number):
        if isinstance(each, AlarmRecord) and each.active:
            found[each.alarm, each.subject] = each
        elif isinstance(each, AlarmRecord) and each.now < row.record.seen_ns:
            found.pop((each.alarm, each.subject), None)
    return [
        {"alarm": each.alarm.value, "subject": each.subject, "detail": each.detail}
        | {"meaning": ALARMS[each.alarm].cause}
        for each in found.values()
    ]


def _completion(database: sqlite3.Connection, row: Row) -> dict[str, Any] | None:
    if row.record.reason is Reason.SHUT_DOWN:
        places = row.place, row.place + LEFT_ON_THE_BELT
        clause = "WHERE place BETWEEN ? AND ? AND completes = ?"
        for later in select(database, clause, (*places, row.record.item)):
            return {"item": later.record.item, "recorded": iso(later.time_ns), **_end(later.record)}
    return None


def _shadowed(database: sqlite3.Connection, row: Row) -> list[dict[str, Any]]:
    """The table's key starts with the product, so this steps from one product to the next."""
    query = """
        WITH RECURSIVE tried (id) AS (
            SELECT min(product) FROM shadow UNION ALL
            SELECT (SELECT min(product) FROM shadow WHERE product > id) FROM tried WHERE id NOT NULL
        ) SELECT record FROM shadow WHERE product IN tried AND item = ? AND run = ? AND exit != ''
    """
    found = database.execute(query, (row.record.item, row.run))
    return [msgspec.to_builtins(msgspec.json.decode(text, type=Shadowed)) for (text,) in found]
