"""Trains one of the plain networks, at a size that fits the time budget."""

import numpy as np
import torch

from sorter.core.errors import BadInputError, mistake
from sorter.sensing.datasets import DataSet
from sorter.sensing.scaling import fit_photo
from sorter_models.graphs import quickest_ms
from sorter_models.learners import Learner, Options, Unseen
from sorter_models.network_model import NetworkModel, finished, outputs_of
from sorter_models.photos.augmentation import augment, roomy
from sorter_models.photos.networks import NETWORKS, Network
from sorter_models.photos.steps import BATCH, fit, refuse_too_many
from sorter_models.progress import advance, say
from sorter_models.splits import Rows, hold_out
from sorter_models.targets import Target
from sorter_models.torch_parts import exported

_LAST_SHARE = 0.3  # of the steps, which also see the rows that were held out


def learner(arch: str, options: Options) -> Learner:
    def learn(data: DataSet, target: Target) -> NetworkModel:
        refuse_too_many(data)
        torch.manual_seed(options.seed)
        network, rng = NETWORKS[arch](target.width, options), np.random.default_rng(options.seed)
        module, size_px = network.module, _size_within(network, arch, options.budget_ms)
        refuse_too_many(data, 7 * size_px**2)
        photos = [roomy(data.photo(row), size_px) for row in range(len(data))]

        def inputs(rows: Rows, varied: bool) -> torch.Tensor:
            own = [
                augment(photos[row], size_px, rng, bool(target.classes))
                if varied
                else fit_photo(data.photo(row), size_px)
                for row in rows
            ]
            return torch.from_numpy(np.stack(own))

        steps = (
            (options.epochs or network.epochs)
            * len({hash(bytes(photo)) for photo in photos})
            // BATCH
        )
        steps = max(steps, 4 if options.epochs else network.least_steps)
        encoded, rate, last = target.encode(data), network.learning_rate, int(_LAST_SHARE * steps)
        train, held = hold_out(data, options.seed)
        fit(module, inputs, encoded, train, steps - last, rate, rng)
        raw = outputs_of(module, size_px, data.subset(held))[0] if len(held) else encoded[:0]
        say("finishing on all rows")
        fit(module, inputs, encoded, np.arange(len(data)), last, rate / 3, rng, "refining")
        advance("finishing")
        # The guard must also pass an item that is turned, or cropped a little differently.
        varied = [augment(photo, size_px, rng, bool(target.classes)) for photo in photos]
        views = data, DataSet(data.name, data.ids, data.groups, photos=varied)
        features = np.concatenate([outputs_of(module, size_px, view)[1] for view in views])
        unseen = Unseen(held, raw, "a fifth held out until the last steps", kept_out=False)
        name = f"{arch} at {size_px} px"
        return finished(module, size_px, name, data, target, unseen, features, options.seed)

    return learn


def _size_within(network: Network, arch: str, budget_ms: float) -> int:
    if len(network.sizes_px) == 1:
        return network.sizes_px[0]
    for size_px in network.sizes_px:
        photos = torch.full((2, size_px, size_px, 3), 128, dtype=torch.uint8)
        feed = {"photo": photos[:1].numpy()}
        took_ms = quickest_ms(exported(network.module.eval(), photos), feed)
        say(f"{arch} at {size_px} px takes {took_ms:.2f} ms of the {budget_ms:g} ms budget")
        if took_ms <= budget_ms:
            return size_px
    allowed = f"{arch} takes {took_ms:.3f} ms here even at {size_px} px; allow more"
    raise BadInputError(mistake("train", "--budget-ms", budget_ms, allowed))
