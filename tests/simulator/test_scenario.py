import tomllib

import pytest

from sorter.config.recipe import Recipe
from sorter.core.errors import BadInputError
from sorter.simulator.scenario import prepare
from tests.inference.graphs import spectrum_model
from tests.lines import ROOT, edited, virtual

CLASSES = ["=甲", 'b "quoted"', "c"]


@pytest.fixture
def own(tmp_path):
    rows = [f"{label},{n == 0:d},{n == 1:d},{n == 2:d}" for n, label in enumerate("xyz")]
    (tmp_path / "spectra.csv").write_text("\n".join(["label,500,600,700", *rows * 2]))
    identity = [[1, 0, 0], [0, 1, 0], [0, 0, 1]]
    model = spectrum_model(tmp_path / "own.onnx", identity, classes=CLASSES, target="label")
    return {"models": [model], "data": [tmp_path / "spectra.csv"], "symbolic": False}


def test_own_classes_get_an_exit_each_from_a_printed_recipe(own):
    said = []
    report = virtual("coal", items=30, say=said.append, **own).run()
    recipe = Recipe.model_validate(tomllib.loads(said[0]))
    assert list(recipe.rules[0].classes) == CLASSES
    assert report["clean"]
    assert report["exits"] == {"bin-1": 10, "bin-2": 10, "bin-3": 10}


def test_users_own_line_gains_no_jets(own, tmp_path):
    report = virtual(edited(tmp_path / "line", "coal"), items=30, **own).run()
    assert report["exits"] == {"bin-1": 10, "bin-2": 20}


def test_number_gets_quantile_bands(tmp_path):
    model = spectrum_model(tmp_path / "ash.onnx", [[1], [1], [1]], quantiles=list(range(101)))
    (rule,) = prepare("plums", items=1, models=[model]).setup.plan.rules
    assert (rule.edges, rule.bands) == ((25, 50, 75), (3, 2, 1, 0))


def test_model_whose_outputs_the_recipe_names_takes_its_place(tmp_path):
    model = spectrum_model(tmp_path / "mine.onnx", [[1], [1], [1]], target="ssc_percent")
    setup = prepare("plums", items=1, models=[model]).setup
    assert setup.plan.name == "green-plums"
    assert {m.path.name for m in setup.models.values()} == {"defects.onnx", "mine.onnx"}


def test_data_that_does_not_cover_the_model_is_refused(own):
    with pytest.raises(BadInputError, match=r"covers 500 to 700 nm, but sugar\.onnx needs 400"):
        prepare("plums", items=1, data=own["data"])


def test_real_photos_ride_the_belt_and_are_found():
    photos = ROOT.parent / "shared" / "data" / "african-plums"
    if not photos.exists():
        pytest.skip("the public data sets are not in ../shared/data")
    report = virtual("plums", items=150, data=[photos], symbolic=False).run()
    assert (report["readings"]["photo"], report["as_decided"]) == ("african-plums", 150)
