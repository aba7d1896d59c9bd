import random
import sqlite3
import struct
from collections import Counter
from contextlib import closing, suppress

import numpy as np
import pytest
from mcap.reader import NonSeekingReader, make_reader
from mcap.writer import Writer

from sorter.commissioning.contents import contents
from sorter.core.errors import BadInputError
from sorter.core.readings import Window
from sorter.core.units import SECOND
from sorter.records import saving
from sorter.records import writing as writing_module
from sorter.records.budget import Budget
from sorter.records.copying import Copier
from sorter.records.kept import file_for, find_kept
from sorter.records.readings import unpack_readings
from sorter.records.topics import BULKY, Batch, Topic, Wanted
from sorter.records.trace_file import CutShortError, read_trace
from sorter.records.trace_folder import join_traces, trace_files
from sorter.records.writing import Writing
from sorter.sensing.raw import RawSlots, unpack_raw
from sorter.sensing.slots import Slots, create_slots
from tests.lines import report, sorter, virtual
from tests.records.batches import CROP, STEP_NS, Feed, sequences, traces


@pytest.fixture
def feed(tmp_path, monkeypatch):
    monkeypatch.setattr(writing_module, "ASK_EVERY_S", 0)
    monkeypatch.setattr(writing_module, "RETRY_S", 0)
    with closing(Writing(tmp_path, 1, 14)) as writing:
        yield Feed(writing)


@pytest.fixture(scope="module")
def state(tmp_path_factory):
    """Two runs of a line, the second in a lot."""
    state = tmp_path_factory.mktemp("s")
    virtual("coal", items=20, symbolic=False, state=state).run()
    assert not sorter("lot", "start", "../x", "--state", state).returncode
    virtual("coal", items=30, state=state).run()
    return state


def recorded(feed, steps):
    for step in range(steps):
        feed.step(checkpoint=step % 10 == 0)
    feed.writing.close()


def test_the_mcap_library_reads_the_same_messages_by_index_and_by_stream(state):
    path = traces(state)[0]
    ours = sorted(each[1:] for each in read_trace(path))
    for reader in make_reader, NonSeekingReader:
        with path.open("rb") as file:
            found = reader(file, validate_crcs=True).iter_messages()
            assert sorted((m.sequence, m.log_time, m.data) for *_, m in found) == ours
    with path.open("rb") as file:
        summary = make_reader(file).get_summary()
        assert summary.statistics.message_count == len(ours)
        assert summary.statistics.chunk_count == len(summary.chunk_indexes) > 1
        times = [time_ns for _, time_ns, _ in ours]
        span = summary.statistics.message_start_time, summary.statistics.message_end_time
        assert span == (min(times), max(times))
        for chunk in summary.chunk_indexes:
            for channel, at in chunk.message_index_offsets.items():
                file.seek(at)
                assert struct.unpack("<BQH", file.read(11))[::2] == (7, channel)


def test_trace_that_another_mcap_writer_rewrote_reads_the_same(state, tmp_path):
    with traces(state)[0].open("rb") as file, (tmp_path / "z").open("wb") as out:
        writer, channels = Writer(out, chunk_size=30_000), {}
        writer.start()
        writer.add_metadata("sorter", {"format": "1"})
        for _, channel, m in NonSeekingReader(file).iter_messages(log_time_order=False):
            if channel.id not in channels:
                channels[channel.id] = writer.register_channel(channel.topic, "", 0)
            writer.add_message(channels[channel.id], m.log_time, m.data, 0, m.sequence)
        writer.finish()
    assert [*read_trace(tmp_path / "z")] == [*read_trace(traces(state)[0])]


def test_skipping_readings_leaves_every_other_message(state):
    everything = [*read_trace(path := traces(state)[0])]
    rest = [each for each in everything if each[0] not in BULKY]
    assert [*read_trace(path, BULKY)] == rest != everything


