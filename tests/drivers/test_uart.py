import os
import tty

import pytest

from sorter.config.station import Plc
from sorter_drivers.modbus_frames import crc_holds
from sorter_drivers.serial_line import open_serial
from sorter_drivers.uart import Uart, admit_parity

REQUEST = bytes.fromhex("01030000000ac5cd")
SETTINGS = [Uart(b, p) for b in (9600, 19200, 115200) for p in ("none", "even", "odd")]


def test_far_end_of_a_pty_sees_each_baud_rate_and_parity():
    near, far = os.openpty()
    tty.setraw(far)
    for uart in SETTINGS * 2:
        admit_parity(far)
        with open_serial(Plc(link="", commit_mm=1.0, port=os.ttyname(far), **uart._asdict())):
            assert Uart.of(far) == uart
    os.close(near)
    os.close(far)


@pytest.mark.parametrize("sender", SETTINGS, ids=str)
def test_only_equal_settings_carry_a_request(sender):
    assert crc_holds(REQUEST)
    for listener in SETTINGS:
        heard = listener.hears(REQUEST, sender)
        assert heard
        assert (heard == REQUEST) == (listener == sender)
