"""What the daemon tells systemd, heard on a socket of the test's own."""

import asyncio
import contextlib
import os
import socket
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from sorter.core.alarms import Alarm
from sorter.core.health import INFERENCE, JOURNAL, Health
from sorter.core.modes import Wish
from sorter.daemon import systemd
from sorter.daemon.hardware import Hardware
from sorter.daemon.setup import load
from sorter.daemon.systemd import LINK_HUNG_AFTER_S, Notifier, Progress
from tests.lines import POINT, edited


class Listening:
    def __init__(self, channel, monkeypatch):
        self._channel, self._now_s = channel, 0.0
        monkeypatch.setattr(systemd, "time", SimpleNamespace(monotonic=lambda: self._now_s))
        self.health, self.progress = Health(["camera"], Wish.START, []), Progress(Notifier())

    def tick(self, attempts=None, after_s=1.0):
        self._now_s += after_s
        self.progress.ticked(self.health, attempts)
        return self.heard()

    def heard(self):
        fields = {}
        with contextlib.suppress(BlockingIOError):
            while message := self._channel.recv(4096).decode():
                fields |= dict(line.split("=", 1) for line in message.split("\n"))
        return fields

    def bring(self, part):
        self.health.situation.linked |= part == "plc"
        self.health.part_changed(0, part, True, "")


@pytest.fixture
def service(monkeypatch):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as channel:
        channel.bind("")
        monkeypatch.setenv("NOTIFY_SOCKET", "@" + channel.getsockname()[1:].decode())
        monkeypatch.setenv("WATCHDOG_USEC", "5000000")
        yield Listening(channel, monkeypatch)


PARTS = "plc", "camera", INFERENCE, JOURNAL


@pytest.mark.parametrize("last", PARTS)
def test_readiness_waits_for_every_part_and_the_wait_is_no_hang(service, last):
    for part in set(PARTS) - {last}:
        service.bring(part)
    assert service.tick()["STATUS"].endswith(f"; waiting for {last.replace('plc', 'the PLC')}")
    for attempt in range(200):
        heard = service.tick(attempt)
        assert (heard["WATCHDOG"], heard["EXTEND_TIMEOUT_USEC"]) == ("1", "5000000")
        assert "READY" not in heard
    service.bring(last)
    assert service.tick().items() >= {"READY": "1", "STATUS": "sorting"}.items()
    assert service.tick() == {"WATCHDOG": "1"}


def test_watchdog_goes_hungry_once_the_link_stops_trying(service):
    service.tick(7)
    assert "WATCHDOG" in service.tick(7, LINK_HUNG_AFTER_S - 1)
    assert service.tick(7, 2) == {"STATUS": "the link has hung"}
    assert service.tick(7) == {}


def test_stop_is_told_and_still_watched(service):
    service.health.situation.shutting_down = True
    service.health.review(0)
    assert service.tick() == {"STATUS": "stopping", "STOPPING": "1", "WATCHDOG": "1"}


def test_name_in_an_alarm_stays_in_the_status(service):
    service.health.set(0, Alarm.DEVICE_DOWN, True, "a\nREADY=1")
    heard = service.tick(after_s=0)
    assert [*heard] == ["STATUS"]
    assert heard["STATUS"].endswith("; device_down a READY=1")


def test_readiness_that_a_busy_systemd_did_not_take_is_told_again(service):
    while service.progress._notifier.send(WATCHDOG=1):
        pass
    for part in PARTS:
        service.bring(part)
    assert "READY" not in service.tick()
    assert "READY" in service.tick()


def test_children_cannot_speak_for_the_daemon(service):
    assert not {"NOTIFY_SOCKET", "WATCHDOG_USEC"} & os.environ.keys()


@pytest.mark.parametrize("link", ["modbus-rtu", "serial-frame"])
def test_link_to_an_absent_plc_keeps_counting_its_attempts(tmp_path, link):
    edits = [("/dev/ttyUSB0", str(tmp_path / "absent")), ("modbus-rtu", link)]
    line = POINT if link == "modbus-rtu" else "mailbox"
    hardware = Hardware(load(edited(tmp_path, line, edits)), None)

    async def three_attempts():
        trying = asyncio.create_task(hardware._link.run(Mock()))
        async with asyncio.timeout(60):
            while hardware.link_attempts < 3 and not trying.done():  # noqa: ASYNC110
                await asyncio.sleep(0.01)
        assert trying.cancel()

    asyncio.run(three_attempts())
