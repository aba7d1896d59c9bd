import numpy as np
import pytest

from sorter.core.errors import BadInputError
from sorter.simulator.rendered import BELT_RGB, render

PRODUCTS = ["plums", "coal", "ten-lane"]


@pytest.mark.parametrize("product", PRODUCTS)
def test_item_fills_its_picture_and_stands_out_from_the_belt(product):
    data = render(product, 60, seed=1)[0]
    for photo in map(data.photo, range(len(data))):
        contrast = np.abs(photo.astype(int) - BELT_RGB).max(axis=2)
        item = contrast > 0
        assert contrast[item].min() >= 50
        assert all(side.any() for side in (item[0], item[-1], item[:, 0], item[:, -1]))
        assert not item[[0, 0, -1, -1], [0, -1, 0, -1]].any()
        assert item.mean() > 0.55
        assert 0.8 <= photo.shape[0] / photo.shape[1] <= 1


@pytest.mark.parametrize("product", PRODUCTS)
def test_seed_fixes_the_items(product):
    def fingerprints(seed):
        return [data.fingerprint(row) for data in render(product, 5, seed) for row in range(5)]

    assert fingerprints(3) == fingerprints(3)
    assert not set(fingerprints(3)) & set(fingerprints(4))


def test_most_plums_are_sound_or_sweet():
    photos, spectra = render("plums", 200, seed=0)
    assert photos.classes == ["crack", "rain_spot", "rot", "scar", "sound"]
    assert max(photos.classes, key=photos.labels.count) == "sound"
    assert 1 <= min(spectra.labels) < 5 < np.median(spectra.labels) < max(spectra.labels) <= 9


def test_unknown_product_is_told_the_known_ones():
    with pytest.raises(BadInputError, match="plums, coal, ten-lane"):
        render("pears", 1, seed=0)
