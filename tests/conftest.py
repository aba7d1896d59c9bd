from pathlib import Path

import pytest

# Tests there run in virtual time or only compute, so they can share the cores.
COMPUTING = "config core inference models plc sensing simulator drivers/s7_200 drivers/stl"


def pytest_collection_modifyitems(items):
    folders = [Path(__file__).parent / name for name in COMPUTING.split()]
    for item in items:
        if item.path.parent in folders and "real_daemon" not in item.name:
            item.add_marker(pytest.mark.computing)
