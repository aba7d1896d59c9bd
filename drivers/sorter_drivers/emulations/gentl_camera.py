"""A camera behind our own GenTL producer, whose source is in producer/."""

import ctypes
import functools
import hashlib
import platform
import shutil
import subprocess
from pathlib import Path
from typing import Literal, Self

import jinja2
import numpy as np

from sorter.core.formats import FORMATS, layout
from sorter.core.units import SECOND
from sorter.devices.device import DeviceError
from sorter.sensing.arrays import Pixels
from sorter_drivers.emulations.cache import cache

SOURCE = Path(__file__).with_name("producer")
FLAGS = "-O2", "-shared", "-fPIC", "-pthread", "-Wl,-Bsymbolic"
MAX_REGISTERS = 128
Dialect = Literal["standard", "old-basler", "ace2", "hikrobot", "daheng"]


class Register(ctypes.Union):
    _fields_ = ("whole", ctypes.c_int64), ("real", ctypes.c_double)


class Controls(ctypes.Structure):
    """See camera.h."""

    _WHOLE = (
        "plugged hidden busy garbled on_usb padding lose spoil cut stuck frame_id "
        "software_triggers overruns tick_hz clock_offset_ns"
    )
    _fields_ = (
        *((name, ctypes.c_int64) for name in _WHOLE.split()),
        ("drift", ctypes.c_double),
        ("registers", Register * MAX_REGISTERS),
    )


def producer() -> Path:
    """Compiled when first needed."""
    sources = sorted(SOURCE.glob("*.[ch]"))
    recipe = repr((FLAGS, platform.machine(), [path.read_bytes() for path in sources]))
    with cache() as folder:
        built = folder / f"emulated-{hashlib.sha256(recipe.encode()).hexdigest()[:16]}.cti"
        if built.exists():
            return built
        remedy = "install a C compiler: apt install gcc libc6-dev"
        if not shutil.which("cc"):
            raise DeviceError("the emulated GenTL producer needs `cc`, which is missing", remedy)
        part = built.with_suffix(".part")
        command = ["cc", *FLAGS, "-o", str(part), *map(str, SOURCE.glob("*.c"))]
        run = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if run.returncode:
            raise DeviceError(f"the emulated GenTL producer fails to build: {run.stderr}", remedy)
        return part.rename(built)


@functools.cache
def _library() -> tuple[Path, ctypes.CDLL]:
    path = producer()
    calls = ctypes.CDLL(str(path))
    pointer, size = ctypes.c_void_p, ctypes.c_size_t
    calls.camera_new.restype = ctypes.POINTER(Controls)
    calls.camera_load.argtypes = pointer, pointer, size, size
    calls.camera_push.argtypes = pointer, pointer, size, ctypes.c_int64
    return path, calls


@functools.cache
def _template() -> jinja2.Template:
    return jinja2.Environment().from_string((SOURCE / "camera.xml.j2").read_text())


class FakeCamera:
    """Plugged in from when it is built until it is closed. Faults are set in `controls`."""

    def __init__(
        self,
        serial: str = "EMULATED",
        dialect: Dialect = "standard",
        *,
        tick_hz: int = SECOND,  # 0: it has no clock
        sensor_px: tuple[int, int] = (16384, 16384),
        on_usb: bool = False,
    ) -> None:
        path, self._calls = _library()
        self.options = {"producer": str(path), "serial": serial}
        self._power_on: dict[str, int | float] = {}
        xml = _template().render(
            at=self._place,
            formats={name: _pixel_bits(name) << 16 | n for n, name in enumerate(FORMATS)},
            dialect=dialect,
            tick_hz=tick_hz,
            sensor_px=sensor_px,
            on_usb=on_usb,
        )
        self._camera = self._calls.camera_new(serial.encode(), xml.encode())
        if not self._camera:
            raise DeviceError("there are too many emulated cameras", "close some")
        self.controls: Controls = self._camera.contents
        self.controls.tick_hz, self.controls.on_usb = tick_hz, on_usb
        self._plug()

    def load(self, frames: Pixels) -> None:
        """Serve these round and round, from C: at the frame rate set, or one for each trigger."""
        reel = np.ascontiguousarray(frames)
        self._calls.camera_load(self._camera, reel.ctypes.data, len(reel), reel[0].nbytes)
        self._reel = reel

    def pulse(self, line: int = 1) -> bool:
        """Whether a frame was sent for it."""
        return bool(self._calls.camera_pulse(self._camera, line))

    def push(
        self, frame: Pixels, frame_id: int | None = None, started_ns: int | None = None
    ) -> bool:
        """Send this now, whatever the trigger. Gives whether it reached a buffer."""
        frame = np.ascontiguousarray(frame)
        if frame_id is not None:
            self.controls.frame_id = frame_id
        started = -1 if started_ns is None else started_ns
        return bool(self._calls.camera_push(self._camera, frame.ctypes.data, frame.nbytes, started))

    def stick(self, name: str) -> None:
        """Let a feature take what is written to it, and stay as it was."""
        self.controls.stuck = list(self._power_on).index(name)

    def unplug(self) -> None:
        self._calls.camera_unplug(self._camera, False)

    def replug(self) -> None:
        """It has lost its settings, and shows only to a producer that is opened anew."""
        self.controls.hidden = True
        self._plug()

    def close(self) -> None:
        if self._camera:
            self._calls.camera_unplug(self._camera, True)
            self._camera = None

    def __getitem__(self, name: str) -> int | float:
        """A feature's register, behind the driver's back. A choice is its number."""
        value: int | float = getattr(*self._register(name))
        return value

    def __setitem__(self, name: str, value: int | float) -> None:
        setattr(*self._register(name), value)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        if hasattr(self, "_camera"):
            self.close()  # before its frames are freed

    def _register(self, name: str) -> tuple[Register, str]:
        field = "real" if isinstance(self._power_on[name], float) else "whole"
        return self.controls.registers[list(self._power_on).index(name)], field

    def _place(self, name: str, value: int | float) -> int:
        self._power_on[name] = value
        return 8 * (len(self._power_on) - 1)

    def _plug(self) -> None:
        for name, value in self._power_on.items():
            self[name] = value
        self.controls.plugged = True


def _pixel_bits(name: str) -> int:
    shape, kind = layout(name, 8, 1)
    return np.empty(shape, kind).nbytes
