"""Checks that a station file's link, count and plant inputs suit the kind of PLC that it names."""

from collections.abc import Iterator

from sorter.config import plugins
from sorter.config.cpus import CPUS
from sorter.config.secrecy import masked
from sorter.config.station import FRAME_LINK, OTHER_CPU, Mailbox, Plant, StationFile
from sorter.config.toml_file import one_of
from sorter.core.errors import Slip
from sorter.core.line import BELT_END_NAME

COUNT_KEYS = {"quadrature": "ticks_per_mm", "pulses": "ticks_per_mm", "cups": "cup_pitch_mm"}
# A USB adapter looks at its modem lines only once a millisecond, and the kernel keeps 1024 edges.
MOST_TICKS_PER_S = {"modem-line": 200, "gpiod": 5000}


def wiring_slips(station: StationFile) -> Iterator[Slip]:
    for check in (_link, _count, _plant, _triggers, _mailbox, _soft_plc, _pc_inputs):
        yield from check(station)


def without_pc_inputs(station: StationFile) -> StationFile:
    """The same line with every wire on its I/O module, which is how it is simulated."""
    if not (soft := station.soft_plc):
        return station
    counter = 0 if soft.encoder else soft.counter_register
    soft = soft.model_copy(update={"eyes": [], "encoder": None, "counter_register": counter})
    return station.model_copy(update={"soft_plc": soft})


def _link(station: StationFile) -> Iterator[Slip]:
    plc = station.plc
    if plc.link not in (links := plugins.installed("links")):
        yield "plc.link", plc.link, one_of(links)
    elif plc.serial and not plc.port:
        yield "plc.link", plc.link, "needs plc.port, the serial port"
    elif not plc.serial and not plc.host:
        yield "plc.link", plc.link, "needs plc.host, the PLC's address"
    elif plc.link == FRAME_LINK and plc.program != "mailbox":
        yield "plc.link", plc.link, "needs plc.program = 'mailbox'"
    elif not plc.serial and plc.model and not plc.model.smart:
        yield "plc.cpu", plc.cpu, f"has no Modbus TCP; name a SMART CPU, or {OTHER_CPU!r}"
    if plc.cpu not in (*CPUS, OTHER_CPU):
        yield "plc.cpu", plc.cpu, one_of([*CPUS, OTHER_CPU])
    elif plc.model and plc.reply_us_per_byte:
        allowed = f"is for cpu = {OTHER_CPU!r}; an S7-200's times are scaled by plc.time_factor"
        yield "plc.reply_us_per_byte", plc.reply_us_per_byte, allowed


def _count(station: StationFile) -> Iterator[Slip]:
    belt = station.belt
    for key in sorted(set(COUNT_KEYS.values())):
        value, needed = getattr(belt, key), COUNT_KEYS.get(belt.counting) == key
        if needed and value is None:
            yield "belt.counting", belt.counting, f"needs belt.{key}"
        elif value is not None and not needed:
            yield f"belt.{key}", value, f"means nothing with counting = {belt.counting!r}"


def _plant(station: StationFile) -> Iterator[Slip]:
    plant, names = station.plant, station.exit_names
    for key, allowed in (("bin_switches", names), ("confirming_eyes", names[1:])):
        for name in sorted(set(getattr(plant, key)) - set(allowed)):
            yield f"plant.{key}", name, one_of(allowed)
    window = plant.confirm_ms
    if plant.confirming_eyes and not (len(window) == 2 and window[0] < window[1]):
        yield "plant.confirm_ms", window, "confirming eyes need [earliest, latest] after a blast"


def _triggers(station: StationFile) -> Iterator[Slip]:
    """The PLC has one trigger output for each lane, and one place for them all."""
    first = None
    for number, camera in enumerate(station.cameras, 1):
        if camera.trigger != "plc":
            continue
        key, place = f"cameras[{number}].trigger", camera.offset_mm + camera.trigger_mm
        first = place if first is None else first
        if station.plc.program == "mailbox":
            yield key, camera.trigger, "a mailbox has no trigger output; use 'eye' or 'free'"
        elif any(len(device.lanes) > 1 for device in camera.served(station.lanes).values()):
            yield key, camera.trigger, "needs a camera for each lane"
        elif place != first or place <= 0:
            allowed = f"offset_mm + trigger_mm must be past the eye, and the same {first:g} for all"
            yield key, camera.trigger, allowed


