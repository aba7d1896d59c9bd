import cv2
import numpy as np
import pytest
import timm
import torch
from scipy.signal import savgol_filter
from scipy.stats import entropy, skew
from torch import nn

from sorter.sensing.datasets import DataSet
from sorter_models.learners import Options
from sorter_models.papers import attention_unetpp, cnn_cbam, ga_bp, resvit, tr_vgg16, vit
from sorter_models.papers.low_rank import recovered
from sorter_models.papers.outliers import outliers
from sorter_models.papers.separable import Separable, separated
from sorter_models.papers.slurry_features import Hsi, Statistics


@pytest.fixture(autouse=True)
def rng():
    torch.manual_seed(0)
    return np.random.default_rng(0)


def kinds(module, kind):
    return [each for each in module.modules() if isinstance(each, kind)]


def test_vit_gives_what_timms_own_forward_pass_gives():
    own = timm.models.VisionTransformer(patch_size=56, embed_dim=24, depth=4, num_heads=3)
    for weights in own.parameters():
        nn.init.normal_(weights, std=0.3)
    module = vit.network(own, 5)
    module.late.head = nn.Identity()
    photos = torch.randint(256, (3, 224, 224, 3), dtype=torch.uint8)
    wanted = own.forward_features(photos.permute(0, 3, 1, 2) / 127.5 - 1)[:, 0]
    assert torch.allclose(module(photos)[0] / vit._HEAD_GAIN, wanted, atol=1e-4)


def test_resvit_reads_sixteen_tokens_of_resnet_18s_last_layer(monkeypatch):
    monkeypatch.setattr(resvit, "pretrained", lambda *_: timm.create_model("resnet18"))
    with torch.device("meta"):
        early, transformer = resvit.photo_branch(Options())
    assert len(kinds(early, timm.models.resnet.BasicBlock)) == 8
    assert transformer.pos_embed.shape == (1, 17, 256)
    maps = torch.rand(1, 2, 7, 7)
    assert torch.allclose(early.rest[-1](maps), nn.AdaptiveAvgPool2d(4)(maps))


def test_tr_vgg16_has_ten_separable_layers_then_res2net_then_three(small):
    photos = torch.randint(256, (2, 32, 32, 3), dtype=torch.uint8)
    module = tr_vgg16.network(tr_vgg16.pretrained(), photos, 3)
    widths = [16 * each.pointwise.out_channels for each in kinds(module.early, Separable)]
    assert widths == [64, 64, 128, 128, 256, 256, 256, 512, 512, 512]
    late = [type(each) for each in module.late]
    assert late[:5] == [tr_vgg16.Res2Net, Separable, Separable, Separable, nn.MaxPool2d]
    assert late.count(nn.Linear) == 2
    assert all(c.groups == c.in_channels for c in kinds(module, nn.Conv2d) if c.kernel_size[0] > 1)


@pytest.mark.parametrize(("filters", "most_error"), [(9, 1e-6), (3, 0.1)])
def test_separable_layers_give_what_the_full_ones_gave(filters, most_error):
    full = nn.Sequential(nn.Conv2d(1, 16, 3, padding=1), nn.ReLU(True), nn.MaxPool2d(2))
    full.extend([nn.Conv2d(16, 16, 3, padding=1), nn.ReLU(True)])
    pictures = nn.functional.interpolate(torch.randn(9, 1, 6, 6), scale_factor=8, mode="bilinear")
    made = nn.Sequential(*separated(full, pictures[:6], filters))
    wanted = full(pictures[6:])
    assert (made(pictures[6:]) - wanted).square().mean() < most_error * wanted.var((0, 2, 3)).mean()


def test_every_change_to_a_training_photo_keeps_its_shape(rng):
    photo = rng.integers(60, 200, (32, 32, 3), dtype=np.uint8)
    turned = [vit.PLAN.vary(photo, rng) for _ in range(80)]
    varied = [tr_vgg16.PLAN.vary(photo, rng) for _ in range(40)]
    assert len({each.tobytes() for each in turned}) == 10
    assert {(each.shape, each.dtype) for each in turned + varied} == {(photo.shape, photo.dtype)}


