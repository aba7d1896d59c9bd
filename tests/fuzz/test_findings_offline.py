"""What fuzzing has found, each cut down to a small input that must now be refused in words."""

import io
import re
import sqlite3
import struct
import tarfile
from contextlib import closing

import msgspec
import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from sorter.core.errors import BadInputError
from sorter.plc.status import Status
from sorter.records.topics import Topic
from sorter.sensing.background import NOTE
from sorter.sensing.photos import read_photo
from tests.drivers.stl.bench import awl
from tests.fuzz.mutation import NESTED_JSON, NESTED_MSGPACK, unzipped, zipped
from tests.fuzz.target import TARGETS, bounded, made_by, room
from tests.fuzz.targets import instruments, links, models, screen, state

DEEP_JSON, DEEP_MSGPACK = NESTED_JSON + b"[" * 200_000, NESTED_MSGPACK + b"\x91" * 200_000


def seed(name):
    return TARGETS[name].seeds()[0]


def background(note):
    (info := PngImagePlugin.PngInfo()).add_text(NOTE, note)
    return made_by(lambda path: Image.new("RGB", (4, 8)).save(path, "PNG", pnginfo=info))


def tiff_with_a_fraction_for_an_offset():
    Image.new("RGBA", (3, 2)).save(file := io.BytesIO(), "TIFF")
    return re.sub(rb"(?s)\x11\x01\x04(.{5}).", b"\x11\x01\x05\\1\x08", file.getvalue())


def references(**members):
    return zipped(unzipped(seed("references")) | {f"{k}.npy": v for k, v in members.items()})


def array(values):
    np.save(file := io.BytesIO(), values)
    return file.getvalue()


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
    "jcamp: a factor that overflows a float32": (
        lambda: instruments.PLAIN.replace("0.5", "1e29"),
        "must be within",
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
    "photo: a fraction for an offset": (tiff_with_a_fraction_for_an_offset, "cannot read"),
    "recipe_choice: a path for a product": (
        lambda: '{"format": 1, "shadow": "../.."}',
        "remove it",
    ),
    "password: zero bytes after it": (lambda: f"{screen.NAME}:{screen.PASSWORD}\0", "is wrong"),
    "references: notes that are no array": (lambda: references(notes=b""), "cannot be read"),
    "references: a white that is no array": (lambda: references(white=b"x"), "no array"),
    "references: a header left open": (
        lambda: references(dark=array(np.ones(3)).replace(b"}", b"(")),
        "cannot be read",
    ),
    "references: an unknown compression": (
        lambda: re.sub(rb"(?s)(PK\x01\x02.{6}).", rb"\1z", seed("references")),
        "cannot be read",
    ),
    "references: counts beyond any detector": (
        lambda: references(white=array(np.full(3, 1e300))),
        "no detector's counts",
    ),
    "references: a dark of another size": (
        lambda: references(dark=array(np.ones(2))),
        "no detector's counts",
    ),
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
    if target.prepare:
        target.prepare(tmp_path)
    with pytest.raises(target.refusal, match=words), bounded():
        target.check(data, tmp_path)


def test_a_graph_with_a_name_that_is_not_text_is_refused_with_nothing_printed(tmp_path, capfd):
    with pytest.raises(BadInputError):
        models.foreign_model(seed("foreign_model").replace(b"Softmax", b"Softma\xed"), tmp_path)
    assert capfd.readouterr().out == ""


def test_one_wrong_count_of_waiting_words_does_not_end_the_link_for_good():
    first_poll, waiting = 21, Status._fields.index("waiting")
    links.plc_reply(struct.pack(">BBH", first_poll, waiting, 0xF101), None)


def test_a_photo_that_claims_gigabytes_is_refused_under_a_memory_cap(tmp_path):
    png = background("")
    at = png.index(b"IDAT")
    (path := tmp_path / "a.png").write_bytes(png[: at - 4] + b"\xff" * 4 + png[at:])
    with pytest.raises(BadInputError, match="too large"), room(1 << 30):
        read_photo(path)
