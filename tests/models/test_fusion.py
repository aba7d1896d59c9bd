import numpy as np

from sorter_models.fusion import photo_share
from sorter_models.targets import Target


def share_given(photo_noise, spectrum_noise):
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(300, 1))
    noises = {"photo": photo_noise, "spectrum": spectrum_noise}
    unseen = {name: truth + rng.normal(0, noise, truth.shape) for name, noise in noises.items()}
    return photo_share(unseen, truth, np.arange(300), Target(None))


def test_useless_sensor_gets_no_say():
    assert share_given(photo_noise=5, spectrum_noise=0.1) == 0
    assert share_given(photo_noise=0.1, spectrum_noise=5) == 1


def test_equally_good_sensors_are_mixed():
    assert 0.4 <= share_given(photo_noise=0.5, spectrum_noise=0.5) <= 0.6
