"""Which methods meet on which public set."""

from typing import NamedTuple

PAPER, BASELINE, DEFAULT = "paper", "baseline", "default"
ALONE = "alone"  # the default, on one sensor of a pair


class Method(NamedTuple):
    role: str
    arch: str | None = None
    budget_ms: float = 2.0
    only: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return "-".join([self.arch or "auto", f"{self.budget_ms:g}ms", *self.only])


def _spectra(*papers: str) -> list[Method]:
    rivals = [Method(BASELINE, "pls"), Method(BASELINE, "svm")]
    return [*(Method(PAPER, arch) for arch in papers), *rivals, Method(DEFAULT)]


def _photos(*papers: str) -> list[Method]:
    ours = [Method(DEFAULT), Method(DEFAULT, budget_ms=15.0)]
    return [*(Method(PAPER, arch) for arch in papers), Method(BASELINE, "resnet18"), *ours]


PAIRS = "plastics-photo-nir"
CONTESTS = {
    "african-plums": _photos("vit"),
    "coffee-beans": _photos(),  # no paper is about such a product
    "neu-steel": _photos("tr-vgg16"),
    "coal-gangue-photos": _photos("resvit"),
    "nitrite-colour": _photos("ga-bp"),
    PAIRS: [
        Method(PAPER, "coal-fusion"),
        Method(BASELINE, "resnet18"),
        *_spectra(),
        *(Method(ALONE, only=(sensor,)) for sensor in ("photo", "spectrum")),
    ],
    "coal-gangue-micronir": _spectra("cnn-cbam"),
    "coal-dust-incombustible": _spectra("cnn-cbam"),
    "grape-sugar-hsi": _spectra("lrtr-scae-plsr"),
    "plum-brix": _spectra("lrtr-scae-plsr"),
    "textile-nirscan": _spectra("attention-unetpp"),
}
