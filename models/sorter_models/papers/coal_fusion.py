"""The coal paper's fusion: its two branches' features side by side, and one classifier."""

import torch
from torch import Tensor, nn

from sorter.sensing.datasets import DataSet
from sorter_models.learners import Fitted, Learner, Options
from sorter_models.network_model import finished
from sorter_models.papers import cnn_cbam, resvit
from sorter_models.papers.loop import fit, rows_of, told
from sorter_models.papers.transfer import TwoParts, check_size, transfer
from sorter_models.spectra.guard import guarded
from sorter_models.splits import hold_out
from sorter_models.targets import Target


class Joined(nn.Module):
    def __init__(self, photo: nn.Module, spectrum: nn.Module, width: int) -> None:
        super().__init__()
        self.photo, self.spectrum = photo, spectrum
        self.classifier = cnn_cbam.classifier(resvit.FEATURES + cnn_cbam.FEATURES, width)

    def forward(self, maps: Tensor, spectrum: Tensor) -> Tensor:
        raw: Tensor = self.classifier(torch.cat([self.photo(maps), self.spectrum(spectrum)], dim=1))
        return raw


def learner(arch: str, options: Options) -> Learner:
    def learn(data: DataSet, target: Target) -> Fitted:
        assert data.spectra is not None
        check_size(data)
        torch.manual_seed(options.seed)
        train, wanted = hold_out(data, options.seed)[0], target.encode(data)
        early, transformer = resvit.photo_branch(options)
        branch = cnn_cbam.spectrum_branch(data.spectra[train], options)
        late = Joined(transformer, branch, target.width)
        description = told(arch, options, "the ResNet is frozen, and the spectra are learnt first")
        if not options.full:
            # Else the pretrained branch has learnt the rows by heart before the other can speak.
            head = cnn_cbam.classifier(cnn_cbam.FEATURES, target.width)
            alone, schedule = nn.Sequential(branch, head), cnn_cbam.SHORTENED.given(options)
            spectra, classes = rows_of(data.spectra), bool(target.classes)
            fit(alone, spectra, wanted, train, schedule, classes=classes, name="spectra alone")
        module = TwoParts(early, late)
        unseen, features = transfer(module, resvit.PLAN, data, target, options)
        size_px = resvit.PLAN.photo_px
        model = finished(module, size_px, description, data, target, unseen, features, options.seed)
        return guarded(model, data.only("spectrum"), options.seed)

    return learn
