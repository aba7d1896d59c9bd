"""The latest items with their pictures: all of them on a slow line, a sample on a fast one."""

import os
import time
from collections import deque
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec

from sorter.daemon.asking import borrow
from sorter.daemon.glimpses import Decided, Ended
from sorter.screen.pictures import shown
from sorter.sensing.slots import Slots

KEPT = 8
PER_S, BURST = 4.0, 4  # more could not be read
RARE_S = 3.0  # an exit that has had no turn for this long gets one


def slots_of(socket: Path, devices: Iterable[str]) -> dict[str, Slots]:
    found = {}
    for device in devices:
        descriptor = borrow(socket, device)
        try:
            found[device] = Slots(descriptor, writable=False)
        finally:
            os.close(descriptor)
    return found


class Latest:
    def __init__(self, slots: dict[str, Slots]) -> None:
        self.cards: deque[dict[str, Any]] = deque(maxlen=KEPT)  # oldest first
        self._slots = slots
        self._turns, self._counted_s = float(BURST), time.monotonic()
        self._last_s: dict[tuple[str | None, bool], float] = {}

    def take(self, decided: list[Decided], ended: list[Ended]) -> list[dict[str, Any]]:
        """The cards that are new, or have changed."""
        cards, changed = {card["item"]: card for card in self.cards}, {}
        for verdict in decided:
            if card := cards.get(verdict.item):
                card.update(exit=verdict.exit, reason=verdict.reason)
            elif self._has_turn(verdict):
                card = cards[verdict.item] = self._card(verdict)
                self.cards.append(card)
            else:
                continue
            changed[verdict.item] = card
        for end in ended:
            if (card := cards.get(end.item)) and _went(card) != (end.exit, end.reason):
                card.update(exit=end.exit, reason=end.reason)
                changed[end.item] = card
        return [*changed.values()]

    def _has_turn(self, verdict: Decided) -> bool:
        now, kind = time.monotonic(), (verdict.exit, verdict.reason is None)
        self._turns = min(self._turns + PER_S * (now - self._counted_s), BURST)
        self._counted_s = now
        if self._turns < 1 and now < self._last_s.get(kind, 0.0) + RARE_S:
            return False
        self._turns, self._last_s[kind] = max(self._turns - 1, -1), now
        return True

    def _card(self, verdict: Decided) -> dict[str, Any]:
        card: dict[str, Any] = msgspec.structs.asdict(verdict)
        found = {
            view: self._slots[device].get(n) for view, (device, n) in card.pop("slots").items()
        }
        held = {view: data for view, data in found.items() if data is not None}
        outputs = {k: msgspec.structs.replace(v, map=()) for k, v in verdict.outputs.items()}
        return card | {"outputs": outputs} | shown(held)


def _went(card: dict[str, Any]) -> tuple[object, object]:
    return card["exit"], card["reason"]
