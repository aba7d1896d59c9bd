"""Stands in for the PLC: it acts on the live daemon's verdicts, and fails where the line did."""

from collections.abc import Callable

from msgspec.structs import replace

from sorter.core.commands import SendVerdicts
from sorter.core.controller import Controller
from sorter.core.events import Event, PlcFlag, PlcPolled, Posted, Reported
from sorter.core.line import BELT_END
from sorter.core.reasons import Reason
from sorter.simulator.playback.clock import Clock
from sorter.simulator.playback.pairing import Pair, Pairing

# These befall a blast, so they spare an item that now gets none.
OF_A_BLAST = {
    Reason.UNCONFIRMED, Reason.CUT_SHORT, Reason.TOO_SLOW, Reason.PLC_LATE, Reason.LOW_AIR
}  # fmt: skip


class Plc:
    def __init__(
        self, core: Controller, pairing: Pairing, clock: Clock, soon: Callable[[Event], None]
    ) -> None:
        self._core, self._line, self._pairing = core, core.line, pairing
        self._clock, self._soon = clock, soon
        self._in_post: list[tuple[SendVerdicts, list[Pair], bool]] = []
        self._deadlines: dict[tuple[int, int], int] = {}  # a mailbox's, by lane and tag

    def triggered(self, lane: int, tag: int, deadline_ns: int) -> None:
        self._deadlines[lane, tag] = deadline_ns

    def submit(self, verdicts: SendVerdicts) -> None:
        self._pairing.catch_up()
        keys = [(verdicts.lane, tag) for tag in verdicts.tags]
        if not (pairs := [pair for key in keys if (pair := self._pairing.by_tag.get(key))]):
            return
        first, now = pairs[0], self._clock.now()
        if keys[0] in self._deadlines:
            first.exit, first.late = verdicts.exit, now >= self._deadlines[keys[0]]
            if first.posted:  # the link had its turn already
                self._soon(Posted(0, *keys[0], self._failure(first, waited=True)))
            return
        # The next poll may be long in coming, though the link did carry a verdict for this item.
        carried = self._reached_its_jet(first) and self._open(
            first, self._core.tracker.belt.ahead(now)
        )
        self._in_post.append((verdicts, pairs, carried))

    def polled(self, poll: PlcPolled) -> PlcPolled:
        if not (self._in_post or poll.entries or poll.delivered):
            return poll
        delivered = [(sent.lane, tag) for sent, _, _ in self._in_post for tag in sent.tags]
        for sent, pairs, carried in self._in_post:
            if carried or self._open(pairs[0], poll.belt_mm):
                for pair in pairs:
                    pair.exit = sent.exit
        self._in_post.clear()
        entries = tuple(
            self._report(each, poll.flags) if isinstance(each, Reported) else each
            for each in poll.entries
        )
        return replace(poll, entries=entries, delivered=tuple(delivered))

    def posted(self, recorded: Posted) -> Posted | None:
        if not (pair := self._pairing.by_tag.get((recorded.lane, recorded.tag))):
            return None
        pair.posted = recorded
        if pair.exit is None:
            return None
        return replace(recorded, failure=self._failure(pair, waited=False))

    def break_off(self) -> None:
        """Nothing more will be heard of the items that a mailbox waits for."""
        self._in_post.clear()
        for key in self._deadlines.keys() & self._pairing.by_tag.keys():
            if lost := self.posted(Posted(0, *key, Reason.REPORT_LOST)):
                self._soon(lost)

    def _failure(self, pair: Pair, waited: bool) -> Reason | None:
        assert pair.posted
        failure, was = pair.posted.failure, pair.taped and pair.taped.record.reason
        if failure is Reason.VERDICT_LATE and was is not failure and not pair.late:
            return None  # it was the recorded PC that was late, and not the link
        return failure or (Reason.VERDICT_LATE if waited and pair.late else None)

    def _open(self, pair: Pair, belt_mm: float) -> bool:
        return bool(pair.item and belt_mm < pair.item.lead_mm + self._line.commit_mm)

    def _reached_its_jet(self, pair: Pair) -> bool:
        was, failsafe = (
            pair.taped and pair.taped.record,
            self._line.exit_names[self._line.failsafe_exit],
        )
        return bool(was and was.ordered != failsafe and was.reason is not Reason.VERDICT_LATE)

    def _report(self, recorded: Reported, flags: int) -> Reported:
        line, pair = self._line, self._pairing.by_tag.get((recorded.lane, recorded.tag))
        if not pair:
            return recorded  # the live daemon never saw it, so it had no say
        exit_ = line.failsafe_exit if pair.exit is None else pair.exit
        was = pair.taped and pair.taped.record
        if was and (was.ordered == line.exit_names[exit_] or was.reason is Reason.VERDICT_LATE):
            return recorded
        failed = recorded.reason or recorded.exit is None
        if failed and not (exit_ == BELT_END and recorded.reason in OF_A_BLAST):
            return recorded
        if exit_ != BELT_END and recorded.exit == BELT_END and flags & PlcFlag.LOW_AIR:
            return replace(recorded, reason=Reason.LOW_AIR)
        return Reported(recorded.lane, recorded.tag, exit_, None, exit_ in line.plant.chute_eyes)
