"""Flags a photo that is far from every training photo, by several sets of features at once.

On mixed backgrounds no one set tells a strange item from an odd proper one; their sum does.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from sorter_models.novelty import highest
from sorter_models.splits import Rows

_MOST_KEPT = 1280
_MOST_ASKED = 2048
_NEAREST = 2
_LEAST_OF_A_CLASS = 40
_FLAGGED, _VARIED_FLAGGED = 0.012, 0.06
# Over the number of groups, in standard deviations: the next group may lie beyond a few.
_MARGIN, _MOST_MARGIN = 40.0, 3.0


class Neighbours(nn.Module):
    def __init__(self, looks: list[torch.Tensor], groups: Rows, labels: Sequence[Any]) -> None:
        """Each set is views x rows x features. A row's distance to other groups sets the limit."""
        super().__init__()
        rows, count = len(groups), len(set(groups.tolist()))
        looks, groups = [each.flatten(0, 1) for each in looks], np.tile(groups, len(looks[0]))
        # Every photo as it is, and varied views where there is room.
        order = _rare_first(labels)
        later = np.concatenate([order + start for start in range(rows, len(groups), rows)])
        kept, asked = (
            np.r_[order, later][:_MOST_KEPT],
            np.r_[order[:_MOST_ASKED], later[:_MOST_ASKED]],
        )
        self.kept = nn.ParameterList(functional.normalize(each[kept]).T for each in looks)
        self.requires_grad_(False)
        own = torch.from_numpy(groups[asked, None] == groups[kept])
        every = self._distances([each[asked] for each in looks], 2.0 * own)
        distances, varied = every[asked < rows], every[asked >= rows]
        weights = 1 / distances.std(dim=0, correction=0).clamp(min=0.05)
        totals = distances @ weights
        spread = totals.std(correction=0).clamp(min=1.0)
        own_limit = highest(totals.numpy(), _FLAGGED, [labels[row] for row in order[:_MOST_ASKED]])
        limit = (varied @ weights).quantile(1 - _VARIED_FLAGGED).clamp(min=float(own_limit))
        limit = limit + spread * min(_MARGIN / count, _MOST_MARGIN)
        self.weights, self.limit = nn.Buffer(weights[:, None] / spread), nn.Buffer(limit / spread)

    def forward(self, looks: list[torch.Tensor]) -> torch.Tensor:
        """[N, 1], above 1 for an unfamiliar photo."""
        return (self._distances(looks, 0.0) @ self.weights - self.limit).clamp(max=20).exp()

    def _distances(self, looks: list[torch.Tensor], barred: torch.Tensor | float) -> torch.Tensor:
        alike = [
            functional.normalize(each) @ kept for each, kept in zip(looks, self.kept, strict=True)
        ]
        stacked = torch.stack(alike) - barred
        nearest = stacked.topk(min(_NEAREST, stacked.shape[2]), dim=2).values.mean(2)
        return ((1 - nearest.T).relu() + 1e-4).log()


def _rare_first(labels: Sequence[Any]) -> Rows:
    """Shuffled, but beginning with some rows of every class in turn."""
    order, seen, ranks = np.random.default_rng(0).permutation(len(labels)), Counter[Any](), []
    for row in order:
        seen[labels[row]] += isinstance(labels[row], str)
        ranks.append(min(seen[labels[row]], _LEAST_OF_A_CLASS))
    return order[np.argsort(ranks, kind="stable")]
