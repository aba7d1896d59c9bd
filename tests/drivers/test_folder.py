import io
import os
import shutil
import sqlite3
import time
from contextlib import closing

import numpy as np
import pytest
from PIL import Image

from sorter.devices.device import DeviceError, DeviceSpec, Frame
from sorter_drivers import folder, folder_ledger, folder_watch
from sorter_drivers.folder import WatchedFolder

HEADER = "Sample,400,500,600,700,800\n"


def scan(value, last_nm=800):
    return "".join(f"{nm},{value}\n" for nm in range(400, last_nm + 1, 50))


def row(name, value):
    return f"{name}{f',{value}' * 5}\n"


class Bench:
    def __init__(self, home):
        self.home, self.inbox, self.device = home, home / "inbox", None
        self.inbox.mkdir()

    def open(self, state="state", frame=None, **options):
        self.close()
        spec = DeviceSpec(
            name="nir/1",
            station="nir",
            driver="folder",
            options={"path": "inbox", "settle_s": 0.05} | options,
            exposure_ns=1,
            period_ns=1,
            frame=frame,
            range_nm=None if frame else (400, 800),
            folder=str(self.home),
            state=state and str(self.home / state),
        )
        self.device = WatchedFolder(spec)

    def close(self):
        if self.device:
            self.device.close()
        self.device = None

    def save(self, name, text, mode="w"):
        (self.inbox / name).parent.mkdir(exist_ok=True)
        with (self.inbox / name).open(mode) as file:
            file.write(text)

    def shot(self):
        shot = self.device.read(30)
        assert shot is not None
        return shot

    def gives(self, *sources):
        """These and no more: a last file, which must come next, flushes out any others."""
        shots = [self.shot() for _ in sources]
        assert tuple(shot.source for shot in shots) == sources
        self.save(last := f"z{time.monotonic_ns()}.csv", scan(0))
        assert self.shot().source == last
        assert self.device.read(0) is None
        return shots

    def is_quiet(self):
        return self.device.read(0.4) is None


@pytest.fixture
def bench(tmp_path):
    with closing(Bench(tmp_path)) as bench:
        yield bench


@pytest.mark.parametrize("options", [{}, {"poll_s": 0.05}])
def test_new_file_is_one_reading_and_is_left_as_it_was(bench, options):
    bench.save("old.csv", scan(1))
    bench.open(**options)
    bench.save("monday/新.txt", text := "800;3\n600;2,5\n400;1\n")
    (shot,) = bench.gives("monday/新.txt")
    assert shot.data.tolist() == [[400, 600, 800], [1, 2.5, 3]]
    assert bench.device.wavelengths_nm.tolist() == [400, 800]
    assert (bench.inbox / "monday/新.txt").read_text() == text


def test_photo_saved_in_parts_comes_once_and_whole(bench):
    bench.open(frame=Frame(width_px=8, height_px=8, pixel_format="RGB8"))
    pixels, png = np.random.default_rng(0).integers(0, 256, (30, 50, 3), np.uint8), io.BytesIO()
    Image.fromarray(pixels).save(png, "PNG")
    bench.save("notes.txt", "no photo")
    bench.save("a.png", png.getvalue()[:2000], "wb")
    assert bench.is_quiet()
    bench.save("a.png", png.getvalue()[2000:], "ab")
    assert np.array_equal(bench.shot().data, pixels) and bench.is_quiet()


@pytest.mark.parametrize("own", [True, False], ids=["ours", "another user's"])
def test_open_file_waits_for_its_writer_and_holds_up_no_other(bench, monkeypatch, own):
    if not own:
        monkeypatch.setattr(folder, "open_for_writing", lambda path: None)
    bench.open()
    with (bench.inbox / "slow.csv").open("w") as file:
        print(scan(1), end="", file=file, flush=True)  # would pass for whole
        while str(bench.inbox / "slow.csv") not in bench.device._watch.writing:
            time.sleep(0.01)
        (bench.inbox / "slow.csv").read_text()  # as a virus scanner does
        bench.gives()
        file.write("850,1\n")
    assert bench.gives("slow.csv")[0].data[0, -1] == 850


