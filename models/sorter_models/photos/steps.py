"""The training loop of the photo default and of the plain networks."""

from collections.abc import Callable

import numpy as np
import psutil
import torch
from numpy.random import Generator
from torch import nn
from torch.nn import functional

from sorter.core.errors import BadInputError, mistake
from sorter.sensing.arrays import Floats
from sorter.sensing.datasets import DataSet
from sorter_models.progress import advance, say, tell
from sorter_models.splits import Rows
from sorter_models.torch_parts import DEVICE

MAX_TRAINING_PHOTOS = 50_000  # they, or what a network makes of them, are held in memory
BATCH = 16
_SETTLING_ROWS = 384
_REPORTS = 4

Inputs = Callable[[Rows, bool], torch.Tensor]  # of some rows, varied or as they are


def refuse_too_many(data: DataSet, bytes_each: int = 0) -> None:
    most = min(MAX_TRAINING_PHOTOS, int(0.8 * psutil.virtual_memory().available / (bytes_each + 1)))
    if len(data) > most:
        why = ", in this machine's free memory" * (most < MAX_TRAINING_PHOTOS)
        tell(trouble="too_many")
        raise BadInputError(mistake(data.name, "photos", len(data), f"at most {most:,}{why}"))


def fit(
    module: nn.Module,
    inputs: Inputs,
    wanted: Floats,
    rows: Rows,
    steps: int,
    learning_rate: float,
    rng: Generator,
    stage: str = "learning",
) -> None:
    """`wanted` has a row for every row of the data: probabilities, or one standardised number."""
    torch.manual_seed(int(rng.integers(2**31)))
    rounds = [rng.permutation(rows) for _ in range(steps * BATCH // len(rows) + 1)]
    batches = np.concatenate(rounds)[: steps * BATCH].reshape(steps, BATCH)
    truth = torch.tensor(wanted, dtype=torch.float32, device=DEVICE)
    module.to(DEVICE).train()
    optimiser = torch.optim.AdamW(module.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, learning_rate, total_steps=max(steps, 20), pct_start=0.15
    )
    for step, batch in enumerate(batches, 1):
        raw = module(inputs(batch, True).to(DEVICE))[0]
        if raw.shape[1] > 1:
            loss = functional.cross_entropy(raw, truth[batch], label_smoothing=0.05)
        else:
            loss = functional.smooth_l1_loss(raw, truth[batch])
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        optimiser.step()
        schedule.step()
        advance(stage, step, steps)
        if step % -(-steps // _REPORTS) == 0 or step == steps:
            say(f"  step {step} of {steps}: loss {loss.item():.3f}")
    _settle(module, inputs, batches.ravel()[:_SETTLING_ROWS])
    module.eval()


@torch.no_grad()
def _settle(module: nn.Module, inputs: Inputs, rows: Rows) -> None:
    """Batch norm's running means lag the weights and saw only varied photos: measure afresh."""
    norms = [m for m in module.modules() if isinstance(m, nn.BatchNorm2d) and m.training]
    for turn, batch in enumerate(np.array_split(rows, -(-len(rows) // (2 * BATCH))), 1):
        for norm in norms:
            norm.momentum = 1 / turn
        module(inputs(batch, False).to(DEVICE))
