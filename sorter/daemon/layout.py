"""What does not change while a daemon runs, for those that draw the line."""

from typing import Any

from sorter.daemon.setup import Setup


def layout_of(setup: Setup, simulated: bool) -> dict[str, Any]:
    line, station = setup.line, setup.station
    return {
        "line": station.name,
        "simulated": simulated,
        "lanes": line.lanes,
        # How items are known: by their place on the belt, or by time alone.
        "tracking": "bench" if station.bench else station.plc.program.replace("sorter", "plc"),
        "rate_per_s": station.items.rate_per_s,
        "speed_m_s": station.belt.speed_m_s,
        "commit_mm": line.commit_mm,
        "end_mm": line.clear_mm + line.max_length_mm,
        "stations": [
            {"name": each.name, "kind": each.kind, "offset_mm": each.offset_mm}
            for each in line.stations
            if each.name in setup.plan.stations
        ],
        "exits": line.exit_names,
        "jets": [{"name": jet.name, "offset_mm": jet.offset_mm} for jet in line.jets],
        "failsafe": line.exit_names[line.failsafe_exit],
        "bin_switches": station.plant.bin_switches,
        "confirming_eyes": station.plant.confirming_eyes,
        "shutter": station.plant.shutter,
        "tile": station.plant.tile,
        "devices": [
            {
                "name": spec.name,
                "station": spec.station,
                "kind": spec.kind,
                "driver": spec.driver,
                "lanes": [lane + 1 for lane in spec.lanes],
            }
            for spec in setup.devices
        ],
    }
