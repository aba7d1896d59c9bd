"""The extras and the runtime that a PC is to have."""

import json
import re
import zipfile
from email import message_from_bytes
from pathlib import Path
from typing import NamedTuple

from installer.layout import CONFIG
from installer.running import BadInputError

# Each with a module that must import once it is installed.
EXTRAS = {
    "basler": "pypylon.pylon",
    "folder": "watchdog.observers",
    "genicam": "harvesters.core",
    "gpio": "gpiod",
    "ocean": "seabreeze.pyseabreeze",
    "spectra": "sklearn",
    "train": "timm",
}
USUAL = tuple(name for name in EXTRAS if name != "train")  # torch takes gigabytes
GPU_RUNTIME = "onnxruntime-gpu[cuda,cudnn]"
FORMAT = 1  # of a folder of wheels too
FILE_NAME = "choices.json"
KEPT = CONFIG / FILE_NAME  # outlasts an uninstall


class Choices(NamedTuple):
    extras: tuple[str, ...] = USUAL
    gpu: bool = False

    def changed(self, more: list[str], fewer: list[str], gpu: bool | None) -> "Choices":
        extras = {*self.extras, *more} - {*fewer}
        return Choices(tuple(sorted(extras)), self.gpu if gpu is None else gpu)

    @property
    def flags(self) -> str:
        """That make a folder of wheels for them."""
        lists = {"--extras": {*self.extras} - {*USUAL}, "--without": {*USUAL} - {*self.extras}}
        told = (f" {flag} {','.join(sorted(names))}" for flag, names in lists.items() if names)
        return "".join(told) + " --gpu" * self.gpu

    @property
    def text(self) -> str:
        return json.dumps({"format": FORMAT, **self._asdict()}) + "\n"

    def requirements(self, wheel: Path) -> list[str]:
        """Of sorter's wheel. The two runtimes spoil each other, so one takes the other's place."""
        try:
            with zipfile.ZipFile(wheel) as archive:
                (name,) = (n for n in archive.namelist() if n.endswith(".dist-info/METADATA"))
                metadata = message_from_bytes(archive.read(name))
        except (zipfile.BadZipFile, ValueError) as error:
            raise BadInputError(f"{wheel} is damaged ({error}); copy the folder again") from None
        wanted = set()
        for line in metadata.get_all("Requires-Dist", []):
            extra = re.fullmatch(r"(.*); extra == '(.*)'", line)
            if not extra or extra[2] in self.extras:
                wanted.add(extra[1] if extra else line)
        runtime = GPU_RUNTIME if self.gpu else "onnxruntime"
        return sorted(re.sub(r"^onnxruntime(?![\w-])", runtime, each) for each in wanted)


def earlier(folder: Path | None) -> Choices:
    """This PC's; on a new one, those that the folder of wheels was made with."""
    paths = filter(None, (KEPT, folder and folder / FILE_NAME))
    return [*(_read(path) for path in paths if path.exists()), Choices()][0]


def _read(path: Path) -> Choices:
    try:
        kept = json.loads(path.read_bytes())
        if kept["format"] != FORMAT:
            remedy = "run the deploy/install.sh that came with it"
            raise BadInputError(
                f"{path} is of a later sorter, in format {kept['format']}; {remedy}"
            )
        return Choices(tuple(kept["extras"]), kept["gpu"])
    except (ValueError, KeyError, TypeError):
        raise BadInputError(f"{path} is damaged; remove it, and choose again") from None
