"""Setting a spectral device up, on a practice line."""

import time

import cv2
import pytest

from tests.commissioning.integrator import Command
from tests.lines import example, sorter


@pytest.mark.parametrize("device", ["spectrometer", "line camera"])
def test_time_references_and_plot(tmp_path_factory, device):
    folder, line = tmp_path_factory.mktemp("l"), tmp_path_factory.mktemp("p")
    config = "small-rig" if device == "spectrometer" else example(folder, "push-broom")

    def do(*arguments, status=0, by_hand=True):
        arguments += ("--by-hand",) * (by_hand and arguments[0] != "spectrum")
        done = sorter("commission", arguments[0], line, *arguments[1:], "--state", line)
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    def show(cover):
        practice.type(cover)
        time.sleep(0.5)

    with Command("practice", config, "--out", line, "--emulate") as practice:
        practice.until("The line stands")
        plot = "spectrum", "--out", line / "s.png"
        assert "no dark reference" in do(*plot)
        show("white")
        assert "take a dark reference first" in do("reference", "white", status=1)
        assert "not dark" in do("reference", "dark", status=1)
        show("dark")
        assert "dark reference taken" in do("reference", "dark")
        show("clear")
        assert "under 10% of full scale" in do("reference", "white", status=1)
        show("white")
        assert "white reference taken" in do("reference", "white")
        assert "as reflectance" in do(*plot) and cv2.imread(str(line / "s.png")).std() > 5
        assert "-> 1.5" in do("integration", "--ms", "1.5", "--yes")
        assert "reference was taken with" in do(*plot)
        assert "integration_ms: 1.5 ->" in do("integration", "--yes")
        if device == "line camera":  # its PLC has a shutter and a tile
            show("clear")
            assert "is the tile in view" in do("integration", "--yes", status=1)
            assert "at 2% of" in do("reference", "dark", "--yes", by_hand=False)
            assert "white reference taken" in do("reference", "white", "--yes", by_hand=False)
