"""When a Modbus master may send, stops waiting and reopens its port. No I/O and no clock."""

import functools

from sorter.config.link_timing import gap_ns, patience_ns, request_ns
from sorter.config.station import Plc
from sorter.core.units import MS, HostNs
from sorter.core.wire import STRAY_BYTES
from sorter.plc.requests import Failure, Reply, Request
from sorter_drivers.modbus_frames import framer
from sorter_drivers.modbus_picker import BAD_CRC, ReplyPicker

ADAPTER_LATENCY_NS = 20 * MS  # a USB adapter may sit on received bytes for 16 ms
RETRY_OPEN_NS = 100 * MS
REOPEN_AFTER_FAILURES = 3  # some adapters stop receiving until they are reopened
RECHECK_FACTOR = 4

NEVER_QUIET = "the bus never goes quiet: look for a second master, missing bias or a faulty device"


class Master:
    """From `free_ns` on: `frame`, `sent`, then `heard` at each arrival and at `wake_ns`.

    RTU replies do not say which request they answer. After a timeout the next one of that shape
    may be the late reply, and taking it would leave the master one behind. So such an exchange
    is heard out to its deadline, and the last reply counts. If only one came the doubt stays, to
    be checked at ever longer intervals, until a reply of another shape settles it.
    """

    def __init__(self, plc: Plc) -> None:
        self._plc = plc
        self._framer = framer(plc.serial, reads_requests=False)
        self._gap_ns = gap_ns(plc)
        self._quiet_ns = self._gap_ns + ADAPTER_LATENCY_NS if plc.serial else 0
        # By a request's shape: until it has arrived, and until it is given up.
        self.times_ns = functools.cache(
            lambda shape: (request_ns(plc, *shape), patience_ns(plc, *shape))
        )
        self._picker: ReplyPicker
        self._transaction = self._failures = self._left_over = 0
        self._arrived_ns = self._deadline_ns = self._heard_ns = 0
        self._owed: set[bytes] = set()  # how the replies that may yet come late would begin
        self._doubted = self._next_check = 0  # in exchanges since the last timeout
        self._hearing_out = False
        self.free_ns = self.wake_ns = 0

    @property
    def settled(self) -> bool:
        """Whether a good exchange would change nothing here but `free_ns`."""
        return not (self._failures or self._owed)

    @property
    def must_reopen(self) -> bool:
        return self._failures > 0 and self._failures % REOPEN_AFTER_FAILURES == 0

    def opened(self, now: HostNs) -> None:
        """Opening a port forgets what it had heard, and someone may be in mid-frame."""
        self.free_ns = now + self._quiet_ns

    def overheard(self, data: bytes, now: HostNs) -> None:
        """Bytes between exchanges are dropped, but whoever sends them is let finish."""
        self._left_over += len(data)
        silence_ns = self._quiet_ns if self._left_over > STRAY_BYTES else self._gap_ns
        self.free_ns = max(self.free_ns, now + silence_ns)

    def frame(self, request: Request) -> bytes:
        self._transaction = self._framer.next_transaction_id(self._transaction)
        self._picker = ReplyPicker(self._framer, request, self._plc.address, self._transaction)
        return self._picker.frame

    def sent(self, request: Request, now: HostNs) -> None:
        asking_ns, waiting_ns = self.times_ns(request.shape)
        self._arrived_ns = now + asking_ns
        self.wake_ns = self._deadline_ns = now + waiting_ns
        self._hearing_out = self._picker.head in self._owed and self._doubted >= self._next_check
        self._left_over = 0

    def heard(self, data: bytes, now: HostNs) -> Reply | Failure | None:
        """`data` is all that has come by `now`, and may be empty."""
        picker, overdue = self._picker, now >= self._deadline_ns
        if data:
            picker.feed(data)
            self._heard_ns, self.wake_ns = now, min(now + self._quiet_ns, self._deadline_ns)
        elif now >= self.wake_ns:
            if picker.came_damaged():
                return self._failed(now, BAD_CRC)
            self.wake_ns = self._deadline_ns
        if overdue:
            picker.finish()
        if picker.latest is None:
            return self._timed_out(now) if overdue else None
        if self._hearing_out and picker.found == 1 and not overdue:
            return None
        if isinstance(picker.latest, str):
            return self._failed(now, picker.latest)
        return self._replied(picker.latest, now)

    def jammed(self, now: HostNs) -> Failure:
        self._failures += 1
        return Failure(now, NEVER_QUIET)

    def lost(self, now: HostNs, cause: str) -> Failure:
        """The port has failed or does not open. Its owner closes it."""
        plc = self._plc
        self._failures, self.free_ns = 0, now + RETRY_OPEN_NS
        if plc.serial:
            why = f"port {plc.port} is gone or does not open ({cause}): check the adapter's plug"
        else:
            why = f"no connection to {plc.host}:{plc.tcp_port} ({cause}): check cable and power"
        return Failure(now, why)

    def _replied(self, words: list[int], now: HostNs) -> Reply:
        picker = self._picker
        if picker.head in self._owed and picker.found == 1:
            self._owed, self._doubted = {picker.head}, self._doubted + 1
            if self._hearing_out:
                self._next_check = RECHECK_FACTOR * self._doubted
        else:
            self._owed.clear()
        self._failures, self.free_ns = 0, now + self._gap_ns
        return Reply(words, self._arrived_ns, now)

    def _timed_out(self, now: HostNs) -> Failure:
        if self._plc.serial:  # TCP numbers its replies
            self._owed.add(self._picker.head)
        return self._failed(now, self._picker.why_none())

    def _failed(self, now: HostNs, why: str) -> Failure:
        if self._owed:  # what ended this exchange may have been meant for an earlier one
            self._owed.add(self._picker.head)
            self._doubted = self._next_check = 0
        self._failures += 1
        self.free_ns = max(now, self._heard_ns + self._quiet_ns)
        return Failure(now, why)
