"""Compares the journal of a station with no belt with the specimens that were presented to it."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from sorter.core.commands import Infer
from sorter.core.outputs import Output
from sorter.core.readings import Reading, Window
from sorter.core.reasons import Reason
from sorter.core.record import ItemRecord, Result
from sorter.core.rules import decide
from sorter.core.units import SECOND
from sorter.daemon.setup import Setup
from sorter.devices.device import DeviceSpec
from sorter.devices.reduction import reduce
from sorter.devices.ring import Timed
from sorter.devices.spectra import Spectral
from sorter.inference.jobs import run_job
from sorter.sensing.arrays import Pixels
from sorter.simulator.eras import SLACK_NS, Eras
from sorter.simulator.referee import CLEAN_SHARE, COUNTS, KEPT_EXAMPLES
from sorter.simulator.signals import Spectra
from sorter.simulator.stage import Specimen, Stage

# A busy PC can cause these at any time. That is no excuse, but it is no lie either.
HELD_UP = Reason.NO_READING, Reason.LATE, Reason.OVERLOAD, Reason.DEVICE_DOWN, Reason.INFERENCE_DOWN

Own = tuple[dict[str, Output], dict[str, float]]  # outputs and measures


class BenchCheck:
    def __init__(
        self, setup: Setup, stage: Stage, records: Sequence[ItemRecord], eras: Eras | None = None
    ) -> None:
        self._setup, self._stage, self._eras = setup, stage, eras or Eras(setup)
        self._specs = {spec.station: spec for spec in setup.devices}
        self._between = self._phantoms = 0
        self.matched = self._match(records)

    def report(self) -> dict[str, Any]:
        counts, examples, excused = dict.fromkeys(COUNTS, 0), list[str](), 0
        for number, specimen in enumerate(self._stage.specimens):
            record = self.matched.get(number)
            count, excuse = self._classify(specimen, record)
            counts[count] += 1
            excused += excuse
            if count != "as_decided" and not excuse and len(examples) < KEPT_EXAMPLES:
                told = record and f"{record.result} {record.ordered} {record.reason or ''}".strip()
                examples.append(f"specimen {number + 1}: {count}; journal: {told or 'nothing'}")
        faults = counts["unaccounted"] + counts["missorted"] + self._phantoms
        fed, records = len(self._stage.specimens), self.matched.values()
        return {
            "fed": fed,
            **counts,
            "clean": not faults and counts["as_decided"] >= CLEAN_SHARE * (fed - excused),
            "phantom_records": self._phantoms,
            "between_specimens": self._between,
            "exits": dict(sorted(Counter(record.ordered or "" for record in records).items())),
            "reasons": dict(Counter(record.reason for record in records if record.reason)),
            "examples": examples,
        }

    def _match(self, records: Sequence[ItemRecord]) -> dict[int, ItemRecord]:
        """By the specimen's number. A timer waits for none, so its other ticks are no fault."""
        specimens, bench = self._stage.specimens, self._setup.station.bench
        assert bench
        readies, matched, last_ns = [each.ready_ns for each in specimens], {}, 0
        for record in sorted(records, key=lambda record: record.seen_ns):
            number = bisect_right(readies, record.seen_ns) - 1
            present = number >= 0 and record.seen_ns < specimens[number].removed_ns
            if present and number not in matched and record.source == specimens[number].source:
                matched[number] = record
            elif bench.trigger == "timer" and record.seen_ns > last_ns:
                self._between += 1
            else:
                self._phantoms += 1
            last_ns = record.seen_ns
        return matched

    def _classify(self, specimen: Specimen, record: ItemRecord | None) -> tuple[str, bool]:
        """Its count, and whether the specimen or the references' age left no other."""
        if record is None:
            return "unaccounted", False
        names, failsafe = self._setup.line.exit_names, self._setup.line.failsafe_exit
        setup = self._eras.named_by(record, record.seen_ns, record.now)
        if record.result is not Result.MEASURED or not setup:
            return "missorted", False
        own = self._own(setup, specimen, record)
        if record.rule is None:
            borne_out = (own is not None and own is record.reason) or self._stale(record)
            borne_out = borne_out or self._bypassed(record)
            safe = record.ordered == names[failsafe] and (borne_out or record.reason in HELD_UP)
            return ("failsafe", borne_out) if safe else ("missorted", False)
        process = {
            name: specimen.process[name] for use in setup.plan.models for name in use.process
        }
        if own is None or isinstance(own, Reason) or record.process != process:
            return "missorted", False
        verdict = decide(setup.plan, *own, failsafe)
        deserved = own[0], verdict.grade, verdict.rule, names[verdict.exit], verdict.reason
        told = record.outputs, record.grade, record.rule, record.ordered, record.reason
        expired = any(self._white_age(n, r.start_ns, False) > 1 for n, r in record.readings.items())
        return "as_decided" if told == deserved and not expired else "missorted", False

    def _own(self, setup: Setup, specimen: Specimen, record: ItemRecord) -> Own | Reason | None:
        """What its own data gives. None if the record's readings were not all of this specimen."""
        plan, inputs, measures = setup.plan, list[Pixels](), dict[str, float]()
        slots = {}
        for name in plan.stations:
            spec = self._specs[name]
            if not (shots := self._shots(spec, specimen, record, record.readings.get(name))):
                return None
            window = Window(
                0, name, spec.name, 0, 1, 0, 0, 0, (), self._setup.line.min_length_mm,
                plan.photo_px(name), plan.colours(name), whole=plan.whole(name),
            )  # fmt: skip
            timed = [Timed(0, 0, 0, 0, shot) for shot in shots]

            def store(data: Pixels) -> int:
                inputs.append(data)
                return len(inputs) - 1

            by_file = bool(specimen.source)
            reading = reduce(spec, self._spectral(spec), window, timed, store, by_file)
            if isinstance(reading, Reason):
                return reading
            slots[name] = reading.slot
            measures |= {f"{name}.{key}": value for key, value in reading.measures.items()}
        outputs = {}
        for use in plan.models:
            process = tuple(specimen.process[name] for name in use.process)
            job = Infer(0, 0, use.digest, (), 0, process, use.tile_px, use.pixels)
            given = [inputs[slots[view]] for view in use.views if view in slots]
            if isinstance(output := run_job(setup.models[use.name], job, given), Reason):
                return output
            outputs[use.output] = use.corrected(output, 1)
        return outputs, measures

    def _shots(
        self, spec: DeviceSpec, specimen: Specimen, record: ItemRecord, reading: Reading | None
    ) -> list[Any]:
        """Drawn again, with this specimen alone."""
        if specimen.source:
            return [self._stage.file_data(specimen)]
        instrument, source = (
            self._stage.world.instruments[spec.name],
            self._stage.sources[spec.name],
        )
        turns = [instrument.turn_at(record.seen_ns)]
        if reading:
            turns = [instrument.turn_of(number, reading.start_ns) for number in reading.sequences]
        elif spec.triggered:
            return []
        starts = [instrument.start_ns(turn) or 0 for turn in turns]
        if not all(specimen.ready_ns <= start < specimen.removed_ns for start in starts):
            return []
        shots = [source.blank.copy() for _ in turns]
        for shot, turn in zip(shots, turns, strict=True):
            source.draw(shot, turn, specimen.body)
        return shots

    def _spectral(self, spec: DeviceSpec) -> Spectral | None:
        if isinstance(source := self._stage.sources.get(spec.name), Spectra):
            return Spectral(spec, source.wavelengths_nm, source.correction())
        return None if spec.view else Spectral(spec, np.array(spec.range_nm))

    def _bypassed(self, record: ItemRecord) -> bool:
        troubles, from_ns = self._stage.world.troubles, record.seen_ns - SLACK_NS
        asked = troubles.struck("bypass", from_ns, record.now + SLACK_NS)
        return record.reason is Reason.BYPASS and asked

    def _stale(self, record: ItemRecord) -> bool:
        """Whether it truly had no reference that held."""
        unread = [name for name in self._specs if name not in record.readings]
        expired = any(self._white_age(name, record.now, True) > 1 for name in unread)
        return record.reason is Reason.NO_REFERENCE and expired

    def _white_age(self, station: str, time_ns: int, at_most: bool) -> float:
        """As a share of the limit. It was taken while the tile was in, which gives both bounds."""
        spec = self._specs[station]
        moves = [
            ns for ns, on in self._stage.world.covers["tile"] if on == at_most and ns < time_ns
        ]
        if spec.view or not moves:
            return 0.0
        return (time_ns - moves[-1]) / (60 * SECOND * spec.policy.max_age_min)
