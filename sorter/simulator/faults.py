"""The table of faults that the simulator can inject."""

from collections.abc import Iterable
from typing import NamedTuple

from sorter.config.station import FRAME_LINK, StationFile
from sorter.core.errors import BadInputError, mistake


class Fault(NamedTuple):
    meaning: str
    virtual: bool = True
    realtime: bool = True


FAULTS = {
    "ramps": Fault("The belt speeds up and slows down within its stated speeds."),
    "stops": Fault("The belt stops for up to 3 s."),
    "roll-back": Fault("The belt stops, and rolls back by up to 8 mm."),
    "slip": Fault("The belt lags its encoder by nine tenths of the stated slip."),
    "eye-bounce": Fault("The eye flickers at each edge, and dust crosses it."),
    "touching": Fault("One item in 100 is a touching pair."),
    "crowding": Fault("One gap in 20 is as small as the eye can resolve."),
    "counter-wrap": Fault("The belt count, PLC clock and frame numbers wrap soon after the start."),
    "lost-readings": Fault("One frame or spectrum in 100 never arrives."),
    "extra-readings": Fault("Cameras trigger on nothing, and readings arrive twice."),
    "late-readings": Fault("Devices stall for up to 0.6 s, then deliver in a burst."),
    "no-clocks": Fault("Devices have no clock, so their commissioned delay times them."),
    "link-drops": Fault("The PLC does not answer for up to 1.5 s."),
    "bad-crc": Fault("One exchange in 50 has a flipped bit."),
    "stray-byte": Fault("One reply in 10 has a stray byte before it."),
    "echo": Fault("The adapter echoes every request."),
    "late-reply": Fault("One reply in 200 arrives during the next request."),
    "unplugged": Fault("The adapter is unplugged for up to 3 s, and comes back as a new device."),
    "plc-stop": Fault("The PLC is in STOP for up to 3 s."),
    "power-cycle": Fault("The PLC or I/O module has no power for up to 3 s."),
    "pc-killed": Fault("The daemon is killed while a valve is open, and started again."),
    "late-verdicts": Fault("One answer in 20 reaches a mailbox only after its item has passed."),
    "slow-plc": Fault("An S7-200's assumed times are doubled, as by `plc.time_factor = 2`."),
    "low-air": Fault("The pressure falls for up to 2 s. Only a pressure switch can tell."),
    "full-bin": Fault("The first bin that has a level switch is full for up to 2 s."),
    "filling-bins": Fault(
        "Each bin with a level switch is full for up to 6 s, alone and then with the next. "
        "The switches chatter."
    ),
    "dead-blasts": Fault(
        "One blast in 50 gives no air. Only confirming eyes on every exit can tell."
    ),
    "slow-inference": Fault("Inference can carry only half of the rate.", realtime=False),
    "crashes": Fault("A device, inference or journal process is killed every 4 s.", virtual=False),
    "device-unplugged": Fault("Each device in turn is unplugged for 2 s.", virtual=False),
    "device-hung": Fault("Each device in turn hangs in its library.", virtual=False),
    "device-crashed": Fault("Each device in turn crashes its process.", virtual=False),
    "all-killed": Fault(
        "All of the daemon's processes are killed at random moments, and the journal examined.",
        virtual=False,
    ),
    "disk-full": Fault("For 10 s, the daemon's writes fail beyond 4 KiB of a file.", virtual=False),
    "disk-read-only": Fault("For 10 s, the daemon can write no byte to any file.", virtual=False),
    "disk-stalled": Fault("For 10 s, the journal and the recorder are frozen.", virtual=False),
    "model-swaps": Fault(
        "Another model is swapped in and rolled back, with broken ones offered in between.",
        virtual=False,
    ),
    "shadow": Fault("Another model judges every item in shadow.", virtual=False),
    "dirty-lens": Fault("For a time, faint smears lie across each camera's view.", virtual=False),
    "fading-lamp": Fault("For a time, each camera gets about 6% less light.", virtual=False),
    "camera-offset": Fault("Cameras are one item's length further on than the station file says."),
    "jet-offset": Fault("Jets are one item's length further on. No controller can pass this."),
}
DISK = frozenset({"disk-full", "disk-read-only", "disk-stalled"})
OPTICS = frozenset({"dirty-lens", "fading-lamp"})
SWAPS = frozenset({"model-swaps", "shadow"})
ROUGH = (
    "ramps", "stops", "roll-back", "slip", "eye-bounce", "touching", "crowding", "counter-wrap",
    "lost-readings", "extra-readings", "late-readings",
)  # fmt: skip
BAD_LINE = (
    "bad-crc", "stray-byte", "echo", "late-reply", "unplugged", "plc-stop", "power-cycle",
    "pc-killed",
)  # fmt: skip
GROUPS = {"rough": ROUGH, "bad-line": BAD_LINE}


