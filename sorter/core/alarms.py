"""The table of alarms."""

from enum import StrEnum
from typing import NamedTuple


class Alarm(StrEnum):
    LINK_LOST = "link_lost"
    PLC_RESTARTED = "plc_restarted"
    REPORTS_LOST = "reports_lost"
    REGISTER_FULL = "register_full"
    EYE_BLOCKED = "eye_blocked"
    TOO_FAST = "too_fast"
    LOW_AIR = "low_air"
    BIN_FULL = "bin_full"
    BIN_OVERFLOWING = "bin_overflowing"
    BELT_UNSTEADY = "belt_unsteady"
    BELT_STALLED = "belt_stalled"
    FAILSAFE_RUN = "failsafe_run"
    FAILSAFE_STOP = "failsafe_stop"
    REJECT_SHARE = "reject_share"
    UNCONFIRMED = "unconfirmed"
    SLIPPING = "slipping"
    PLC_LATE = "plc_late"
    DEVICE_DOWN = "device_down"
    NO_READINGS = "no_readings"
    READINGS_CONTRADICT = "readings_contradict"
    DIRTY_LENS = "dirty_lens"
    LIGHT_FADING = "light_fading"
    NO_REFERENCE = "no_reference"
    REFERENCE_DUE = "reference_due"
    NO_PROCESS_VALUE = "no_process_value"
    INFERENCE_DOWN = "inference_down"
    MODEL_FAILING = "model_failing"
    OVERLOAD = "overload"
    JOURNAL_DOWN = "journal_down"
    JOURNAL_BEHIND = "journal_behind"
    RECORDS_DROPPED = "records_dropped"
    RECORDER_DOWN = "recorder_down"
    TRACE_LOST = "trace_lost"
    LOW_DISK = "low_disk"
    RECIPE_REFUSED = "recipe_refused"
    SHADOW_DOWN = "shadow_down"
    BATCH_OPEN = "batch_open"
    BATCH_ENDED = "batch_ended"
    BROKER_DOWN = "broker_down"
    ITEMS_UNSENT = "items_unsent"


class Row(NamedTuple):
    stops_feeder: bool
    cause: str
    remedy: str


