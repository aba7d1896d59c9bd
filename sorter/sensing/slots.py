"""Shared-memory slots that carry crops and spectra from a device to inference."""

import mmap
import os

import numpy as np

from sorter.sensing.arrays import Pixels

HEADER_WORDS = 4  # generation, rows, columns, channels (0 for a spectrum)
PREFIX_BYTES = 64


def create_slots(name: str, count: int, slot_bytes: int, raw: tuple[int, int] = (1, 0)) -> int:
    """Anonymous memory, so nothing is left behind however the processes end.

    `raw` is the count and size of a second ring, which follows the first.
    """
    descriptor, at = os.memfd_create(f"sorter-{name}"), 0
    for ring in (count, slot_bytes), raw:
        os.pwrite(descriptor, np.array(ring, np.int64).tobytes(), at)
        at += _size(*ring)
    os.ftruncate(descriptor, at)
    return descriptor


def _size(count: int, slot_bytes: int) -> int:
    return PREFIX_BYTES * (1 + -(-count * (8 * HEADER_WORDS + slot_bytes) // PREFIX_BYTES))


class Slots:
    """One writer, any readers. Generations go on rising when the writer restarts."""

    def __init__(self, descriptor: int, at: int = 0, writable: bool = True) -> None:
        access = mmap.ACCESS_WRITE if writable else mmap.ACCESS_READ
        memory = memoryview(mmap.mmap(descriptor, 0, access=access))[at:]
        self._prefix = np.frombuffer(memory, np.int64, PREFIX_BYTES // 8)
        self._count, slot_bytes = self._prefix[:2].tolist()
        self.end = at + _size(self._count, slot_bytes)
        words = self._count * HEADER_WORDS
        self._headers = np.frombuffer(memory, np.int64, words, PREFIX_BYTES).reshape(
            self._count, -1
        )
        body = np.frombuffer(memory, np.uint8, self._count * slot_bytes, PREFIX_BYTES + 8 * words)
        self._bodies = body.reshape(self._count, slot_bytes)

    def put(self, data: Pixels) -> int:
        """Store an RGB crop, or a spectrum as float32 rows. Returns its generation."""
        self._prefix[2] += 1
        generation = int(self._prefix[2])
        header = self._headers[generation % self._count]
        header[:] = (0, *data.shape, 0)[:HEADER_WORDS]
        self._bodies[generation % self._count, : data.nbytes] = data.reshape(-1).view(np.uint8)
        header[0] = generation
        return generation

    def get(self, generation: int) -> Pixels | None:
        """A copy, or None if the slot was overwritten before or while it was copied."""
        header = self._headers[generation % self._count]
        stored, rows, columns, channels = header.tolist()
        if stored != generation or not generation:  # 0 stands for no slot
            return None
        data = self._bodies[generation % self._count, : rows * columns * (channels or 4)].copy()
        if header[0] != generation:
            return None
        if channels:
            return data.reshape(rows, columns, channels)
        return data.view(np.float32).reshape(rows, columns)
