"""An item's readings, made small enough for a page."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from sorter.records.reports.drawing import thinned, thumbnail
from sorter.sensing.arrays import Pixels

PHOTO_PX = 192


def shown(views: Mapping[str, Pixels], photo_px: int = PHOTO_PX) -> dict[str, Any]:
    """`photos` as data URLs and `spectra` as numbers, each by view."""
    photos, spectra = {}, {}
    for view, data in views.items():
        if data.ndim == 3:
            step = max(max(data.shape) // (2 * photo_px), 1)
            photos[view] = thumbnail(data[::step, ::step], photo_px)
        else:
            nm, values = thinned(data[0], [data[1]], 120).tolist()
            spectra[view] = {
                "nm": np.round(nm, 1).tolist(),
                "values": [float(f"{each:.4g}") if math.isfinite(each) else 0.0 for each in values],
            }
    return {"photos": photos, "spectra": spectra}
