"""What fuzzing has found, each cut down to a small input that must now be refused in words."""

import sqlite3
import tarfile
from contextlib import closing

import msgspec
import pytest
from PIL import Image, PngImagePlugin

from sorter.records.topics import Topic
from sorter.sensing.background import NOTE
from tests.drivers.stl.bench import awl
from tests.fuzz.mutation import NESTED_JSON, NESTED_MSGPACK
from tests.fuzz.target import TARGETS, bounded, made_by
from tests.fuzz.targets import instruments, state

DEEP_JSON, DEEP_MSGPACK = NESTED_JSON + b"[" * 200_000, NESTED_MSGPACK + b"\x91" * 200_000


def seed(name):
    return TARGETS[name].seeds()[0]


def background(note):
    (info := PngImagePlugin.PngInfo()).add_text(NOTE, note)
    return made_by(lambda path: Image.new("RGB", (4, 8)).save(path, "PNG", pnginfo=info))


def ledger(statement):
    def write(path):
        path.write_bytes(seed("folder_ledger"))
        with closing(sqlite3.connect(path)) as database:
            database.executescript(statement)

    return made_by(write)


def backup(**given):
    member = tarfile.TarInfo("a/config/station.toml")
    member.pax_headers = given
    return member.tobuf(tarfile.PAX_FORMAT) + bytes(1024)


def trace(topic, content):
    """With that in the place of the topic's last message."""
    messages = state.messages_in(seed("trace"))
    at = max(at for at, each in enumerate(messages) if each[0] is topic)
    messages[at] = *messages[at][:3], content
    return msgspec.msgpack.encode(messages)


FINDINGS = {
    "jcamp: an odd count of numbers, and no NPOINTS": (
        lambda: instruments.PAIRS.replace("##NPOINTS=6", "").replace("906,6", "906"),
        "##NPOINTS = '': must be a number",
    ),
    "typed_count: many names with no count": (
        lambda: "bin-1:coal=97" + ",gangue=" * 4000,
        "must be like",
    ),
    "stl_source: a line of a form feed alone": (
        lambda: awl("LD I0.0; = Q0.0").replace("LD I0.0", "\f"),
        "only ASCII",
    ),
    "spectra_socket: micrometres for nanometres": (
        lambda: '{"protocol": 1, "wavelengths_nm": [0.9, 1.7]}\n',
        ">= 100",
    ),
    "model_card: a wavelength of nothing": (
        lambda: seed("model_card").replace(b"500.0", b"0"),
        ">= 100",
    ),
    "model_card: not UTF-8": (lambda: b"\xff", "not UTF-8"),
    "readings: nested without end": (lambda: DEEP_MSGPACK, "recursion"),
    "trace: an opening nested without end": (
        lambda: trace(Topic.OPENING, DEEP_JSON),
        "cannot be read|no checkpoint",
    ),
    "trace: a record nested without end": (
        lambda: trace(Topic.RECORD, DEEP_JSON),
        "cannot be read",
    ),
    "empty_belt: a note nested without end": (
        lambda: background(DEEP_JSON),
        "not a background",
    ),
    "folder_ledger: a page of nonsense": (
        lambda: seed("folder_ledger")[:-512] + b"\xff" * 512,
        "cannot be used",
    ),
    "folder_ledger: a number for a name": (
        lambda: ledger("UPDATE files SET name = rowid"),
        "cannot be used",
    ),
    "folder_ledger: a column that only a later write needs": (
        lambda: ledger("ALTER TABLE readings RENAME name TO other"),
        "cannot be used",
    ),
    "backup: a zero byte in a name": (lambda: backup(path="a/state/\0/b"), "cannot restore"),
    "backup: a date beyond any clock": (lambda: backup(mtime="1e300"), "cannot restore"),
    "backup: a hole that stands for many zeros": (
        lambda: backup(**{"GNU.sparse.map": "0,0", "GNU.sparse.size": "1000000"}),
        "did not write",
    ),
}


@pytest.mark.parametrize("finding", FINDINGS)
def test_a_finding_is_refused_in_words(finding, tmp_path):
    target, (make, words) = TARGETS[finding.partition(":")[0]], FINDINGS[finding]
    data = made.encode() if isinstance(made := make(), str) else made
    with pytest.raises(target.refusal, match=words), bounded():
        target.check(data, tmp_path)
