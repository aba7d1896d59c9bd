"""A device's process: opens it, and passes the core's orders to its reader."""

import time

import msgspec

from sorter.config.worker_end import WorkerEnd, work
from sorter.core.commands import Shutter, TakeReference
from sorter.core.messages import ALIVE_EVERY_S, Journalled, Ready
from sorter.core.readings import Window
from sorter.core.units import SECOND
from sorter.devices.device import DeviceSpec
from sorter.devices.opening import open_device
from sorter.devices.optics import AcceptOptics
from sorter.devices.promptness import wake_promptly
from sorter.devices.reader import UNWATCHED, Reader
from sorter.devices.sight import Look, Sighter
from sorter.sensing.opencv import cv2
from sorter.sensing.raw import RawSlots
from sorter.sensing.signs import OpticsLimits
from sorter.sensing.slots import Slots


class DeviceSetup(msgspec.Struct):
    spec: DeviceSpec
    slots: dict[str, int]  # its descriptor, by its name
    optics: OpticsLimits = UNWATCHED


def serve(end: WorkerEnd, setup: DeviceSetup) -> None:
    spec, slots = setup.spec, Slots(setup.slots[setup.spec.name])
    if spec.frame:
        cv2.setNumThreads(0)  # a pool costs more than it gains on one crop, and its threads spin
    device = open_device(spec)
    if not device.by_file and device.clock_ns() is None:
        wake_promptly()  # it is timed by arrival, so a reading that waits for a core is lost
    raw = RawSlots(setup.slots[spec.name])
    reader = Reader(spec, device, slots.put, end.send, end.fail, raw, setup.optics)
    reader.review(time.monotonic_ns())  # so that the core knows of its references from the start
    end.ready(Ready(reader.range_nm))
    sighter = Sighter(spec, device, lambda: reader.latest, end.send)
    decoder = msgspec.msgpack.Decoder(
        Window | TakeReference | Shutter | Journalled | Look | AcceptOptics
    )
    review_ns, ages = 0, None
    while True:
        if (now := time.monotonic_ns()) >= review_ns:
            review_ns = min(now + int(ALIVE_EVERY_S * SECOND), reader.review(now))
            end.alive()
            if reader.ages != ages:
                end.send(ages := reader.ages)
        order = end.receive(decoder, (review_ns - now) / SECOND)
        if isinstance(order, Look):
            sighter.ask(order)
        elif order:
            review_ns = min(review_ns, reader.obey(order))


if __name__ == "__main__":
    work(DeviceSetup, serve)
