import numpy as np
import pytest
from PIL import Image

from sorter.core.errors import BadInputError
from sorter.inference import tile_sets
from sorter.inference.tile_sets import tiled
from sorter.sensing.datasets import read_data_set
from tests.lines import ROOT

MACERALS = ROOT.parent / "shared/data/coal-macerals"


def save(folder, name, *strips, picture=True):
    """A mask of strips 4 px wide, so two to a tile, and a picture that is as bright."""
    numbers = np.tile(np.repeat(np.uint8(strips), 4), (8, 1))
    for kind in ("images", "masks")[not picture :]:
        (folder / kind).mkdir(exist_ok=True)
        Image.fromarray(numbers).save(folder / kind / f"{name}.png")


@pytest.fixture
def slides(tmp_path):
    save(tmp_path, "a", 0, 0, 1, 1, 1, 2, 2, 2, 1, 1)
    save(tmp_path, "b", 2, 2, 255, 255)
    rows = "images/a.png,dull,masks/a.png\nimages/b.png,bright,masks/b.png\n"
    (tmp_path / "labels.csv").write_text("file,label,mask\n" + rows)
    return tmp_path


def tiles(folder):
    return tiled(read_data_set(folder, masks=True), 8)


def test_tiles_take_their_masks_classes_and_unclear_ones_are_counted(slides):
    data = tiles(slides)
    assert data.labels == ["background", "dull", "bright", "dull", "bright"]
    assert [data.photo(row).mean() for row in range(5)] == [0, 1, 2, 1, 2]
    assert (data.ids[2], data.tile_px) == ("images/a.png#r1c4", 8)
    assert data.groups == ["images/a.png"] * 4 + ["images/b.png"]
    assert "1 is 'dull', 2 is 'bright'" in data.notes[0] and "2 more left out" in data.notes[1]
    assert len({data.fingerprint(row) for row in range(5)}) == 5  # or like tiles would join groups


def test_list_of_classes_names_the_numbers_with_no_table(slides):
    (slides / "labels.csv").unlink()
    (slides / "Classes.txt").write_text("-\r\n丝质组\r\n镜质组\r\n", "utf-8-sig")
    assert tiles(slides).labels == ["丝质组", "镜质组", "丝质组", "镜质组"]
    with pytest.raises(BadInputError, match="has masks but no labels"):
        read_data_set(slides)


def test_two_tone_masks_mark_each_pictures_own_label(slides):
    save(slides, "a", 0, 0, 255, 255)
    save(slides, "b", 255, 255)
    assert tiles(slides).labels == ["background", "dull", "bright"]


def test_picture_without_a_mask_gives_its_tiles_its_label(slides):
    (slides / "labels.csv").write_text("file,label\nimages/a.png,dull\nimages/b.png,bright\n")
    assert tiles(slides).labels == ["dull"] * 5 + ["bright"] * 2


@pytest.mark.parametrize(
    ("spoil", "says"),
    [
        (lambda f: save(f, "b", 1, 1), "b.png: commonest number = 1.*classes.txt"),
        (lambda f: save(f, "b", 2, 2, 2, 3), "b.png: number = 3: has no name"),
        (lambda f: save(f, "b", 2, 2, picture=False), "must be its picture's, 16 x 8"),
        (lambda f: Image.new("RGB", (16, 8), "red").save(f / "masks/b.png"), "class numbers"),
        (lambda f: (f / "masks/b.png").unlink(), "b.png: no such"),
        (lambda f: (f / "classes.txt").write_text("a\n\nb\nc"), "line 2"),
        (lambda f: (f / "classes.txt").write_text("-\n-\n-"), "no tile has a clear majority"),
    ],
)
def test_mask_that_cannot_label_its_picture_is_named(slides, spoil, says):
    spoil(slides)
    with pytest.raises(BadInputError, match=says):
        tiles(slides)


@pytest.mark.parametrize("limit", ["MAX_SET_TILES", "MAX_SET_PIXELS"])
def test_too_many_tiles_are_refused(slides, monkeypatch, limit):
    monkeypatch.setattr(tile_sets, limit, 6)
    with pytest.raises(BadInputError, match="gives 7 tiles"):
        tiles(slides)


@pytest.mark.skipif(not MACERALS.exists(), reason="needs ../shared/data/coal-macerals")
def test_real_masks_get_their_published_names():
    names = read_data_set(MACERALS, masks=True).masks[0].names
    assert names == dict(enumerate(["background", "inertinite", "vitrinite", "liptinite"]))
