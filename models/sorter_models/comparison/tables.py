"""The rows of the comparison's tables, in Markdown."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from sorter.inference.model import Model
from sorter.inference.predictions import judge_rows
from sorter.sensing.datasets import DataSet
from sorter_models.comparison.contests import ALONE, BASELINE, DEFAULT, PAIRS
from sorter_models.comparison.trials import Trial
from sorter_models.scores import Scores

Results = dict[str, list[Trial]]  # by set
_STRANGERS = 100  # rows of each other set


def table(header: str, rows: Iterable[Iterable[str]]) -> str:
    lines = [header.split(" | "), *rows]
    text = [f"| {' | '.join(cells)} |" for cells in lines]
    return "\n".join([text[0], "|---" * len(header.split(" | ")) + "|", *text[1:]])


def score_rows(results: Results) -> Iterator[list[str]]:
    for name, trials in results.items():
        heading = f"`{name}`, {len(trials[0].tested)} rows"
        for each in (each for each in trials if each.method.role != ALONE):
            scores, method = each.scores(), each.method
            told = f"{method.role}: `{method.arch}`" if method.arch else f"**{_default(each)}**"
            span = f"{_shown(scores, 'low')} to {_shown(scores, 'high')}"
            times = *(f"{ms:.3g}" for ms in each.times_ms()), f"{each.cpu_s:.0f}"
            yield [heading, told, _shown(scores), span, *times]
            heading = ""


def standing_rows(results: Results) -> Iterator[list[str]]:
    for name, trials in results.items():
        rivals = {t.method: t.scores() for t in trials if t.method.role not in (DEFAULT, ALONE)}
        best = min(rivals, key=lambda method: rivals[method]["error"])
        usual = min(s["error"] for method, s in rivals.items() if method.role == BASELINE)
        for each in (each for each in trials if each.method.role == DEFAULT):
            error, rival = each.scores()["error"], rivals[best]
            lead = f"{(rival['error'] - error) / rival['standard_error']:+.1f} on `{best.arch}`"
            change = f"{error / usual - 1:+.0%}" if usual else f"none against {error:.1%}"
            yield [f"`{name}`", _default(each), lead, change if usual or error else "neither errs"]


def doubt_rows(results: Results) -> Iterator[list[str]]:
    for name, trials in results.items():
        for each in (each for each in trials if each.method.role == DEFAULT):
            model, flagged = Model(each.path), {}
            for other in (other for other in results if other != name):
                data = results[other][0].tested
                if strangers := _as_if_for(model, data.subset(_spread(len(data)))):
                    flagged[other] = np.mean([o.unknown for o in judge_rows(model, strangers)])
            worst = min(flagged, key=lambda other: flagged[other])
            proper = sum(output.unknown for output in each.outputs)
            yield [
                f"`{name}`",
                _default(each),
                f"{proper} of {len(each.outputs)}",
                f"{np.mean(list(flagged.values())):.1%}",
                f"{flagged[worst]:.0%} of `{worst}`" if flagged[worst] < 1 else "",
                _calibration(each),
            ]


def fusion_rows(results: Results) -> Iterator[list[str]]:
    fused = next(each for each in results[PAIRS] if each.method.role == DEFAULT)
    yield ["both", _shown(fused.scores()), ""]
    for each in (each for each in results[PAIRS] if each.method.role == ALONE):
        outputs = list(judge_rows(Model(fused.path), fused.tested.only(*each.method.only)))
        yield [f"{each.method.only[0]} only", _shown(fused.scores(outputs)), _shown(each.scores())]


def _default(trial: Trial) -> str:
    return f"default, {trial.method.budget_ms:g} ms" if trial.tested.has_photos else "default"


def _shown(scores: Scores, key: str | None = None) -> str:
    if "accuracy" in scores:
        return f"{scores[key or 'accuracy']:.1%}"
    return f"{scores[key or 'rmse']:#.3g}"


def _spread(rows: int) -> list[int]:
    return sorted(set(np.linspace(0, rows - 1, _STRANGERS, dtype=int).tolist()))


def _as_if_for(model: Model, data: DataSet) -> DataSet | None:
    """What the model could read of another set. Spectra are stretched onto its wavelengths."""
    if not set(data.inputs) & set(model.card.inputs):
        return None
    data = data.only(*model.card.inputs)
    if data.wavelengths_nm is None:
        return data
    stretched = np.linspace(
        model.wavelengths_nm[0], model.wavelengths_nm[-1], len(data.wavelengths_nm)
    )
    return replace(data, wavelengths_nm=stretched)


def _calibration(trial: Trial) -> str:
    """The mean confidence, beside the share that was right."""
    if not trial.tested.classes:
        return ""
    confidence = np.mean([output.confidence for output in trial.outputs])
    return f"{confidence:.1%} for {trial.scores()['accuracy']:.1%}"
