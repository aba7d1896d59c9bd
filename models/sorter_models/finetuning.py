"""Photo models: sizes a network to the time budget, trains it and exports it."""

import copy
import functools

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from torch.optim.swa_utils import update_bn

from sorter.core.errors import BadInputError, mistake
from sorter.sensing.arrays import Pixels
from sorter.sensing.datasets import DataSet
from sorter.sensing.scaling import fit_photo
from sorter_models.augmentation import augment
from sorter_models.graphs import quickest_ms
from sorter_models.learners import Learner, Options, Unseen
from sorter_models.networks import NETWORKS, Network, Plain
from sorter_models.photo_model import PhotoModel, finished, outputs_of
from sorter_models.progress import say
from sorter_models.splits import hold_out
from sorter_models.targets import Target
from sorter_models.torch_parts import exported

MAX_TRAINING_PHOTOS = 50_000  # they are held in memory, at about 100 kB each
_BATCH = 32
_SETTLING_BATCHES = 24


def learner(arch: str, options: Options) -> Learner:
    network = NETWORKS[arch]

    @functools.cache  # cross-validation starts from the same network many times
    def untrained(width: int) -> tuple[nn.Module, int]:
        torch.manual_seed(options.seed)
        module = Plain(network.make(width, options.weights)).eval()
        return module, _size_within(module, arch, options.budget_ms)

    def learn(data: DataSet, target: Target) -> PhotoModel:
        if len(data) > MAX_TRAINING_PHOTOS:
            allowed = f"at most {MAX_TRAINING_PHOTOS:,} to train on"
            raise BadInputError(mistake(data.name, "photos", len(data), allowed))
        start, size_px = untrained(target.width)
        module = copy.deepcopy(start)
        train, held = hold_out(data, options.seed)
        _train(module, network, size_px, data.subset(train), target, options.seed)
        raw, features = outputs_of(module, size_px, data)
        unseen = Unseen(held, raw[held], "held out", kept_out=True)
        return finished(module, size_px, arch, data, target, unseen, features, options.seed)

    return learn


def _size_within(module: nn.Module, arch: str, budget_ms: float) -> int:
    # Exported with a zero head, a network could be optimised down to a constant.
    timed = copy.deepcopy(module)
    nn.init.normal_([weights for weights in timed.parameters() if weights.ndim == 2][-1])
    for size_px in NETWORKS[arch].sizes_px:
        feed = {"photo": np.full((1, size_px, size_px, 3), 128, np.uint8)}
        took_ms = quickest_ms(
            exported(timed, torch.zeros(2, size_px, size_px, 3, dtype=torch.uint8)), feed
        )
        say(f"{arch} at {size_px} px takes {took_ms:.2f} ms of the {budget_ms:g} ms budget")
        if took_ms <= budget_ms:
            return size_px
    allowed = f"{arch} takes {took_ms:.3f} ms here even at {size_px} px; allow more"
    raise BadInputError(mistake("train", "--budget-ms", budget_ms, allowed))


def _train(
    module: nn.Module, network: Network, size_px: int, data: DataSet, target: Target, seed: int
) -> None:
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    # Kept a little large, so that a crop is seldom enlarged.
    photos = [fit_photo(data.photo(row), size_px * 9 // 8) for row in range(len(data))]
    encoded = torch.from_numpy(target.encode(data)).float()
    distinct = len({data.only("photo").fingerprint(row) for row in range(len(data))})
    steps = max(network.least_steps, network.epochs * distinct // _BATCH)
    rounds = [rng.permutation(len(data)) for _ in range(steps * _BATCH // len(data) + 1)]
    batches = np.concatenate(rounds)[: steps * _BATCH].reshape(steps, _BATCH)

    optimiser = torch.optim.AdamW(module.parameters(), weight_decay=0.02, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, network.learning_rate, total_steps=steps, pct_start=0.15
    )
    module.train()
    for step, rows in enumerate(batches, 1):
        # A number may be read from the brightness itself, so only classes see it varied.
        varied: list[Pixels] = [
            augment(photos[r], size_px, rng, bool(target.classes)) for r in rows
        ]
        raw = module(torch.from_numpy(np.stack(varied)))[0]
        if target.classes:
            loss = functional.cross_entropy(raw, encoded[rows], label_smoothing=0.05)
        else:
            loss = functional.smooth_l1_loss(raw, encoded[rows])
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        optimiser.step()
        schedule.step()
        if step % -(-steps // 8) == 0 or step == steps:
            say(f"step {step} of {steps}: loss {loss.item():.3f}")
    # Batch norm's running means lag the weights and saw only varied photos: measure them afresh.
    plain = (
        torch.from_numpy(np.stack([fit_photo(data.photo(row), size_px) for row in rows]))
        for rows in batches[:_SETTLING_BATCHES]
    )
    update_bn(plain, module)
    module.eval()
