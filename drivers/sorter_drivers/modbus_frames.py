"""Requests and replies as pymodbus's PDUs and frames."""

from pymodbus.framer.base import FramerBase, FramerRTU, FramerSocket
from pymodbus.pdu import DefinePDU, ModbusPdu

from sorter.plc.requests import Area, Request

CRC_BYTES = 2
MBAP_BYTES = 6  # before the unit, on TCP
REFUSAL = 0x80  # added to the function code

# By area, and whether it writes.
FUNCTIONS = {
    (Area.COILS, False): 1,
    (Area.INPUTS, False): 2,
    (Area.HOLDING_REGISTERS, False): 3,
    (Area.INPUT_REGISTERS, False): 4,
    (Area.COILS, True): 15,
    (Area.HOLDING_REGISTERS, True): 16,
}
MEANINGS = {function: meaning for meaning, function in FUNCTIONS.items()}
BIT_AREAS = (Area.COILS, Area.INPUTS)


def framer(serial: bool, reads_requests: bool) -> FramerBase:
    return (FramerRTU if serial else FramerSocket)(reads_requests, None)


def request_pdu(request: Request, unit: int, transaction: int) -> ModbusPdu:
    function = FUNCTIONS[request.area, request.values is not None]
    pdu = DefinePDU.pdu_table[function](True, unit, transaction)
    pdu.address, pdu.count = request.address, request.size
    put_values(pdu, request.area, request.values or [])
    return pdu


def request_of(pdu: ModbusPdu) -> Request | None:
    """None for a function that is not served."""
    if pdu.function_code not in MEANINGS:
        return None
    area, writes = MEANINGS[pdu.function_code]
    return Request(pdu.address, pdu.count, values_of(pdu, area) if writes else None, area=area)


def put_values(pdu: ModbusPdu, area: Area, values: list[int]) -> None:
    if area in BIT_AREAS:
        pdu.bits = [bool(value) for value in values]
    else:
        pdu.registers = values


def values_of(pdu: ModbusPdu, area: Area) -> list[int]:
    return [int(bit) for bit in pdu.bits] if area in BIT_AREAS else list(pdu.registers)


def crc_holds(frame: bytes) -> bool:
    return FramerRTU.check_CRC(frame[:-CRC_BYTES], int.from_bytes(frame[-CRC_BYTES:]))


def rtu_reply_length(data: bytes) -> int:
    """The length of the intact reply, to whatever request, that `data` begins with; else 0."""
    if len(data) < 2 or data[1] & ~REFUSAL not in MEANINGS:
        return 0
    kind = DefinePDU.lookupPduClass(data)
    length = (kind.calculatePduSize(False, data) if kind else 0) + CRC_BYTES
    return length if CRC_BYTES < length <= len(data) and crc_holds(data[:length]) else 0


def without_replies(data: bytes) -> tuple[bytes, list[int]]:
    """What is left without the intact RTU replies, and who sent those."""
    at, rest, units = 0, bytearray(), []
    while at < len(data):
        if length := rtu_reply_length(data[at:]):
            units.append(data[at])
        else:
            rest.append(data[at])
        at += length or 1
    return bytes(rest), units
