"""Names for the arrays that readings travel in."""

from typing import Annotated, Any

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

Pixels = NDArray[Any]  # uint8: rows x columns, or rows x columns x RGB
Floats = NDArray[np.floating[Any]]

MAX_BANDS = 16384
LOWEST_NM, HIGHEST_NM = 100, 30_000
Nm = Annotated[float, Meta(ge=LOWEST_NM, le=HIGHEST_NM)]
