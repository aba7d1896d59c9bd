"""Ways to look at a spectrum: a pretreatment and a scale for each band. None uses the labels."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.ndimage import gaussian_filter1d

from sorter.sensing.arrays import Floats
from sorter_models.graphs import Graph
from sorter_models.spectra.kernels import rounded, stored
from sorter_models.spectra.pretreatment import Pretreatment, Snv

Scaling = Literal["", "autoscaled", "scaled by noise"]

_WILD_SHARE = 0.025  # at each end of a band's values, which has no say in its scale
# Derivative, window as a share of the spectrum, SNV, whether of log(1/R), and scaling.
_VARIED: list[tuple[int, float, Snv, bool, Scaling]] = [
    (0, 0.0, "after", False, "autoscaled"),
    (0, 0.06, None, False, "autoscaled"),
    (1, 0.02, None, False, ""),
    (1, 0.02, "before", False, "scaled by noise"),
    (1, 0.05, None, False, "autoscaled"),
    (1, 0.05, "after", False, "scaled by noise"),
    (1, 0.11, "after", False, "scaled by noise"),
    (2, 0.05, None, False, "scaled by noise"),
    (2, 0.05, "after", False, "autoscaled"),
    (2, 0.11, "after", False, "scaled by noise"),
    (1, 0.02, None, True, "scaled by noise"),
    (2, 0.11, None, True, "autoscaled"),
]
_USUAL = [(0, 0.0), (1, 0.04), (1, 0.1), (2, 0.04), (2, 0.1)]


@dataclass(frozen=True, eq=False)
class View:
    """Its results are centred, and their variances sum to about one."""

    pretreatment: Pretreatment
    centre: Floats
    scale: Floats
    name: str

    @classmethod
    def of(cls, pretreatment: Pretreatment, scaling: Scaling, spectra: Floats) -> "View":
        treated = tamed(pretreatment.apply(spectra))
        spread = treated.std(axis=0)
        scale = np.zeros_like(spread)
        if spread.max() > pretreatment.rounding(spectra):
            units = {
                "": np.ones_like(spread),
                "autoscaled": np.maximum(spread, 0.01 * spread.mean()),  # a dead band has none
                "scaled by noise": np.sqrt(pretreatment.filtered_noise()),
            }[scaling]
            scale = 1 / (units * np.linalg.norm(spread / units))
        name = ", ".join(filter(None, (pretreatment.name, scaling)))
        return cls(pretreatment, rounded(treated.mean(axis=0)), rounded(scale), name)

    def apply(self, spectra: Floats) -> Floats:
        return (self.pretreatment.apply(spectra) - self.centre) * self.scale

    def build(self, graph: Graph) -> str:
        centred = graph.add("Sub", self.pretreatment.build(graph), stored(graph, self.centre))
        return graph.add("Mul", centred, stored(graph, self.scale))


def tamed(rows: Floats) -> Floats:
    """With each column's few most extreme values pulled in, if there are rows to spare."""
    cut, ordered = round(_WILD_SHARE * len(rows)), np.sort(rows, axis=0)
    return np.asarray(np.clip(rows, ordered[cut], ordered[-1 - cut]))


def varied_views(spectra: Floats) -> list[View]:
    """Unlike each other, so that fits on them err differently."""
    plain = Pretreatment.plain(spectra.shape[1])
    bins = plain.apply(spectra)
    starts = {False: plain}
    if (least := float(np.quantile(bins, 0.01))) > 0:
        starts[True] = replace(plain, log_floor=least / 10)
    starts = {log: replace(each, noise=_noise(each.apply(spectra))) for log, each in starts.items()}
    views = [
        View.of(_filtered(starts[log], derivative, share, snv), scaling, spectra)
        for derivative, share, snv, log, scaling in _VARIED
        if log in starts
    ]
    return list({view.name: view for view in views}.values())


def usual_views(spectra: Floats) -> list[View]:
    """Plain and derivative spectra, with and without SNV, with and without autoscaling."""
    plain = Pretreatment.plain(spectra.shape[1])
    snvs: list[Snv] = [None, "before", "after"]
    scalings: list[Scaling] = ["", "autoscaled"]
    treatments = {(p := _filtered(plain, *usual, snv)).name: p for usual in _USUAL for snv in snvs}
    return [View.of(each, scaling, spectra) for each in treatments.values() for scaling in scalings]


def _filtered(start: Pretreatment, derivative: int, share: float, snv: Snv) -> Pretreatment:
    return replace(start, window=start.window_of(share), derivative=derivative, snv=snv)


def _noise(bins: Floats) -> Floats | None:
    """Each bin's variance relative to a quiet one's, from what differs between neighbours."""
    if bins.shape[1] < 8:
        return None
    noise = gaussian_filter1d(tamed(np.diff(bins, 3)).var(axis=0), 1.5)
    quiet = np.median(noise) + 1e-6 * noise.mean()
    return np.asarray(1 + np.pad(noise, (1, 2), "edge") / quiet) if quiet else None
