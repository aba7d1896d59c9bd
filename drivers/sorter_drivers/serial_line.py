"""Opens a serial port as the station file says. Whatever goes wrong is an OSError."""

import contextlib
import errno
import termios

import serial

from sorter.commissioning.probe import UnfitPortError
from sorter.config.station import Plc


def open_serial(plc: Plc) -> serial.Serial:
    with contextlib.ExitStack() as unless_set:
        try:
            device = serial.Serial(
                plc.port, plc.baud, parity=plc.parity[0].upper(), timeout=0, exclusive=True
            )
            unless_set.callback(device.close)
            if plc.parity != "none":  # pyserial sends the bit, but does not check it
                flags, *rest = termios.tcgetattr(device)
                termios.tcsetattr(device, termios.TCSANOW, [flags | termios.INPCK, *rest])
        except (termios.error, ValueError) as error:
            why = f"it does not take {plc.baud} baud with parity {plc.parity}"
            raise UnfitPortError(why) from error
        except serial.SerialException as error:
            if error.errno == errno.EWOULDBLOCK:
                raise OSError("another program has it open") from error
            if error.errno is None:  # it opened, but has no settings
                raise OSError("it is not a serial port") from error
            raise
        unless_set.pop_all()
    with contextlib.suppress(ValueError):  # only USB adapters have this setting
        device.set_low_latency_mode(True)
    return device
