"""sorter beside its peers: in turns, on the same 5 MP frames, model file and two cores."""

import importlib.util
import os
import statistics
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from operator import eq
from pathlib import Path

import msgspec
import numpy as np

from sorter.bench.ceiling import Ceiling
from sorter.bench.figures import Figure
from sorter.bench.metered import Metered
from sorter.bench.rivals import PACED_PER_S, Rival, rival
from sorter.bench.trials import DEMO_FUSED, DEMO_MODEL, ITEM_MM, REEL, Trials
from sorter.core.units import SECOND
from sorter.inference.model import Model
from sorter.simulator.feeder import Body
from sorter.simulator.signals import Painter
from sorter.simulator.world import World

CORES, ROUNDS, MOST_TURN_S = 2, 3, 3.0
TIMES, TIMES_THE_PAPERS = 2.0, 50.0
NAMES = {
    "bare": "bare model",
    "script": "script",
    "pipeline": "InferencePipeline",
    "tuned": "script with a coarse search",
    "plum": "plum paper",
    "coal": "coal paper",
}
NO_PIPELINE = (
    "python3 -m venv DIR && DIR/bin/pip install streamvision onnxruntime pymodbus; "
    "then give --pipeline DIR"
)


def scripts(trials: Trials, venv: Path | None) -> Iterator[Figure]:
    model, turn_s = trials.model_of(DEMO_MODEL), min(trials.seconds, MOST_TURN_S)
    pythons = dict[str, Path | None].fromkeys(("bare", "script", "tuned", "ours"))
    pythons |= {"pipeline": venv.absolute() / "bin/python"} if venv else {}
    with _rivals(trials, model, pythons) as rivals:
        (ours := rivals.pop("ours")).race(turn_s / 2)
        search = Ceiling(lambda rate: trials.five_mp(rate, 3 * turn_s), round(ours.per_s / 2))
        medians_ms: list[float] = []
        while len(medians_ms) < ROUNDS or not search.found:
            if len(medians_ms) < ROUNDS:
                run = Metered(trials.five_mp(PACED_PER_S, 2 * turn_s)).run()
                medians_ms.append(run["latency_ms"]["p50"])
                for each in rivals.values():
                    each.pace(turn_s)
                    each.race(turn_s)
            if not search.found:
                search.step()
    latency_ms = statistics.median(medians_ms)
    note = f"{_named(model)}, on at most {CORES} cores, with the simulator; {search.beyond}"
    yield Figure("sorter", carried := search.per_s, "items/s", note)
    yield Figure("  latency, p50", latency_ms, "ms", f"at {PACED_PER_S} items/s")
    for name, each in rivals.items():
        same = f"{sum(map(eq, each.verdicts, ours.verdicts))} of {len(each.verdicts)} frames"
        note = f"our class on {same}" if name != "bare" and model.card.classes else ""
        yield Figure(NAMES[name], each.per_s, "items/s", note)
        yield Figure("  latency, p50", each.latency_ms, "ms")
        target = TIMES if name in ("script", "pipeline") else None
        yield Figure("  our items/s", carried / each.per_s, "times", at_least=target)
        yield Figure(
            "  our latency", latency_ms / each.latency_ms, "times", "", target and 1 / target
        )
    if not venv:
        yield Figure(NAMES["pipeline"], None, note=NO_PIPELINE)


def papers(trials: Trials) -> Iterator[Figure]:
    if not importlib.util.find_spec("timm"):
        yield Figure("the papers' pipelines", None, note="they need the extra `train`")
        return
    for paper, demo in ("plum", DEMO_MODEL), ("coal", DEMO_FUSED):
        model = trials.model_of(demo)
        with _rivals(trials, model, dict.fromkeys(("ours", paper))) as rivals:
            for _ in range(ROUNDS):
                for each in rivals.values():
                    each.race(min(trials.seconds, MOST_TURN_S))
        ours, theirs = (each.per_s for each in rivals.values())
        yield Figure(NAMES[paper], theirs, "items/s", "untrained, so only the speed is compared")
        yield Figure("  sorter, frame to answer", ours, "items/s", _named(model))
        yield Figure("  our items/s", ours / theirs, "times", at_least=TIMES_THE_PAPERS)


def _named(model: Model) -> str:
    return "the demo's small " * (model.path in (DEMO_MODEL, DEMO_FUSED)) + model.path.name


@contextmanager
def _rivals(
    trials: Trials, model: Model, pythons: Mapping[str, Path | None]
) -> Iterator[dict[str, Rival]]:
    with ExitStack() as stack:
        stack.callback(os.sched_setaffinity, 0, cores := os.sched_getaffinity(0))
        os.sched_setaffinity(0, sorted(cores)[:CORES])
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sorter-")))
        job = {"frames": str(folder / "frames.npy"), "model": str(model.path)}
        job["view"] = msgspec.to_builtins(_draw_reel(trials, job["frames"]))
        yield {
            name: stack.enter_context(rival(name, job, folder, python))
            for name, python in pythons.items()
        }


def _draw_reel(trials: Trials, path: str) -> object:
    """The line's own frames, one of each of its photos. Gives the camera's view."""
    scenario = trials.five_mp(PACED_PER_S, REEL)
    assert scenario.stock
    (camera,) = (world := World(scenario)).instruments.values()
    painter = Painter(world, camera, scenario.stock)
    shape = REEL, *painter.blank.shape
    for turn, frame in enumerate(frames := np.lib.format.open_memmap(path, "w+", np.uint8, shape)):
        camera.trigger((turn + 1) * SECOND)
        lead_mm, frame[:] = camera.middle(turn) - ITEM_MM / 2, painter.blank
        painter.draw(frame, turn, Body(turn, 0, ((lead_mm, lead_mm + ITEM_MM),), 0.0, 0.0))
    frames.flush()
    return camera.spec.view