def test_writer_that_began_before_a_restart_is_waited_for(bench):
    bench.open()
    with (bench.inbox / "slow.csv").open("w") as file:
        print(scan(1), end="", file=file, flush=True)
        bench.open()
        bench.gives()
    bench.gives("slow.csv")


def test_file_that_is_never_closed_is_reported(bench, monkeypatch):
    monkeypatch.setattr(folder, "LONGEST_OPEN_S", 0.1)
    bench.open()
    with (bench.inbox / "slow.csv").open("w"):
        assert "slow.csv: kept open" in bench.shot().source


def test_file_opened_again_for_each_part_comes_once_and_whole(bench):
    bench.open()
    text = scan(1.25)
    for part in (text[:30], text[30:54], text[54:-2]):
        bench.save("a.csv", part, "a")
        assert bench.is_quiet()
    bench.save("a.csv", text[-2:], "a")
    assert bench.gives("a.csv")[0].data[1].tolist() == [1.25] * 9
    bench.save("a.csv", "850,2\n", "a")
    bench.gives()


def test_last_row_without_a_line_end_is_given_time_to_grow(bench):
    bench.open()
    bench.save("t.csv", HEADER + row("K1", 12)[:-2])
    bench.gives()
    bench.save("t.csv", "2\n", "a")
    assert bench.gives("t.csv#K1")[0].data[1, -1] == 12


def test_file_that_changes_while_it_is_read_is_read_again(bench, monkeypatch):
    def overtaken(*arguments, real=folder.load, **options):
        content = real(*arguments, **options)
        if "850" not in (bench.inbox / "a.csv").read_text():
            bench.save("a.csv", "850,1\n", "a")
        return content

    monkeypatch.setattr(folder, "load", overtaken)
    bench.open()
    bench.save("a.csv", scan(1))
    assert bench.gives("a.csv")[0].data[0, -1] == 850


def test_temporary_hidden_and_unmatched_files_are_left_out(bench):
    bench.open(pattern=["*.CSV", "*.part"])
    for name in ("a.csv.part", ".b.csv", "~$c.csv", ".cache/d.csv", "e.log"):
        bench.save(name, scan(1))
    os.mkfifo(bench.inbox / "pipe.csv")
    bench.gives()
    (bench.inbox / "a.csv.part").rename(bench.inbox / "a.csv")
    bench.gives("a.csv")


@pytest.mark.parametrize("heard", [True, False], ids=["events heard", "events lost"])
def test_burst_comes_once_each_and_oldest_first(bench, monkeypatch, heard):
    if not heard:
        monkeypatch.setattr(folder_watch.Watch, "dispatch", lambda self, event: None)
        monkeypatch.setattr(folder, "RELIST_S", 0.1)
    bench.open(state="")
    names = [f"scan{n}.csv" for n in range(2000 if heard else 50)]
    for name in names:
        bench.save(name, scan(1))
    bench.save("zz-early.csv", scan(1))
    os.utime(bench.inbox / "zz-early.csv", (1, 1))
    shots = bench.gives("zz-early.csv", *names)
    assert len({shot.sequence for shot in shots}) == len(shots)


def test_bad_file_is_told_once_stops_no_other_and_may_be_mended(bench):
    bench.open(patience_s=0.1)
    bench.save("a.csv", scan(1, last_nm=600))
    assert (shot := bench.shot()).data.size == 0
    assert shot.source == "a.csv: covers 400 to 600 nm, not range_nm 400 to 800"
    bench.save(os.fsdecode(b"\xff.csv"), "")
    bench.gives("\\xff.csv: the file is empty")
    bench.open()
    bench.gives()
    bench.save("a.csv", scan(1))
    bench.gives("a.csv")


def test_file_removed_while_it_waits_is_told(bench):
    bench.open()
    bench.save("a.csv", scan(1, last_nm=600))
    bench.gives()
    (bench.inbox / "a.csv").unlink()
    bench.gives("a.csv: removed before it was read")


