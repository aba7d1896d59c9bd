"""Runs a session at a few fixed batch sizes, from buffers that stay on its device."""

import threading
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sorter.sensing.arrays import Pixels

TILES_AT_ONCE = 4  # whatever the batch


def batch_sizes(batch: int) -> list[int]:
    """Rising. A GPU tunes or builds anew for each shape, which no item could wait for."""
    largest = max(batch, TILES_AT_ONCE)
    return [*(1 << power for power in range((largest - 1).bit_length())), largest]


class Batches:
    """In the place of a session."""

    def __init__(self, session: Any, device: str, batch: int) -> None:
        self._session, self._device, self._sizes = session, device, batch_sizes(batch)
        self._bound: dict[tuple[object, ...], tuple[Any, dict[str, Any]]] = {}
        self._lock = threading.Lock()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._session, name)

    def run(self, names: Sequence[str], feed: Mapping[str, Pixels]) -> list[Pixels]:
        rows = max(map(len, feed.values()))
        size = next((size for size in self._sizes if size >= rows), None)
        if size is None:  # an item's pixels, whose count is never the same
            return list(self._session.run(names, feed))
        if size > rows:  # with copies, since a graph need not cope with zeros
            feed = {name: np.resize(each, (size, *each.shape[1:])) for name, each in feed.items()}
        key = tuple(names), *((name, each.shape, each.dtype) for name, each in feed.items())
        with self._lock:
            if key not in self._bound:
                self._bound[key] = self._bind(names, feed)
            binding, buffers = self._bound[key]
            for name, each in feed.items():
                buffers[name].update_inplace(np.ascontiguousarray(each))
                # Each time, since an input that a CPU node reads is copied as it is bound.
                binding.bind_ortvalue_input(name, buffers[name])
            self._session.run_with_iobinding(binding)
            return [np.array(each[:rows]) for each in binding.copy_outputs_to_cpu()]

    def _bind(self, names: Sequence[str], feed: Mapping[str, Pixels]) -> tuple[Any, dict[str, Any]]:
        from onnxruntime import OrtValue

        binding = self._session.io_binding()
        for name in names:
            binding.bind_output(name, self._device)
        return binding, {
            name: OrtValue.ortvalue_from_shape_and_type(each.shape, each.dtype.type, self._device)
            for name, each in feed.items()
        }
