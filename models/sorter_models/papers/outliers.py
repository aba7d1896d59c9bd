"""The wool paper's screening of specimens by Mahalanobis distance, one class at a time."""

import numpy as np

from sorter.sensing.datasets import DataSet
from sorter_models.splits import Rows

_SPREADS = 3.0
_MOST_AXES = 10


def outliers(data: DataSet, rows: Rows) -> Rows:
    """Those of `rows` whose specimen's mean scan lies far from the others of its class."""
    assert data.spectra is not None
    kinds = np.array(data.labels)[rows] if data.classes else np.zeros(len(rows))
    far = np.zeros(len(rows), bool)
    for own in (kinds == kind for kind in np.unique(kinds)):
        specimens = np.unique_all(np.array(data.groups)[rows[own]])
        means = np.zeros((len(specimens.counts), data.spectra.shape[1]))
        np.add.at(means, specimens.inverse_indices, data.spectra[rows[own]])
        means /= specimens.counts[:, None]
        # With more bands than specimens every distance is the same, so only the main axes count.
        places, sizes, _ = np.linalg.svd(means - means.mean(axis=0), full_matrices=False)
        axes = min(_MOST_AXES, len(means) // 10 + 1, np.count_nonzero(sizes > 1e-6 * sizes[0]))
        distances = np.linalg.norm(places[:, :axes], axis=1)
        limit = distances.mean() + _SPREADS * distances.std() + 1e-9
        far[own] = (distances > limit)[specimens.inverse_indices]
    return rows[far]
