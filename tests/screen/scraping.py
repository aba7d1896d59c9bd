"""Reads metrics as Prometheus would, and makes a daemon whose records a test supplies."""

import asyncio
import contextlib
import json
import shutil
import subprocess
import threading
from types import SimpleNamespace

import msgspec
from prometheus_client.parser import text_string_to_metric_families

from sorter.core.record import ItemRecord, Result
from sorter.daemon.control import Daemon
from sorter.daemon.control_socket import ControlSocket
from sorter.daemon.metrics import exposition, hear
from sorter.daemon.products import in_force
from sorter.daemon.setup import load
from sorter.daemon.state import State

HOSTILE = '[red]x[/] {a} "b" \\n 青梅'


def promtool(*arguments, given=None):
    assert shutil.which("promtool"), "the metrics' tests need promtool: apt install prometheus"
    command = ["promtool", *map(str, arguments)]
    done = subprocess.run(command, input=given, capture_output=True, encoding="utf-8", timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr


class Scrape:
    def __init__(self, text):
        self.text, families = text, text_string_to_metric_families(text)
        self.samples = [sample for family in families for sample in family.samples]
        series = {(s.name, *sorted(s.labels.items())) for s in self.samples}
        assert len(series) == len(self.samples), "Prometheus would drop a repeated series"
        self.names = {s.name for s in self.samples}

    def by(self, name, label, **wanted):
        """The sums for each value of a label."""
        sums = {}
        for each in self.samples:
            if each.name == f"sorter_{name}" and wanted.items() <= each.labels.items():
                sums[each.labels[label]] = sums.get(each.labels[label], 0) + each.value
        return sums

    def __call__(self, name, **wanted):
        """The sum, or None with no such series."""
        return next(iter(self.by(name, "line", **wanted).values()), None)


class Idle:
    """A real daemon that is never run. `changes` stand in for parts of its status."""

    def __init__(self, config, state):
        self.setup, self.state, self.changes = in_force(load(config), state), state, {}
        self._kept = State(state)
        self._daemon = Daemon(self.setup, self._kept)
        self._daemon._machine._inside = SimpleNamespace(core=self._daemon._core)
        self._daemon._pool = SimpleNamespace(pid=None)
        self.tally, self.product = self._daemon._tally, self._daemon._products.current.product

    def take(self, record):
        self._daemon._publish(record)

    def item(self, **fields):
        unset = dict.fromkeys(["boot", "length_mm", "grade", "rule", "ordered", "exit", "reason"])
        empty = {key: {} for key in ("models", "readings", "outputs", "latency_ms", "link_wait_ms")}
        given = unset | empty | {"result": Result.FIRED} | fields
        self.take(ItemRecord(now=0, item=1, lane=1, tag=0, seen_ns=0, recipe="", **given))

    def status(self):
        return self._daemon._status() | self.changes

    def ask(self, command):
        kind, handler = self._daemon._handlers()[command]
        answer = asyncio.run(handler(kind(command))) or self.status()
        return json.loads(msgspec.json.encode(answer))

    def scrape(self):
        return Scrape(exposition(self.setup.station.name, self.state, hear(self.ask)).decode())

    @contextlib.contextmanager
    def serving(self):
        socket = ControlSocket(self._daemon._handlers(), self.status, {}, {})
        begun, ended = threading.Event(), threading.Event()

        async def serve():
            async with socket.serving(self._kept.socket):
                begun.set()
                await asyncio.to_thread(ended.wait)

        (thread := threading.Thread(target=lambda: asyncio.run(serve()))).start()
        try:
            assert begun.wait(30)
            yield
        finally:
            ended.set()
            thread.join()
