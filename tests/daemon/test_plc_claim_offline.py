"""Nothing here opens a port or a connection."""

import os
import time

import pytest

from sorter.commissioning.doctor import examine
from sorter.commissioning.site import Site
from sorter.config.station_reader import read_station
from sorter.core.errors import BadInputError
from sorter.daemon.plc_claim import claiming, require_unclaimed
from tests.lines import EXAMPLES, POINT, edited, sorter

HOLDER = f"another sorter is running that PLC: process {os.getpid()} of user "


def station(**plc):
    line = read_station(EXAMPLES / f"{POINT}.toml")
    return line.model_copy(update={"plc": line.plc.model_copy(update=plc)})


def serial(port):
    return station(port=str(port))


def tcp(host, unit=1):
    return station(link="modbus-tcp", host=host, tcp_port=1, address=unit)


def free(line):
    try:
        require_unclaimed(line)
    except BadInputError:
        return False
    return True


def test_line_in_use_is_refused_to_a_daemon_and_to_commissioning_with_any_state(tmp_path):
    config = edited(tmp_path, station=[("/dev/ttyUSB0", str(tmp_path / "port"))])
    site = Site(config, tmp_path / "state")
    with claiming(site.station):
        with pytest.raises(BadInputError, match=HOLDER):
            site.claim()
        second = sorter("run", config, "--state", site.state)
        findings = list(examine(site))
    assert (second.returncode, HOLDER in second.stderr) == (3, True)
    assert not site.state.exists()
    assert [each.state for each in findings if HOLDER in each.text] == ["failed"]
    assert not {each.subject for each in findings} & {"link", "nir"}
    site.claim()


def test_claim_follows_an_adapter_whatever_it_is_called(tmp_path):
    (name := tmp_path / "by-id").symlink_to("usb0")
    with claiming(serial(name)):
        with pytest.raises(BadInputError, match=HOLDER), claiming(serial(tmp_path / "usb0")):
            pass
        name.unlink()
        name.symlink_to("usb1")
        until = time.monotonic() + 60
        while free(serial(tmp_path / "usb1")):
            assert time.monotonic() < until
            time.sleep(0.05)
        assert free(serial(tmp_path / "usb0"))
        assert not free(serial(name))
    assert free(serial(name))


def test_units_behind_one_gateway_are_different_plcs():
    with claiming(tcp("localhost")), claiming(tcp("localhost", unit=2)):
        assert not free(tcp("127.0.0.1"))
        assert free(tcp("127.0.0.1", unit=3))
