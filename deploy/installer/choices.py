"""The extras and the runtime that a PC is to have."""

import json
import re
import zipfile
from email import message_from_bytes
from pathlib import Path
from typing import NamedTuple

from installer.layout import CONFIG
from installer.running import BadInputError

EXTRAS = "basler", "genicam", "ocean", "gpio", "folder", "spectra", "train"
FILE_NAME = "choices.json"
KEPT = CONFIG / FILE_NAME  # outlasts an uninstall


class Choices(NamedTuple):
    extras: tuple[str, ...] = ()
    gpu: bool = False

    def changed(self, more: list[str], fewer: list[str], gpu: bool | None) -> "Choices":
        extras = {*self.extras, *more} - {*fewer}
        return Choices(tuple(sorted(extras)), self.gpu if gpu is None else gpu)

    @property
    def flags(self) -> str:
        return f" --extras {','.join(self.extras)}" * bool(self.extras) + " --gpu" * self.gpu

    @property
    def text(self) -> str:
        return json.dumps(self._asdict()) + "\n"

    def requirements(self, wheel: Path) -> list[str]:
        """Of sorter's wheel. The two runtimes spoil each other, so one takes the other's place."""
        with zipfile.ZipFile(wheel) as archive:
            (name,) = (n for n in archive.namelist() if n.endswith(".dist-info/METADATA"))
            metadata = message_from_bytes(archive.read(name))
        wanted = set()
        for line in metadata.get_all("Requires-Dist", []):
            extra = re.fullmatch(r"(.*); extra == '(.*)'", line)
            if not extra or extra[2] in self.extras:
                wanted.add(extra[1] if extra else line)
        runtime = "onnxruntime-gpu" if self.gpu else "onnxruntime"
        return sorted(re.sub(r"^onnxruntime(?![\w-])", runtime, each) for each in wanted)


def earlier() -> Choices:
    try:
        kept = json.loads(KEPT.read_bytes())
        return Choices(tuple(kept["extras"]), kept["gpu"])
    except FileNotFoundError:
        return Choices()
    except (ValueError, KeyError, TypeError):
        raise BadInputError(f"{KEPT} is damaged; remove it, and give --extras again") from None
