"""The inference threads, over a real channel and real slots."""

import socket
import threading
from contextlib import ExitStack

import msgspec
import numpy as np
import pytest

from sorter.config.worker_end import WorkerEnd
from sorter.core.commands import Infer
from sorter.core.events import Inferred
from sorter.core.messages import Alive
from sorter.core.reasons import Reason
from sorter.inference.crew import Crew, HungError
from sorter.inference.jobs import kind_of
from sorter.inference.model import Model
from sorter.inference.queue import Queue
from sorter.inference.session import CPU, Gpu
from sorter.sensing.slots import Slots, create_slots
from tests.inference.graphs import spectrum_model

FAR_NS, HELD = 1 << 62, -1.0
KINDS = kind_of("m", 0, False), kind_of("m", 8, False)
decode = msgspec.msgpack.Decoder(Inferred | Alive).decode


class End(WorkerEnd):
    def fail(self, error):
        """Only its thread ends, where a worker would end its process."""


class Held(Model):
    """Gives an item's level back, and stays on one of level `HELD` until it is let go."""

    def __init__(self, *given):
        super().__init__(*given)
        self.holding, self.go, self.batches = threading.Event(), threading.Event(), []

    def judge_all(self, feeds):
        self.batches.append(len(feeds))
        if feeds[0]["spectrum"][0, 0] == HELD:
            self.holding.set()
            self.go.wait()
        return super().judge_all(feeds)


class Rig:
    def __init__(self, folder, stack, threads, gpu=None, hung_after_s=600.0):
        self.model = Held(spectrum_model(folder / "m.onnx", [[1], [0], [0]]), gpu)
        self.ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.ours.settimeout(60)
        self.slots, self.ended = Slots(create_slots("nir", 512, 16)), []
        models, costs_ns = dict.fromkeys(KINDS, self.model), dict.fromkeys(KINDS, 1000)
        crew = Crew(End(theirs), models, {"nir": self.slots}, Queue(costs_ns))

        def run():
            try:
                crew.run(threads, hung_after_s)
            except Exception as error:
                self.ended.append(error)

        self.watch = threading.Thread(target=run)
        self.watch.start()
        for undo in theirs.close, self.watch.join, self.ours.close, self.model.go.set:
            stack.callback(undo)

    def ask(self, item, level, deadline_ns=FAR_NS, tile_px=0):
        slot = self.slots.put(np.array([[400, 800], [level, level]], np.float32))
        job = Infer(item, item, "m", (("nir", slot),), deadline_ns, tile_px=tile_px)
        self.ours.send(msgspec.msgpack.encode(job))

    def hold(self):
        self.ask(0, HELD)
        assert self.model.holding.wait(60)

    def answers(self, count):
        found = {}
        while len(found) < count:
            if isinstance(each := decode(self.ours.recv(1000)), Inferred):
                assert each.item not in found
                found[each.item] = each.output.value if each.output else each.reason
        return found


@pytest.fixture
def rig(tmp_path):
    with ExitStack() as stack:
        yield lambda *given, **named: Rig(tmp_path, stack, *given, **named)


@pytest.mark.parametrize("gpu", [None, Gpu(CPU, batch=8)])
def test_each_item_gets_its_own_answer_once(rig, gpu):
    line = rig(4, gpu)
    for first in range(0, 1000, 100):
        for item in range(first, first + 100):
            line.ask(item, item)
        assert line.answers(100) == {item: item for item in range(first, first + 100)}


def test_slow_item_holds_up_no_other_while_a_thread_is_free(rig):
    line = rig(2)
    line.hold()
    line.ask(1, 5)
    assert line.answers(1) == {1: 5}


def test_items_that_waited_go_by_deadline_and_one_past_it_is_shed(rig):
    line = rig(1)
    line.hold()
    for item, deadline_ns in (1, FAR_NS + 2), (2, FAR_NS + 1), (3, 1):
        line.ask(item, item, deadline_ns)
    line.model.go.set()
    assert [*line.answers(4).items()] == [(0, HELD), (3, Reason.OVERLOAD), (2, 2), (1, 1)]
    assert set(line.model.batches) == {1}


def test_items_that_waited_make_a_batch_and_a_bad_one_costs_no_other(rig):
    line = rig(1, Gpu(CPU, batch=4))
    line.hold()
    for item in range(1, 8):
        line.ask(item, np.nan if item == 6 else item, FAR_NS + item)
    line.model.go.set()
    assert line.answers(8) == {0: HELD, 1: 1, 2: 2, 3: 3, 4: 4, 5: 5, 6: Reason.MODEL_FAILED, 7: 7}
    assert line.model.batches == [1, 4, 3, 1, 1, 1]


def test_thread_that_hangs_ends_the_worker_though_another_answers(rig):
    line = rig(2, hung_after_s=0.5)
    line.hold()
    for item in range(1, 600):
        line.ask(item, item)
        assert line.answers(1) == {item: item}
        line.watch.join(0.05)
        if line.ended:
            break
    assert [type(each) for each in line.ended] == [HungError]


def test_item_in_parts_is_answered_before_the_next_is_begun(rig):
    line = rig(1, Gpu(CPU, batch=4))
    line.hold()
    for item in 1, 2:
        line.ask(item, item, FAR_NS + item, tile_px=8)
    line.ask(3, 3, FAR_NS + 3)
    line.model.go.set()
    assert [*line.answers(4)] == [0, 1, 2, 3] and set(line.model.batches) == {1}
