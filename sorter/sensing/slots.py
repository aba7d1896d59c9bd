"""Shared-memory slots that carry crops and spectra from a device to inference."""

import mmap
import os

import numpy as np

from sorter.sensing.arrays import Pixels

HEADER_WORDS = 4  # generation, rows, columns, channels (0 for a spectrum)
PREFIX_BYTES = 64


def create_slots(name: str, count: int, slot_bytes: int) -> int:
    """Anonymous memory, so nothing is left behind however the processes end."""
    descriptor = os.memfd_create(f"sorter-{name}")
    os.ftruncate(descriptor, PREFIX_BYTES + count * (8 * HEADER_WORDS + slot_bytes))
    os.pwrite(descriptor, np.array([count, slot_bytes, 0], np.int64).tobytes(), 0)
    return descriptor


class Slots:
    """One writer, any readers. Generations go on rising when the writer restarts."""

    def __init__(self, descriptor: int) -> None:
        memory = mmap.mmap(descriptor, 0)
        self._prefix = np.frombuffer(memory, np.int64, 3)
        self._count, slot_bytes, _ = self._prefix.tolist()
        words = self._count * HEADER_WORDS
        self._headers = np.frombuffer(memory, np.int64, words, PREFIX_BYTES).reshape(
            self._count, -1
        )
        body = np.frombuffer(memory, np.uint8, offset=PREFIX_BYTES + 8 * words)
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
        if stored != generation:
            return None
        data = self._bodies[generation % self._count, : rows * columns * (channels or 4)].copy()
        if header[0] != generation:
            return None
        if channels:
            return data.reshape(rows, columns, channels)
        return data.view(np.float32).reshape(rows, columns)
