"""Plays the integrator at a simulated line.

python -m tests.commissioning.integrator SEEDS               the worst errors, in virtual time
python -m tests.commissioning.integrator CONFIG [--emulate]  the whole command, in real time
"""

import random
import re
import select
import subprocess
import sys
import tempfile
import time
from collections import deque
from pathlib import Path

import tomlkit

from sorter.commissioning.geometry.jets import measure_jet
from sorter.commissioning.geometry.lookout import Lookout
from sorter.commissioning.geometry.rig import Rig, UntrustedError
from sorter.commissioning.geometry.stations import measure_stations
from sorter.config.geometry import line_of
from sorter.config.link_timing import HOST_TURNAROUND_NS, gap_ns, request_ns
from sorter.core.units import MS, SECOND
from sorter.daemon.specs import device_specs
from sorter.devices.device import Shot
from sorter.plc.requests import Failure, Reply
from sorter.simulator.hands import Hands
from sorter.simulator.practice_files import misplaced
from sorter.simulator.scenario import prepare
from sorter.simulator.sources import sources
from sorter.simulator.world import World
from tests.lines import POINT, edited

GIVE_UP_NS = 900 * SECOND


class Integrator:
    """Knows only what `commission geometry` says, and what is to be seen at the line."""

    def __init__(self, act, lies=()):
        self.act, self.lies = act, lies
        self.heard, self.speeds, self.answered, self.pieces = [], [], 0, 0
        self._fates, self._question = deque(), None

    def say(self, text):
        self.heard.append(text)
        if found := re.search(r"in lane (\d+)\b", text):
            self.act(f"lane {found[1]}")
        if found := re.match(r"Send (\w+) piece", text):
            self._fates.clear()
            count = 1 if found[1] == "one" else int(found[1])
            self.pieces += count
            self.act(f"feed {count}")

    def ask(self, text):
        self.heard.append(text)
        self._question = text
        if found := re.match(r"Run the belt at about (\S+)", text):
            self.speeds.append(float(found[1]))
            self.act(f"speed {found[1]}")

    def see(self, sight):
        if sight.startswith(("piece", "the belt runs")):
            self._fates.append(sight)

    def answer(self, wait_s=0.0):
        question = self._question or ""
        bin_ = re.match(r"Did it land in (.*)\?", question)
        while self._fates and question:
            sight = self._fates.popleft()
            if bin_ and sight.startswith("piece"):
                self._question, self.answered = None, self.answered + 1
                return "ny"[sight.endswith(f"went into {bin_[1]}") != (self.answered in self.lies)]
            if question.startswith("Run") and sight.startswith("the belt runs"):
                self._question = None
                return ""
        if question.startswith(("Let the belt", "Write it")):
            self._question = None
            return "y"
        return None


