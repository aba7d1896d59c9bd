"""Which of the bytes that come back are the reply to a request. No I/O and no clock."""

from pymodbus.framer.base import FramerBase, FramerRTU
from pymodbus.pdu import DefinePDU

from sorter.core.wire import STRAY_BYTES
from sorter.plc.requests import Request
from sorter_drivers import modbus_frames as frames
from sorter_drivers.modbus_frames import CRC_BYTES, MBAP_BYTES, REFUSAL

NOISE_KEPT = 600  # two whole frames, to explain a failure with

NO_REPLY = "no reply: check that the PLC is powered and in RUN, its address, and the cable"
BAD_CRC = "bad CRC: check the shield, termination and bias, and that baud rate and parity agree"
CUT_SHORT = "the reply was cut short: look for a loose wire, or raise plc.timeout_ms"
ONLY_ECHO = "no reply, only the adapter's echo: check that the PLC is in RUN, and wires A and B"
NOT_OURS = "only a reply to another request: raise plc.timeout_ms, or look for a second master"
OTHER_UNIT = "no reply, but unit {} spoke: check the PLC's address, and look for a second master"
REFUSED = "the PLC refused"
GATEWAY_REFUSALS = 10, 11
REFUSALS = {
    1: "it does not serve this function",
    2: "it has no such address; check that the right program is loaded",
    3: "it does not take this count or value",
    4: "it reports a fault of its own",
    6: "it is busy",
    10: "the gateway has no path to it",
    11: "the gateway gets no reply from it",
}


class ReplyPicker:
    """Send `frame`, then `feed` it whatever comes.

    pymodbus's own search takes any intact frame, and stalls on a stray byte that looks like the
    start of a long one. Here the request says how its reply must begin and how long it must be.
    """

    def __init__(self, framer: FramerBase, request: Request, unit: int, transaction: int) -> None:
        self._request, self._unit = request, unit
        self._serial = isinstance(framer, FramerRTU)
        pdu = frames.request_pdu(request, unit, transaction)
        asked, self._function = pdu.to_bytes(), pdu.function_code
        self.frame = framer.intern_encode(asked, transaction)
        if request.values is None:
            bits = request.area in frames.BIT_AREAS
            data_bytes = (request.size + 7) // 8 if bits else 2 * request.size
            head = bytes([unit, self._function, data_bytes])
        else:
            head, data_bytes = asked[:6], 0  # unit, function, address and count come back

        def form(head: bytes, data_bytes: int) -> tuple[bytes, int]:
            if self._serial:
                return head, len(head) + data_bytes + CRC_BYTES
            whole = framer.intern_encode(head + bytes(data_bytes), transaction)
            return whole[: MBAP_BYTES + len(head)], len(whole)

        self.head, self._length = form(head, data_bytes)
        self._refusal = form(bytes([unit, self._function | REFUSAL]), 1)
        self._echo = self.frame if self._serial else b""  # emptied once it has come
        self._undecided = self._noise = b""
        self.found = 0
        self.latest: list[int] | str | None = None  # the words, or why the PLC refused

    def feed(self, data: bytes) -> None:
        self._sift(self._undecided + data, more_may_come=True)

    def finish(self) -> None:
        """Nothing more will come, so what only began like an echo or a reply was neither."""
        self._sift(self._undecided, more_may_come=False)

    @property
    def kept(self) -> int:
        return len(self._undecided) + len(self._noise)

    def came_damaged(self) -> bool:
        """Whether, on a line that has gone quiet, there is no point in waiting on.

        Noise of any other length may come ahead of a reply that a long scan is holding up.
        """
        if not self._serial or len(self._noise) <= STRAY_BYTES:
            return False
        rest = self._unexplained()[0]
        refusal, refusal_length = self._refusal
        return 0 <= len(rest) - self._length <= STRAY_BYTES or (
            refusal in rest and 0 <= len(rest) - refusal_length <= STRAY_BYTES
        )

    def why_none(self) -> str:
        if not self._serial:
            return NOT_OURS if self.kept else NO_REPLY
        rest, units = self._unexplained()
        if len(rest) > STRAY_BYTES:
            begun = rest.find(self.head)
            return CUT_SHORT if begun >= 0 and len(rest) - begun < self._length else BAD_CRC
        if units:
            return NOT_OURS if units[-1] == self._unit else OTHER_UNIT.format(units[-1])
        return NO_REPLY if self._echo else ONLY_ECHO

    def _sift(self, data: bytes, more_may_come: bool) -> None:
        at, noise = 0, bytearray(self._noise)
        while at < len(data):
            rest = data[at : at + FramerBase.MAX_SIZE]
            # The echo goes first: a request, or its first bytes, can be a valid reply to itself.
            if self._echo and rest.startswith(self._echo):
                at, self._echo = at + len(self._echo), b""
                noise.clear()
                continue
            like_echo = self._echo.startswith(rest)
            length = self._reply_length(rest)
            if more_may_come and (like_echo or length > len(rest)):
                break
            whole = length == len(rest) if like_echo else 0 < length <= len(rest)
            if whole and (not self._serial or frames.crc_holds(rest[:length])):
                self.found, self.latest = self.found + 1, self._decode(rest[:length])
                at += length
                noise.clear()
            else:
                noise.append(rest[0])
                at += 1
        self._undecided, self._noise = data[at:], bytes(noise[-NOISE_KEPT:])

    def _reply_length(self, data: bytes) -> int:
        """Of the reply or refusal that `data` may be the start of; else 0."""
        for head, length in ((self.head, self._length), self._refusal):
            if head.startswith(data[: len(head)]):
                return length
        return 0

    def _decode(self, frame: bytes) -> list[int] | str:
        request = self._request
        payload = frame[:-CRC_BYTES] if self._serial else frame[MBAP_BYTES:]
        if payload[1] & REFUSAL:
            verb = "read" if request.values is None else "write"
            area = request.area.name.lower().replace("_", " ")
            reason = REFUSALS.get(payload[2], "see its manual")
            return (
                f"{REFUSED} to {verb} {request.size} {area} from {request.address}"
                f" (exception {payload[2]}): {reason}"
            )
        if request.values is not None:
            return []
        pdu = DefinePDU.pdu_table[self._function](False, self._unit)
        pdu.from_bytes(payload)
        return frames.values_of(pdu, request.area)[: request.size]

    def _unexplained(self) -> tuple[bytes, list[int]]:
        return frames.without_replies(self._noise + self._undecided)
