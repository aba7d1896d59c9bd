"""The folder of wheels that tests install from, made by the installer itself."""

import atexit
import functools
import shutil
import subprocess
import tempfile
import zipfile
from pathlib import Path

from tests.lines import ROOT


@functools.cache
def wheel_folder():
    """With no extras. Shared, so leave it as it is."""
    folder = Path(tempfile.mkdtemp(prefix="sorter-wheels-"))
    atexit.register(shutil.rmtree, folder)
    folder.chmod(0o755)
    bare = "--without", "basler,folder,genicam,gpio,ocean,spectra"
    subprocess.run([ROOT / "deploy/install.sh", "wheels", folder, *bare], check=True)
    return folder


def later_version(folder, edits):
    """The same, but that sorter's own wheel has `edits`: for each file, (old, new)."""
    shutil.copytree(wheel_folder(), folder)
    (wheel,) = wheel_folder().glob("sorter-*.whl")
    with zipfile.ZipFile(wheel) as source, zipfile.ZipFile(folder / wheel.name, "w") as target:
        for name in source.namelist():
            content = source.read(name)
            if name in edits:
                old, new = (text.encode() for text in edits[name])
                assert old in content, name
                content = content.replace(old, new)
            target.writestr(name, content)
    return folder
