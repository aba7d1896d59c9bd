"""A photo-eye or an encoder on the PC's own GPIO lines, through optocouplers."""

import errno
from datetime import timedelta
from operator import attrgetter
from typing import Annotated, Any, Literal

import msgspec

from sorter.devices.device import DeviceError, library

KEPT_EDGES = 1024  # the most that the kernel will keep
BATCH = 64
REMEDIES = {
    errno.ENOENT: "`gpioinfo` lists the chips and their lines",
    errno.EACCES: "add this user to the chip's group, with a udev rule if it has none",
    errno.EBUSY: "another program or input has that line; `gpioinfo` names it",
}

LineName = Annotated[int, msgspec.Meta(ge=0, le=65535)] | str


class Options(msgspec.Struct, forbid_unknown_fields=True):
    chip: str
    line: LineName
    inverted: bool = False
    bias: Literal["as-is", "pull-up", "pull-down", "disabled"] = "as-is"
    debounce_ms: Annotated[float, msgspec.Meta(ge=0, le=100)] = 0.0


class EncoderOptions(Options):
    line_b: LineName | None = None


def _requested(options: Options, lines: list[int | str], edges: str) -> Any:
    try:
        gpiod = library("gpiod", "gpio")
    except DeviceError as error:
        raise OSError(str(error)) from None
    settings = gpiod.LineSettings(
        direction=gpiod.line.Direction.INPUT,
        edge_detection=gpiod.line.Edge[edges],
        bias=gpiod.line.Bias[options.bias.upper().replace("-", "_")],
        active_low=options.inverted,
        debounce_period=timedelta(milliseconds=options.debounce_ms),
    )
    try:
        return gpiod.request_lines(options.chip, {tuple(lines): settings}, "sorter", KEPT_EDGES)
    except OSError as error:
        why = f"{options.chip}, line {' and '.join(map(str, lines))}: {error.strerror}"
        raise OSError("; ".join(filter(None, (why, REMEDIES.get(error.errno or 0))))) from None


class GpioEye:
    def __init__(self, options: dict[str, Any]) -> None:
        known = msgspec.convert(options, Options)
        self._request = _requested(known, [known.line], "NONE")

    def blocked(self) -> bool:
        return bool(self._request.get_values()[0].value)

    def close(self) -> None:
        self._request.release()


class GpioEncoder:
    """The kernel queues and numbers each edge, so a late PC loses none, or knows that it has."""

    def __init__(self, options: dict[str, Any], quadrature: bool) -> None:
        known = msgspec.convert(options, EncoderOptions)
        if quadrature != (known.line_b is not None):
            raise ValueError("give line_b if belt.counting is 'quadrature', and only then")
        if quadrature and known.debounce_ms:
            raise ValueError("leave debounce_ms out: it would reorder a quadrature encoder's edges")
        lines = [line for line in (known.line, known.line_b) if line is not None]
        self._request = _requested(known, lines, "BOTH" if quadrature else "RISING")
        self._phases: list[int] = list(self._request.offsets)
        self._numbers = dict.fromkeys(self._phases, 0)
        self._levels: list[bool | None] = [None, None]  # each is known from its first edge
        self._count = self._last_phase = 0

    def count(self) -> int:
        edges: list[Any] = []
        while len(edges) < KEPT_EDGES and self._request.wait_edge_events(0):
            edges += self._request.read_edge_events(BATCH)
        for edge in edges:
            if (edge.line_seqno - self._numbers[edge.line_offset]) % 2**32 != 1:
                raise OSError("edges were lost: they come too fast, or the PC was held up")
            self._numbers[edge.line_offset] = edge.line_seqno
        if len(self._phases) == 1:
            self._count += len(edges)
            return self._count
        # Each line has a kernel thread of its own, so only the timestamps give the order.
        for edge in sorted(edges, key=attrgetter("timestamp_ns")):
            self._step(self._phases.index(edge.line_offset), edge.event_type.name == "RISING_EDGE")
        return self._count

    def close(self) -> None:
        self._request.release()

    def _step(self, phase: int, level: bool) -> None:
        """Forwards, phase A leads."""
        other = self._levels[1 - phase]
        if level == self._levels[phase]:
            # A bounce that was too short to be seen whole is harmless, unless the belt moved on.
            if phase != self._last_phase:
                raise OSError("an edge was missed: they come too fast, or a wire is loose")
        elif other is not None:
            self._count += 1 if (level != other) != phase else -1
        self._levels[phase], self._last_phase = level, phase
