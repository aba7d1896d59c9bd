import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# These run in virtual time or only compute, so they can use whatever the others leave of the cores.
COMPUTING = """
    config core records inference models plc sensing simulator drivers/s7_200 drivers/stl
    cli/test_line.py test_docs.py daemon/test_products.py daemon/test_recording.py
    cli/test_commission.py cli/test_inspection.py cli/test_models.py
    cli/test_prediction.py commissioning/test_geometry.py
    drivers/test_mailbox_rungs.py drivers/test_modbus_picker.py drivers/test_modbus_virtual.py
"""
# These run in real time, but wait for what they need, and ask for no item to be sorted in time.
PATIENT = "screen", "mqtt", "deploy"
# These ask for a share of readings in time, or for intervals exact to the millisecond.
ALONE = """
    test_demo_sorts_in_real_time test_benchmark_gives_each_item_its_own_spectrum
    test_a_longer_period_takes_every_third_spectrum test_a_spectrum_that_was_held_is_not_passed_on
    test_a_rate_that_it_cannot_follow_is_a_doubt_and_then_an_error
"""

# A computing test can be kept from a core for seconds.
settings.register_profile("patient", deadline=None, suppress_health_check=[HealthCheck.too_slow])
settings.load_profile("patient")


def pytest_configure(config):
    # A background job ignores Ctrl-C, and so would the commands that tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    config.addinivalue_line("markers", "alone: runs with nothing else on the machine")
    config.addinivalue_line("markers", "patient: runs in real time, but can give way to others")


def pytest_collection_modifyitems(items):
    places = {Path(__file__).parent / name for name in COMPUTING.split()}
    for item in items:
        offline = item.path.stem.endswith("_offline")
        if item.originalname in ALONE.split():
            item.add_marker(pytest.mark.alone)
        elif (
            offline or places & {item.path, *item.path.parents}
        ) and "real_daemon" not in item.name:
            item.add_marker(pytest.mark.computing)
        elif item.path.parent.name in PATIENT:
            item.add_marker(pytest.mark.patient)
    # Playwright keeps an event loop running in this thread, until the last test of its folder.
    items.sort(
        key=lambda item: item.path.parent.name == "screen" and "_offline" not in item.path.stem
    )
