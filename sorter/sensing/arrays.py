"""Names for the arrays that readings travel in."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[Any]  # uint8: rows x columns, or rows x columns x RGB
Floats = NDArray[np.floating[Any]]

MAX_BANDS = 16384
