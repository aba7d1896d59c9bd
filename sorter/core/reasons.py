"""Why an item did not get the exit that its own data deserves."""

from enum import StrEnum


class Reason(StrEnum):
    meaning: str

    def __new__(cls, value: str, meaning: str = "") -> "Reason":
        member = str.__new__(cls, value)
        member._value_ = value
        member.meaning = meaning
        return member

    OVERFLOW = "overflow", "Its grade's bin was full, so it took that grade's overflow exit."
    TOO_LONG = "too_long", "Feed fault: longer than any one item, so probably two."
    TOO_SHORT = "too_short", "Feed fault: shorter than any whole item."
    TWO_OBJECTS = "two_objects", "Feed fault: the camera saw two objects where the eye saw one."
    CROWDED = "crowded", "Its blast would have touched a neighbour bound elsewhere."
    NO_READING = "no_reading", "A station had no reading that lay wholly on it, in time."
    DOUBTFUL_MATCH = "doubtful_match", "A reading could not be shown to be of this item."
    BAD_READING = "bad_reading", "A reading was malformed, or just like the dark or the white."
    SATURATED = "saturated", "All of its spectra, or most of its pixels, were saturated or glare."
    NO_REFERENCE = "no_reference", "A station's references were refused, or being renewed."
    DEVICE_DOWN = "device_down", "A device that the recipe needs was not running."
    NO_PROCESS_VALUE = "no_process_value", "A process input that a model needs was missing or old."
    INFERENCE_DOWN = "inference_down", "The inference process was not running."
    MODEL_FAILED = "model_failed", "A model raised an error, or gave numbers that are not finite."
    OVERLOAD = "overload", "Inference could not have finished in time, so it was not started."
    LATE = "late", "A model's result had not come by the deadline."
    LOW_CONFIDENCE = "low_confidence", "A model was less sure than the rule asks."
    UNKNOWN_OBJECT = "unknown_object", "A model has seen nothing like it."
    NO_RULE = "no_rule", "A rule has no grade for the model's answer."
    VERDICT_LATE = "verdict_late", "The verdict did not reach the PLC before the commit point."
    LINK_LOST = "link_lost", "It passed while the PC was not hearing from the PLC."
    EARLIER_RUN = "earlier_run", "It passed the eye before this run began; only its end is known."
    REGISTER_FULL = "register_full", "The PLC had no room to track it."
    TOO_FAST = "too_fast", "Exit unknown: the belt was above its highest speed; no jet fired at it."
    LOW_AIR = "low_air", "Its blast was withheld for lack of air."
    BELT_UNSTEADY = "belt_unsteady", "A belt with no encoder stopped, so its place was lost."
    SLIPPED = "slipped", "The second eye did not find it near its place."
    PLC_LATE = "plc_late", "The PLC could not queue its blast in time."
    BYPASS = "bypass", "The line was in bypass."
    TOO_SLOW = "too_slow", "Exit unknown: the jet fired with the belt below its lowest speed."
    NOT_CLEARED = "not_cleared", "Exit unknown: too long for the fail-safe jet to be sure of it."
    CUT_SHORT = "cut_short", "Exit unknown: its blast ended early, as at the longest on-time."
    UNCONFIRMED = "unconfirmed", "Exit unknown: the jet fired, but its confirming eye saw nothing."
    REPORT_LOST = "report_lost", "Exit unknown: the PLC's report never came."
    PLC_RESTARTED = "plc_restarted", "Exit unknown: the PLC restarted while it was on the belt."
    SHUT_DOWN = "shut_down", "Exit unknown: the controller stopped while it was on the belt."
    KILLED = "killed", "Of a gap: the run before ended without closing its records."


def amiss(reason: str | None) -> bool:
    """Whether it tells of a fault or a doubt. An overflow is the recipe's own choice."""
    return reason is not None and reason != Reason.OVERFLOW
