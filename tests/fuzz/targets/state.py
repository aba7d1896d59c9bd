"""What a line keeps in its state folder, and must survive finding damaged."""

import functools
import gzip
import io
import sqlite3
import tarfile
import tempfile
from contextlib import closing, suppress
from pathlib import Path
from unittest import mock

import msgspec
import numpy as np
from mcap.writer import CompressionType, Writer

from sorter.commissioning.backup import restore
from sorter.config import installed
from sorter.core.errors import BadInputError
from sorter.daemon.shelf import Shelf
from sorter.devices import reference_file
from sorter.devices.device import DeviceError
from sorter.devices.reference_file import Notes, Stored, Taken
from sorter.records.readings import pack_readings, unpack_readings
from sorter.records.topics import BULKY, CHANNELS, FORMAT, METADATA, Topic
from sorter.records.trace_file import CutShortError, read_trace, times_of
from sorter.records.trace_summary import summary_of
from sorter.screen.users import FILE_NAME, Right, read_users
from sorter.sensing.references import RefusedError
from sorter_drivers.folder_ledger import Ledger
from sorter_drivers.folder_watch import Stamp
from tests.fuzz.mutation import of_bytes, of_json, of_msgpack, of_text, of_zip
from tests.fuzz.target import made_by, saved, target, texts
from tests.simulator.replay.traces import messages_of, openings, recorded, replayed, written

READINGS = pack_readings(7, {"camera": np.ones((2, 2, 3), np.uint8), "nir": np.ones((2, 3), "f4")})


def _mcap_files():
    messages = [(topic, n, 10**18 + n, b"{}") for n, topic in enumerate(Topic)]

    def by_the_library(path, **options):
        """With no checksums, so that a change within a chunk gets past them."""
        with path.open("wb") as file:
            writer = Writer(file, enable_crcs=False, **options)
            writer.start()
            writer.add_metadata(METADATA, {"format": str(FORMAT)})
            for topic, sequence, time_ns, content in messages:
                channel = writer.register_channel(*CHANNELS[topic], schema_id=0)
                writer.add_message(channel, time_ns, content, time_ns, sequence)
            writer.finish()

    ways = [{"compression": each} for each in CompressionType] + [{"use_chunking": False}]
    writers = [functools.partial(by_the_library, **way) for way in ways]
    return [*map(made_by, [*writers, lambda path: written(path, messages)])]


@target(
    "sorter.records.mcap_records sorter.records.trace_file",
    _mcap_files,
    of_bytes,
    (BadInputError, CutShortError),
)
def mcap_file(data, folder):
    path = saved(folder, "trace.mcap", data)
    assert min(times_of(path)) >= 0
    for skip in BULKY, ():
        assert all(topic in set(Topic) - set(skip) for topic, *_ in read_trace(path, skip))


@functools.cache
def _stretches():
    """Each is a checkpoint with items on the belt, and the events that follow it."""
    with tempfile.TemporaryDirectory() as folder:
        recorded(Path(folder), "coal", items=8, every_s=0.5)
        messages = messages_of(Path(folder))
    stretches = [messages[at : at + 50] for at in openings(messages)]
    busy = sorted(stretches, key=lambda each: -len({(m[0], m[3][:16]) for m in each}))
    return [msgspec.msgpack.encode(each) for each in busy[:3]]


messages_in = msgspec.msgpack.Decoder(list[tuple[Topic, int, int, bytes]]).decode


def _of_messages(data, dice):
    """One message's content, or its place: the file around them stays sound."""
    with suppress(ValueError):
        messages = messages_in(data)
        at = dice.choice([dice.randrange(len(messages)), dice.randrange(min(len(messages), 4))])
        topic, sequence, time_ns, content = messages[at]
        mutate = of_json if CHANNELS[topic][1] == "json" else of_msgpack
        changed = [(topic, sequence, time_ns, mutate(content, dice))]
        moved = [(topic, sequence, dice.choice([0, 2**64 - 1]), content)]
        messages[at : at + 1] = dice.choice([*[changed] * 9, moved, [], [dice.choice(messages)]])
        return msgspec.msgpack.encode(messages)
    return data


@target(
    "sorter.core.checkpoint sorter.records.trace_summary sorter.simulator.replay.cursor "
    "sorter.simulator.replay.reading",
    _stretches,
    _of_messages,
)
def trace(data, folder):
    try:
        messages = messages_in(data)
    except ValueError:
        raise BadInputError("no list of messages") from None
    (path := folder / "stretch.mcap").unlink(missing_ok=True)
    written(path, [(topic, n % 2**32, ns % 2**64, text) for topic, n, ns, text in messages])
    outcome, _ = replayed(path)
    assert outcome.traced_s >= 0 and msgspec.json.encode(outcome)
    assert msgspec.json.encode(summary_of(path))


@target("sorter.records.readings", texts(READINGS), of_msgpack, ValueError)
def readings(data, folder):
    assert all(0 < each.nbytes < len(data) for each in unpack_readings(data)[1].values())


