"""Trains one method on each split of a set, and runs the files on the rows that were left out."""

import statistics
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from sorter.core.outputs import Output
from sorter.inference.model import Model
from sorter.inference.predictions import judge_rows, readings
from sorter.sensing.datasets import DataSet
from sorter_models.comparison.contests import Method
from sorter_models.progress import say
from sorter_models.scores import Scores, interval, score
from sorter_models.splits import Rows, folds, hold_out, linked_groups
from sorter_models.training import train

SEED = 0
_TIMED_ROWS, _TIMED_RUNS, _TIMED_S = 32, 500, 1.5


class _Kept(msgspec.Struct):
    report: dict[str, Any]
    cpu_s: float
    outputs: list[Output]


@dataclass(frozen=True)
class Trial:
    method: Method
    path: Path  # of the first split's model
    first: DataSet  # the rows left out of that model
    tested: DataSet  # those of every split
    outputs: list[Output]
    cpu_s: float  # of one training

    def scores(self, outputs: list[Output] | None = None) -> Scores:
        """With the `interval`, and with the share wrong or the RMSE as `error`."""
        data = self.tested
        given = [each.label if data.classes else each.value for each in outputs or self.outputs]
        found = score(data.labels or [], given, data.classes and self._classes)
        found["error"] = 1 - found["accuracy"] if data.classes else found["rmse"]
        spread = interval(data.labels or [], given, linked_groups(data), data.classes)
        return found | (spread or {})

    def times_ms(self) -> tuple[float, float]:
        """Medians on one thread: from a reading in memory to the output, and of the graph alone."""
        model, times = Model(self.path), list[float]()
        data = self.first.only(*model.card.inputs)
        given = [readings(data, row) for row in range(min(len(data), _TIMED_ROWS))]
        while len(times) < 5 or (len(times) < _TIMED_RUNS and sum(times) < _TIMED_S):
            started = time.perf_counter()
            model.judge(*given[len(times) % len(given)])
            times.append(time.perf_counter() - started)
        return 1e3 * statistics.median(times), model.bare_ms(_TIMED_RUNS)

    @property
    def _classes(self) -> list[str]:
        return sorted({*(self.tested.classes or []), *(str(each.label) for each in self.outputs)})


def splits_of(data: DataSet) -> list[tuple[Rows, Rows]]:
    """A network is too slow to train five times."""
    return [hold_out(data, SEED)] if data.has_photos else folds(data, SEED)


def trial(data: DataSet, method: Method, work: Path) -> Trial:
    """What `work` already holds is kept, so that a long run can be resumed."""
    splits, kept = splits_of(data), list[_Kept]()
    paths = [work / data.name / f"{method.name}-{n + 1}.onnx" for n in range(len(splits))]
    for path, (seen, left_out) in zip(paths, splits, strict=True):
        if not (told := path.with_suffix(".json")).exists():
            say(f"== {path.parent.name}: {path.stem}")
            started, own = time.process_time(), data.only(*(method.only or data.inputs))
            options: dict[str, Any] = {"arch": method.arch, "budget_ms": method.budget_ms}
            report = train(own.subset(seen), path, seed=SEED, **options)
            cpu_s, model = time.process_time() - started, Model(path)
            outputs = list(judge_rows(model, data.subset(left_out).only(*model.card.inputs)))
            told.write_bytes(msgspec.json.encode(_Kept(report, cpu_s, outputs)))
        kept.append(msgspec.json.decode(told.read_bytes(), type=_Kept))
    tested = data.subset(row for _, left_out in splits for row in left_out)
    outputs = [output for each in kept for output in each.outputs]
    cpu_s = statistics.mean(each.cpu_s for each in kept)
    return Trial(method, paths[0], data.subset(splits[0][1]), tested, outputs, cpu_s)
