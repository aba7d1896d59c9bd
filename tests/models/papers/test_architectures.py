import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from sorter.core.errors import BadInputError
from sorter.inference.model import Model
from sorter.inference.predictions import judge_rows
from sorter.sensing.datasets import DataSet
from sorter.sensing.scaling import fit_photo
from sorter.simulator.rendered import render
from sorter_models.architectures import ARCHITECTURES, choose
from sorter_models.learners import Options
from sorter_models.papers import transfer
from sorter_models.splits import hold_out
from sorter_models.targets import Target
from sorter_models.training import train

pytestmark = pytest.mark.usefixtures("small")
PAPERS = [name for name, row in ARCHITECTURES.items() if row.module.startswith("papers.")]


def coal(count=30, seed=0):
    return render("coal", count, seed)[0]


def fitted(arch, data, **options):
    _, data, learn = choose(arch, data, Options(**options))
    return learn(data, Target.of(data)), data


def trained(tmp_path, arch, data, epochs):
    report = train(data, tmp_path / "model.onnx", arch=arch, epochs=epochs)
    content = (tmp_path / "model.onnx").read_bytes()
    assert sys.prefix.encode() not in content
    assert str(Path(__file__).parents[3]).encode() not in content
    return Model(tmp_path / "model.onnx"), report


def assert_batch_is_judged_as_its_items_are(model, data):
    feed = {}
    if side := model.card.photo_px:
        feed["photo"] = np.stack([fit_photo(photo, side) for photo in data.photos])
    if model.card.wavelengths_nm:
        feed["spectrum"] = data.spectra
    if data.process:
        feed["process"] = np.column_stack(list(data.process.values()))
    alone = [o.confidence if o.label else o.value for o in judge_rows(model, data)]
    assert model.answers(feed)[0].max(axis=1) == pytest.approx(alone, abs=2e-3)


def noise_photo():
    return np.random.default_rng(0).integers(256, size=(90, 90, 3), dtype=np.uint8)


@pytest.mark.parametrize(
    ("arch", "epochs"),
    [("vit", 200), ("tr-vgg16", 15), ("resvit", 25), ("cnn-cbam", 10), ("attention-unetpp", 15)],
)
def test_network_tells_fresh_coal_from_gangue_and_flags_noise(tmp_path, arch, epochs):
    model, report = trained(tmp_path, arch, coal(), epochs)
    assert "shortened" in report["fitted"]
    assert report["trained_on"] == 24
    fresh = coal(15, seed=1).only(*model.card.inputs)
    assert np.mean([o.label for o in judge_rows(model, fresh)] == np.array(fresh.labels)) > 0.85
    assert_batch_is_judged_as_its_items_are(model, fresh.subset(range(3)))
    nm = coal(1).wavelengths_nm
    assert model.judge(noise_photo(), (nm, np.sin(nm))).unknown


def test_fusion_hears_both_sensors_and_flags_either(tmp_path):
    def crossed(count, seed):
        photos, spectra = coal(count, seed), coal(count, seed + 1)
        labels = [f"{a} {b}" for a, b in zip(photos.labels, spectra.labels, strict=True)]
        return replace(photos, spectra=spectra.spectra, labels=labels)

    model, _ = trained(tmp_path, "coal-fusion", crossed(48, 0), epochs=20)
    fresh = crossed(15, 2)
    outputs = list(judge_rows(model, fresh))
    assert np.mean([o.label for o in outputs] == np.array(fresh.labels)) > 0.85
    assert_batch_is_judged_as_its_items_are(model, fresh.subset(range(3)))
    row = [o.unknown for o in outputs].index(False)
    nm, spectrum = fresh.spectrum(row)
    assert model.judge(noise_photo(), (nm, spectrum)).unknown
    assert model.judge(fresh.photo(row), (nm, spectrum[::-1])).unknown


def test_sugar_model_predicts_fresh_plums(tmp_path):
    model, report = trained(tmp_path, "lrtr-scae-plsr", render("plums", 60, 0)[1], epochs=15)
    assert report["trained_on"] == 60
    fresh = render("plums", 20, 1)[1]
    errors = [o.value for o in judge_rows(model, fresh)] - np.array(fresh.labels)
    assert np.sqrt(np.mean(errors**2)) < 0.3 * np.std(fresh.labels)
    assert_batch_is_judged_as_its_items_are(model, fresh.subset(range(3)))


