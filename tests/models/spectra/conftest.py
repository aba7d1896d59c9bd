import numpy as np
import pytest

from sorter.sensing.datasets import DataSet


@pytest.fixture(scope="session")
def specimens():
    """Reflectances whose target is the depth of one band, among others that vary too."""

    def make(count, seed=0, classes=0, bands=48, scans=1, noise=0.002):
        rng, place = np.random.default_rng(seed), np.linspace(0, 1, bands)
        peaks = np.exp(-(((place - np.array([[0.2], [0.5], [0.8]])) / 0.07) ** 2))
        depths = np.repeat(rng.uniform(0, 1, (count, 3)), scans, axis=0)
        spectra = (0.4 + 0.2 * place) * np.exp(-(0.2 + 0.2 * depths) @ peaks)
        spectra = spectra * rng.normal(1, 0.03, (len(depths), 1))
        spectra = (spectra + rng.normal(0, noise, spectra.shape)).astype(np.float32)
        labels = [f"c{int(d * classes)}" if classes else float(d) for d in depths[:, 1]]
        ids = [f"scan{row}" for row in range(len(labels))]
        groups = [str(row // scans) for row in range(len(labels))]
        return DataSet("made", ids, groups, "depth", labels, 900 + 800 * place, spectra)

    return make
