import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from tests.mosquitto import Listener, Mosquitto
from tests.mqtt.stand_in import ROOT
from tests.records.reports.ledger import Ledger


@pytest.fixture
def folder():
    """Short enough for a control socket."""
    with tempfile.TemporaryDirectory(prefix="mqtt-") as name:
        yield Path(name)


@pytest.fixture
def ledger(folder):
    with closing((ledger := Ledger(folder)).journal):
        yield ledger


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path) as broker:
        yield broker.start()


@pytest.fixture
def plant(broker):
    with Listener(broker, ROOT) as listener:
        yield listener