ALARMS = {
    Alarm.LINK_LOST: Row(
        True,
        "The PLC does not answer, or has not taken the geometry.",
        "Check the cable, the link's settings and that the PLC is in RUN. Let the belt run empty.",
    ),
    Alarm.PLC_RESTARTED: Row(
        False,
        "The PLC restarted, or the belt ran backwards, so it forgot the items on the belt.",
        "Check its supply, and the order of the encoder's two phases.",
    ),
    Alarm.REPORTS_LOST: Row(
        False,
        "The PLC had more to report than it could hold.",
        "Stop feeding while the link is down; wire the feeder to the permit.",
    ),
    Alarm.REGISTER_FULL: Row(
        True,
        "A lane holds as many items as the PLC can track.",
        "Feed more slowly, or raise `plc.slots`. It clears once the lane is empty.",
    ),
    Alarm.EYE_BLOCKED: Row(
        True,
        "An eye has been blocked for ten times the longest item.",
        "Clear the jam or clean the eye.",
    ),
    Alarm.TOO_FAST: Row(
        True,
        "The belt is above `belt.max_speed_m_s`.",
        "Slow the belt, or check `belt.ticks_per_mm`.",
    ),
    Alarm.LOW_AIR: Row(
        True,
        "The pressure switch is off, so blasts are withheld.",
        "Check the compressor, the filter and the switch's wire.",
    ),
    Alarm.BIN_FULL: Row(
        True,
        "A bin's level switch is off, with no way round. Items on the belt still go to it.",
        "Empty the bin, or check the switch's wire.",
    ),
    Alarm.BIN_OVERFLOWING: Row(
        False,
        "A bin's level switch is off. Its grades, if it has any, take their overflow exits.",
        "Empty the bin, or check the switch's wire.",
    ),
    Alarm.BELT_UNSTEADY: Row(
        True,
        "A belt with no encoder has stopped, or has not yet run empty since it started.",
        "Start the belt and wait. If it is running, check the cup sensor or the running input.",
    ),
    Alarm.BELT_STALLED: Row(
        True,
        "The encoder has counted less than `belt.min_speed_m_s` for `alarms.stall_s`.",
        "Start the belt. If it is running, check the encoder's wheel, coupling and cable.",
    ),
    Alarm.FAILSAFE_RUN: Row(
        False,
        "A lane's last `alarms.failsafe_run` items took the fail-safe exit, or an unknown one.",
        "See to the reason given with the alarm. Then feed the fail-safe bin through again.",
    ),
    Alarm.FAILSAFE_STOP: Row(
        True,
        "Such a run has reached `alarms.failsafe_stop`.",
        "See to the reason given with the alarm. Then stop the line, and start it again.",
    ),
    Alarm.REJECT_SHARE: Row(
        False,
        "The share of rejects is far above or below its usual.",
        "Look into the bins. If they are right, start a new lot; if not, check light and recipe.",
    ),
    Alarm.UNCONFIRMED: Row(
        False,
        "A jet fired, but its confirming eye saw no item.",
        "Check that valve, its nozzle, its eye and `plant.confirm_ms`.",
    ),
    Alarm.SLIPPING: Row(
        False,
        "The second eye did not find an item near its place.",
        "Check the belt's tension, that eye, `plant.second_eye_mm` and `belt.slip_percent`.",
    ),
    Alarm.PLC_LATE: Row(
        False,
        "The PLC's scan took too long to queue a blast.",
        "Set `plc.scan_ms` and `plc.time_factor` to what the bench test measures.",
    ),
    Alarm.DEVICE_DOWN: Row(
        False,
        "A device failed, hung or could not be opened. It is being restarted.",
        "Check its cable and supply, and the detail given with the alarm.",
    ),
    Alarm.NO_READINGS: Row(
        False,
        "A device is running, but has had no usable reading for several items in a row.",
        "Check its trigger, delay and timing tolerance, and for spectra the lamp and the tile.",
    ),
    Alarm.READINGS_CONTRADICT: Row(
        False,
        "A camera keeps finding no item where the eye saw one, so none of its matches is trusted.",
        "Check the station's offset, scale and belt colour, and clean the lens.",
    ),
    Alarm.DIRTY_LENS: Row(
        False,
        "A camera's picture has spots or haze that stay while the belt moves.",
        "Stop the line for cleaning, and clean that camera's lens and window.",
    ),
    Alarm.LIGHT_FADING: Row(
        False,
        "A device gets much less or more light than when it was set up.",
        "Clean its window or change its lamp. If all is well, run `sorter commission optics`.",
    ),
    Alarm.NO_REFERENCE: Row(
        True,
        "A device's dark or white reference is missing, stale, at other settings or has drifted.",
        "Run `sorter commission reference`. A line with a shutter and a tile takes its own.",
    ),
    Alarm.REFERENCE_DUE: Row(
        False,
        "A reference will soon be refused, and the line cannot renew it by itself.",
        "Run `sorter commission reference`, or check the shutter and the tile.",
    ),
    Alarm.NO_PROCESS_VALUE: Row(
        False,
        "A process input cannot be read, or is outside its range.",
        "Check that instrument, its link, and the detail given with the alarm.",
    ),
    Alarm.INFERENCE_DOWN: Row(
        False,
        "The inference process ended or hung. It is being restarted.",
        "If it recurs, look at the log and at free memory.",
    ),
    Alarm.MODEL_FAILING: Row(
        False,
        "A model raised an error, or gave numbers that are not finite.",
        "Roll back to the last model that worked, and replay the trace to see on which items.",
    ),
    Alarm.OVERLOAD: Row(
        False,
        "Items come faster than the models can judge them.",
        "Feed more slowly, or train with a smaller `--budget-ms`.",
    ),
    Alarm.JOURNAL_DOWN: Row(
        False,
        "The journal cannot be written. Records wait in memory.",
        "Check the disk that holds the state folder.",
    ),
    Alarm.JOURNAL_BEHIND: Row(
        True,
        "Records waiting for the journal fill half of their room.",
        "Check the disk that holds the state folder.",
    ),
    Alarm.RECORDS_DROPPED: Row(
        False,
        "Items kept coming with the journal down and the feeder stopped, so records were lost.",
        "Check the disk that holds the state folder.",
    ),
    Alarm.RECORDER_DOWN: Row(
        False,
        "The trace and the kept pictures cannot be written.",
        "Check the disk that holds the state folder.",
    ),
    Alarm.TRACE_LOST: Row(
        False,
        "Part of the trace, or pictures that should have been kept, were lost.",
        "Check the disk that holds the state folder, and that the PC is not overloaded.",
    ),
    Alarm.LOW_DISK: Row(
        False,
        "The disk is nearly full, with no old trace or picture left to delete.",
        "Free some space, or set `records.journal_days`.",
    ),
    Alarm.RECIPE_REFUSED: Row(
        False,
        "After a kill or power cut the recipe's file had a mistake, so the last one sorts on.",
        "Mend what the alarm names, and reload. Until then the line will not start after a stop.",
    ),
    Alarm.SHADOW_DOWN: Row(
        False,
        "The process that tries a model in shadow ended or hung. It is being restarted.",
        "If it recurs, stop the shadow: that model is not fit to be swapped in.",
    ),
    Alarm.BATCH_OPEN: Row(
        False,
        "A batch for teaching, a lab sample or a shift test has been open for an hour.",
        "End it. Until then every item counts as one of that batch, and in no lot.",
    ),
    Alarm.BATCH_ENDED: Row(
        False,
        "A batch reached its limit of items, and was ended.",
        "If it had been forgotten, keep it out of data sets with `sorter teach drop --batch`.",
    ),
    Alarm.BROKER_DOWN: Row(
        False,
        "The MQTT broker is out of reach, or takes no messages. Lots and alarms wait for it.",
        "Check the network, the broker, and the detail given with the alarm.",
    ),
    Alarm.ITEMS_UNSENT: Row(
        False,
        "More items waited for the MQTT broker than `mqtt.backlog_items`; the oldest were skipped.",
        "The journal has them, and lot totals count them. Check the broker and the network.",
    ),
}
