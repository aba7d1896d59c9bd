import random

import numpy as np
import pytest

from sorter.daemon.percentiles import percentiles
from sorter.simulator import long_run
from sorter.simulator.scenario import prepare
from sorter.simulator.virtual import VirtualRun


@pytest.mark.parametrize("count", [0, 1, 2, 7, 1000, 5003])
def test_a_histogram_gives_the_percentiles_of_its_values(count):
    draw = random.Random(count)
    values = [draw.expovariate(0.5) - 1 for _ in range(count)]
    marks = np.percentile(values or [0], (50, 99, 99.9, 100), method="higher").round(3)
    assert [*percentiles(values).values()] == marks.tolist()


def test_a_long_run_tells_each_tenth_and_keeps_no_item(monkeypatch, capsys):
    monkeypatch.setattr(long_run, "LONG_ITEMS", 300)
    run = VirtualRun(prepare("plums", items=300, symbolic=True))
    report = run.run()
    assert [row["fed"] // 30 for row in report["tenths"]] == [*range(1, 11)]
    assert capsys.readouterr().err.count("memory_mb") == 10
    assert report["valves"]["measured"] > 100 and not run.world.air.errors_mm