def _references():
    notes = Notes(taken=dict.fromkeys(("dark", "white"), Taken(1.5, {"bands": "3"})), belt={0: 0.1})
    counts = [{"dark": np.ones(shape), "white": np.full(shape, 900.0)} for shape in (3, (3, 2))]
    return [made_by(lambda path, c=c: reference_file.save(path, Stored(notes, c))) for c in counts]


@target("sorter.devices.reference_file", _references, of_zip, RefusedError)
def references(data, folder):
    stored = reference_file.load(saved(folder, "nir.npz", data))
    assert stored.counts.keys() == stored.notes.taken.keys()
    for counts in (each for name, each in stored.counts.items() if name != "belt"):
        assert counts.dtype.kind == "f" and counts.ndim in (1, 2) and counts.size
        assert np.isfinite(counts.astype(np.float32)).all()


def _ledgers():
    def write(path):
        with closing(sqlite3.connect(path)) as database:
            database.executescript("PRAGMA page_size=512; VACUUM")  # so that little is blank
        with closing(Ledger(path, Path("/watched"))) as ledger:
            ledger.begin({"a.csv": Stamp(1, 2, 3, 4), "b": Stamp(5, 6, 7, 8)}, {"b": [b"1", b"2"]})

    return [made_by(write)]


def _in_place(data, dice):
    """A page that has moved fails at once."""
    at = dice.randrange(max(len(data) - 8, 1))
    return data[:at] + of_bytes(data[at : at + 8], dice).ljust(8)[:8] + data[at + 8 :]


@target("sorter_drivers.folder_ledger", _ledgers, _in_place, DeviceError)
def folder_ledger(data, folder):
    for file in folder.glob("ledger*"):  # one that was refused may still be open
        file.unlink()
    with closing(Ledger(saved(folder, "ledger", data), Path("/watched"))) as ledger:
        for name, stamp in ledger.files.items():
            assert all(isinstance(each, int) for each in stamp) and ledger.is_done(name, stamp)
        ledger.finish("b", Stamp(0, 0, 0, 0), [b"3"])
        assert ledger.digests("b") == {b"3"}


@target(
    "sorter.daemon.whole_file",
    texts('{"format": 1, "users": {"Wu": {"right": "view", "salt": "AAAA", "scrypt": "AAAA"}}}'),
    of_json,
)
def users_file(data, folder):
    saved(folder, FILE_NAME, data)
    for name, user in read_users(folder).items():
        assert isinstance(name, str) and user.right in Right and isinstance(user.scrypt, bytes)


@target(
    "sorter.daemon.shelf",
    texts('{"format": 1, "history": ["ID"], "shadow": "ID", "tuned": {"a": ["ID"]}}'),
    of_json,
)
def recipe_choice(data, folder):
    (recipes := folder / "recipes").mkdir(exist_ok=True)
    saved(recipes, "choice.json", data.replace(b"ID", b"0123456789abcdef"))
    choice = (shelf := Shelf(folder)).choice()
    for product in choice.kept | ({choice.shadow} - {""}):
        with suppress(BadInputError):
            assert shelf.recipe(product).parent == recipes


def _backups():
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        (member := tarfile.TarInfo("a/backup.json")).size = len(notes := b'{"format": 1}')
        archive.addfile(member, io.BytesIO(notes))
        for name in "a/config/station.toml", "a/state/煤/wish":  # the second needs a long header
            (member := tarfile.TarInfo(name)).size, member.mtime = 4, 1.5 if "煤" in name else 1
            archive.addfile(member, io.BytesIO(b"stop"))
    return [file.getvalue().rstrip(b"\0") + bytes(1536)]


def _of_tar(data, dice):
    """In place, with each header's checksum put right."""
    used = [at for at, byte in enumerate(data) if byte] or [0]
    at = dice.choice(used)
    new = dice.choice([of_bytes, of_text])(data[at : at + 8], dice)[:100]
    data = bytearray(data[:at] + new + data[at + len(new) :])
    for start in range(0, len(data), 512):
        if data[start + 257 : start + 262] == b"ustar":
            data[start + 148 : start + 156] = b" " * 8
            data[start + 148 : start + 155] = b"%06o\0" % sum(data[start : start + 512])
    return bytes(data)


@target("sorter.commissioning.backup", _backups, _of_tar)
def backup(data, folder):
    """It makes the line's two folders and nothing else, or nothing at all."""
    file = saved(folder, "line.tar.gz", gzip.compress(data, 0))
    with tempfile.TemporaryDirectory(dir=folder) as root:
        places = {"CONFIG": Path(root, "etc"), "STATE": Path(root, "var")}
        for place in places.values():
            place.mkdir()
        line = None
        try:
            with mock.patch.multiple(installed, **places), mock.patch("os.sync"):
                line, _ = restore(file, None)
        finally:
            assert {*Path(root).glob("*/*")} == {each / line for each in places.values() if line}
            assert {*Path(root).iterdir()} == {*places.values()}
