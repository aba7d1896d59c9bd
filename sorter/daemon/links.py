"""Chooses what is said over the link, by the kind of PLC that the station file names."""

from sorter.config import link_timing
from sorter.config.station import FRAME_LINK, StationFile
from sorter.config.station import SoftPlc as SoftSettings
from sorter.core.line import Line
from sorter.core.units import MS
from sorter.plc.mailbox import Mailbox
from sorter.plc.mailbox_talk import Delays, FrameTalk, RegisterTalk
from sorter.plc.session import Session
from sorter.plc.soft import SoftPlc
from sorter.plc.soft_inputs import Module, PcInputs

Talk = Session | SoftPlc | RegisterTalk | FrameTalk


def talk_of(station: StationFile, line: Line, boot: int) -> Talk:
    """`boot` is for a soft PLC, and should differ from run to run."""
    plc, settings = station.plc, station.mailbox
    if soft := station.soft_plc:
        return SoftPlc(line, module_of(soft), boot, pc_inputs_of(soft))
    if plc.program == "sorter":
        return Session(line)
    by_eye, scan_ns = settings.trigger == "eye", int(plc.scan_ms * MS)
    filter_ns = int(settings.filter_ms * MS)
    if plc.link == FRAME_LINK:
        frame_ns = link_timing.frame_ns(plc)
        delays = Delays(filter_ns + frame_ns, filter_ns + frame_ns + scan_ns + line.cycle_ns)
        return FrameTalk(Mailbox(line, by_eye, line.cycle_ns), delays, line.cycle_ns)
    assert settings.answer_register is not None
    delays = Delays(filter_ns + link_timing.reply_ns(plc, False, 1), filter_ns + scan_ns)
    mailbox = Mailbox(line, by_eye, link_timing.exchange_ns(plc, True, 2) + scan_ns)
    number = None if by_eye else settings.number_register
    return RegisterTalk(mailbox, number, settings.answer_register, delays, line.cycle_ns)


def module_of(soft: SoftSettings) -> Module:
    return Module(
        soft.first_input, soft.first_coil, soft.counter_register, soft.watchdog_ms, soft.setup
    )


def pc_inputs_of(soft: SoftSettings) -> PcInputs | None:
    return PcInputs(bool(soft.eyes)) if soft.pc_inputs else None


def mailbox_with_eye(talk: Talk) -> Mailbox | None:
    return (
        talk.mailbox if isinstance(talk, RegisterTalk | FrameTalk) and talk.mailbox.by_eye else None
    )
