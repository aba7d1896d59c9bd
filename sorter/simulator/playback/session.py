"""Plays a trace's stretches one after another, and reports on them."""

import asyncio
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import psutil

from sorter.core.alarms import Alarm
from sorter.core.health import INFERENCE, JOURNAL
from sorter.core.line import Line
from sorter.core.record import AlarmRecord
from sorter.core.units import SECOND
from sorter.daemon.percentiles import percentiles
from sorter.daemon.supervision import START_WITHIN_S
from sorter.records.entries import Numbered
from sorter.simulator.daemon_process import DaemonFailedError, cpu_s, memory_mb
from sorter.simulator.playback.player import LOOK_EVERY_S, Player
from sorter.simulator.playback.scout import Scout
from sorter.simulator.replay.reading import Gap, Stretch, read_stretches

MOST_GAPS = 100


class Session:
    def __init__(self, files: Sequence[Path], line: Line) -> None:
        """`line` is the first stretch's."""
        self._files, self._line = files, line
        self._alarms: set[Alarm] = set()
        self._gaps: list[dict[str, Any]] = []
        self._left_out = self._memory_mb = 0
        self._cpu_s = self._wall_s = 0.0
        self._stopped = True

    async def script(self, player: Player) -> None:
        player.inside.recording.stream.listeners.add(self._note)
        await self._warm(player)
        ours = psutil.Process()
        cpu_before, began = cpu_s(ours, *ours.children()), time.monotonic()
        try:
            await self._play(player)
            self._stopped = player.stopped
        finally:  # a daemon that is stopped may not wait for this
            family = [ours, *ours.children()]
            self._cpu_s, self._wall_s = cpu_s(*family) - cpu_before, time.monotonic() - began
            self._memory_mb = memory_mb(*family)

    def report(self, player: Player) -> dict[str, Any]:
        counted, models, wall_s = player.ledger.report(), player.models, max(self._wall_s, 1e-3)
        stations = {name: percentiles(each) for name, each in sorted(models.latencies_ms.items())}
        return counted | {
            "clean": counted["clean"] and not self._stopped,
            "stopped": self._stopped,
            "gaps": self._gaps,
            "left_out": self._left_out,
            "alarms": sorted(self._alarms),
            "outputs": {"computed": models.ran, "recorded": models.reused},
            "recording_s": round(player.clock.played_ns / SECOND, 2),
            "speed_reached": round(player.clock.played_ns / SECOND / wall_s, 2),
            "held_s": round(player.clock.held_ns / SECOND, 2),
            "items_per_s": round(counted["items"] / wall_s, 2),
            "latency_ms": max(stations.values(), key=lambda s: s["p50"], default=percentiles([])),
            "station_latency_ms": stations,
            "cpu_ms_per_item": round(1000 * self._cpu_s / max(counted["items"], 1), 3),
            "memory_mb": self._memory_mb,
        }

    async def _play(self, player: Player) -> None:
        played = False
        # Two readers, so that memory stays flat however long an item stands on a stopped belt.
        for part, ahead in zip(*map(read_stretches, [self._files] * 2), strict=False):
            if isinstance(part, Gap):
                self._gap(part)
            elif part.start.opening.line != self._line:
                self._left_out += 1
            elif isinstance(ahead, Stretch):
                if played:
                    player.break_off()
                await player.play(part, Scout(ahead))
                played = True
            if player.stopped:
                break

    async def _warm(self, player: Player) -> None:
        """A real line feeds nothing before this either."""
        health, until = player.inside.core.health, time.monotonic() + START_WITHIN_S
        while (down := health.down & {INFERENCE, JOURNAL}) and not player.stopped:
            if time.monotonic() > until:
                whys = "; ".join(filter(None, health.alarms.values()))
                raise DaemonFailedError(f"{' and '.join(sorted(down))} did not start: {whys}")
            await asyncio.sleep(LOOK_EVERY_S)

    def _gap(self, gap: Gap) -> None:
        if len(self._gaps) < MOST_GAPS:
            keys = "cause", "from_ns", "to_ns", "detail"
            self._gaps.append({key: getattr(gap, key) for key in keys})

    def _note(self, entry: Numbered) -> None:
        if isinstance(entry.record, AlarmRecord):
            self._alarms.add(entry.record.alarm)
