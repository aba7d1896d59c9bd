"""The one training loop of all the papers' networks.

It is apart from `photos.steps`, so that tuning our defaults cannot move the papers' scores.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from sorter.sensing.arrays import Floats
from sorter_models.learners import Options
from sorter_models.progress import advance, say
from sorter_models.splits import Rows
from sorter_models.torch_parts import DEVICE

Inputs = Callable[[Rows], Sequence[Tensor]]  # a network's inputs for these rows
_REPORTS = 5
_STEEPEST = 2.0
_SETTLING_BATCHES = 16
_JUDGED_AT_ONCE = 16


@dataclass(frozen=True)
class Schedule:
    epochs: int
    batch: int
    rate: float
    decay: float = 0.0  # the L2 penalty
    least_steps: int = 0  # a few rows need more epochs
    anneal: bool = False  # warm up, then fall to nothing, so that few steps end settled
    enough_loss: float = 0.0  # stop after an epoch whose mean loss is below this
    optimiser: type[torch.optim.Adam | torch.optim.SGD] = torch.optim.Adam

    def given(self, options: Options) -> "Schedule":
        return replace(self, epochs=options.epochs, least_steps=0) if options.epochs else self


def told(arch: str, options: Options, shortening: str) -> str:
    """The model's description, which is also said: nobody should take it for the paper's own."""
    description = f"{arch}, " + ("trained in full" if options.full else f"shortened: {shortening}")
    description += f", stopped at {options.epochs} epochs" if options.epochs else ""
    say(description + ("" if options.full else " (--full trains as the paper does)"))
    return description


def fit(
    module: nn.Module,
    inputs: Inputs,
    wanted: Floats,
    rows: Rows,
    schedule: Schedule,
    *,
    classes: bool,
    name: str = "training",
) -> None:
    """Lower the cross-entropy, or the squared error, on `rows`. Draws on torch's own seed."""
    batch = max(2, min(schedule.batch, len(rows)))  # batch norm needs two
    per_epoch = math.ceil(len(rows) / batch)
    epochs = max(schedule.epochs, math.ceil(schedule.least_steps / per_epoch))
    steps, truth = epochs * per_epoch, torch.tensor(wanted, dtype=torch.float32)
    measure = functional.cross_entropy if classes else functional.mse_loss

    def batches() -> Rows:
        return np.resize(rows[torch.randperm(len(rows)).numpy()], (per_epoch, batch))

    def outputs(chosen: Rows) -> Tensor:
        return _raw(module, inputs(chosen))

    def pace(step: int) -> float:
        falling = 0.5 + 0.5 * math.cos(math.pi * step / steps)
        return min(1, 10 * (step + 1) / steps) * falling if schedule.anneal else 1

    learning = [weights for weights in module.to(DEVICE).parameters() if weights.requires_grad]
    optimiser = schedule.optimiser(learning, schedule.rate, weight_decay=schedule.decay, fused=True)
    pacing = torch.optim.lr_scheduler.LambdaLR(optimiser, pace)
    module.train()
    for epoch in range(1, epochs + 1):
        mean = 0.0
        for chosen in batches():
            loss = measure(outputs(chosen), truth[chosen].to(DEVICE))
            optimiser.zero_grad()
            torch.autograd.backward(loss)
            if schedule.optimiser is torch.optim.SGD:  # Adam bounds its own steps
                nn.utils.clip_grad_norm_(learning, _STEEPEST)
            optimiser.step()
            pacing.step()
            mean += loss.item() / per_epoch
        done = epoch == epochs or mean < schedule.enough_loss
        advance("learning", epoch, epochs)
        if done or epoch % math.ceil(epochs / _REPORTS) == 0:
            say(f"{name}: epoch {epoch} of {epochs}, loss {mean:.4f}")
        if done:
            break
    # Batch norm's running means lag the weights, and saw dropout: measure them afresh.
    norms = [m for m in module.eval().modules() if isinstance(m, nn.BatchNorm1d | nn.BatchNorm2d)]
    for norm in norms:
        norm.train().reset_running_stats()
        norm.momentum = None
    with torch.no_grad():
        for chosen in batches()[: _SETTLING_BATCHES if norms else 0]:
            outputs(chosen)
    module.eval()


def judged(module: nn.Module, inputs: Inputs, rows: Rows, width: int) -> Floats:
    """Raw outputs for these rows, which may be none."""
    module.eval().to(DEVICE)
    raw = np.zeros((len(rows), width))
    with torch.no_grad():
        for start in range(0, len(rows), _JUDGED_AT_ONCE):
            some = slice(start, start + _JUDGED_AT_ONCE)
            raw[some] = _raw(module, inputs(rows[some])).cpu().numpy()
    return raw


def rows_of(*tables: Floats) -> Inputs:
    return lambda rows: [torch.tensor(table[rows], dtype=torch.float32) for table in tables]


def _raw(module: nn.Module, inputs: Sequence[Tensor]) -> Tensor:
    given: Tensor | tuple[Tensor, ...] = module(*(each.to(DEVICE) for each in inputs))
    return given[0] if isinstance(given, tuple) else given
