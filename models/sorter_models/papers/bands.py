"""Brings a spectrum of any length and unit to what a network reads, inside that network."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from sorter.sensing.arrays import Floats


class Standardised(nn.Module):
    """Each column by its mean and spread over these rows."""

    def __init__(self, rows: Tensor) -> None:
        super().__init__()
        centre, spread = rows.double().mean(0), rows.double().std(0, correction=0)
        # A dead band's noise, or a constant's rounding, must not be blown up into a signal.
        floor = 0.01 * spread.mean() + 1e-5 * centre.abs().mean() + 1e-30
        self.centre = nn.Buffer(centre.float())
        self.scale = nn.Buffer((1 / spread.clamp(min=floor)).float())

    def forward(self, rows: Tensor) -> Tensor:
        return (rows - self.centre) * self.scale


class Bands(nn.Module):
    """Filters, averages neighbours down to `most`, pads and standardises: to [N, 1, length].

    `alike` scales all bands as one, which keeps the spectrum's shape.
    """

    def __init__(
        self,
        spectra: Floats,
        most: int,
        multiple: int,
        taps: Floats | None = None,
        alike: bool = False,
    ) -> None:
        super().__init__()
        self.taps = None if taps is None else nn.Buffer(torch.tensor(taps).float().view(1, 1, -1))
        self.bin = math.ceil(spectra.shape[1] / most)
        self.length = math.ceil(spectra.shape[1] / self.bin / multiple) * multiple
        self.padding = self.length * self.bin - spectra.shape[1]
        rows = self._binned(torch.tensor(spectra).float())
        self.standardised = Standardised(rows.reshape(-1, 1) if alike else rows)

    def _binned(self, spectrum: Tensor) -> Tensor:
        half = 0 if self.taps is None else self.taps.shape[2] // 2
        rows = functional.pad(spectrum[:, None], (half, half + self.padding), mode="replicate")
        rows = rows if self.taps is None else functional.conv1d(rows, self.taps)
        return functional.avg_pool1d(rows, self.bin)

    def forward(self, spectrum: Tensor) -> Tensor:
        rows: Tensor = self.standardised(self._binned(spectrum))
        return rows
