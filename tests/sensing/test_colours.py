import pytest
from msgspec.structs import replace

from sorter.core.readings import Colour
from sorter.core.reasons import Reason
from sorter.sensing.crops import develop, find_item
from tests.sensing.test_crops import BLUE, RED, VIEW, mosaic, scene

CRIMSON, BLACK = (200, 30, 60), (12, 10, 10)  # hues of 349 and 0 degrees
STRIPED = scene(
    ((400, 80, 800, 320), BLUE),
    ((400, 80, 480, 320), RED),
    ((480, 80, 600, 320), CRIMSON),
    ((600, 80, 640, 320), BLACK),
    ((850, 80, 1100, 320), RED),  # a neighbour
)


@pytest.mark.parametrize(
    ("colour", "percent"),
    [
        (Colour("c", (340, 20), (0.5, 1)), 50),
        (Colour("c", (340, 20)), 60),
        (Colour("c", (0, 20), (0.5, 1)), 20),
        (Colour("c", (340, 360)), 40),
        (Colour("c", (20, 340)), 40),
        (Colour("c", brightness=(0, 0.2)), 10),
        (Colour("c", saturation=(0.85, 0.85)), 50),
        (Colour("c", (100, 200)), 0),
    ],
)
def test_share_of_a_colour_counts_the_items_own_pixels(colour, percent):
    view = replace(VIEW, pixel_format="BayerGB8")
    # So short a reach that it must look again, further.
    found = find_item(mosaic(STRIPED, "GB"), view, 0, (0.0, 40.0), 0.3, colours=(colour,))
    assert found.measures["c_percent"] == pytest.approx(percent)


@pytest.mark.parametrize(("travel", "sizes"), [("left", (40, 24)), ("down", (24, 40))])
def test_length_lies_along_the_belt(travel, sizes):
    view = replace(VIEW, travel=travel, lanes=(0,))
    measures = find_item(scene(((400, 80, 800, 320), RED)), view, 0, None).measures
    assert (measures["length_mm"], measures["width_mm"]) == pytest.approx(sizes)


def test_white_balance_reaches_the_crop_and_the_colours_but_not_the_belt():
    view = replace(VIEW, white_balance=(2.0, 1.0, 1.5))
    frame, grey = scene(((400, 80, 800, 320), (90, 180, 120))), Colour("grey", saturation=(0, 0.05))
    found = find_item(frame, view, 0, (0.0, 40.0), colours=(grey,))
    assert (found.measures["saturation"], found.measures["grey_percent"]) == (0, 100)
    assert (develop(frame, view, found.box_px, 32) == 180).all()


def test_lane_edges_keep_out_a_rail_and_the_next_lane():
    frame = scene(
        ((0, 230, 1200, 290), (200, 200, 200)),
        ((450, 30, 750, 200), RED),
        ((450, 320, 750, 600), BLUE),
    )
    assert find_item(frame, VIEW, 0, (0.0, 30.0)) is Reason.TWO_OBJECTS
    view = replace(VIEW, lane_edges_px=((300, 700), (10, 220)))
    first, second = (find_item(frame, view, lane, (0.0, 30.0)) for lane in (0, 1))
    assert (first.measures["width_mm"], first.across_mm) == pytest.approx((28, -4), abs=0.4)
    assert (second.measures["width_mm"], second.across_mm) == pytest.approx((17, 0), abs=0.4)
