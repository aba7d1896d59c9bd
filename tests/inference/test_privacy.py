import os
import subprocess
import sys

import pytest

from sorter.config.presets import PRESETS


@pytest.mark.parametrize(
    "words",
    [["-m", "sorter", "check", PRESETS / "plums"], ["-c", "import sorter_models.graphs"]],
    ids=["line", "training"],
)
def test_onnxruntime_keeps_no_id_and_no_reports_to_send(tmp_path, words):
    bare = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
    subprocess.run([sys.executable, *words], env=bare, check=True, capture_output=True)
    assert not [*tmp_path.rglob("*onnxruntime*")]
