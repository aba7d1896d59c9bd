"""Makes traces, takes them apart and puts them together again."""

from contextlib import closing
from pathlib import Path
from unittest import mock

from sorter.core.record import ItemRecord
from sorter.core.units import SECOND
from sorter.records import tracer
from sorter.records.topics import Topic
from sorter.records.trace_file import TraceWriter, read_trace
from sorter.simulator.replay.candidate import Candidate
from sorter.simulator.replay.driving import replay
from sorter.simulator.replay.sources import source_of
from tests.lines import virtual


def recorded(state, config, *faults, every_s=2, prepared=lambda run: None, **options):
    """Its items' records. Checkpoints come often, so that a short run has many."""
    run, records = virtual(config, *faults, state=state, **options), []
    run.listeners.append(lambda record: isinstance(record, ItemRecord) and records.append(record))
    prepared(run)
    with mock.patch.object(tracer, "CHECKPOINT_EVERY_NS", int(every_s * SECOND)):
        run.run()
    return records


def messages_of(state):
    return [each for file in sorted(state.glob("traces/*.mcap")) for each in read_trace(file)]


def openings(messages):
    return [at for at, message in enumerate(messages) if message[0] is Topic.OPENING]


def items_in(messages):
    return sum(topic is Topic.RECORD and b'"ItemRecord"' in text for topic, *_, text in messages)


def written(path, messages, chunk=50):
    with closing(TraceWriter(path)) as writer:
        for count, message in enumerate(messages, 1):
            writer.add(*message)
            if not count % chunk:
                writer.flush()
    return path


def replayed(*paths, recipe=None, models=(), recompute=False, **part):
    """The outcome, and every change."""
    candidate = Candidate(Path(recipe) if recipe else None, [*map(str, models)], recompute)
    changes, given = [], candidate if recipe or models else None
    outcome = replay(source_of(paths, **part), given, changes.append)
    assert outcome.changed == len(changes)
    return outcome, changes


def exact(*paths, **part):
    outcome, changes = replayed(*paths, **part)
    assert (changes, outcome.other_differences, outcome.passed) == ([], {}, True)
    return outcome
