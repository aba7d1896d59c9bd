"""From a data set to a model file, with a score from groups that had no say in the model."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sorter.core.errors import BadInputError, mistake
from sorter.inference.card import CARD_FORMAT, Card
from sorter.inference.predictions import marks_of
from sorter.sensing.datasets import DataSet
from sorter.sensing.labels import unit_of
from sorter_models.architectures import AUTO, SPECTRUM, choose
from sorter_models.export import draft_of, export
from sorter_models.fusion import FusedModel
from sorter_models.learners import Fitted, Options, Tried, Unseen, out_of_fold
from sorter_models.progress import Listener, advance, listening, say, tell, warn
from sorter_models.scores import Scores, interval
from sorter_models.spectra.guard import guarded
from sorter_models.splits import linked_groups
from sorter_models.targets import Target

LEAST_GROUPS = 3
MAX_CLASSES = 200


def train(
    data: DataSet,
    out: Path,
    *,
    arch: str | None = None,
    budget_ms: float = Options.budget_ms,
    seed: int = Options.seed,
    weights: Path | None = None,
    epochs: int | None = None,
    full: bool = False,
    list_rows: bool = True,
    listener: Listener | None = None,
) -> dict[str, Any]:
    """Write the model and report on it. `list_rows` puts the training rows in its card."""
    started = time.perf_counter()
    with listening(listener), draft_of(out) as draft:
        # Linked first, so that spectra which share a photo stay together without it.
        grouped, groups = data.grouped, linked_groups(data).tolist()
        data = replace(data, groups=list(map(str, groups)))
        name, data, learn = choose(arch, data, Options(budget_ms, seed, weights, epochs, full))
        _check(data, groups, grouped)
        assert data.target is not None
        say(f"training {name} for {data.target} on {len(data)} rows in {len(set(groups))} groups")
        advance("preparing")
        target = Target.of(data)
        fitted = learn(data, target)
        unseen = fitted.unseen or out_of_fold(learn, data, target, seed)
        advance("finishing")
        scores = _scores(fitted, unseen, data, target, grouped)
        seen = data.subset(np.setdiff1d(range(len(data)), unseen.rows)) if unseen.kept_out else data
        if data.inputs == SPECTRUM:
            fitted = guarded(fitted, data, seed)
        nm = None if data.wavelengths_nm is None else data.wavelengths_nm.tolist()
        card = Card(
            format=CARD_FORMAT,
            target=data.target,
            arch=name,
            photo_px=fitted.photo_px,
            wavelengths_nm=nm,
            process=list(data.process),
            either_sensor=fitted.either_sensor,
            tile_px=data.tile_px,
            classes=target.classes,
            unit="" if target.classes else data.unit or unit_of(data.target),
            quantiles=[] if target.classes else _quantiles(seen),
            data=data.name,
            trained_on=sorted(set(map(seen.fingerprint, range(len(seen))))) if list_rows else [],
            marks=marks_of(seen, nm) if list_rows else [],
            scores=scores,
        )
        say("exporting")
        advance("saving")
        bare_ms = export(fitted, target, card, data, draft).bare_ms()
    if bare_ms > budget_ms * len(data.inputs) and (AUTO in name or budget_ms != Options.budget_ms):
        warn("slow", f"the model just took {bare_ms:.2f} ms, over the {budget_ms:g} ms budget")
    return {
        "model": str(out),
        "data": data.name,
        "target": card.target,
        "classes": card.classes,
        "unit": card.unit,
        "arch": name,
        "fitted": fitted.description,
        "tried": [_told(each) for each in fitted.tried],
        "photo_px": card.photo_px,
        "rows": len(data),
        "trained_on": len(seen),
        "scores": scores,
        "bare_ms": round(bare_ms, 4),
        "seconds": round(time.perf_counter() - started, 1),
    }


def _check(data: DataSet, groups: list[int], grouped: bool) -> None:
    labels, key, mistakes = list(data.labels or []), f"target {data.target}", []
    if len(set(groups)) < LEAST_GROUPS:
        allowed = f"training and testing need at least {LEAST_GROUPS} (identical rows count as one)"
        mistakes.append(mistake(data.name, "groups", len(set(groups)), allowed))
    if len(set(labels)) < 2:
        mistakes.append(mistake(data.name, key, labels[:1], "needs at least two different values"))
    if data.classes and len(data.classes) > min(MAX_CLASSES, max(2, len(data) // 2)):
        allowed = f"{len(data.classes)} classes: at most {MAX_CLASSES}, averaging two rows or more"
        mistakes.append(mistake(data.name, key, data.classes, allowed))
    if mistakes:
        tell(trouble="too_few")
        raise BadInputError(*mistakes)
    if data.ignored:
        say(f"ignoring the columns {', '.join(map(repr, data.ignored))}")
    if not grouped:
        warn(
            "ungrouped",
            "no `group` column, so rows are split one by one; "
            "repeat readings of a specimen would flatter the score",
        )
    if lone := Target.of(data).lone:
        why = f"only one group has {', '.join(lone)}, so nothing tests or calibrates that class"
        warn("lone", why, *lone)


def _quantiles(data: DataSet) -> list[float]:
    return [float(f"{value:.8g}") for value in np.percentile(np.array(data.labels), range(101))]


def _scores(fitted: Fitted, unseen: Unseen, data: DataSet, target: Target, grouped: bool) -> Scores:
    if not len(unseen.rows):
        return {"method": "none: too few groups to hold any out"}
    tested = data.subset(unseen.rows)
    method = f"{unseen.method}, by {'group' if grouped else 'row'}"
    scores = {"method": method, **target.score(unseen.raw, tested)}
    given = target.predictions(unseen.raw)
    scores["interval"] = interval(tested.labels or [], given, linked_groups(tested), target.classes)
    if isinstance(fitted, FusedModel):
        scores["alone"] = {name: target.score(raw, tested) for name, raw in fitted.alone.items()}
    return scores


def _told(tried: Tried) -> dict[str, Any]:
    given = {key: value for key, value in tried._asdict().items() if value not in (None, "")}
    return {k: float(f"{v:.4g}") if isinstance(v, float) else v for k, v in given.items()}
