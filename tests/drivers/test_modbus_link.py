import asyncio
import socket
import threading
import time

import pytest

from sorter.config import plugins
from sorter.core.events import LinkChanged, PlcPolled
from sorter.plc.machine import Plc
from sorter_drivers.modbus_link import ModbusLink
from tests.lines import preset


async def wait_for(events, wanted):
    async with asyncio.timeout(20):
        while not wanted(event := await events.get()):
            pass
    return event


def converse(plc, line, script):
    async def both():
        events = asyncio.Queue()
        link = asyncio.create_task(ModbusLink(plc, line).run(events.put_nowait))
        try:
            await script(events)
        finally:
            link.cancel()
            await asyncio.gather(link, return_exceptions=True)

    asyncio.run(both())


@pytest.mark.parametrize("name", ["coal", "ten-lane"])
def test_link_reports_a_silent_plc_and_comes_back(name):
    setup, plc = preset(name), Plc(lambda *_: None)
    silent, stop = threading.Event(), threading.Event()

    def answer(received_ns, address, count, values):
        if silent.is_set():
            return None
        plc.step(time.monotonic_ns() // 10**6, 4000)
        if values is None:
            return plc.read(address, count), received_ns
        return [] if plc.write(address, values) else None, received_ns

    async def script(events):
        polled = await wait_for(events, lambda event: isinstance(event, PlcPolled))
        assert polled.belt_mm == 4000 / setup.line.ticks_per_mm
        for change, up in ((silent.set, False), (silent.clear, True)):
            change()
            assert (await wait_for(events, lambda e: isinstance(e, LinkChanged))).up is up

    slave = plugins.load("emulations", setup.station.plc.link)(1, answer)
    thread = threading.Thread(target=slave.serve, args=(stop,))
    thread.start()
    try:
        converse(setup.station.plc.model_copy(update=slave.settings), setup.line, script)
    finally:
        stop.set()
        thread.join()
        slave.close()


def test_missing_port_is_named(tmp_path):
    async def script(events):
        event = await wait_for(events, lambda event: isinstance(event, LinkChanged))
        assert "No such file" in event.detail
        assert "no-adapter" in event.detail

    plc = preset("coal").station.plc.model_copy(update={"port": str(tmp_path / "no-adapter")})
    converse(plc, preset("coal").line, script)


@pytest.mark.parametrize("garbage", [b"\x01\x63\x00\x00", b"\x01\x03\x12\x00\x01"])
def test_reply_that_cannot_be_decoded_is_only_a_failed_exchange(garbage):
    async def script(events):
        escaped = []
        asyncio.get_running_loop().set_exception_handler(lambda _, what: escaped.append(what))

        async def babble(reader, writer):
            while request := await reader.read(300):
                writer.write(request[:4] + len(garbage).to_bytes(2) + garbage)
            writer.close()

        async with await asyncio.start_server(babble, sock=listener):
            assert not (await wait_for(events, lambda event: isinstance(event, LinkChanged))).up
            assert not escaped

    listener, setup = socket.create_server(("127.0.0.1", 0)), preset("ten-lane")
    settings = {"host": "127.0.0.1", "tcp_port": listener.getsockname()[1]}
    converse(setup.station.plc.model_copy(update=settings), setup.line, script)
