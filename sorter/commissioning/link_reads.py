"""What can be read from each kind of PLC, with no effect on it."""

from sorter.config.link_timing import most_registers
from sorter.config.station import StationFile
from sorter.core import signals
from sorter.core.line import Line
from sorter.core.wire import STATUS_WORDS
from sorter.plc import registers as reg
from sorter.plc.requests import Area, Request
from sorter.plc.soft_inputs import on_module

STATUS = Request(reg.STATUS.address, STATUS_WORDS)
BUILT = Request(reg.ACTIVE_GEOMETRY.address, len(reg.BUILT_FIELDS))
STAGED = BUILT._replace(address=reg.GEOMETRY.address)


def reads(station: StationFile, line: Line) -> dict[str, Request]:
    """Each under the key that gives its address, if one does. The first shows that it is there."""
    if soft := station.soft_plc:
        outputs = Request(soft.first_coil, len(signals.outputs(line)), area=Area.COILS)
        found = {"soft_plc.first_coil": outputs}
        if wired := on_module(line, bool(soft.eyes)):
            found["soft_plc.first_input"] = Request(soft.first_input, len(wired), area=Area.INPUTS)
        if soft.counter_register is not None:
            counter = Request(soft.counter_register, 2, area=Area.INPUT_REGISTERS)
            found["soft_plc.counter_register"] = counter
        return found
    if station.plc.program == "sorter":
        return {"status": STATUS, "stream": STATUS._replace(size=most_registers(station))}
    mailbox = station.mailbox
    found = {"mailbox.answer_register": Request(mailbox.answer_register or 0, 2)}
    if mailbox.number_register is not None:
        found["mailbox.number_register"] = Request(mailbox.number_register, 1)
    return found
