"""What each fault harms, and so what the journal must say of it."""

from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

from sorter.core.alarms import Alarm
from sorter.core.reasons import Reason
from sorter.simulator.faults import DISK, SWAPS


class Loss(IntEnum):
    """How much of the line is out of action meanwhile."""

    NOTHING = 0
    ITEMS = 1  # few or none are fed, or judged
    LINK = 2
    CONTROL = 3


class Harm(NamedTuple):
    part: str
    loss: Loss = Loss.NOTHING
    signs: tuple[Alarm | Reason, ...] = ()  # one of them must come: an alarm, or a gap's reason
    lasting: bool = False  # it has no end


_DEVICE, _KILLED = (Alarm.DEVICE_DOWN,), (Reason.KILLED,)
_BIN, _JOURNAL = (Alarm.BIN_FULL, Alarm.BIN_OVERFLOWING), (Alarm.JOURNAL_DOWN,)

# In the order in which those of one run strike: first the slow to come, last what ends the daemon.
HARMS = {
    **dict.fromkeys(("ramps", "stops", "roll-back"), Harm("belt", Loss.ITEMS, lasting=True)),
    **dict.fromkeys(("slip", "counter-wrap"), Harm("encoder", lasting=True)),
    **dict.fromkeys(("eye-bounce", "touching", "crowding"), Harm("feed", lasting=True)),
    **dict.fromkeys(
        ("lost-readings", "extra-readings", "late-readings", "no-clocks"),
        Harm("readings", lasting=True),
    ),
    **dict.fromkeys(("bad-crc", "stray-byte", "echo", "late-reply"), Harm("wire", lasting=True)),
    "slow-plc": Harm("PLC", lasting=True),
    "late-verdicts": Harm("mailbox", lasting=True),
    "dead-blasts": Harm("air", signs=(Alarm.UNCONFIRMED,), lasting=True),
    "camera-offset": Harm("camera", Loss.ITEMS, (Alarm.READINGS_CONTRADICT,), lasting=True),
    "dirty-lens": Harm("optics", signs=(Alarm.DIRTY_LENS,)),
    "fading-lamp": Harm("optics", signs=(Alarm.LIGHT_FADING,)),
    "shadow": Harm("shadow", lasting=True),
    "model-swaps": Harm("inference", lasting=True),
    "model-raises": Harm("inference", signs=(Alarm.MODEL_FAILING,)),
    "model-nan": Harm("inference", signs=(Alarm.MODEL_FAILING,)),
    **dict.fromkeys(("screen-frozen", "viewer-stalled", "screen-killed"), Harm("screen")),
    "belt-stalled": Harm("belt", Loss.ITEMS, (Alarm.BELT_STALLED,)),
    **dict.fromkeys(("broker-gone", "broker-frozen"), Harm("MQTT", signs=(Alarm.BROKER_DOWN,))),
    **dict.fromkeys(("mqtt-frozen", "mqtt-killed"), Harm("MQTT")),
    "shadow-frozen": Harm("shadow"),
    "shadow-killed": Harm("shadow", signs=(Alarm.SHADOW_DOWN,)),
    **dict.fromkeys(("clock-forward", "clock-back"), Harm("clock")),
    "cores-hogged": Harm("cores"),
    **dict.fromkeys(
        ("disk-full", "disk-read-only", "disk-stalled", "journal-frozen"),
        Harm("records", signs=_JOURNAL),
    ),
    "recorder-frozen": Harm("records", signs=(Alarm.RECORDER_DOWN,)),
    "short-frames": Harm("camera", Loss.ITEMS, (Alarm.NO_READINGS,)),
    "saturated": Harm("spectrometer", Loss.ITEMS, (Alarm.NO_READINGS,)),
    "items-slide": Harm("feed", Loss.ITEMS, (Alarm.SLIPPING,)),
    "eye-blocked": Harm("feed", Loss.ITEMS, (Alarm.EYE_BLOCKED,)),
    "low-air": Harm("air", Loss.ITEMS, (Alarm.LOW_AIR,)),
    **dict.fromkeys(("full-bin", "filling-bins"), Harm("bins", Loss.ITEMS, _BIN)),
    **dict.fromkeys(
        ("device-unplugged", "device-hung", "device-crashed"), Harm("devices", Loss.ITEMS, _DEVICE)
    ),
    **dict.fromkeys(("camera-frozen", "camera-killed"), Harm("camera", Loss.ITEMS, _DEVICE)),
    **dict.fromkeys(
        ("spectrometer-frozen", "spectrometer-killed"), Harm("spectrometer", Loss.ITEMS, _DEVICE)
    ),
    **dict.fromkeys(
        ("inference-frozen", "inference-killed"),
        Harm("inference", Loss.ITEMS, (Alarm.INFERENCE_DOWN,)),
    ),
    "journal-killed": Harm("records", signs=_JOURNAL),
    "recorder-killed": Harm("records", signs=(Alarm.RECORDER_DOWN,)),
    **dict.fromkeys(("link-drops", "unplugged"), Harm("PLC", Loss.LINK, (Alarm.LINK_LOST,))),
    **dict.fromkeys(("plc-stop", "power-cycle"), Harm("PLC", Loss.LINK, (Alarm.PLC_RESTARTED,))),
    "control-frozen": Harm("control", Loss.CONTROL),
    **dict.fromkeys(
        ("control-hung", "pc-killed", "control-killed", "all-killed"),
        Harm("control", Loss.CONTROL, _KILLED),
    ),
}
NO_RECOVERY = frozenset({"camera-offset"})  # somebody must mend the line
KILLS = frozenset(name for name, harm in HARMS.items() if harm.signs == _KILLED)
_CHANGES = frozenset({"model-swaps", "model-raises", "model-nan"})
_CLOCK = frozenset({"clock-forward", "clock-back"})
# No run can have one of the first kind with one of the second.
_APART = (
    (NO_RECOVERY | {"late-verdicts"}, frozenset(HARMS)),  # a mailbox is another line
    # A change of model that is broken off, or cannot be stored, is rightly refused.
    (frozenset({"model-swaps"}), KILLS),
    (_CHANGES, DISK),
    # The referee dates a change of model by the wall clock.
    (_CHANGES, _CLOCK),
    # A limit on files would not pass to the next daemon, as a bad disk does.
    (DISK, KILLS),
    # It demands every record that is a second old.
    (frozenset({"all-killed"}), frozenset({"journal-frozen", "journal-killed"})),
    # The simulator takes turns between these two by itself.
    (frozenset({"pc-killed"}), SWAPS | {"shadow-frozen", "shadow-killed"}),
)

