import io
import random
import shutil
import sqlite3
import subprocess
import sys
import tarfile
import threading
from contextlib import closing

import pytest

from sorter.commissioning import backup
from sorter.commissioning.backup import back_up, restore
from sorter.config import installed
from sorter.config.presets import copy_preset
from sorter.config.station_reader import read_station
from sorter.core.errors import BadInputError


@pytest.fixture
def pc(tmp_path, monkeypatch):
    """With the line `a`."""
    monkeypatch.setattr(installed, "CONFIG", tmp_path / "etc")
    monkeypatch.setattr(installed, "STATE", tmp_path / "var")
    copy_preset("plums", tmp_path / "etc/a")
    (tmp_path / "var/a").mkdir(parents=True)
    return tmp_path


def contents(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def lines(pc):
    return [path.name for folder in ("etc", "var") for path in (pc / folder).iterdir()]


def test_all_comes_back_but_what_passes_by_itself(pc):
    lasting = ["users.json", "recipes/choice.json", "taught/$(a) '李' \n*.onnx", "taught/traces/x"]
    passing = ["lock", "traces/1.mcap", "pictures/1.sqlite", ".draft", "journal.sqlite-shm"]
    for name in lasting + passing:
        (path := pc / "var/a" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(name)
    back_up("a", file := pc / "-my $backup.tar.gz")
    assert restore(file, "b") == ("b", [])
    assert contents(pc / "etc/b") == contents(pc / "etc/a")
    assert contents(pc / "var/b") == {name: name.encode() for name in lasting}


def test_database_is_copied_as_of_one_moment_while_it_is_written(pc):
    ready, done, committed = threading.Event(), threading.Event(), []

    def write():
        with closing(sqlite3.connect(pc / "var/a/journal.sqlite")) as live:
            live.executescript("PRAGMA journal_mode=WAL; CREATE TABLE a (x); CREATE TABLE b (x)")
            while not done.wait(0.001):
                with live:
                    live.execute("INSERT INTO a VALUES (randomblob(9000))")
                    live.execute("INSERT INTO b VALUES (randomblob(9000))")
                committed.append(1)
                ready.set()

    (writer := threading.Thread(target=write)).start()
    try:
        assert ready.wait(60)
        before = len(committed)
        back_up("a", pc / "a.tar.gz")
    finally:
        done.set()
        writer.join()
    restore(pc / "a.tar.gz", "b")
    with closing(sqlite3.connect(pc / "var/b/journal.sqlite")) as copy:
        a, b = (copy.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in "ab")
        assert a == b >= before
        assert copy.execute("PRAGMA integrity_check").fetchone() == ("ok",)


def test_nothing_is_replaced(pc):
    back_up("a", file := pc / "a.tar.gz")
    before = contents(pc)
    with pytest.raises(BadInputError, match="must name a new"):
        back_up("a", file)
    with pytest.raises(BadInputError, match="outside the line's own folders"):
        back_up("a", pc / "var/a/a.tar.gz")
    with pytest.raises(BadInputError, match="exists already"):
        restore(file, None)
    with pytest.raises(BadInputError, match="cannot name a line"):
        restore(file, "../b")
    assert contents(pc) == before


def test_damaged_archive_leaves_nothing(pc):
    back_up("a", file := pc / "a.tar.gz")
    whole, chance = file.read_bytes(), random.Random(1)
    cut = [whole[:size] for size in (0, 5, len(whole) // 2, len(whole) - 1)]
    places = [*chance.sample(range(100, len(whole)), 20), len(whole) - 6]
    flipped = [whole[:at] + bytes([whole[at] ^ 16]) + whole[at + 1 :] for at in places]
    for content in *cut, *flipped, b"name = 'a'\n":
        file.write_bytes(content)
        with pytest.raises(BadInputError, match="cannot restore from it"):
            restore(file, "b")
        assert lines(pc) == ["a", "a"]


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("b/config/../../../../out", tarfile.REGTYPE),
        ("b/state/link", tarfile.SYMTYPE),
        ("b/other/x", tarfile.REGTYPE),
        ("b/state/users.json", tarfile.REGTYPE),
    ],
)
def test_archive_of_another_making_is_refused(pc, name, kind):
    with tarfile.open(file := pc / "b.tar.gz", "w:gz") as archive:
        member = tarfile.TarInfo(name)
        member.type, member.linkname = kind, str(pc)
        archive.addfile(member, io.BytesIO())
    with pytest.raises(BadInputError, match=r"did not write|holds no station file"):
        restore(file, None)
    assert lines(pc) == ["a", "a"]
    assert not (pc / "out").exists()


def test_neither_fills_the_disk(pc, monkeypatch):
    back_up("a", file := pc / "a.tar.gz")
    before = contents(pc)
    monkeypatch.setattr(backup, "SPARE_BYTES", shutil.disk_usage(pc).total)
    with pytest.raises(OSError, match="MB free"):
        back_up("a", pc / "again.tar.gz")
    with pytest.raises(BadInputError, match="MB free"):
        restore(file, "b")
    assert contents(pc) == before


def test_watched_and_linked_folders_are_left_out_and_named(pc):
    copy_preset("macerals", config := pc / "etc/m")
    for folder in config / "micrographs", pc / "share", pc / "var/m":
        folder.mkdir(exist_ok=True)
        (folder / "old.png").write_text("measured long ago")
    (config / "share").symlink_to(pc / "share")
    assert back_up("m", file := pc / "m.tar.gz")[1] == ["micrographs", "share"]
    assert restore(file, "b") == ("b", ["micrographs", "share"])
    assert not [*(pc / "etc/b").rglob("old.png")]


def test_later_format_is_refused_as_such(pc, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(backup, "FORMAT", 2)
        back_up("a", file := pc / "a.tar.gz")
    with pytest.raises(BadInputError, match="has format 2, and this sorter reads 1"):
        restore(file, "b")
    assert lines(pc) == ["a", "a"]


@pytest.mark.parametrize(
    ("table", "version", "said"),
    [
        ("", 1, ""),
        ("", 2, "has version 2"),
        ('[screen]\ncertificate = "gone.pem"', 1, "screen.certificate"),
        ('[mqtt]\nhost = "127.0.0.1"\nuser = "a"\npassword_file = "gone"', 1, "password_file"),
    ],
)
def test_preflight_finds_what_a_restore_or_a_rollback_would_lack(tmp_path, table, version, said):
    copy_preset("macerals", line := tmp_path / "line")
    with (line / "station.toml").open("a") as file:
        file.write(f"\n{table}\n")
    (device,) = read_station(line / "station.toml").stations
    with closing(sqlite3.connect(tmp_path / f"folder-{device}.sqlite")) as ledger:
        ledger.execute(f"PRAGMA user_version = {version}")
    command = sys.executable, "-m", "sorter", "preflight", line, "--state", tmp_path
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, said in done.stderr) == (2 * bool(said), True), done.stderr
