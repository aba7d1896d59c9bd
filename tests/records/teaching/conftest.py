import shutil

import pytest

from sorter.cli.place import change_lot
from sorter.simulator.feeder import Feeder
from tests.lines import virtual

ITEMS = 20


@pytest.fixture(scope="package")
def taught(tmp_path_factory):
    """Items 1 to 20 are batch 1, "coal"; then batch 2, "gangue"; then a lot. Item 5 is two."""
    state, place = tmp_path_factory.mktemp("s"), Feeder.place

    def touching(feeder, lane, lead, nearest_mm):
        body = place(feeder, lane, lead, nearest_mm)
        if feeder.fed == 5 and seed == 0:
            body.pieces = ((lead, lead + 1.6 * feeder._items.max_length_mm),)
        return body

    lots = [{"kind": "teach", "label": "coal"}, {"kind": "teach", "label": "gangue"}, {"name": "A"}]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Feeder, "place", touching)
        for seed, lot in enumerate(lots):
            change_lot(state, "lot-start", **lot)
            virtual("coal", items=ITEMS, symbolic=False, state=state, seed=seed).run()
    return state


@pytest.fixture
def state(taught, tmp_path_factory):
    return shutil.copytree(taught, tmp_path_factory.mktemp("s"), dirs_exist_ok=True)
