"""The folder of wheels that tests install from, made by the installer itself."""

import atexit
import functools
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.lines import ROOT


@functools.cache
def wheel_folder():
    """With no extras. Shared, so leave it as it is."""
    folder = Path(tempfile.mkdtemp(prefix="sorter-wheels-"))
    atexit.register(shutil.rmtree, folder)
    folder.chmod(0o755)
    subprocess.run([ROOT / "deploy/install.sh", "wheels", folder], check=True)
    return folder