def slurry(count, seed):
    """Brighter with more ash, and darker with more solids."""
    rng = np.random.default_rng(seed)
    ash, solids = rng.uniform(25, 70, count), rng.uniform(20, 60, count).astype(np.float32)
    photos = [
        (level * np.array([1, 0.9, 0.8]) + rng.normal(0, 3, (60, 80, 3))).astype(np.uint8)
        for level in 100 + ash - solids
    ]
    ids = [str(row) for row in range(count)]
    process = {"solids": solids, "lamp": np.full(count, 12, np.float32)}
    return DataSet("slurry", ids, ids, "ash_percent", ash.tolist(), photos=photos, process=process)


def test_ga_bp_uses_its_process_inputs_and_flags_strange_ones(tmp_path):
    model, _ = trained(tmp_path, "ga-bp", slurry(30, 0), epochs=200)
    fresh = slurry(6, 1)
    outputs = list(judge_rows(model, fresh))
    assert [o.value for o in outputs] == pytest.approx(fresh.labels, abs=4)
    assert_batch_is_judged_as_its_items_are(model, fresh.subset(range(3)))
    row = [o.unknown for o in outputs].index(False)
    photo, solids = fresh.photo(row), fresh.process["solids"][row]
    assert model.judge(photo, process=[400, 12]).unknown
    assert model.judge(photo, process=[solids, 6]).unknown
    assert model.judge(photo[..., ::-1], process=[solids, 12]).unknown
    assert model.judge(0 * photo, process=[solids, 12]).unknown


@pytest.mark.parametrize("arch", PAPERS)
@pytest.mark.parametrize(("labels", "full"), [(["a", "b", "c"], False), ([1.0, 2.0, 4.0], True)])
def test_three_rows_of_two_bands_or_tiny_photos_still_train(arch, labels, full):
    data = coal(3)
    data = replace(
        data,
        labels=labels,
        photos=[photo[::30, ::60] for photo in data.photos],
        spectra=data.spectra[:, ::200],
        wavelengths_nm=data.wavelengths_nm[::200],
    )
    model, data = fitted(arch, data, epochs=1, full=full)
    raw = model.raw(data)
    assert raw.shape == (3, 1 if full else 3)
    assert np.isfinite(raw).all() and np.isfinite(model.unseen.raw).all()
    assert ("shortened" in model.description) == (not full and arch != "ga-bp")


@pytest.mark.parametrize("arch", ["vit", "cnn-cbam"])
def test_held_out_labels_do_not_shape_the_network(arch):
    data = replace(coal(10), labels=np.arange(10.0).tolist())
    held = hold_out(data, 0)[1]
    labels = np.array(data.labels)
    labels[held] = labels[held[::-1]]
    first, second = (fitted(arch, d, epochs=2) for d in (data, replace(data, labels=list(labels))))
    assert np.array_equal(first[0].raw(first[1]), second[0].raw(first[1]))
    assert first[0].unseen.raw == pytest.approx(first[0].raw(first[1])[held], abs=1e-2)


def test_full_training_changes_the_layers_that_the_shortened_one_freezes():
    def first_layer(**options):
        return fitted("vit", coal(5), **options)[0].module.early.patches.proj.weight

    frozen = first_layer(epochs=1)
    assert frozen.equal(first_layer(epochs=3))
    assert not frozen.equal(first_layer(epochs=3, full=True))


def test_outlying_specimen_is_named_and_not_learnt(capsys):
    data = render("plums", 40, 0)[1]
    data = replace(data, spectra=data.spectra.copy())
    row = hold_out(data, 0)[0][0]
    data.spectra[row] *= 5
    model, _ = fitted("attention-unetpp", data, epochs=1)
    assert data.ids[row] in capsys.readouterr().err
    assert model.description.endswith(f"outliers {data.ids[row]}")
    data.spectra[row] *= 2
    assert np.array_equal(fitted("attention-unetpp", data, epochs=1)[0].raw(data), model.raw(data))


@pytest.mark.parametrize("arch", ["vit", "tr-vgg16", "resvit", "coal-fusion"])
def test_more_photos_than_memory_allows_are_refused(monkeypatch, arch):
    monkeypatch.setattr(transfer, "MAX_PHOTOS", 2)
    with pytest.raises(BadInputError, match="at most 2 for this architecture"):
        fitted(arch, coal(3))


def test_ga_bp_beside_a_spectrum_model_is_not_handed_the_spectrum():
    model, data = fitted("ga-bp+pls", coal(10), epochs=1)
    photos = model.parts["photo"]
    assert np.array_equal(photos.raw(data), photos.raw(data.only("photo")))