def described() -> dict[str, str]:
    only = {(True, False): " Virtual time only.", (False, True): " Real time only."}
    faults = {name: f.meaning + only.get((f.virtual, f.realtime), "") for name, f in FAULTS.items()}
    return faults | {
        name: f"All that apply of: {', '.join(group)}." for name, group in GROUPS.items()
    }


def chosen(names: Iterable[str], realtime: bool) -> frozenset[str]:
    """A group stays by its name, until it is known which of its faults apply."""
    faults = frozenset(names)
    allowed = [n for n, fault in FAULTS.items() if (fault.realtime if realtime else fault.virtual)]
    how = "with --realtime" if realtime else "in virtual time"
    if wrong := sorted(faults - {*allowed, *GROUPS}):
        message = f"{how}, must be one of {', '.join([*allowed, *GROUPS])}"
        raise BadInputError(*(mistake("simulate", "--fault", name, message) for name in wrong))
    return faults


def applied(station: StationFile, faults: frozenset[str]) -> frozenset[str]:
    """A fault that would do nothing on this line is refused, or left out of its group."""
    plc = station.plc
    mailbox, framed = plc.program == "mailbox", plc.link == FRAME_LINK
    needs = {
        "a serial Modbus link": (plc.serial and not framed, {"bad-crc", "stray-byte", "echo"}),
        "a Modbus link": (not framed, {"link-drops", "late-reply", "unplugged"}),
        "a mailbox": (mailbox, {"late-verdicts"}),
        "a line whose PC hears of stops": (not mailbox, {"stops"}),
        "an encoder that tells the way": (station.belt.counting == "quadrature", {"roll-back"}),
        "a line that is no mailbox": (
            not mailbox,
            {"plc-stop", "power-cycle", "pc-killed", "all-killed"},
        ),
        "a run with no disk fault, swap or all-killed, whose turn it would not wait for": (
            not faults & {*DISK, *SWAPS, "all-killed"},
            {"pc-killed"},
        ),
        "a camera": (bool(station.cameras), OPTICS),
        "an S7-200 as plc.cpu": (bool(plc.model), {"slow-plc"}),
        "plant.bin_switches": (bool(station.plant.bin_switches), {"full-bin", "filling-bins"}),
    }
    wrong = [(n, need) for need, (met, names) in needs.items() if not met for n in faults & names]
    if wrong:
        raise BadInputError(
            *(mistake("simulate", "--fault", n, f"needs {w}") for n, w in sorted(wrong))
        )
    idle = {name for met, names in needs.values() if not met for name in names}
    return frozenset(fault for name in faults for fault in GROUPS.get(name, (name,))) - idle


def chance(*keys: int) -> float:
    """A repeatable number in [0, 1), for things that must be known without being stored."""
    mixed = hash(keys) * 0x9E3779B97F4A7C15 & 0xFFFFFFFFFFFFFFFF
    return ((mixed ^ mixed >> 29) * 0xBF58476D1CE4E5B9 & 0xFFFFFFFFFFFFFFFF) / 2**64


def spell_until(key: int, time_ns: int, every_ns: int, longest_ns: int) -> int:
    """When the spell of trouble that holds `time_ns` ends; 0 if there is none."""
    turn = time_ns // every_ns
    start = turn * every_ns + int(chance(key, turn) * (every_ns - longest_ns))
    if not 0 <= time_ns - start < longest_ns:
        return 0
    end = start + int(chance(key, turn, 1) ** 2 * longest_ns)
    return end if time_ns < end else 0
