"""A PLC behind a real port, and a station file that leads to it."""

import contextlib
import threading
import time
from pathlib import Path

import tomlkit

from sorter.core.units import MS
from sorter.plc.machine import Plc
from sorter_drivers.modbus_slave import RtuSlave, TcpSlave


class FarEnd:
    def __init__(self, uart=(115200, "none"), address=1, tcp=False, late_ms=lambda request: 0):
        self.plc, self.fault, self.served = Plc(lambda *_: None), None, []
        self._late_ms, ends = late_ms, (address, self._answer, lambda _: self.fault)
        self.slave = TcpSlave(*ends) if tcp else RtuSlave(*ends, uart)

    def words(self, request):
        self.plc.step(time.monotonic_ns() // MS, 0)
        return self.plc.serve(*request[:3])

    def _answer(self, received_ns, request):
        self.served.append(request)
        return self.words(request), received_ns + int(self._late_ms(request) * MS)

    @contextlib.contextmanager
    def named_in(self, config):
        """Only the place is written: the file's baud rate, parity and address stay."""
        change(config, plc={k: v for k, v in self.slave.settings.items() if k != "parity"})
        with serving(self.slave):
            yield self
        assert all(request.values is None for request in self.served)


@contextlib.contextmanager
def serving(slave):
    stop = threading.Event()
    thread = threading.Thread(target=slave.serve, args=(stop,))
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
        slave.close()


def change(config, **tables):
    """Sets keys in tables of a TOML file; in an array of tables, in its first."""
    document = tomlkit.parse(Path(config).read_text())
    for name, keys in tables.items():
        table = document.setdefault(name, {})
        (table[0] if isinstance(table, list) else table).update(keys)
    Path(config).write_text(tomlkit.dumps(document))