class Trial:
    """A misplaced station file and the true line, in virtual time."""

    def __init__(self, config, seed=0, *, lies=(), faults=(), devices=False, file=None, **options):
        faults = frozenset(faults)
        scenario = prepare(
            config, items=sys.maxsize, seed=seed, faults=faults, symbolic=not devices, **options
        )
        self.world, self.truth = World(scenario), scenario.setup.station
        self.file = (file or misplaced)(self.truth, seed)
        self.hands, self.now = Hands(self.world), 0
        self.person = Integrator(lambda text: self.hands.act(self.now, text), lies)
        self.each_look = lambda: None
        self.permitted = False
        self._setup, self._stock, self._random = scenario.setup, scenario.stock, random.Random(seed)
        self._devices = []

    def jet(self, exit_, **options):
        return self.run(measure_jet(Rig(self.file, self.person, **options), exit_))

    def stations(self, lane=0, **options):
        line, drawn = line_of(self.file), sources(self.world, self._stock)
        lookouts = [
            Lookout(spec, lane)
            for sensor in self.file.stations.values()
            for spec in device_specs(self._setup.path, line, sensor)
            if lane in spec.lanes
        ]
        for each in lookouts:
            source, instrument = drawn[each.spec.name], self.world.instruments[each.spec.name]
            self._devices.append([each, instrument, source, source.blank.copy(), 0])
        try:
            return self.run(
                measure_stations(Rig(self.file, self.person, lane, **options), lookouts)
            )
        finally:
            self._devices.clear()

    def run(self, script):
        plc, request, cycle_ns, looked_ns = self.truth.plc, next(script), 0, 0
        while self.now < GIVE_UP_NS:
            sent = max(
                self.now + gap_ns(plc), cycle_ns * request.starts_cycle, request.not_before_ns
            )
            sent += int(self._random.random() * HOST_TURNAROUND_NS)
            cycle_ns = sent + plc.poll_ms * MS if request.starts_cycle else cycle_ns
            arrived = sent + request_ns(plc, *request.shape)
            words, self.now = self.world.exchange(arrived + MS // 10, request) or (None, sent)
            if words is None:
                self.now += plc.timeout_ms * MS
            self.permitted |= self.world.permit
            for device in self._devices:
                self._deliver(device)
            if self.now > looked_ns + 50 * MS:
                looked_ns = self.now
                self.each_look()
                for sight in self.hands.look():
                    self.person.see(sight)
            try:
                request = script.send(
                    Failure(self.now, "no reply")
                    if words is None
                    else Reply(words, arrived, self.now)
                )
            except StopIteration as end:
                return end.value
        raise AssertionError(f"it never ended: {self.person.heard[-3:]}")

    def _deliver(self, device):
        lookout, instrument, source, buffer, turn = device
        if (latched := instrument.clock_ns(self.now)) is not None:
            lookout.clock.observe(latched, self.now - MS // 20, self.now + MS // 20)
        if lookout.spec.trigger == "software" and lookout.recording:
            instrument.trigger(self.now)
        while (exposure := instrument.exposure(turn)) and exposure.arrival_ns <= self.now:
            if lookout.recording:
                source.draw(buffer, turn)
            shot = Shot(instrument.sequence(turn), buffer, instrument.clock_ns(exposure.start_ns))
            for _ in range(exposure.copies):
                lookout.add(shot, exposure.arrival_ns)
            turn = device[-1] = turn + 1

    def station_error_mm(self, name, result):
        """The worse of its offset's, and of a reading's place at each speed."""
        true, clocked = self.truth.stations[name], "timed by its own clock" in result.notes
        found = self.file.stations[name].model_copy(update=values(result))
        offset, late = found.offset_mm - true.offset_mm, found.delay_ms - true.delay_ms
        speeds = self.person.speeds + [0] * (len(self.person.speeds) > 1)
        return max(abs(offset + speed * late * (not clocked)) for speed in speeds)

    def blast_errors_mm(self, exit_, result, pieces=10):
        """Of real blasts at each speed, with the station file as it would be written."""
        jets = list(self.file.exits)
        jets[exit_ - 1] = jets[exit_ - 1].model_copy(update=values(result))
        rig, errors = Rig(self.file.model_copy(update={"exits": jets}), self.person), []
        self.each_look = lambda: errors.extend(self.world.air.errors_mm)
        for speed in set(self.person.speeds):
            self.hands.act(self.now, f"speed {speed}")
            self.run(self._sort(rig, exit_, pieces))
        assert len(errors) == pieces * len(set(self.person.speeds))
        return errors

    def _sort(self, rig, exit_, pieces):
        yield from rig.use(rig.line)
        settled_ns = self.now + 10 * SECOND
        while self.now < settled_ns:
            yield from rig.poll()
        self.hands.act(self.now, f"feed {pieces}")
        reported, until_ns = 0, float("inf")
        while self.now < until_ns:
            for entry in (yield from rig.poll()):
                if hasattr(entry, "edges_mm"):
                    rig.send(entry.tag, exit_)
                elif (reported := reported + 1) == pieces:
                    until_ns = self.now + SECOND // 2


def values(result):
    return {key: each.value for key, each in result.values.items()}


def varied(folder, name, eyes=False, lead_ms=None):
    """A preset, perhaps with confirming eyes, or with valves of another true lag."""
    path = Path(edited(folder, name))
    file = tomlkit.parse(path.read_text())
    if eyes:
        plant = file.setdefault("plant", {})
        plant.update(confirming_eyes=["bin-1", "bin-2"], confirm_ms=[60, 70])
        file["items"]["rate_per_s"] = 8.0
    if lead_ms is not None:
        file["belt"]["max_acceleration_m_s2"] = 0.4  # or `check` would refuse slow valves
        for jet in file["exits"]:
            jet["lead_ms"] = lead_ms
    path.write_text(tomlkit.dumps(file))
    return str(path)


class Command:
    """`sorter commission ...`, with a person at its terminal."""

    def __init__(self, *arguments):
        self.process = subprocess.Popen(
            [sys.executable, "-m", "sorter", "commission", *map(str, arguments)],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, bufsize=0,
        )  # fmt: skip
        self.said, self.ended, self._begun = [], False, b""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.__exit__(None, None, None)

    def type(self, text):
        self.process.stdin.write(f"{text}\n".encode())

    def read(self, wait_s=0.01):
        if not select.select([self.process.stdout], [], [], wait_s)[0]:
            return []
        data = self.process.stdout.read(1 << 16)
        *lines, self._begun = (self._begun + data).split(b"\n")
        self.ended, lines = not data, [line.decode() for line in lines]
        self.said += lines
        return lines

    def until(self, text=None):
        """Until it has said that, or else ended."""
        deadline = time.monotonic() + 120
        while not (any(text in line for line in self.said) if text else self.ended):
            assert time.monotonic() < deadline and not self.ended, self.said
            self.read()
        return "\n".join(self.said)


def attend(line, geometry, until=None, show=lambda text: None):
    """Do at the practice line what `commission geometry` asks, until it ends or says that."""
    person, heard_s = Integrator(line.type), time.monotonic()
    while not geometry.ended:
        for sight in line.read():
            person.see(sight)
        for text in geometry.read():
            show(text)
            heard_s = time.monotonic()
            if until and until in text:
                return
            (person.ask if re.search(r"Enter\.$|\[y/n", text) else person.say)(text)
        if (answer := person.answer()) is not None:
            geometry.type(answer)
        assert time.monotonic() < heard_s + 180 and not line.ended, (geometry.said, line.said)


def in_real_time(config, *options):
    with (
        tempfile.TemporaryDirectory() as out,
        Command("practice", config, "--out", out, "--misplace", *options) as line,
    ):
        line.until("The line stands")
        with Command("geometry", out, "--state", out) as geometry:
            attend(line, geometry, show=lambda text: print(text, flush=True))
        line.said.clear()
        line.type("quit")
        print(line.until())


def sweep(name, seeds):
    for clocks in (True, False):
        errors = []
        for seed in seeds:
            trial = Trial(name, seed, faults=["no-clocks"] * (not clocks), devices=True)
            errors += [trial.station_error_mm(*each) for each in trial.stations().items()]
        print(f"{name}, stations, clocks={clocks}: worst {max(errors):.2f} mm", flush=True)
    for way in ("confirming eye", "answers", "one wrong answer"):
        errors, pieces, refused = [], [], 0
        for seed in seeds:
            draw = random.Random(seed)
            with tempfile.TemporaryDirectory() as folder:
                config = varied(Path(folder), name, way == "confirming eye", draw.randint(2, 25))
                trial = Trial(config, seed, lies=[draw.randint(1, 36)] * (way[:3] == "one"))
            try:
                result = trial.jet(1)
            except UntrustedError:
                refused += 1
                continue
            pieces.append(trial.person.pieces)
            errors += trial.blast_errors_mm(1, result)
        print(
            f"{name}, jet, {way}: worst blast {max(errors):.2f} mm, {min(pieces)} to "
            f"{max(pieces)} pieces, {refused} refused",
            flush=True,
        )


if __name__ == "__main__":
    if sys.argv[1].isdigit():
        for preset in (POINT, "coal"):
            sweep(preset, range(int(sys.argv[1])))
    else:
        in_real_time(*sys.argv[1:])
