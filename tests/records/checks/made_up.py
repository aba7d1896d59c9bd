"""A journal whose items a test dictates, and the commands on it, in this process."""

import json
import time
from contextlib import closing

import pytest
from typer.testing import CliRunner

from sorter.cli.main import app
from sorter.core.errors import BadInputError
from sorter.core.outputs import Output
from sorter.core.readings import Reading
from sorter.core.record import ItemRecord, Result
from sorter.daemon.products import product_of
from sorter.daemon.recording import run_of
from sorter.records.entries import Change, Numbered
from sorter.records.journal import Journal
from sorter.records.lots import Lots
from sorter.records.schema import FILE_NAME
from tests.lines import preset


class Commands:
    def __init__(self, state):
        self.state, self.path = state, state / FILE_NAME

    def said(self, *words, status=0):
        done = CliRunner().invoke(
            app, [*map(str, words), "--state", str(self.state)], catch_exceptions=False
        )
        assert done.exit_code == status, done.output
        return done.stdout

    def __call__(self, *words, status=0):
        return json.loads(self.said(*words, "--json", status=status))

    def refuses(self, *words):
        with pytest.raises(BadInputError) as error:
            self(*words)
        return str(error.value)


class MadeUp(Commands):
    def __init__(self, state, config="plums"):
        super().__init__(state)
        self.item = self._number = 0
        self._run = time.time_ns()
        self.use(config)

    def use(self, config):
        self.setup = preset(config)
        product = product_of(self.setup)
        self.add(run_of(self.setup), product, Change("x", "run", product.id))

    def add(self, *records):
        entries = [
            Numbered(self._run, self._number + n, time.time_ns(), record)
            for n, record in enumerate(records, 1)
        ]
        self._number += len(records)
        with closing(Journal(self.path)) as journal:
            journal.append(entries)

    def items(self, count=1, grade=None, value=5.0, unknown=False, **fields):
        """Not yet stored. They belong to the lot or batch that is open."""
        with closing(Journal(self.path)) as journal:
            lot = Lots(journal.database).current
        plan, now = self.setup.plan, time.monotonic_ns()
        own = next(each for each in plan.grades if grade in (None, each.name))
        exit_, output = self.setup.line.exit_names[own.exit], Output(value=value, unknown=unknown)
        usual = {
            "now": now, "lane": 1, "tag": 0, "boot": 1, "seen_ns": now, "length_mm": 30.0,
            "recipe": plan.digest, "models": {use.name: use.digest for use in plan.models},
            "readings": {view: Reading(view, 0, (), 0, 0, 0) for view in plan.views},
            "outputs": {use.output: output for use in plan.models}, "grade": own.name, "rule": "r",
            "ordered": exit_, "result": Result.FIRED, "exit": exit_, "reason": None,
            "latency_ms": {}, "link_wait_ms": {}, "lot": lot.id if lot else 0,
        }  # fmt: skip
        self.item += count
        return [ItemRecord(item=self.item - n, **usual | fields) for n in range(count)][::-1]

    def feed(self, *given, **fields):
        self.add(*self.items(*given, **fields))

    def file(self, text, name="table.csv", encoding="utf-8"):
        (path := self.state / name).write_text(text, encoding=encoding)
        return path
