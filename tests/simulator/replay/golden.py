"""Writes the stored trace again: python -m tests.simulator.replay.golden

Do so only when the core is meant to judge otherwise, or the trace's format has a new version.
"""

import tempfile
from pathlib import Path

from tests.lines import ROOT
from tests.simulator.replay.traces import messages_of, recorded, written

GOLDEN = Path(__file__).with_name("golden.mcap")
ITEMS = 40

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        recorded(Path(folder), "coal", "rough", items=ITEMS, every_s=3)
        GOLDEN.unlink(missing_ok=True)
        here = f"{ROOT}/".encode()  # the recipe names its model by a whole path
        messages = [(*each[:3], each[3].replace(here, b"")) for each in messages_of(Path(folder))]
        written(GOLDEN, messages, chunk=10**6)