def test_file_that_is_cut_or_damaged_anywhere_gives_only_true_messages(feed, tmp_path):
    recorded(feed, 6)
    (path,), chance = traces(tmp_path), random.Random(1)
    whole, true = path.read_bytes(), [*read_trace(path)]
    starts = [at for at in range(len(whole)) if whole.startswith(b"lz4", at)]
    starts = starts[: len(starts) // 2 - 1]  # the others are the last chunk's, and the index's
    for trial in range(400):
        at, found = min(chance.choice(starts) + chance.randint(-45, 90), len(whole) - 1), []
        flipped = whole[:at] + bytes([whole[at] ^ 1 << trial % 8]) + whole[at + 1 :]
        path.write_bytes(whole[:at] if trial % 2 else flipped)
        with pytest.raises(CutShortError) if trial % 2 else suppress(CutShortError):
            for message in read_trace(path):
                found.append(message)
        assert found == true[: len(found)] if trial % 2 else {*found} <= {*true}


def test_damaged_chunk_costs_only_itself(feed, tmp_path):
    recorded(feed, 6)
    (path,) = traces(tmp_path)
    path.write_bytes(path.read_bytes().replace(CROP.tobytes()[5000:5020], bytes(20), 1))
    with pytest.raises(CutShortError, match="1 of its chunks"):
        [*read_trace(path)]
    assert (sequences([path]), sequences([path], Topic.READINGS)) == ([*range(6)], [*range(1, 6)])


def test_newer_trace_is_refused(feed, tmp_path):
    recorded(feed, 1)
    (path,) = traces(tmp_path)
    path.write_bytes(path.read_bytes().replace(b"format\1\0\0\0001", b"format\1\0\0\0002"))
    for use in contents, lambda path: join_traces([path], tmp_path / "out"):
        with pytest.raises(BadInputError, match="reads format 1"):
            use(path)
    assert not (tmp_path / "out").exists()


def test_newer_pictures_are_left_untouched_and_those_not_kept_are_counted(feed, tmp_path):
    path = file_for(tmp_path, feed.epoch_ns, "collected")
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 2")
    before = path.read_bytes()
    assert "reads format 1" in feed.step(why="collected").trouble
    assert feed.step().trouble and path.read_bytes() == before
    with pytest.raises(BadInputError, match="reads format 1"):
        find_kept(tmp_path, 1, 0, feed.epoch_ns)
    path.unlink()
    assert not feed.step().trouble
    assert (feed.lost_events, feed.lost_readings) == (0, 1)


def test_join_starts_at_the_last_checkpoint_before_the_time_and_crosses_files(feed, tmp_path):
    feed.writing.trace.most_bytes = 100_000
    recorded(feed, 60)
    from_ns, to_ns = (feed.epoch_ns + step * STEP_NS for step in (25, 45))
    paths = trace_files(tmp_path / "traces", from_ns, to_ns)
    assert 1 < len(paths) < len(traces(tmp_path)) - 1
    first = max(n for n in sequences(traces(tmp_path), Topic.OPENING) if n < 25)
    join_traces(paths, out := tmp_path / "out", from_ns, to_ns)
    assert next(read_trace(out))[0] is Topic.OPENING
    assert sequences([out]) == sequences([out], Topic.READINGS) == [*range(first, 45)]
    with pytest.raises(BadInputError, match="it exists"):
        join_traces(paths, out)
    assert sequences([out])


def test_each_readings_stay_in_the_file_of_its_event_and_each_picture_is_found(feed, tmp_path):
    feed.writing.trace.most_bytes = feed.writing.keeper.most_bytes = 100_000
    recorded(feed, 30)
    assert all(sequences([path]) == sequences([path], Topic.READINGS) for path in traces(tmp_path))
    assert len([*tmp_path.glob("pictures/*.sqlite")]) > 3
    for item in range(30):
        why, views = find_kept(tmp_path, 1, item, feed.epoch_ns + (item + 1) * STEP_NS)
        assert why == "reject" and np.array_equal(views["camera"], CROP)


@pytest.mark.parametrize("days", [-400, 400])
def test_step_of_the_wall_clock_begins_a_file_and_keeps_the_order(feed, tmp_path, days):
    for step in range(10):
        feed.epoch_ns += days * 86_400 * SECOND * (step == 5)
        feed.step()
    assert len(paths := traces(tmp_path)) == 2 and sequences(paths) == [*range(10)]


def test_after_a_loss_the_trace_goes_on_from_a_checkpoint_and_the_rest_is_counted(feed, tmp_path):
    for step in range(6):
        feed.step(after_loss=step == 2)
    assert sequences(traces(tmp_path)) == [0, 1, 3, 4, 5] and feed.lost_events == 1
    assert sequences(traces(tmp_path), Topic.OPENING) == [0, 3]


def test_folder_that_cannot_be_written_is_said_and_tried_again(feed, tmp_path):
    (tmp_path / "traces").touch()
    assert all("trace cannot be written" in feed.step().trouble for _ in range(3))
    (tmp_path / "traces").unlink()
    assert not feed.step().trouble
    assert (feed.lost_events, feed.lost_readings, sequences(traces(tmp_path))) == (3, 3, [3])


def test_budget_keeps_a_burst_whole_and_then_a_fair_sample_at_its_rate():
    budget, chosen = Budget(2.0), []
    for item in range(200 * 600):  # ten lanes, reported together
        if budget.chooses(item, item // 10 * SECOND // 20):
            budget.spend(28_800)
            chosen.append(item)
    assert chosen[:1000] == [*range(1000)]
    late = Counter(item % 10 for item in chosen if item >= 200 * 500)
    assert late.total() * 28_800 * 36 == pytest.approx(2e9, rel=0.05)
    assert len(late) == 10 and max(late.values()) < 1.1 * min(late.values())


def test_last_room_goes_to_pictures_that_are_kept_and_all_else_is_counted():
    whys = [None, "reject", None, "reject", "reject"]
    wanted = [Wanted(n, 0, 0, why, True, [("v", "d", 1)]) for n, why in enumerate(whys)]
    load = Copier(2, lambda *_: CROP).load(Batch(0, [], wanted), 30_000, 20_000)
    assert [unpack_readings(each.readings)[0] for each in load.copies] == [0, 1, 3]
    assert load.missed == 2


def test_raw_ring_is_idle_until_wanted_and_counts_what_it_overwrote():
    memory = create_slots("d", 2, 100, (4, 1000))
    device, recorder, counts = RawSlots(memory), RawSlots(memory), np.arange(50, dtype=np.uint16)
    crop = Slots(memory).put(CROP[:5, :5])

    def offer(item, data=counts):
        device.offer(Window(item, "nir", "d", 0, 0, item, 99, 99), None, [(7, 1, 2, 3, data)])

    offer(1)
    assert recorder.take() == ([], 0)
    recorder.want(8)
    for item in range(2, 9):
        offer(item, CROP if item == 5 else counts)
    found, lost = recorder.take()
    assert ([unpack_raw(each).item for each in found], lost) == ([4, 6, 7], 3)
    assert unpack_raw(found[0]).shots[0].data == counts.tobytes()
    assert RawSlots(memory).take() == ([], 0)
    assert np.array_equal(Slots(memory).get(crop), CROP[:5, :5])


def test_inspect_counts_what_a_trace_holds(state, tmp_path):
    found = contents(path := traces(state)[0])
    assert [found[key] for key in ("items", "readings", "gaps", "cut")] == [20, 20, 0, False]
    assert found["line"] == "coal" and found["wavelengths_nm"][0] == 370
    (tmp_path / "cut.mcap").write_bytes(path.read_bytes()[:-50_000])
    assert contents(tmp_path / "cut.mcap")["cut"]


def test_saving_a_lot_with_no_daemon_gives_its_items_and_is_journalled(state):
    saved = report("trace", "save", "--lot", "../x", "--state", state, "--by", "Li")
    assert saved["file"] == report("trace", "list", "--state", state)["traces"][-1]["file"]
    (path,) = state.glob("traces/saved/*")
    assert contents(path)["items"] >= 30
    with closing(sqlite3.connect(state / "journal.sqlite")) as database:
        query = "SELECT who, subject FROM changes WHERE kind = 'trace-save'"
        ((who, subject),) = database.execute(query)
    assert who.startswith("Li") and subject == str(path)


def test_save_with_little_room_leaves_out_readings_and_with_none_leaves_no_file(
    state, tmp_path, monkeypatch
):
    part = saving.last_minutes(state, 600)
    assert part.paths == traces(state)
    monkeypatch.setattr(saving.shutil, "disk_usage", lambda _: (0, 0, 150_000))
    assert not saving.save(state, part, tmp_path / "a.mcap").readings
    assert contents(tmp_path / "a.mcap")["items"] == 50
    monkeypatch.setattr(saving.shutil, "disk_usage", lambda _: (0, 0, 100))
    with pytest.raises(BadInputError, match="no room"):
        saving.save(state, part, tmp_path / "b.mcap")
    assert not (tmp_path / "b.mcap").exists()
