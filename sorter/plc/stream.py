"""The PLC's reports, which stay until the PC acknowledges them."""

from sorter.plc.registers import WORD, Notice, StreamKind, word

WORDS_PER_SLOT = 8
LANE_NOTICE = word(StreamKind.NOTICE, Notice.LANE, 0)


def capacity(lanes: int, slots: int) -> int:
    return min(WORDS_PER_SLOT * lanes * slots, WORD // 2)


class Stream:
    def __init__(self) -> None:
        self.words: list[int] = []
        self.position = 0
        self.overflow = 0
        self._capacity = 0
        self._many_lanes = False

    def fit(self, lanes: int, slots: int) -> None:
        self._capacity = capacity(lanes, slots)
        self._many_lanes = lanes > 1

    def add(self, lane: int, *entry: int) -> None:
        if len(self.words) + len(entry) + self._many_lanes > self._capacity:
            self.overflow = (self.overflow + 1) & WORD
            return
        if self._many_lanes:
            self.words.append(LANE_NOTICE | lane)
        self.words += entry

    def acknowledge(self, position: int) -> None:
        read = (position - self.position) & WORD
        if read <= len(self.words):
            del self.words[:read]
            self.position = position
