"""The table of metrics. Each name begins with `sorter_`, and each series has a `line` too."""

from typing import Literal, NamedTuple


class Row(NamedTuple):
    kind: Literal["gauge", "counter", "histogram"]
    labels: str
    meaning: str


METRICS = {
    "up": Row("gauge", "", "1 if the daemon answered."),
    "info": Row("gauge", "tracking simulated", "1, with how items are tracked."),
    "start_time_seconds": Row("gauge", "", "When the daemon started, since 1970."),
    "mode": Row("gauge", "mode", "1 for the line's mode, and 0 for the others."),
    "feeder_permit": Row("gauge", "", "1 if the mode lets the feeder run."),
    "recipe_info": Row("gauge", "recipe id", "1, with the recipe's name and id."),
    "belt_speed_meters_per_second": Row("gauge", "", "The belt's speed, where the PLC reports it."),
    "items_in_flight": Row("gauge", "", "Items that have passed the eye and have no record yet."),
    "items_total": Row("counter", "lane fate", "Every item, by its lane and how it ended."),
    "exit_items_total": Row("counter", "exit", "Items whose exit is known, by that exit."),
    "grade_items_total": Row("counter", "grade", "Items that were given a grade."),
    "reason_items_total": Row("counter", "reason", "Items that did not go as graded, by why."),
    "reject_items_total": Row("counter", "lane", "Items whose grade is not good product."),
    "last_item_time_seconds": Row("gauge", "", "When the latest item was recorded, since 1970."),
    "latency_seconds": Row("histogram", "station", "From a reading to its model's result."),
    "margin_seconds": Row("histogram", "", "From a verdict to its deadline; 0 if it was late."),
    "alarm_standing": Row("gauge", "alarm effect subject", "1 while the alarm stands."),
    "alarms_raised_total": Row("counter", "alarm effect", "Times that the alarm was raised."),
    "valve_cycles_total": Row("counter", "lane exit", "Items that the valve fired at."),
    "valve_misses_total": Row("counter", "lane exit cause", "Blasts that failed, or may have."),
    "device_up": Row("gauge", "device", "1 if the device is running."),
    "device_restarts_total": Row("counter", "device", "Times that its process was restarted."),
    "reference_ok": Row("gauge", "device", "1 if the device's references are accepted."),
    "reference_age_seconds": Row("gauge", "device shade", "Age of the dark or white reference."),
    "reference_max_age_seconds": Row("gauge", "device shade", "The age at which it is refused."),
    "reference_due": Row("gauge", "device shade", "1 if it should be renewed."),
    "records_waiting": Row("gauge", "", "Records that the journal has yet to store."),
    "records_dropped_total": Row("counter", "", "Records that the journal will never have."),
    "trace_lost_total": Row("counter", "what", "Events and readings that were not kept."),
    "disk_free_bytes": Row("gauge", "", "Free space on the state folder's disk."),
    "disk_size_bytes": Row("gauge", "", "The size of that disk."),
    "process_resident_memory_bytes": Row(
        "gauge", "process", "Its resident memory. What processes share counts in each."
    ),
    "process_cpu_seconds_total": Row("counter", "process", "Its user and system time."),
    "mqtt_connected": Row("gauge", "", "1 if the broker is connected. Only with MQTT set up."),
    "mqtt_sent_total": Row("counter", "", "Messages that the broker acknowledged."),
    "mqtt_skipped_total": Row("counter", "", "Items that were never sent to it."),
    "input_value": Row("gauge", "input", "A process input, while it can be read."),
    "measured_value": Row("gauge", "output unit", "A number of a bench's latest measurement."),
    "measured_class_info": Row("gauge", "output class", "1, with a class that it was given."),
    "measured_share_ratio": Row("gauge", "output class", "A class's share of its parts, 0 to 1."),
}
