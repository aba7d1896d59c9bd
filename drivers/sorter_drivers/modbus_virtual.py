"""The real link's master and the simulated slave, joined in virtual time. No I/O and no clock."""

from collections import deque

from sorter.config.link_timing import gap_ns
from sorter.config.station import Plc
from sorter.core.units import HostNs
from sorter.plc.requests import Failure, Reply, Request
from sorter_drivers.modbus_master import Master
from sorter_drivers.modbus_responder import UNPLUGGED, Answer, Piece, Responder, Trouble


class VirtualPort:
    def __init__(self, plc: Plc, answer: Answer, trouble: Trouble) -> None:
        self._plc, self._answer, self._trouble = plc, answer, trouble
        self._gap_ns = gap_ns(plc)
        self._master = Master(plc)
        self._responder = Responder(plc.serial, plc.address)
        self._coming: deque[Piece] = deque()
        self._calm = True  # nothing late is on its way, and the master expects nothing late

    def exchange(self, request: Request, sent_ns: HostNs) -> tuple[Reply | Failure, HostNs]:
        """The outcome, and the time from which the port is free for the next request."""
        fault = self._trouble(sent_ns)
        if fault is not None or not self._calm:
            return self._in_bytes(
                request, sent_ns, fault, lambda now, _: self._answer(now, request)
            )
        times = self._master.times_ns(request.shape)
        answered = self._answer(sent_ns, request)
        if answered is not None:
            words, now = answered
            if words is not None and now - sent_ns <= times[1]:
                return Reply(words, sent_ns + times[0], now), now + self._gap_ns
        return self._in_bytes(request, sent_ns, None, lambda *_: answered)

    def _in_bytes(
        self, request: Request, sent_ns: HostNs, fault: str | None, answer: Answer
    ) -> tuple[Reply | Failure, HostNs]:
        master, coming = self._master, self._coming
        outcome: Reply | Failure
        if fault == UNPLUGGED:
            outcome = master.lost(sent_ns, "unplugged")
        else:
            self._send(request, sent_ns, fault, answer)
            outcome = self._listen()
        if fault == UNPLUGGED or (master.must_reopen and not self._plc.serial):
            coming.clear()
            self._responder.held = b""
        if fault == UNPLUGGED or master.must_reopen:
            master.opened(master.free_ns)
        while coming and coming[0][0] <= master.free_ns:
            due_ns, data = coming.popleft()
            master.overheard(data, due_ns)
        self._calm = master.settled and not coming and not self._responder.held
        return outcome, master.free_ns

    def _send(self, request: Request, sent_ns: HostNs, fault: str | None, answer: Answer) -> None:
        master, coming = self._master, self._coming
        while coming and coming[0][0] <= sent_ns:
            coming.popleft()
        frame = master.frame(request)
        master.sent(request, sent_ns)
        # Nothing overtakes the request, or an earlier reply.
        last_ns = max(sent_ns + master.times_ns(request.shape)[0], coming[-1][0] if coming else 0)
        for due_ns, data in self._responder.respond(frame, sent_ns, fault, answer):
            coming.append((max(due_ns, last_ns), data))

    def _listen(self) -> Reply | Failure:
        master, coming = self._master, self._coming
        while True:
            now, data = min(master.wake_ns, coming[0][0]) if coming else master.wake_ns, b""
            while coming and coming[0][0] <= now:
                data += coming.popleft()[1]
            if outcome := master.heard(data, now):
                return outcome
