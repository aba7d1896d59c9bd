import signal

import pytest

from sorter.commissioning.geometry.course import Course
from sorter.commissioning.geometry.rig import Result, Value
from sorter.commissioning.site import Site
from sorter.config.station_reader import read_station
from sorter.core.errors import BadInputError
from sorter.daemon.places import lock
from tests.commissioning.integrator import Command, Integrator, attend
from tests.lines import edited, example, sorter


def test_geometry_corrects_a_practice_lines_stations_and_keeps_them_when_interrupted(tmp_path):
    config = edited(tmp_path / "true", "coal", [('trigger = "eye"', 'trigger = "software"')])
    with Command("practice", config, "--out", tmp_path, "--misplace") as line:
        line.until("The line stands")
        path = tmp_path / "station.toml"
        before = path.read_text()
        assert abs(read_station(path).cameras[0].offset_mm - 500) > 20
        options = "--state", tmp_path, "--one-speed", "--only", "camera", "--only", "bin-2"
        with Command("geometry", tmp_path, *options) as geometry:
            attend(line, geometry, until="number 2")
            geometry.process.send_signal(signal.SIGINT)
            said = geometry.until()
            assert geometry.process.wait() == 1
        line.type("quit")
        table = line.until()
        assert line.process.wait() == 0
    assert "Stopped" in said and "trial's geometry" not in said and "Traceback" not in said
    camera = read_station(path).cameras[0]
    assert camera.offset_mm == pytest.approx(500, abs=4)
    assert ["camera", "offset_mm", "500", f"{camera.offset_mm:g}"] in [
        row.split()[:4] for row in table.splitlines()
    ]
    assert "# the middle of its view" in path.read_text()
    assert [backup.read_text() for backup in tmp_path.glob("*.bak")] == [before]


def test_practice_overwrites_nothing(tmp_path):
    (tmp_path / "recipe.toml").write_text("mine")
    done = sorter("commission", "practice", "coal", "--out", tmp_path)
    assert done.returncode == 2 and "exists already" in done.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_geometry_is_refused_while_a_daemon_runs(tmp_path):
    with lock(tmp_path), pytest.raises(BadInputError, match="another sorter"):
        Course(Site(edited(tmp_path), tmp_path), None).run()


@pytest.mark.parametrize(
    ("config", "options", "why"),
    [
        (lambda folder: example(folder, "mailbox"), {}, "keeps its own shift register"),
        (lambda folder: "plums", {}, "a preset cannot be changed"),
        (edited, {"only": ["bin-9"]}, "--only = 'bin-9'.*bin-4"),
        (edited, {"lane": 2}, "--lane = 2"),
    ],
)
def test_geometry_says_what_it_cannot_do(tmp_path, config, options, why):
    with pytest.raises(BadInputError, match=why):
        Course(Site(config(tmp_path), tmp_path), None, **options).run()


@pytest.mark.parametrize("answer", ["n", "y"])
def test_change_is_written_only_if_agreed_and_a_refusal_is_warned_of(tmp_path, monkeypatch, answer):
    site, person = Site(edited(tmp_path), tmp_path), Integrator(None)
    person.answer = lambda _: answer
    outcomes = iter([None, Result({"offset_mm": Value(2010.0, 1.0)}, []), True])
    monkeypatch.setattr("sorter.commissioning.geometry.course.converse", lambda *_: next(outcomes))
    assert Course(site, person, only=["bin-1"]).run()
    said, agreed = "\n".join(person.heard), answer == "y"
    assert "exits[1].offset_mm: 2350.0 -> 2010.0 +/- 1.0" in said
    assert read_station(site.path).exits[0].offset_mm == (2010 if agreed else 2350)
    assert ("the jet must follow the commit point" in said) == agreed
