import shutil

import pytest

from sorter.commissioning.site import Site
from sorter.config.presets import PRESETS
from sorter.core.errors import BadInputError

CHANGE = {("plc", "time_factor"): 1.25}


@pytest.fixture
def presets(tmp_path, monkeypatch):
    """A stand-in, so that a failure cannot change a real preset."""
    (folder := tmp_path / "presets").mkdir()
    shutil.copy(PRESETS / "plums/station.toml", folder)
    monkeypatch.setattr("sorter.commissioning.editing.PRESETS", folder)
    return folder


def test_a_change_keeps_line_ends_mode_and_every_backup(presets, tmp_path):
    before = (presets / "station.toml").read_bytes().replace(b"\n", b"\r\n")
    (path := tmp_path / "station.toml").write_bytes(before)
    path.chmod(0o640)
    site = Site(str(path), tmp_path / "state")
    first, second = site.write(CHANGE), site.write(CHANGE)
    after = path.read_bytes()
    assert b"time_factor = 1.25" in after and after.count(b"\n") == after.count(b"\r\n")
    assert (first.read_bytes(), second.read_bytes()) == (before, after)
    assert {each.stat().st_mode & 0o777 for each in (path, first, second)} == {0o640}


def test_a_preset_is_not_changed_by_way_of_another_path(presets, tmp_path):
    (link := tmp_path / "station.toml").symlink_to(presets / "station.toml")
    with pytest.raises(BadInputError, match="a preset cannot be changed"):
        Site(str(link), tmp_path / "state").write(CHANGE)
