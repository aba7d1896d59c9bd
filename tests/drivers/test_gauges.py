"""The sources of process inputs, against a simulated Modbus slave and real files."""

import contextlib
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from sorter.config.process import ProcessInput
from sorter.core.errors import BadInputError
from sorter.core.units import MS
from sorter.plc.requests import Area
from sorter_drivers import csv_gauge
from sorter_drivers.modbus_slave import RtuSlave, TcpSlave

HOLDING = {0: 0xFF38, 1: 0x0001, 2: 0x4236, 3: 0x0000, 4: 0x4236}


@contextlib.contextmanager
def meter(answer, kind=TcpSlave):
    """Gives the options that lead to it."""
    slave, stop = kind(1, answer, lambda now: None), threading.Event()
    with contextlib.closing(slave), ThreadPoolExecutor(1) as pool:
        pool.submit(slave.serve, stop)
        try:
            yield slave.settings
        finally:
            stop.set()


def registers(now, request):
    table = HOLDING if request.area is Area.HOLDING_REGISTERS else {0: 7}
    words = [table.get(request.address + n) for n in range(request.size)]
    return None if None in words else words, now


def gauge(driver, folder=None, **options):
    return ProcessInput(name="c", driver=driver, options=options).gauge(folder)


@pytest.mark.parametrize("kind", [TcpSlave, RtuSlave])
def test_each_type_table_and_word_order_is_decoded(kind):
    cases = [
        ({"register": 0}, 65336),
        ({"register": 0, "type": "int16"}, -200),
        ({"register": 0, "table": "input"}, 7),
        ({"register": 0, "type": "int32"}, -200 * 65536 + 1),
        ({"register": 0, "type": "uint32", "word_order": "little"}, 0x0001FF38),
        ({"register": 2, "type": "float32"}, 45.5),
        ({"register": 3, "type": "float32", "word_order": "little"}, 45.5),
    ]
    with meter(registers, kind) as link, ThreadPoolExecutor(len(cases)) as pool:
        gauges = [gauge("modbus", **link, **own, timeout_ms=2000) for own, _ in cases]
        assert [*pool.map(lambda each: each.read().value, gauges)] == [v for _, v in cases]
        with pytest.raises(OSError, match="the instrument refused to read 1 holding registers"):
            gauge("modbus", **link, register=9, timeout_ms=2000).read()


def test_late_reply_is_not_taken_for_the_next_register():
    def answer(now, request):
        return [request.address], now + (650 if request.address == 1 else 100) * MS

    with meter(answer, RtuSlave) as link:
        with contextlib.suppress(OSError):
            gauge("modbus", **link, register=1, timeout_ms=550).read()
        assert gauge("modbus", **link, register=2, timeout_ms=2000).read().value == 2


def test_missing_adapter_is_named(tmp_path):
    with pytest.raises(OSError, match="tty is gone or does not open"):
        gauge("modbus", port=str(tmp_path / "tty"), register=0).read()


def column(tmp_path, content, name="Solids"):
    (tmp_path / "log.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    return gauge("csv", tmp_path, path="log.csv", column=name)


@pytest.mark.parametrize(
    "text",
    [
        "time,solids\n1,40\n2,45.5\n",
        "time,solids\n1,45.5\n2,4",
        "Solids log\r\n\r\ntime;SOLIDS;pH\r\n;g/L;\r\n1;45,5;7,1\r\n\r\n",
        "solids\r40\r45.5\r",
        'time\tsolids\n1\tERR\t\tx\ntime\tsolids\n"2"\t45.5\n',
    ],
)
def test_last_whole_row_is_the_value(tmp_path, text):
    assert column(tmp_path, text).read().value == 45.5


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "gb18030"])
def test_only_the_ends_of_a_long_file_are_read(tmp_path, encoding):
    rows = "".join(f"{n},上午,{n % 50}\r\n" for n in range(4000))
    top, bottom = f"序号,时间,浓度\r\n{rows}", f"{rows}1,下午,45.5\r\n2,下"
    content = (top + "\0" * 1000 + bottom).encode(encoding)  # the reader refuses any NUL it sees
    assert column(tmp_path, content, "浓度").read().value == 45.5


def test_unchanged_file_is_not_read_again_and_ages(tmp_path, monkeypatch):
    log = column(tmp_path, "solids\n40\n")
    os.utime(tmp_path / "log.csv", (0, time.time() - 100))
    assert log.read().age_s >= 100
    with monkeypatch.context() as patched:
        patched.delattr(csv_gauge, "last_value")
        assert log.read().value == 40
    with (tmp_path / "log.csv").open("a") as file:
        file.write("41\n")
    value, age_s = log.read()
    assert (value, age_s < 100) == (41, True)
    os.utime(tmp_path / "log.csv", (0, time.time() + 3600))
    with pytest.raises(BadInputError, match="dated in the future"):
        log.read()


@pytest.mark.parametrize(
    ("text", "kind", "words"),
    [
        ("", OSError, "no whole row"),
        ("time,solids\n1,40\n,\n", BadInputError, "the last row is empty"),
        ("solids\n40\n\n\n", BadInputError, "the last row is empty"),
        ("time,solids\n1,40\ntime,solids\n", OSError, "no whole row below its header"),
        ("time,solids\n1,40\n2,ERR\n", BadInputError, "the last row, column solids = 'ERR'"),
        ("time,solids\n1,40\n2,\n", BadInputError, "must be a number"),
        ("time,solids\n1,40\n2,45,5\n", BadInputError, "the header has 2"),
        ("time,ash\n1,40\n", BadInputError, "a header with a column 'Solids'"),
        ("solids,solids\n1,40\n", BadInputError, "2 columns are named"),
        ("time,solids\n1,40\nsolids,time\n41,2\n", BadInputError, "its header changes"),
        ('a,solids,b\n"two\nlines",40,7\n', BadInputError, "quote"),
        ("solids\n" + "4" * 50_000 + "\n", BadInputError, "a line is limited"),
    ],
    ids=range(12),
)
def test_table_that_gives_no_sure_value_says_why(tmp_path, text, kind, words):
    with pytest.raises(kind, match=words):
        column(tmp_path, text).read()
