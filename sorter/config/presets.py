"""The presets that ship with the package."""

import shutil
from pathlib import Path

from sorter import presets
from sorter.config.toml_file import one_of
from sorter.core.errors import BadInputError, mistake

PRESETS = Path(presets.__file__).parent
STATION_FILE = "station.toml"


def preset_names() -> list[str]:
    return sorted(path.parent.name for path in PRESETS.glob(f"*/{STATION_FILE}"))


def locate(config: str) -> Path:
    """A station file, a folder that holds one, or a preset's name. The user's own comes first."""
    try:
        for path in (Path(config), Path(config) / STATION_FILE):
            if path.is_file():
                return path
    except OSError as error:
        raise BadInputError(f"{config[:200]}: cannot read it: {error.strerror}") from None
    if config in preset_names():
        return PRESETS / config / STATION_FILE
    raise BadInputError(
        f"{config}: no such station file, nor one of the presets {', '.join(preset_names())}"
    )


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