def test_restart_repeats_only_what_was_not_acknowledged(bench):
    bench.open()
    bench.save("a.csv", scan(1))
    bench.save("b.csv", HEADER + row("K1", 1) + row("K2", 1) + row("K3", 3))
    assert [bench.shot().source for _ in range(3)] == ["a.csv", "b.csv#K1", "b.csv#K2"]
    bench.close()
    bench.save("c.csv", scan(1))
    bench.open()
    bench.gives("b.csv#K2", "b.csv#K3", "c.csv")
    bench.open()
    bench.gives()


def test_table_that_grows_gives_only_its_new_rows(bench):
    bench.save("t.csv", HEADER + row("K1", 1))
    bench.open()
    bench.save("t.csv", row("K2", 2), "a")
    assert bench.gives("t.csv#K2")[0].data[1, 0] == 2
    bench.save("t.csv", HEADER + row("K3", 3) + row("K2", 2))
    bench.gives("t.csv#K3")


def test_tidying_measures_nothing_again_but_a_name_used_again_is_measured(bench):
    bench.save("old.csv", scan(1))
    bench.open()
    bench.save("a.csv", scan(1))
    bench.gives("a.csv")
    (bench.inbox / "old.csv").rename(bench.inbox / "older.csv")
    (bench.inbox / "a.csv").rename(bench.inbox / "old.csv")
    bench.save("a.csv", scan(2))
    bench.gives("a.csv")
    (bench.inbox / "a.csv").touch()
    bench.gives()
    bench.save("a.csv", scan(3))
    bench.gives("a.csv")
    (bench.inbox / "a.csv").unlink()
    bench.gives()
    bench.save("a.csv", scan(3))
    bench.gives("a.csv")


def test_trial_eats_no_file(bench, monkeypatch):
    monkeypatch.chdir(bench.home)
    bench.open()
    bench.open(state="")
    bench.save("a.csv", scan(1))
    assert bench.shot().source == "a.csv" and bench.is_quiet()
    assert sorted(path.name for path in bench.home.iterdir()) == ["inbox", "state"]
    bench.open()
    bench.gives("a.csv")


def test_share_that_goes_is_an_error_and_its_return_measures_nothing_twice(bench):
    bench.open(poll_s=0.05)
    bench.save("a.csv", scan(1))
    bench.gives("a.csv")
    bench.inbox.rename(bench.home / "away")
    for attempt in (bench.shot, bench.open):
        with pytest.raises(DeviceError, match="cannot be listed"):
            attempt()
    bench.inbox.mkdir()  # the bare mount point
    bench.open(poll_s=0.05)
    assert bench.is_quiet()
    (bench.home / "away").rename(bench.inbox)
    with pytest.raises(DeviceError, match="replaced or unmounted"):
        bench.shot()
    bench.open()
    bench.gives()


def test_deleted_folder_is_an_error(bench):
    bench.open()
    shutil.rmtree(bench.inbox)
    with pytest.raises(DeviceError, match="cannot be listed"):
        bench.shot()


def test_ledger_forgets_the_oldest_files_that_have_left(bench, monkeypatch):
    monkeypatch.setattr(folder_ledger, "MAX_GONE", 2)
    for n in range(9):
        bench.save(f"{n}.csv", scan(n))
    bench.open()
    for path in bench.inbox.iterdir():
        path.unlink()
    bench.gives()
    with closing(sqlite3.connect(next(bench.home.glob("state/*.sqlite")))) as ledger:
        for table in ("files", "readings"):
            assert ledger.execute(f"SELECT count(*) FROM {table}").fetchone() == (3,)


def test_ledger_that_is_newer_or_damaged_is_refused(bench):
    bench.open()
    bench.close()
    path = next(bench.home.glob("state/*.sqlite"))
    with closing(sqlite3.connect(path)) as ledger:
        ledger.execute("PRAGMA user_version = 2")
    with pytest.raises(DeviceError, match="version 2"):
        bench.open()
    path.write_text("damaged" * 100)
    with pytest.raises(DeviceError, match="cannot be used"):
        bench.open()
