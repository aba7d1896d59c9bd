"""The tailings paper's GA-BP: a genetic algorithm finds where a small network starts learning."""

import numpy as np
import torch
from torch import Tensor, nn

from sorter.sensing.arrays import Floats
from sorter.sensing.datasets import DataSet
from sorter.sensing.scaling import fit_photo
from sorter_models.learners import Fitted, Learner, Options, Unseen
from sorter_models.network_model import finished
from sorter_models.papers.loop import Schedule, fit, judged, rows_of
from sorter_models.papers.slurry_features import PHOTO_PX, Hsi, Statistics
from sorter_models.progress import say
from sorter_models.splits import Rows, hold_out
from sorter_models.targets import Target

_HIDDEN = 4
_POPULATION, _GENERATIONS = 50, 100
_CROSSED, _MUTATED = 0.8, 0.1
_MOST_JUDGING_ROWS = 1000
_BACKPROPAGATION = Schedule(200, 256, 0.02, decay=1e-3, least_steps=1000, anneal=True)


class _Features(nn.Module):
    """From a photo's statistics and the process inputs to the network's standardised inputs."""

    def __init__(self, statistics: Tensor, process: Tensor) -> None:
        super().__init__()
        self.hsi = Hsi(statistics)
        rows = torch.cat([self.hsi(statistics), process], dim=1).double()
        # Each has its own unit. One that never varied stays at 0, and is flagged when it does.
        spread = rows.std(0, correction=0).clamp(min=1e-3 * rows.abs().mean(0))
        self.centre = nn.Buffer(rows.mean(0).float())
        self.scale = nn.Buffer(1 / torch.where(spread > 1e-12, spread, 1e-2).float())

    def forward(self, statistics: Tensor, process: Tensor | None) -> Tensor:
        rows: Tensor = self.hsi(statistics)
        rows = rows if process is None else torch.cat([rows, process], dim=1)
        return (rows - self.centre) * self.scale


class _Whole(nn.Module):
    def __init__(self, features: _Features, network: nn.Module) -> None:
        super().__init__()
        self.statistics, self.features, self.network = Statistics(), features, network

    def forward(self, photo: Tensor, process: Tensor | None = None) -> tuple[Tensor, Tensor]:
        features = self.features(self.statistics(photo), process)
        return self.network(features), features


def evolve(network: nn.Module, features: Tensor, wanted: Tensor, classes: bool) -> None:
    """Give the network the weights and thresholds of the fittest of the last generation."""
    shapes = {name: weights.shape for name, weights in network.named_parameters()}
    sizes = [shape.numel() for shape in shapes.values()]

    def decoded(genes: Tensor) -> dict[str, Tensor]:
        return {
            n: g.view(shapes[n]) for n, g in zip(shapes, torch.split(genes, sizes), strict=True)
        }

    def error(genes: Tensor) -> Tensor:
        raw: Tensor = torch.func.functional_call(network, decoded(genes), features)
        return -(raw.log_softmax(1) * wanted).mean() if classes else (raw - wanted).square().mean()

    population = 2 * torch.rand(_POPULATION, sum(sizes)) - 1
    for generation in range(_GENERATIONS + 1):
        population = population[torch.vmap(error)(population).argsort(stable=True)]
        # Each parent is the fitter of two. The fittest of all lives on unchanged.
        mothers, fathers = population[torch.randint(_POPULATION, (2, 2, _POPULATION - 1)).amin(0)]
        blend = torch.rand_like(mothers) * (torch.rand(len(mothers), 1) < _CROSSED)
        steps = 0.5 * (1 - generation / _GENERATIONS) * torch.randn_like(mothers)
        children = mothers.lerp(fathers, blend) + steps * (torch.rand_like(steps) < _MUTATED)
        population = torch.cat([population[:1], children.clamp(-1, 1)])
    network.load_state_dict(decoded(population[0]))


def _network(
    features: Floats, wanted: Floats, rows: Rows, classes: bool, options: Options
) -> nn.Module:
    network = nn.Sequential(
        nn.Linear(features.shape[1], _HIDDEN), nn.Tanh(), nn.Linear(_HIDDEN, wanted.shape[1])
    )
    judging = rows[torch.randperm(len(rows)).numpy()[:_MOST_JUDGING_ROWS]]
    some, truth = rows_of(features, wanted)(judging)
    evolve(network, some, truth, classes)
    fit(network, rows_of(features), wanted, rows, _BACKPROPAGATION.given(options), classes=classes)
    return network


def learner(arch: str, options: Options) -> Learner:
    def learn(data: DataSet, target: Target) -> Fitted:
        torch.manual_seed(options.seed)
        given = f"and {', '.join(data.process)}" if data.process else "alone (no --process)"
        say(description := f"{arch} on nine features of the photo {given}")
        photos = (torch.tensor(fit_photo(data.photo(row), PHOTO_PX)) for row in range(len(data)))
        measure = Statistics()
        statistics = torch.cat([measure(photo[None]) for photo in photos])
        process = torch.tensor(np.reshape(list(data.process.values()), (-1, len(data))).T).float()
        scaling = _Features(statistics, process)
        features, wanted = scaling(statistics, process).double().numpy(), target.encode(data)
        (train, held), classes = hold_out(data, options.seed), bool(target.classes)
        trial = _network(features, wanted, train, classes, options)
        raw = judged(trial, rows_of(features), held, target.width)
        unseen = Unseen(held, raw, "held out of a first training", kept_out=False)
        network = _network(features, wanted, np.arange(len(data)), classes, options)
        whole = _Whole(scaling, network)
        return finished(whole, PHOTO_PX, description, data, target, unseen, features, options.seed)

    return learn
