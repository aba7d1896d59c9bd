"""`sorter bench soak` through its real parts. Its figures are for an idle PC to judge."""

import json
from contextlib import closing

import pytest

from sorter.simulator.judged_apart import JudgedApart
from sorter.simulator.referee import COUNTS
from sorter.simulator.scenario import prepare
from tests.lines import sorter

pytestmark = pytest.mark.patient


def test_short_soak_gives_every_figure():
    ran = sorter("bench", "soak", "--preset", "coal", "--seconds", "5", "--json")
    report = json.loads(ran.stdout)
    assert ran.returncode == (not report["met"])
    sorting, periods = report["sorting"], report["periods"]
    assert sum(sorting[key] for key in COUNTS) == sorting["fed"] > 50
    assert not (sorting["missorted"] or sorting["unaccounted"] or sorting["phantom_records"])
    assert len(periods) == 10
    assert {"control", "camera", "journal", "mqtt", "screen"} < periods[-1]["memory_mb"].keys()
    assert report["size"]["alone_mb"] > periods[-1]["summed_pss_mb"] > 0
    assert report["broker"]["met"]
    assert all(report["bare_model_ms"].values())


def test_referee_that_works_apart_sees_a_misplaced_jet(tmp_path_factory):
    scenario = prepare("ten-lane", items=60, rate=60, faults=frozenset({"jet-offset"}))
    with closing(JudgedApart(scenario, tmp_path_factory.mktemp("s"))) as run:
        report = run.run()
    assert report["missorted"] > 0
    assert not report["clean"]
