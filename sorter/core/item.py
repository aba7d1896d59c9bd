"""One item, from its tag to its record."""

from dataclasses import dataclass, field

from sorter.core.commands import Infer
from sorter.core.line import Line, Station
from sorter.core.outputs import Output
from sorter.core.readings import Reading
from sorter.core.reasons import Reason
from sorter.core.record import ItemRecord, Result
from sorter.core.rules import ModelUse, Plan, Verdict
from sorter.core.units import MS, HostNs, Mm


@dataclass(slots=True, eq=False)
class Item:
    number: int
    lane: int
    tag: int
    plan: Plan  # the recipe that it began with
    views: dict[str, Station]  # that recipe's
    tagged_ns: HostNs
    seen_ns: HostNs

    # On a belt. An item that could not be placed has the furthest edges it can have had.
    lead_mm: Mm = 0.0
    trail_mm: Mm = 0.0
    length_mm: Mm | None = None
    overhang_mm: Mm = 0.0
    # Neighbours so close that a blast at one of the two could touch the other.
    before: "Item | None" = None
    after: "Item | None" = None

    boot: int | None = None
    lot: int = 0
    source: str = ""
    bare_mm: Mm = 0.0  # of belt just ahead of it

    attempts: dict[str, int] = field(default_factory=dict)  # by view
    readings: dict[str, Reading] = field(default_factory=dict)
    confirmed: set[str] = field(default_factory=set)
    lacking: dict[str, Reason] = field(default_factory=dict)
    doubts: dict[str, Reason] = field(default_factory=dict)  # what a first try found wrong with it
    process: dict[str, float] = field(default_factory=dict)
    jobs: dict[int, tuple[ModelUse, Infer]] = field(default_factory=dict)
    outputs: dict[str, Output] = field(default_factory=dict)
    latency_ms: dict[str, float] = field(default_factory=dict)
    link_wait_ms: dict[str, float] = field(default_factory=dict)

    misplaced: bool = False  # the count lost track of it, so its readings may be another's
    verdict: Verdict | None = None
    full_bins: tuple[int, ...] = ()  # as its rules gave that
    decided_ns: HostNs | None = None
    spare_ms: float | None = None  # left until its deadline then
    released_ns: HostNs | None = None  # from then on the verdict cannot change

    def has_done_with(self, view: str) -> bool:
        return view in self.readings or view in self.lacking

    def decided(self, now: HostNs, deadline_ns: HostNs) -> None:
        self.decided_ns, self.spare_ms = now, (deadline_ns - now) // (MS // 10) / 10

    def withhold(self, failsafe_exit: int, reason: Reason) -> None:
        """Send it to the fail-safe exit, keeping its grade and any earlier reason."""
        if self.verdict is None:
            self.verdict = Verdict(failsafe_exit, reason=reason)
        elif self.verdict.exit != failsafe_exit:
            self.verdict = Verdict(failsafe_exit, self.verdict.grade, self.verdict.rule, reason)

    def disown(self, failsafe_exit: int, reason: Reason) -> None:
        """Forget all that was read and decided."""
        self.confirmed.clear()
        self.verdict, self.length_mm = Verdict(failsafe_exit, reason=reason), None

    def record(
        self, now: HostNs, line: Line, result: Result, left_by: int | None, reason: Reason | None
    ) -> ItemRecord:
        verdict = self.verdict or Verdict(line.failsafe_exit)
        names, confirmed, outputs = line.exit_names, self.confirmed, {}
        settled = confirmed.union(self.lacking)
        for model in self.plan.models:
            if model.output in self.outputs and settled.issuperset(model.views):
                outputs[model.output] = self.outputs[model.output]
        return ItemRecord(
            now=now,
            item=self.number,
            lane=self.lane + 1,
            tag=self.tag,
            boot=self.boot,
            seen_ns=self.seen_ns,
            length_mm=self.length_mm,
            recipe=self.plan.digest,
            models=self.plan.digests.copy(),
            readings={name: each for name, each in self.readings.items() if name in confirmed},
            outputs=outputs,
            grade=verdict.grade,
            rule=verdict.rule,
            ordered=None if reason is Reason.EARLIER_RUN else names[verdict.exit],
            result=result,
            exit=None if left_by is None else names[left_by],
            reason=reason or verdict.reason,
            latency_ms=self.latency_ms,
            link_wait_ms=self.link_wait_ms,
            lot=self.lot,
            reject=verdict.grade in self.plan.rejects,
            source=self.source,
            lacking=self.lacking,
            process=self.process,
            spare_ms=self.spare_ms,
        )
