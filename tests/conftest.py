from pathlib import Path

import pytest

# These run in virtual time or only compute, so they can share the cores.
COMPUTING = """
    config core inference models plc sensing simulator drivers/s7_200 drivers/stl
    cli/test_commission.py cli/test_inspection.py cli/test_models.py commissioning/test_geometry.py
    drivers/test_mailbox_rungs.py drivers/test_modbus_picker.py drivers/test_modbus_virtual.py
"""


def pytest_collection_modifyitems(items):
    places = {Path(__file__).parent / name for name in COMPUTING.split()}
    for item in items:
        if places & {item.path, item.path.parent} and "real_daemon" not in item.name:
            item.add_marker(pytest.mark.computing)
