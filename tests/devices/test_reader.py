import queue
import time
from contextlib import closing

import numpy as np
import pytest

from sorter.core.messages import Journalled
from sorter.core.readings import Window
from sorter.core.reasons import Reason
from sorter.core.units import MS, SECOND
from sorter.devices.device import Device, DeviceError, DeviceSpec, Shot
from sorter.devices.reader import Reader
from tests.lines import preset


class Files(Device):
    kinds, by_file, wavelengths_nm = ("spectrometer",), True, np.array([1.0, 2.0])
    names = "ab"

    def read(self, timeout_s):
        name, self.names = self.names[:1], self.names[1:]
        return Shot(len(self.names), np.ones(2), source=name) if name else time.sleep(timeout_s)


def test_file_is_acknowledged_only_by_its_own_record():
    spec, told = (
        DeviceSpec(name="f", station="f", driver="x", exposure_ns=1, period_ns=1),
        queue.Queue(),
    )
    reader = Reader(spec, Files(spec), len, told.put, told.put)
    first = told.get(timeout=10)
    reader.obey(Journalled(first.start_ns - 1))
    with pytest.raises(queue.Empty):
        told.get(timeout=0.3)
    reader.obey(Journalled(first.start_ns))
    second = told.get(timeout=10)
    assert (first.source, second.source) == ("a", "b")
    reader.obey(Journalled(second.start_ns))
    reader.close()


def test_triggered_camera_that_misses_its_items_is_reopened():
    spec = preset("plums").devices[0]
    device = Files(spec)
    device.by_file, device.names = False, ""
    reader = Reader(spec, device, len, [].append, [].append)
    now = time.monotonic_ns()
    for item in range(3):
        reader.review(now)
        reader.obey(Window(item, "camera", "camera", 0, 1, now, now + MS, now))
    reader.close()
    reader._turned_ns += 3 * SECOND  # its driver answers, but with no frame
    with pytest.raises(DeviceError, match="no frame of 3 items"):
        reader.review(now + 3 * SECOND)


@pytest.mark.parametrize("period_ms", [10, 1000])
def test_window_on_a_silent_device_is_given_up_by_one_thread_or_the_other(period_ms):
    spec = DeviceSpec(name="n", station="n", driver="x", exposure_ns=1, period_ns=period_ms * MS)
    device, told, now = Files(spec), queue.Queue(), time.monotonic_ns()
    device.by_file, device.names = False, ""
    with closing(Reader(spec, device, len, told.put, told.put)) as reader:
        give_up_ns = now + 300 * MS
        review_ns = reader.obey(Window(1, "n", "n", 0, 1, now, now + 2 * SECOND, give_up_ns))
        if period_ms == 1000:
            assert review_ns == give_up_ns
            reader.review(review_ns)
        assert told.get(timeout=10).reason is Reason.NO_READING
