"""Refuses a line that cannot keep the promise, with the arithmetic, and finds its limits."""

import math
from collections.abc import Callable, Iterator, Mapping

from sorter.config import plc_load
from sorter.config.budget import TAG_TO_COMMIT_CYCLES, smallest_gap_mm, with_rate
from sorter.config.geometry import line_of
from sorter.config.jet_limits import jet_slips, plant_slips
from sorter.config.link_timing import cycle_ns, scan_halves_ms, words_per_item
from sorter.config.station import StationFile
from sorter.config.station_limits import station_slips
from sorter.core.errors import Slip, mistake
from sorter.core.line import MAILBOX_SLOTS, SPEED_MS, Line
from sorter.core.units import MS
from sorter.core.wire import MAX_TICKS

SCAN_WATCHDOG_MS = 500


def impossibilities(path: object, file: StationFile, model_ms: Mapping[str, float]) -> list[str]:
    """`model_ms` holds each station that the recipe uses, with the time of its models."""
    return [] if file.bench else [mistake(path, *slip) for slip in slips(file, model_ms)]


def highest_speed_m_s(file: StationFile, model_ms: Mapping[str, float]) -> float:
    """With the file's spacing of items kept."""

    def at(speed: float) -> StationFile:
        scale = speed / file.belt.max_speed_m_s
        keys = ("min_speed_m_s", "speed_m_s", "max_speed_m_s")
        # An encoder's lowest speed is a choice; without one, it is how steady the drive is.
        scaled = {
            key: getattr(file.belt, key) * scale for key in keys[bool(file.belt.ticks_per_mm) :]
        }
        belt = file.belt.model_copy(update=scaled)
        return with_rate(file.model_copy(update={"belt": belt}), file.items.rate_per_s * scale)

    return _highest(lambda speed: not any(slips(at(speed), model_ms)), file.belt.max_speed_m_s, 10)


def highest_rate_per_s(file: StationFile, model_ms: Mapping[str, float]) -> float:
    return _highest(lambda rate: not any(slips(with_rate(file, rate), model_ms)), 0, 10_000)


def link_rate_per_s(file: StationFile, model_ms: Mapping[str, float]) -> float:
    """What the link and the PLC could carry over these distances, were the items to suit."""

    def in_time(rate: float) -> bool:
        faster = with_rate(file, rate)
        return cycle_ns(faster) < math.inf and not any(map(of_time, slips(faster, model_ms)))

    return _highest(in_time, 0, 10_000)


def of_time(slip: Slip) -> bool:
    """Whether it is for the time that the link and the PLC take."""
    key = slip[0]
    jet_too_near = key.startswith("exits") and key.endswith("offset_mm")
    return jet_too_near or key in ("plc.commit_mm", "plc.heartbeat_ms", "plc.cpu")


def slips(file: StationFile, model_ms: Mapping[str, float]) -> Iterator[Slip]:
    if math.isinf(cycle_ns(file)):
        yield _link_overrun(file)
        return
    line = line_of(file)
    yield from _belt(file, line)
    if file.plc.program == "mailbox":
        yield from _mailbox(file, line)
    else:
        for check in (_counts, _commit, _watchdog, jet_slips, plant_slips):
            yield from check(file, line)
    for key, sensor in file.sensors.items():
        if sensor.name in model_ms:
            yield from station_slips(key, file, line, sensor, model_ms[sensor.name])


def _highest(works: Callable[[float], bool], low: float, high: float) -> float:
    for _ in range(24):
        middle = (low + high) / 2
        low, high = (middle, high) if works(middle) else (low, middle)
    return low


def _link_overrun(file: StationFile) -> Slip:
    rate, words = file.items.rate_per_s, sum(words_per_item(file.lanes))
    most = _highest(lambda rate: cycle_ns(with_rate(file, rate)) < math.inf, 0, rate)
    settings = f"{file.plc.baud} baud" if file.plc.serial else f"a {file.plc.poll_ms} ms poll"
    return "items.rate_per_s", rate, (
        f"the link cannot carry it: {rate:g} items/s x {words} registers = {rate * words:g} "
        f"registers/s, but {settings}, with {plc_load.byte_ns(file.plc) / 1000:g} us a byte and "
        f"{plc_load.load(file).item_ns / MS:.1f} ms an item in the PLC, carries "
        f"{most * words:.0f}, or {most:.1f} items/s"
    )  # fmt: skip


def _belt(file: StationFile, line: Line) -> Iterator[Slip]:
    rate, speed = file.items.rate_per_s, file.belt.speed_m_s * 1000
    length, gap = (line.min_length_mm + line.max_length_mm) / 2, smallest_gap_mm(line)
    if rate / line.lanes * (length + gap) > speed:
        yield "items.rate_per_s", rate, (
            f"the belt cannot carry it: {line.lanes} x {speed:g} mm/s / ({length:g} mm mean item + "
            f"{gap:.1f} mm smallest gap) = {line.lanes * speed / (length + gap):.1f} items/s"
        )  # fmt: skip
    mailbox = file.plc.program == "mailbox"
    held_mm, slots = (line.commit_mm, MAILBOX_SLOTS) if mailbox else (line.clear_mm, line.slots - 1)
    usual = rate / line.lanes * held_mm / speed
    most = math.ceil(min(1.5 * usual + 4, held_mm / (line.min_length_mm + gap) + 2))
    if most > slots:
        key, value = ("plc.commit_mm", held_mm) if mailbox else ("plc.slots", file.plc.slots)
        yield key, value, (
            f"the PLC's {slots} places must hold the items in one lane: {rate / line.lanes:g} "
            f"items/s x {held_mm:g} mm / {speed:g} mm/s = {usual:.0f}, and {most} in a burst"
        )  # fmt: skip