# The least loss that can keep each from coming. Any other needs only the control process.
_HIDDEN_BY: dict[Alarm | Reason, Loss] = {
    **dict.fromkeys((Alarm.UNCONFIRMED, Alarm.SLIPPING, Alarm.NO_READINGS), Loss.ITEMS),
    **dict.fromkeys((Alarm.MODEL_FAILING, Alarm.READINGS_CONTRADICT), Loss.ITEMS),
    **dict.fromkeys((Alarm.DIRTY_LENS, Alarm.LIGHT_FADING), Loss.ITEMS),
    **dict.fromkeys((Alarm.LOW_AIR, Alarm.EYE_BLOCKED, Alarm.BELT_STALLED, *_BIN), Loss.LINK),
}


def go_together(first: str, second: str) -> bool:
    orders = (first, second), (second, first)
    apart = any(a in these and b in those for these, those in _APART for a, b in orders)
    return HARMS[first].part != HARMS[second].part and not apart


def expected(fault: str, beside: Iterable[str]) -> tuple[Alarm | Reason, ...]:
    """Nothing, if another fault at the same time can hide it."""
    signs = HARMS[fault].signs
    loss = max((HARMS[n].loss for n in beside if n in HARMS and n != fault), default=Loss.NOTHING)
    return () if any(loss >= _HIDDEN_BY.get(sign, Loss.CONTROL) for sign in signs) else signs