def _mailbox(station: StationFile) -> Iterator[Slip]:
    plc, mailbox = station.plc, station.mailbox
    if plc.program != "mailbox":
        if mailbox != Mailbox():
            yield "plc.program", plc.program, "must be 'mailbox' for the [mailbox] table to count"
        return
    if station.lanes != 1:
        yield "lanes", station.lanes, "a mailbox serves one lane"
    if station.belt.counting != "fixed":
        yield "belt.counting", station.belt.counting, "a mailbox has no count; it must be 'fixed'"
    if station.plant != Plant():
        yield "plc.program", plc.program, "leaves [plant] to the plant's own program; remove it"
    if station.failsafe.exit != BELT_END_NAME:
        yield "failsafe.exit", station.failsafe.exit, "with a mailbox, no answer means the belt end"
    if mailbox.trigger == "eye" and mailbox.eye_driver not in (eyes := plugins.installed("eyes")):
        yield "mailbox.eye_driver", mailbox.eye_driver, one_of(eyes)
    modem = mailbox.trigger == "eye" and mailbox.eye_driver == "modem-line"
    if modem and not isinstance(mailbox.eye_options.get("port"), str):
        allowed = "needs port, the eye's serial port"
        yield "mailbox.eye_options", masked(mailbox.eye_options), allowed
    if not plc.scan_ms:
        yield "plc.scan_ms", plc.scan_ms, "a mailbox needs the plant's longest scan"
    if plc.link == FRAME_LINK:
        return
    number, answer = mailbox.number_register, mailbox.answer_register
    if answer is None:
        yield "plc.link", plc.link, "needs mailbox.answer_register"
    elif answer == 0xFFFF:
        yield "mailbox.answer_register", answer, "the answer also takes the next register"
    elif mailbox.trigger == "number" and number is None:
        yield "mailbox.trigger", mailbox.trigger, "needs mailbox.number_register"
    elif number in (answer, answer + 1):
        yield "mailbox.number_register", number, "must differ from the answer's two registers"


def _soft_plc(station: StationFile) -> Iterator[Slip]:
    program, soft, counting = station.plc.program, station.soft_plc, station.belt.counting
    if soft is None and program == "soft":
        yield "plc.program", program, "needs a [soft_plc] table with the module's watchdog_ms"
    elif soft and program != "soft":
        yield "plc.program", program, "must be 'soft' for the [soft_plc] table to count"
    elif soft:
        counters = (soft.counter_register is not None) + bool(soft.encoder)
        if COUNT_KEYS.get(counting) == "ticks_per_mm" and counters != 1:
            allowed = "needs soft_plc.counter_register or soft_plc.encoder, but not both"
            yield "belt.counting", counting, allowed
        elif COUNT_KEYS.get(counting) != "ticks_per_mm" and soft.encoder:
            yield "belt.counting", counting, "has no use for soft_plc.encoder"


def _pc_inputs(station: StationFile) -> Iterator[Slip]:
    soft, belt = station.soft_plc, station.belt
    if soft is None:
        return
    for key, wired in soft.pc_inputs.items():
        drivers = plugins.installed("encoders" if wired is soft.encoder else "eyes")
        if wired.driver not in drivers:
            yield f"{key}.driver", wired.driver, one_of(drivers)
    if soft.eyes and len(soft.eyes) != station.lanes:
        yield "lanes", station.lanes, f"soft_plc.eyes lists {len(soft.eyes)}; each lane needs one"
    if not (soft.encoder and belt.ticks_per_mm):
        return
    driver, rate = soft.encoder.driver, 1000 * belt.max_speed_m_s * belt.ticks_per_mm
    if driver == "modem-line" and belt.counting == "quadrature":
        yield "belt.counting", belt.counting, "a modem line gives no direction; it must be 'pulses'"
    elif rate > MOST_TICKS_PER_S.get(driver, rate):
        yield "belt.ticks_per_mm", belt.ticks_per_mm, (
            f"gives {rate:.0f} ticks/s at {belt.max_speed_m_s:g} m/s, and {driver} counts at most "
            f"{MOST_TICKS_PER_S[driver]}; use a coarser encoder, or the I/O module's counter"
        )  # fmt: skip