def test_cnn_cbam_smooths_as_savitzky_golay_does(rng):
    spectra = rng.normal(size=(5, 128)).astype(np.float32)
    smooth = savgol_filter(spectra, 11, 2, mode="nearest")
    read = cnn_cbam.spectrum_branch(spectra, Options())[0](torch.tensor(spectra))[:, 0]
    assert read.numpy() == pytest.approx((smooth - smooth.mean(0)) / smooth.std(0), abs=1e-4)


def test_every_node_of_the_five_levels_bears_on_the_unets_output():
    module = attention_unetpp.UNetPlusPlus(3)
    module(torch.randn(4, 1, 128)).square().sum().backward()
    assert (len(module.down), len(module.nodes)) == (5, 10)
    assert all(each.weight.grad.any() for each in kinds(module, nn.Conv1d))


def test_outliers_are_whole_specimens_judged_within_their_class(rng):
    groups = np.repeat(np.arange(60), 3)
    spectra = rng.uniform(size=(60, 20))[groups] + 10 * (groups < 30)[:, None]
    spectra[groups == 40] += 10  # as the other class is
    names, labels = list(map(str, groups)), ["high" if g < 30 else "low" for g in groups]
    data = DataSet("wool", names, names, "label", labels, np.arange(20.0), spectra)
    assert outliers(data, np.arange(180)).tolist() == [120, 121, 122]
    assert not len(outliers(data, np.arange(3)))


def test_low_rank_recovery_keeps_the_signal_and_sets_a_spoilt_row_apart(rng):
    shapes = np.sin(np.outer([1, 2, 3], np.linspace(0, 3, 119)))
    clean = rng.normal(size=(80, 3)) * [3, 1, 0.2] @ shapes
    table = clean + rng.normal(0, 0.02, clean.shape)
    table[7] += rng.normal(0, 1, 119)
    axes, sparse = recovered(table)
    assert np.linalg.norm(sparse, axis=1).argmax() == 7
    assert len(axes) < 15
    fresh = clean[:5] + rng.normal(0, 0.02, (5, 119))
    assert (fresh @ axes.T @ axes - clean[:5]).std() < 0.01


def test_slurry_statistics_are_those_of_the_median_filtered_middle(rng):
    photo = cv2.resize(rng.integers(256, size=(9, 9, 3), dtype=np.uint8), (600, 600))
    photo[rng.random((600, 600)) < 0.05] = 255
    pixels = cv2.medianBlur(photo, 11)[152:450:5, 152:450:5].reshape(-1, 3)
    grey = (pixels @ [299, 587, 114] + 500) // 1000
    shares = np.bincount(grey) / len(grey)
    smoothness = 1 - 1 / (1 + (grey / 255).var())
    wanted = [grey.mean(), grey.var(), smoothness, skew(grey), shares @ shares]
    wanted += [entropy(shares, base=2), *pixels.mean(axis=0)]
    assert Statistics()(torch.tensor(photo)[None])[0].tolist() == pytest.approx(wanted, rel=1e-3)


def test_hue_does_not_jump_at_red():
    colours = torch.tensor([[200.0, 100, 110], [200, 110, 100], [100, 200, 100], [90, 90, 90]])
    hue, saturation, intensity = Hsi(colours[:2])(colours).T
    assert hue.rad2deg().tolist() == pytest.approx([-5.2, 5.2, 120, 0], abs=0.1)
    assert saturation[2:].tolist() == pytest.approx([0.25, 0], abs=1e-3)
    assert intensity[3] == 90


def test_genetic_algorithm_alone_already_fits():
    network = nn.Sequential(nn.Linear(10, 4), nn.Tanh(), nn.Linear(4, 1))
    features = torch.randn(60, 10)
    wanted = features[:, :1] - 0.5 * features[:, 1:2]
    ga_bp.evolve(network, features, wanted, classes=False)
    assert (network(features) - wanted).square().mean() < 0.2 * wanted.var()
