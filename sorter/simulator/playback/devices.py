"""Answers the live core's windows with the recording's readings, through the real slots."""

from collections.abc import Callable

import numpy as np
from msgspec.structs import replace

from sorter.core.errors import BadInputError
from sorter.core.events import Event, ReadingDone
from sorter.core.readings import Reading, Window
from sorter.core.views import station_of
from sorter.daemon.changeover import Changeover
from sorter.daemon.products import uncovered_by
from sorter.sensing.arrays import Pixels
from sorter.sensing.scaling import fit_photo
from sorter.sensing.slots import Slots
from sorter.simulator.playback.clock import Clock
from sorter.simulator.playback.pairing import Pair, Pairing

NO_SLOT = 0  # generations count from 1


class Devices:
    """A window that no device answered then gets no answer now, and runs out as it did."""

    def __init__(
        self,
        slots: dict[str, int],
        pairing: Pairing,
        products: Changeover,
        clock: Clock,
        soon: Callable[[Event], None],
    ) -> None:
        self._slots = {device: Slots(descriptor) for device, descriptor in slots.items()}
        self._pairing, self._products, self._clock, self._soon = pairing, products, clock, soon

    def ask(self, window: Window) -> None:
        if not ((pair := self._pairing.of(window.item)) and pair.item and pair.taped):
            return
        pair.asked[window.station], station = window, station_of(window.station)
        if pair.taped.plan.views.get(station) != pair.item.plan.views[station]:
            pair.lacks()
        if answer := self._answer(pair, window.station):
            self._soon(answer)

    def answered(self, recorded: ReadingDone) -> ReadingDone | None:
        """What the live core is to be told in its place."""
        if not (pair := self._pairing.by_recorded.get(recorded.item)):
            return None
        pair.answers[recorded.station, recorded.attempt] = recorded
        return self._answer(pair, recorded.station)

    def _answer(self, pair: Pair, view: str) -> ReadingDone | None:
        assert pair.taped
        if not (window := pair.asked.get(view)):
            return None
        # Just after a start, the live core may need two tries for what took one.
        first, kept = pair.answers.get((view, 1)), pair.taped.record.readings.get(view)
        served = first if first and kept and first.result == kept else None
        if not (answer := pair.answers.get((view, window.attempt), served)):
            return None
        del pair.asked[view]
        reading = answer.result and self._reading(pair, window, answer.result)
        return ReadingDone(
            self._clock.now(), window.item, view, window.attempt, reading, answer.reason
        )

    def _reading(self, pair: Pair, window: Window, recorded: Reading) -> Reading:
        assert pair.taped
        # A share of colour is measured in the frame, which is gone.
        own = pair.taped.plan.colours(window.station)
        if others := {colour.measure for colour in window.colours if colour not in own}:
            pair.lacks()
        measures = {name: value for name, value in recorded.measures.items() if name not in others}
        slot = NO_SLOT
        if (data := self._held(pair, window)) is not None:
            try:
                slot = self._slots[window.device].put(data)
            except ValueError:  # larger than any that this device gives
                pair.lacks()
        moved = self._clock.moved(recorded)
        return replace(moved, device=window.device, slot=slot, measures=measures)

    def _held(self, pair: Pair, window: Window) -> Pixels | None:
        assert pair.taped
        if pair.views is None:
            try:
                pair.views = pair.taped.readings.views() if pair.taped.readings else {}
            except ValueError:
                pair.views = {}
        data, station = pair.views.get(window.station), station_of(window.station)
        if data is None or window.whole > pair.taped.plan.whole(station):
            return None
        if data.ndim == 3:
            if not window.photo_px or data.dtype != np.uint8 or data.shape[2] != 3:
                return None
            fits = window.whole or max(data.shape) <= window.photo_px
            return data if fits else fit_photo(data, window.photo_px)
        if data.ndim != 2 or len(data) < 2:
            return None
        if window.device not in self._products.ranges_nm:
            self._require_range(window.device, station, float(data[0].min()), float(data[0].max()))
        return np.asarray(data if window.whole else data[:2], np.float32)

    def _require_range(self, device: str, station: str, low_nm: float, high_nm: float) -> None:
        self._products.ranges_nm[device] = station, low_nm, high_nm
        if why := uncovered_by(self._products.current.product, station, low_nm, high_nm):
            raise BadInputError(f"the recording's device {device!r} {why}")
