"""The daemon's link in virtual time: its real talk, through a modelled port."""

import random
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from sorter.config import plugins
from sorter.config.link_timing import EYE_POLL_NS, HOST_TURNAROUND_NS, request_ns
from sorter.core.events import Event
from sorter.core.units import MS
from sorter.daemon.links import Talk, mailbox_with_eye
from sorter.plc.mailbox import PcEye
from sorter.plc.mailbox_talk import FrameTalk
from sorter.plc.requests import Conversation, Failure, Reply, Request
from sorter.simulator.bus import Edges
from sorter.simulator.cabinet import Answer
from sorter.simulator.world import World

HOP_NS = MS // 10


class VirtualLink:
    def __init__(
        self, world: World, at: Callable[..., None], tell: Callable[[Event], None], seed: int
    ) -> None:
        self._world, self._at, self._tell, self._plc = world, at, tell, world.station.plc
        self._random = random.Random(seed).random
        self._request_ns = cache(partial(request_ns, self._plc))
        self._poll_ns, self._cycle_ns = self._plc.poll_ms * MS, 0
        self._port: Any = None
        self._edges = Edges()
        if self._plc.program == "mailbox" and world.station.mailbox.trigger == "eye":
            world.pc_eye = self._edges.add

    def start(self, now: int, talk: Talk) -> None:
        if isinstance(talk, FrameTalk):
            self._swap(now, talk, b"")
        else:
            port = plugins.load("emulations", "modbus-virtual")
            self._port = port(self._plc, self._answer, self._world.troubles.on_the_wire)
            self._request(now, talk)
        if mailbox := mailbox_with_eye(talk):
            mailbox.part(now, "eye", None)
            self._look(now, talk, PcEye(self._world.line))

    def _request(self, free_ns: int, talk: Conversation) -> None:
        request = talk.request
        sent = max(free_ns, self._cycle_ns if request.starts_cycle else 0, request.not_before_ns)
        sent += int(self._random() * HOST_TURNAROUND_NS)
        if request.starts_cycle:
            self._cycle_ns = sent + self._poll_ns
        # The PLC may run ahead: nothing that the PC does meanwhile can reach it.
        outcome, free_ns = self._port.exchange(request, sent)
        if isinstance(outcome, Failure):
            self._world.troubles.spans["failure"].append((sent, free_ns))
        self._at(outcome.now, self._ended, outcome, free_ns, talk)

    def _answer(self, sent_ns: int, request: Request) -> Answer | None:
        arrived_ns = sent_ns + self._request_ns(*request.shape) + HOP_NS
        return self._world.exchange(arrived_ns, request)

    def _ended(self, outcome: Reply | Failure, free_ns: int, talk: Conversation) -> None:
        for event in talk.replied(outcome) if isinstance(outcome, Reply) else talk.failed(*outcome):
            self._tell(event)
        self._request(free_ns, talk)

    def _swap(self, now: int, talk: FrameTalk, sent: bytes) -> None:
        sent = talk.step(now, self._world.swap(now, sent))
        for event in talk.mailbox.events():
            self._tell(event)
        self._at(now + MS, self._swap, now + MS, talk, sent)

    def _look(self, now: int, talk: Talk, eye: PcEye) -> None:
        if mailbox := mailbox_with_eye(talk):
            for sighting in eye.look(now, self._edges.blocked(now)):
                mailbox.sighted(now, sighting)
            for event in mailbox.events():
                self._tell(event)
            self._at(now + EYE_POLL_NS, self._look, now + EYE_POLL_NS, talk, eye)
