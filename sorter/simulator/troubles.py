"""When the faults of the link, the PLC, the PC and the plant strike, and when they did."""

from bisect import bisect_left
from collections import Counter, defaultdict
from typing import NamedTuple

from sorter.core.units import MS, SECOND
from sorter.simulator.faults import OPTICS, chance


class Spell(NamedTuple):
    shortest_ms: int
    longest_ms: int


SPELLS = {
    "link-drops": Spell(0, 1500),
    "unplugged": Spell(500, 3000),
    "plc-stop": Spell(500, 3000),
    "power-cycle": Spell(500, 3000),
    "pc-killed": Spell(500, 1500),
    "low-air": Spell(500, 2000),
    "full-bin": Spell(500, 2000),
    "filling-bins": Spell(4000, 6000),
    **dict.fromkeys(sorted(OPTICS), Spell(0, 0)),  # these last for a number of items
}
BETWEEN_SPELLS_S = 6, 12  # of any kinds, so that the line has time to come back
WIRE_SHARES = {"bad-crc": 0.02, "late-reply": 0.005, "stray-byte": 0.1, "echo": 1.0}


class Troubles:
    def __init__(self, faults: frozenset[str], seed: int) -> None:
        self.spans: dict[str, list[tuple[int, int]]] = defaultdict(list)  # in order, by fault
        self.on_cue = False  # no spell comes by itself
        self.befallen = Counter[str]()  # exchanges, by the fault on the wire
        self._seed, self._turn = seed, 0
        self._kinds = [name for name in SPELLS if name in faults]
        self._shares = [(name, share) for name, share in WIRE_SHARES.items() if name in faults]

    def next_spell(self, after_ns: int) -> tuple[str, int, int] | None:
        """Its fault, its start and its length. The kinds take turns."""
        if not self._kinds:
            return None
        self._turn += 1
        name, (least_s, most_s) = self._kinds[self._turn % len(self._kinds)], BETWEEN_SPELLS_S
        wait_s = least_s + (most_s - least_s) * chance(self._seed, self._turn, 0)
        shortest, longest = SPELLS[name]
        length_ms = shortest + (longest - shortest) * chance(self._seed, self._turn, 1) ** 2
        return name, after_ns + int(wait_s * SECOND), int(length_ms * MS)

    def on_the_wire(self, time_ns: int) -> str | None:
        """What befalls the exchange that starts then."""
        if self.spans and self.struck("unplugged", time_ns, time_ns):
            return "unplugged"
        for number, (name, share) in enumerate(self._shares):
            if chance(self._seed, time_ns, number) < share:
                self.befallen[name] += 1
                return name
        return None

    def struck(self, name: str, from_ns: int, until_ns: int) -> bool:
        if not (spans := self.spans.get(name)):
            return False
        latest = bisect_left(spans, (until_ns + 1, 0))
        return bool(latest) and spans[latest - 1][1] > from_ns
