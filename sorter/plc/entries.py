"""Reads the PLC's stream of words as entries."""

from collections.abc import Callable

from sorter.core.events import Born, Reported, Tail
from sorter.core.line import BELT_END
from sorter.core.reasons import Reason
from sorter.core.units import Mm
from sorter.plc.registers import Notice, StreamKind, split

REPORTS: dict[int, tuple[int | None, Reason | None]] = {
    Notice.PASSED: (BELT_END, None),
    Notice.REGISTER_FULL: (BELT_END, Reason.REGISTER_FULL),
    Notice.TOO_FAST: (None, Reason.TOO_FAST),
    Notice.CUT_SHORT: (None, Reason.CUT_SHORT),
    Notice.TOO_SLOW: (None, Reason.TOO_SLOW),
    Notice.NOT_CLEARED: (None, Reason.NOT_CLEARED),
    Notice.TOO_LATE: (BELT_END, Reason.PLC_LATE),
    Notice.LOW_AIR: (BELT_END, Reason.LOW_AIR),
    Notice.UNSTEADY: (BELT_END, Reason.BELT_UNSTEADY),
    Notice.UNSEEN: (BELT_END, Reason.SLIPPED),
}
FOLLOWING_WORDS: dict[int, int] = {Notice.BORN: 2, Notice.BORN_TOO_LONG: 2, Notice.TAIL: 1}
# Plain names, as an enumeration's members are slow to look up.
NOTICE, UNCONFIRMED, CONFIRMED = StreamKind.NOTICE, StreamKind.UNCONFIRMED, StreamKind.CONFIRMED
LANE, TAIL, BORN_TOO_LONG = Notice.LANE, Notice.TAIL, Notice.BORN_TOO_LONG


def parse(
    words: list[int], lanes: int, jets: int, place: Callable[[int], Mm] | None
) -> tuple[list[Born | Tail | Reported], int]:
    """The whole entries in `words`, and how many words they took.

    `place` turns an edge's low count into belt travel; None if the news is too old for that.
    """
    entries: list[Born | Tail | Reported] = []
    used = at = lane = 0
    while at < len(words):
        kind, detail, tag = split(words[at])
        at += 1
        if kind == UNCONFIRMED:
            entries.append(Reported(lane, tag, None, Reason.UNCONFIRMED))
        elif kind != NOTICE:
            exit_ = detail if detail <= jets else None
            entries.append(Reported(lane, tag, exit_, None, kind == CONFIRMED))
        elif detail == LANE:
            lane = tag
            continue
        elif extra := FOLLOWING_WORDS.get(detail):
            if at + extra > len(words):
                break
            if detail != TAIL:
                edges = (place(words[at]), place(words[at + 1])) if place else None
                entries.append(Born(lane, tag, edges, detail == BORN_TOO_LONG))
            elif place:
                entries.append(Tail(lane, tag, place(words[at])))
            at += extra
        else:
            entries.append(Reported(lane, tag, *REPORTS.get(detail, (None, Reason.REPORT_LOST))))
        used = at
    # A backlog can date from a geometry with more lanes.
    return [entry for entry in entries if entry.lane < lanes], used
