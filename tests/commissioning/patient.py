"""A simulated line with emulated devices, for `sorter doctor` to be run against."""

import contextlib
import functools
import json
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np

from sorter.commissioning.site import Site
from sorter.devices.calibration import Calibration
from sorter.devices.opening import open_device
from sorter.simulator.practice_files import write_files
from sorter.simulator.scenario import prepare
from sorter.simulator.stand import SHORT_PATHS, Stand
from tests.commissioning.far_end import change
from tests.lines import edited, example

# Root of a user namespace, less its capabilities: file modes and limits hold for it.
UNPRIVILEGED = "setpriv", "--bounding-set=-all", "--inh-caps=-all"
CAMERA = {"width_px": 352, "height_px": 256, "mm_per_px": 0.4, "pixel_format": "BayerRG8"}
CAMERA |= {"frames_per_s": 25.0, "delay_ms": 35.0}
# With room for a busy machine.
NIR = {"readings_per_s": 25.0, "integration_ms": 40.0, "timing_tolerance_ms": 18.0}
STREAMED = {"driver": "socket", "delay_ms": 10.0}
_SETTING_UP = threading.Lock()


def _shipped(folder):
    """The shipped program on RTU, a GenTL camera with a trigger, and a USB2000+."""
    config = Path(edited(folder, "small-rig"))
    text = config.read_text()
    plc = '[plc]\nlink = "modbus-rtu"\nport = "-"\ncpu = "224XP"\ncommit_mm = 330.0\n'
    config.write_text(text[: text.index("[plc]")] + plc + text[text.index("[[cameras]]") :])
    trigger = {"driver": "genicam", "trigger": "eye", "trigger_mm": 17.0}
    change(config, cameras=CAMERA | trigger, spectrometers=NIR, plc={"scan_ms": 10.0})
    change(config, belt={"counting": "quadrature", "ticks_per_mm": 5.0, "min_speed_m_s": 0.05})
    return config


def _soft(folder):
    """An I/O module on TCP, a webcam, and streamed spectra."""
    config = edited(folder, "small-rig")
    change(config, cameras=CAMERA | {"pixel_format": "BGR8"}, spectrometers=STREAMED)
    return config


def _mailbox(folder):
    """A mailbox on RTU, a Basler camera, and streamed spectra."""
    config = example(folder, "mailbox")
    change(config, cameras=CAMERA | {"driver": "pylon"}, spectrometers=STREAMED)
    return config


LINES = {"shipped": _shipped, "soft": _soft, "mailbox": _mailbox}


@functools.cache
def _scenario(kind):
    folder = tempfile.TemporaryDirectory()
    return prepare(str(LINES[kind](Path(folder.name))), items=10, emulate=True), folder


class Patient(Stand):
    """What is planted before `doctor` is all that is wrong with it."""

    def __init__(self, kind, folder):
        self.setup = (scenario := _scenario(kind)[0]).setup
        super().__init__(scenario)
        self.config, self.state, self.sysfs = (folder / n for n in ("station.toml", "state", "sys"))
        self.fault, self.requests = None, []
        self.reply = lambda request, words, due_ns: (words, due_ns)
        self.wrapper, self.prelude = (
            [],
            [],
        )  # a command to run doctor under, and Python to run first
        self.planted = contextlib.ExitStack()

    def change(self, **tables):
        change(self.config, **tables)

    def system_says(self, name, value):
        (self.sysfs / name).parent.mkdir(parents=True, exist_ok=True)
        (self.sysfs / name).write_text(f"{value}\n")

    def take_references(self, age_s=0):
        spec = Site(str(self.config), self.state).device("nir")
        with contextlib.closing(open_device(spec)) as device:
            calibration = Calibration(spec, device)
            for shade, level in ("dark", 1000), ("white", 40000):
                counts = np.full(len(device.wavelengths_nm), level)
                counts[list(device.response.dark_pixels)] = 1000
                calibration.take(shade, [counts] * 3, time.time() - age_s)
        calibration.save()

    def doctor(self, *options):
        program = [
            "import pathlib, sys",
            "from sorter.commissioning import serial_port",
            "from sorter_drivers.genicam import doubts",
            f"serial_port.SYSFS = doubts.SYSFS = pathlib.Path({str(self.sysfs)!r})",
            *self.prelude,
            "from sorter.cli.main import main; main()",
        ]
        command = [*self.wrapper, sys.executable, "-c", "\n".join(program), "doctor", self.config]
        command += ["--state", self.state, *options]
        return subprocess.run(command, capture_output=True, text=True, timeout=300)

    def findings(self):
        done = self.doctor("--json")
        assert done.stdout, done.stderr
        report = json.loads(done.stdout)
        assert done.returncode == (report["failed"] > 0)
        return report["findings"]

    def _answer(self, received_ns, request):
        self.requests.append(request)
        answer = super()._answer(received_ns, request)
        return answer and self.reply(request, *answer)

    def _trouble(self, time_ns):
        return self.fault


@contextlib.contextmanager
def patient(kind):
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=SHORT_PATHS)))
        with _SETTING_UP:
            line = Patient(kind, folder)
            line.station = stack.enter_context(line.running(folder))
        write_files(folder, line.setup, line.station)
        # A device with a clock may be quicker than stated, and an emulator adds its own time.
        line.change(cameras={"delay_ms": 200.0})
        if kind == "shipped":
            line.take_references()
        else:
            line.change(spectrometers={"delay_ms": 60.0})
        with line.planted:
            yield line
        line.keep_up()
