"""Rewrites the tables between `<!-- name -->` and `<!-- end -->` from their definitions."""

import functools
import re
import runpy
from pathlib import Path

from sorter.config.cpus import CLASSIC_TIMINGS, CPUS, SMART_TIMINGS, TIMING_MEANINGS
from sorter.core.alarms import ALARMS
from sorter.core.events import PlcFlag
from sorter.core.modes import MODES
from sorter.core.reasons import Reason
from sorter.core.signals import MEANINGS
from sorter.plc import registers
from sorter.screen.catalogue import listed
from sorter.simulator.faults import described


def _fields(first, fields):
    return [(first + index, f"`{name}`", meaning) for index, (name, meaning) in enumerate(fields)]


def _from_script(name):
    return runpy.run_path(str(Path(__file__).with_name(f"{name}.py")))[name]()


@functools.cache
def _tables():
    register = ("Register", "Name", "Meaning")
    geometry = registers.GEOMETRY.address
    return {
        **_from_script("limit_tables"),
        **_from_script("schema_tables"),
        "modes": [
            ("Mode", "Feeder permit", "Meaning"),
            *((f"`{m}`", "on" if row.permit else "off", row.meaning) for m, row in MODES.items()),
        ],
        "alarms": [
            ("Alarm", "Effect", "Cause", "Remedy"),
            *(
                (f"`{alarm}`", "stops the feeder" if stops else "warns", cause, remedy)
                for alarm, (stops, cause, remedy) in ALARMS.items()
            ),
        ],
        "routes": [
            ("Request", "Right", "Does"),
            *((f"`{method} {path}`", right, does) for method, path, right, does in listed()),
        ],
        "reasons": [("Reason", "Meaning"), *((f"`{r}`", r.meaning) for r in Reason)],
        "faults": [("Fault", "What happens"), *((f"`{n}`", m) for n, m in described().items())],
        "status": [register, *_fields(registers.STATUS.address, registers.STATUS.fields)],
        "flags": [("Value", "Flag"), *((flag.value, flag.name.lower()) for flag in PlcFlag)],
        "command": [register, *_fields(registers.COMMAND.address, registers.COMMAND.fields)],
        "pulse": [
            register,
            *_fields(registers.PULSE.address, registers.PULSE.fields),
            *_fields(registers.WATCH.address, registers.WATCH.fields),
        ],
        "results": [
            ("`result`", "Meaning"),
            *((result.value, meaning) for result, meaning in registers.PULSE_RESULTS.items()),
        ],
        "geometry": [
            register,
            *_fields(geometry, registers.LINE_FIELDS + registers.JET_FIELDS),
        ],
        "timings": [
            ("Assumed time, µs", "Classic", "SMART"),
            *(
                (meaning, *(f"{getattr(t, name):g}" for t in (CLASSIC_TIMINGS, SMART_TIMINGS)))
                for name, meaning in TIMING_MEANINGS.items()
            ),
        ],
        "cpus": [
            ("`plc.cpu`", "Family", "Inputs", "Outputs", "V bytes", "Program bytes"),
            *(
                (
                    f"`{c.name}`",
                    "SMART" if c.smart else "classic",
                    c.inputs,
                    c.outputs,
                    c.v_bytes,
                    c.program_bytes,
                )
                for c in CPUS.values()
            ),
        ],
        "signals": [("Signal",), *((meaning,) for meaning in MEANINGS.values())],
        "blocks": [
            ("From register", "Holds", "The PC"),
            (registers.COMMAND.address, "command, then verdicts", "writes"),
            (registers.PULSE.address, "a request for a test pulse", "writes"),
            (geometry, "staged geometry", "writes"),
            (registers.ACTIVE_GEOMETRY.address, "geometry in use", "reads"),
            (registers.WATCH.address, "its result, and the inputs' levels", "reads"),
            (registers.STATUS.address, "status, then the stream", "reads"),
        ],
        "notices": [
            ("Detail", "Notice", "Meaning"),
            *((n.value, n.name, meaning) for n, meaning in registers.NOTICES.items()),
        ],
    }


def refreshed(text):
    def table(found):
        head, *rows = _tables()[found[1]]
        lines = [head, ["---"] * len(head), *rows]
        body = "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)
        return f"<!-- {found[1]} -->\n{body}<!-- end -->"

    return re.sub(r"<!-- (\w+) -->\n.*?<!-- end -->", table, text, flags=re.DOTALL)


if __name__ == "__main__":
    for page in Path(__file__).parent.glob("*.md"):
        page.write_text(refreshed(page.read_text()))