def _counts(file: StationFile, line: Line) -> Iterator[Slip]:
    belt, model = file.belt, file.plc.model
    name = next(key for key in ("ticks_per_mm", "cup_pitch_mm", "speed_m_s") if getattr(belt, key))
    key, value = f"belt.{name}", getattr(belt, name)
    reach = max(line.clear_mm, line.commit_mm) + line.longest_mm()
    # The interrupt's one comparison tells a quarter of the 16-bit range.
    reach = max(reach, 2 * (line.horizon_mm + line.longest_mm()), line.merge_gap_mm)
    if reach * line.ticks_per_mm > MAX_TICKS:
        yield key, value, (
            f"{reach:.0f} mm of line would be {reach * line.ticks_per_mm:.0f} ticks, and the PLC "
            f"holds {MAX_TICKS}; a tick must be {reach / MAX_TICKS:.3f} mm or more"
        )  # fmt: skip
    if line.shortest_mm() * line.ticks_per_mm < line.ignore_ticks:
        yield key, value, (
            f"too coarse to tell dust from an item: the smallest can measure "
            f"{line.shortest_mm() * line.ticks_per_mm:.1f} ticks, under {line.ignore_ticks}"
        )  # fmt: skip
    if model and belt.ticks_per_mm:
        most = 4 * model.quadrature_hz if belt.counting == "quadrature" else model.single_phase_hz
        if line.max_speed * line.ticks_per_mm > most:
            yield key, value, (
                f"{line.max_speed * line.ticks_per_mm:.0f} ticks/s at the highest speed, and the "
                f"fast counter of CPU {model.name} takes {most}"
            )  # fmt: skip
    if belt.cup_pitch_mm and belt.cup_pitch_mm < line.travel_mm(4 * line.timing.tick_ms * MS):
        yield key, value, (
            f"the PLC looks every {line.timing.tick_ms:.0f} ms, and must see a cup in at least four"
        )  # fmt: skip
    if line.settle_s() * 1000 > MAX_TICKS * SPEED_MS:
        yield "belt.min_speed_m_s", belt.min_speed_m_s, (
            f"with no encoder the line must run empty after a stop, here for {line.settle_s():.0f} "
            f"s; the PLC counts up to {MAX_TICKS * SPEED_MS // 1000}"
        )  # fmt: skip


def _commit(file: StationFile, line: Line) -> Iterator[Slip]:
    link_mm = line.travel_mm(TAG_TO_COMMIT_CYCLES * line.cycle_ns)
    needed = line.max_length_mm + line.follower_known_mm() + link_mm
    if line.commit_mm < needed:
        yield "plc.commit_mm", line.commit_mm, (
            f"must lie where the follower is known: {line.max_length_mm:g} mm item + "
            f"{line.follower_known_mm():.0f} mm follower + {link_mm:.0f} mm for five link cycles "
            f"of {line.cycle_ns / MS:.0f} ms at {file.items.rate_per_s:g} items/s = {needed:.0f} mm"
        )  # fmt: skip
    if line.heartbeat_ms < 2.5 * line.cycle_ns / MS:
        yield "plc.heartbeat_ms", line.heartbeat_ms, (
            f"must span two and a half link cycles of {line.cycle_ns / MS:.0f} ms"
        )  # fmt: skip


def _watchdog(file: StationFile, line: Line) -> Iterator[Slip]:
    stall_ms, work_ms = scan_halves_ms(file)
    if file.plc.model and max(stall_ms, work_ms) > SCAN_WATCHDOG_MS:
        yield "plc.cpu", file.plc.cpu, (
            f"too slow: the largest request stalls it for {stall_ms:.0f} ms and catching up takes "
            f"{work_ms:.0f} ms, but its watchdog stops it after {SCAN_WATCHDOG_MS} ms of either"
        )  # fmt: skip
    if file.soft_plc and file.soft_plc.watchdog_ms <= line.timing.tick_ms:
        yield "soft_plc.watchdog_ms", file.soft_plc.watchdog_ms, (
            f"it would trip while the PC is alive: 2 x {line.cycle_ns / MS:.1f} ms cycle + "
            f"{file.soft_plc.jitter_ms:g} ms jitter = {line.timing.tick_ms:.1f} ms"
        )  # fmt: skip


def _mailbox(file: StationFile, line: Line) -> Iterator[Slip]:
    if line.commit_mm >= (first_mm := min(jet.offset_mm for jet in line.jets)):
        yield "plc.commit_mm", line.commit_mm, f"must lie before the first jet, at {first_mm:g} mm"
    if file.mailbox.trigger != "eye":
        return
    error_mm = line.tracking_error_mm(line.commit_mm) + line.travel_mm(line.cycle_ns)
    if error_mm >= line.min_length_mm / 2:
        yield "plc.commit_mm", line.commit_mm, (
            f"with no trigger number an answer is matched by time, and there it can be "
            f"{error_mm:.1f} mm out: that must be under half of the smallest item's "
            f"{line.min_length_mm:g} mm"
        )  # fmt: skip
