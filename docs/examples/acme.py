"""A spectrometer that prints a line of 16 counts on a serial port after each integration."""

import numpy as np

from sorter.devices.device import Device, DeviceError, Options, Shot, library, options_of
from sorter.sensing.references import Response


class AcmeOptions(Options, frozen=True):
    port: str = "/dev/ttyACM0"


class Acme(Device):
    kinds = ("spectrometer",)
    takes = AcmeOptions
    wavelengths_nm = np.linspace(900, 1700, 16)
    response = Response(full_scale=4095)  # raw counts, so the line asks for references

    def __init__(self, spec):
        super().__init__(spec)
        self.settings = {"integration_ns": str(spec.exposure_ns)}
        self.count, self.line = 0, b""
        try:
            self.port = library("serial", "acme").Serial(options_of(spec, AcmeOptions).port)
            self.port.write(f"RUN {spec.exposure_ns} {spec.period_ns}\n".encode())
        except OSError as error:
            raise DeviceError(str(error), "check the option port") from None

    def read(self, timeout_s):
        try:
            self.port.timeout = timeout_s
            self.line += self.port.readline()
        except OSError:
            raise DeviceError("the Acme has gone", "check its cable") from None
        if not self.line.endswith(b"\n"):
            return None
        counts, self.line = self.line.split(), b""
        self.count += 1
        whole = len(counts) == 16  # the first line may have begun before the port was open
        return Shot(self.count, np.array(counts, np.float32)) if whole else None

    def close(self):
        self.port.close()
