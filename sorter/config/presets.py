"""The presets that ship with the package."""

import shutil
from pathlib import Path

from sorter import presets
from sorter.config import installed
from sorter.config.toml_file import one_of
from sorter.core.errors import BadInputError, mistake

PRESETS = Path(presets.__file__).parent
STATION_FILE = "station.toml"


def preset_names() -> list[str]:
    return sorted(path.parent.name for path in PRESETS.glob(f"*/{STATION_FILE}"))


def locate(config: str) -> Path:
    """A station file, a folder that holds one, an installed line's name or a preset's: in order."""
    paths = [Path(config), Path(config) / STATION_FILE]
    paths += [installed.CONFIG / config / STATION_FILE] * (config in installed.names())
    try:
        for path in paths:
            if path.is_file():
                return path
    except OSError as error:
        if line := installed.line_of(path):
            installed.require_service_user(f"the line {line}")
        raise BadInputError(f"{config[:200]}: cannot read it: {error.strerror}") from None
    if config in preset_names():
        return PRESETS / config / STATION_FILE
    known = f"one of the presets {', '.join(preset_names())}"
    known += f", nor of this PC's lines {', '.join(installed.names())}" * bool(installed.names())
    raise BadInputError(f"{config}: no such station file, nor {known}")


def copy_preset(name: str, folder: Path) -> list[Path]:
    if name not in preset_names():
        raise BadInputError(mistake("init", "--preset", name, one_of(preset_names())))
    copies = {folder / source.name: source for source in sorted((PRESETS / name).iterdir())}
    try:
        if taken := [path for path in copies if path.exists()]:
            raise BadInputError(
                *(f"{path}: exists already, so nothing was written" for path in taken)
            )
        folder.mkdir(parents=True, exist_ok=True)
        for path, source in copies.items():
            shutil.copyfile(source, path)
    except OSError as error:
        raise BadInputError(f"{folder}: cannot write there: {error.strerror}") from None
    return list(copies)
