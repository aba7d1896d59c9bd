import pytest

from sorter.config.recipe import GradeEntry, read_recipe
from sorter.config.station_reader import read_station
from sorter.core.errors import BadInputError
from sorter.daemon.setup import load
from sorter.inference.grades import exit_slips
from tests.lines import edited

SWITCHES = [("[plc]", '[plant]\nbin_switches = ["bin-1", "bin-2", "end"]\n[plc]')]


@pytest.mark.parametrize(
    ("grades", "why"),
    [
        ("good bin-1 bin-3, bad bin-2 bin-4", ""),
        ("good bin-1 bin-2, bad bin-2", ""),
        ("good bin-1 end, bad bin-2 end", ""),
        ("good bin-1 bin-3, bad bin-3, worse bin-2 bin-3", ""),
        ("good bin-3 bin-1, bad bin-2", "needs a level switch on 'bin-3'"),
        ("good bin-1 bin-1, bad bin-2", "must differ"),
        ("good bin-1 bin-9, bad bin-2", "must be one of 'end', 'bin-2'"),
        ("good bin-1, bad bin-2 bin-1", "the reject 'bad' among the good product 'good'"),
        ("good end, bad bin-2 end", "among the good product"),
        ("good bin-1 bin-3, bad bin-2 bin-3", "among the good product"),
    ],
)
def test_an_overflow_must_be_able_to_work_and_keep_rejects_from_product(tmp_path, grades, why):
    station = read_station(tmp_path / edited(tmp_path, station=SWITCHES))
    entries = [
        GradeEntry(name=name, exit=exit_, overflow=next(iter(other), None), reject=name != "good")
        for name, exit_, *other in map(str.split, grades.split(","))
    ]
    recipe = read_recipe(tmp_path / "recipe.toml").model_copy(update={"grades": entries})
    assert [why in slip[2] for slip in exit_slips(recipe, station)] == [True] * bool(why)


def test_the_mistake_names_its_file_and_key(tmp_path):
    edit = [('exit = "bin-3"', 'exit = "bin-3", overflow = "end"')]
    with pytest.raises(BadInputError, match=r"recipe.toml: grades\[3\].overflow = 'end'"):
        load(edited(tmp_path, station=SWITCHES, recipe=edit))
