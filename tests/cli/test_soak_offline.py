"""That each check of `sorter bench soak` can fail, on made-up series."""

import mmap
import os
import subprocess
import sys

import psutil
import pytest

from sorter.bench import flatness, soak
from sorter.bench.usage import alone_mb
from sorter.cli.soak_text import PeriodTable, sampled_text
from sorter.simulator.judged_apart import continued

STEADY = [50.0] * flatness.PERIODS


def rising(step):
    return [50 + step * n for n in range(flatness.PERIODS)]


def stepping(at, by):
    return [50 + by * (n >= at) for n in range(flatness.PERIODS)]


def found(mb=STEADY, files=STEADY, threads=STEADY, p50=STEADY, p99=STEADY, live=1.0, **rest):
    periods = [
        {
            "until_s": 180 * (n + 1),
            "fed": 3600,
            "judged": 3600 * n,
            "summed_pss_mb": 280,
            "share_of_a_core": 0.1,
            "memory_mb": {"journal": 10, "control": mb[n]},
            "descriptors": {"journal": 6, "control": files[n]},
            "threads": {"journal": 1, "control": threads[n]},
            "latency_ms": {"camera": {"p50": p50[n], "p99": p99[n], "max": p99[n]}},
            "watched": live if n == 7 else 1.0,
        }
        for n in range(flatness.PERIODS)
    ]
    return {"periods": periods, "alone_mb": 399, "restarted": []} | rest


def missed(report, lanes=1):
    return [name for name, part in soak.judged(report, lanes).items() if not part["met"]]


@pytest.mark.parametrize(
    ("spoiled", "parts"),
    [
        ({}, []),
        ({"alone_mb": 400}, ["size"]),
        ({"mb": rising(0.2)}, ["memory"]),  # 6 bytes an item, on `ten-lane`
        ({"mb": stepping(9, 5.1)}, ["memory"]),
        ({"mb": stepping(6, 2)}, []),
        ({"mb": stepping(2, 30)}, []),
        ({"files": rising(1)}, ["descriptors"]),
        ({"files": [50] * 4 + [51] * 3 + [52] * 3}, ["descriptors"]),
        ({"files": stepping(5, 5)}, ["descriptors"]),
        ({"files": stepping(5, 3)}, []),
        ({"threads": rising(1)}, ["threads"]),
        ({"p50": rising(4)}, ["latency"]),
        ({"p99": stepping(6, 30)}, ["latency"]),
        ({"p99": [*STEADY[:8], 500, 50]}, []),
        ({"p99": [*STEADY[:5], 0, *STEADY[6:]]}, ["latency"]),
        ({"restarted": ["journal"]}, ["restarts"]),
        ({"live": 0.4}, ["screen"]),
    ],
)
def test_each_target_can_be_missed(spoiled, parts):
    assert missed(found(**spoiled)) == parts


def test_only_one_lane_has_a_size_to_keep():
    assert not missed(found(alone_mb=700), lanes=10)


@pytest.mark.parametrize("phase_s", range(0, 600, 60))
def test_index_of_a_trace_file_is_no_leak_and_hides_none(phase_s):
    def floors(leak_mb_per_s):
        mb = [50 + (s + phase_s) % 600 * 0.002 + s * leak_mb_per_s for s in range(1800)]
        return [min(mb[start : start + 180]) for start in range(0, 1800, 180)]

    assert flatness.memory_is_flat(floors(0))
    assert not flatness.memory_is_flat(floors(0.002))


def test_text_names_what_rose():
    report = found(mb=rising(1), p50=rising(9))
    report |= soak.judged(report, 1) | {"line": "plums", "rate_per_s": 20, "seconds": 1800}
    report |= {"bare_model_ms": {"sugar": 0.25}, "lost": {}, "alarms": []}
    text = sampled_text(report | {"broker": {"sent": 9, "lots": 10, "lots_equal": 10}})
    for words in "RISING: control;", "RISING: camera p50;", "399 MB (target: under 400)", "0.25 ms":
        assert words in text
    table = PeriodTable()
    *_, headings, first = table.row(report["periods"][0]).splitlines()
    assert len(headings) == len(first) == len(table.row(report["periods"][1]))


def test_referee_remembers_the_pauses_that_the_line_has_forgotten():
    assert continued([(1, 2), (3, 4), (5, 6)], [(3, 4), (5, 8)]) == [(1, 2), (3, 4), (5, 8)]
    assert continued([(1, 2)], []) == [(1, 2)]


def test_shared_memory_counts_once_and_whole_whoever_else_maps_it():
    size, memory = 40_000_000, os.memfd_create("frames")
    os.posix_fallocate(memory, 0, size)
    flags = mmap.MAP_SHARED | mmap.MAP_POPULATE
    script = f"import mmap; held = mmap.mmap({memory}, 0, {flags}); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "pass_fds": [memory]}
    with (
        open(memory, "rb"),  # noqa: PTH123
        mmap.mmap(memory, 0, flags),
        subprocess.Popen([sys.executable, "-c", script], **pipes) as one,
        subprocess.Popen([sys.executable, "-c", script], **pipes) as other,
    ):
        both = [psutil.Process(each.pid) for each in (one, other) if each.stdout.readline()]
        counted, left_out = alone_mb(both), alone_mb(both, but=["frames"])
        one.kill()
        other.kill()
    assert counted - left_out == pytest.approx(40, abs=1)
    assert left_out > 2
