"""The coal paper's trial of light, dust and water: an L9 orthogonal array, here simulated."""

from typing import Any

import numpy as np

from sorter.core.outputs import Output
from sorter.inference.predictions import Readings, judge_row, readings
from sorter.sensing.scaling import fit_photo
from sorter_models.evaluation.conditions import (
    FORMULAS,
    Condition,
    changing_photo,
    changing_spectrum,
    guess_scale,
    white_of,
)
from sorter_models.evaluation.judged import Judged
from sorter_models.progress import say
from sorter_models.scores import short

LEVELS = {
    "light_lx": (2000, 3000, 4000),
    "dust_g": (0.05, 0.1, 0.15),
    "water_ml": (0.08, 0.16, 0.24),
}
# Any two factors meet once at each pair of their levels.
RUNS = [
    Condition(light, dust, LEVELS["water_ml"][(i + j) % 3])
    for i, light in enumerate(LEVELS["light_lx"])
    for j, dust in enumerate(LEVELS["dust_g"])
]
MOST_ROWS = 1000


class Trial:
    """`scale` is what the spectra's values are; a key of `white_of`."""

    def __init__(self, judged: Judged, scale: str | None, seed: int) -> None:
        rows = np.random.default_rng(seed).permutation(len(judged.data))[:MOST_ROWS]
        self.judged, self.seed = judged.subset(sorted(rows)), seed
        self.spectra: dict[str, Any] | None = None
        nm, spectra = self.judged.data.wavelengths_nm, self.judged.data.spectra
        if nm is not None and spectra is not None:
            self.spectra = {"scale": scale or guess_scale(nm, spectra), "guessed": not scale}
            self._white = white_of(self.spectra["scale"], spectra)

    def readings(self, row: int) -> list[Readings]:
        """The row in each run."""
        photo, spectrum, process = readings(self.judged.data, row)
        rng, card = np.random.default_rng([self.seed, row]), self.judged.model.card
        photos: list[Any] = [None] * len(RUNS)
        spectra: list[Any] = [None] * len(RUNS)
        if photo is not None and card.photo_px:
            small = photo if card.tile_px else fit_photo(photo, card.photo_px)
            photos = list(map(changing_photo(small, rng), RUNS))
        if spectrum is not None:
            under = changing_spectrum(*spectrum, self._white, rng)
            spectra = [(spectrum[0], under(run)) for run in RUNS]
        return [(*pair, process) for pair in zip(photos, spectra, strict=True)]

    def report(self) -> dict[str, Any]:
        model, data = self.judged.model, self.judged.data
        say(f"simulating {len(RUNS)} conditions on {len(data)} rows")
        outputs = [list[Output]() for _ in RUNS]
        for row, name in enumerate(data.ids):
            for own, given in zip(outputs, self.readings(row), strict=True):
                own.append(judge_row(model, name, given))
        runs = [
            run._asdict() | Judged(model, data, own).headline()
            for run, own in zip(RUNS, outputs, strict=True)
        ]
        key = "accuracy" if model.card.classes else "rmse"
        return {
            "simulated": FORMULAS,
            "rows": len(data),
            "seed": self.seed,
            "spectra": self.spectra,
            "score": key,
            "undisturbed": self.judged.headline(),
            "runs": runs,
            "factors": range_analysis([run[key] for run in runs]),
        }


def range_analysis(scores: list[float]) -> list[dict[str, Any]]:
    """Each factor's mean score at each level, and their range. The strongest factor is first."""
    factors: list[dict[str, Any]] = []
    for name, levels in LEVELS.items():
        own = np.array([getattr(run, name) for run in RUNS])
        means = [short(np.mean(scores, where=own == level)) for level in levels]
        spread = short(np.ptp(means))
        factors.append({"factor": name, "levels": list(levels), "means": means, "range": spread})
    return sorted(factors, key=lambda factor: -factor["range"])
