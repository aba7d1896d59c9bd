"""Made-up batches for the recorder, a tenth of a second each."""

import contextlib
import time

import numpy as np

from sorter.core.units import MS
from sorter.records.copying import Copier
from sorter.records.topics import Batch, Keeping, Topic, Wanted
from sorter.records.trace_file import CutShortError, read_trace
from sorter.records.trace_folder import trace_files

STEP_NS = 100 * MS
CROP = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)


def keeping(**changes):
    usual = {"readings_gb_per_hour": 2, "flight_min": 5, "trace_days": 14, "picture_days": 90}
    return Keeping(**usual | {"journal_days": None, "max_disk_percent": 50} | changes)


class Feed:
    """Stands in for the control process and the copying thread: one event for each item."""

    def __init__(self, writing, items=1):
        self.writing, self.items, self.epoch_ns = writing, items, time.time_ns()
        self.now = self.events = self.lost_events = self.lost_readings = 0
        self._copier, self._anew = Copier(1000, lambda *_: CROP), True

    def step(self, checkpoint=False, after_loss=False, low_disk="", why="reject"):
        self.now += STEP_NS
        messages = [(Topic.OPENING, self.events, self.now, b"{}")] * (checkpoint or self._anew)
        wanted, slots = [], [("camera", "camera", 1)]
        for item in range(self.events, self.events + self.items):
            messages.append((Topic.EVENT, item, self.now, b"{}"))
            time_ns = self.now + self.epoch_ns
            wanted.append(Wanted(item, self.now, time_ns, why, True, slots, item + 1))
        self.events += self.items
        load = self._copier.load(Batch(self.epoch_ns, messages, wanted, after_loss))
        written = self.writing.write(load, low_disk)
        self._anew = written.wants_checkpoint
        self.lost_events += written.lost_events
        self.lost_readings += written.lost_readings
        return written


def sequences(paths, topic=Topic.EVENT):
    found = []
    for path in paths:
        with contextlib.suppress(CutShortError):
            found.extend(each[1] for each in read_trace(path) if each[0] is topic)
    return found


def traces(state):
    return trace_files(state / "traces")
