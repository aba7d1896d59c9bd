import time

import pytest

from tests.records.reports.ledger import Ledger


@pytest.fixture(autouse=True)
def zone():
    """UTC, unless a test calls it with another."""
    with pytest.MonkeyPatch.context() as patch:

        def set_zone(name):
            patch.setenv("TZ", name)
            time.tzset()

        set_zone("UTC0")
        yield set_zone
    time.tzset()


@pytest.fixture
def ledger(tmp_path):
    (tmp_path / "s").mkdir()
    ledger = Ledger(tmp_path / "s")
    yield ledger
    ledger.journal.close()
