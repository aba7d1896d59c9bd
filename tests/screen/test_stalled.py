"""A viewer that stalls is cut off, and costs the others nothing."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest
from websockets.client import ClientProtocol
from websockets.exceptions import ConnectionClosed
from websockets.uri import parse_uri

from sorter.screen.api.live import BEHIND
from sorter.screen.hub import MAX_UNREAD
from tests.screen.rig import PATIENCE_S
from tests.screen.viewing import feed_address, joined, messages


def greeted(channel, address):
    """With no thread behind it that would go on reading."""
    protocol = ClientProtocol(parse_uri(feed_address(address)))
    protocol.send_request(protocol.connect())
    channel.sendall(b"".join(protocol.data_to_send()))
    while not protocol.events_received():
        protocol.receive_data(channel.recv(1))
    protocol.send_text(b"")
    channel.sendall(b"".join(protocol.data_to_send()))
    return protocol


def count_until_cut_off(feed):
    with pytest.raises(ConnectionClosed) as closed:
        for count in range(2 * MAX_UNREAD):  # noqa: B007
            feed.recv(PATIENCE_S)
    return count, closed.value.rcvd.code


def test_viewers_that_do_not_read_or_do_not_confirm_are_cut_off_while_another_goes_on(line):
    where = urlsplit(line.address)
    with (
        socket.create_connection((where.hostname, where.port), PATIENCE_S) as deaf,
        ThreadPoolExecutor(1) as pool,
    ):
        protocol = greeted(deaf, line.address)
        with joined(line.address) as mute, joined(line.address) as sound:
            cut_off, heard = pool.submit(count_until_cut_off, mute), messages(sound)
            while not cut_off.done():
                next(heard)
            after = [json.loads(next(heard)) for _ in range(MAX_UNREAD // 2)]
        count, code = cut_off.result()
        assert (count <= MAX_UNREAD, code) == (True, BEHIND)
        assert any(message.get("born") for message in after)
        while not protocol.close_rcvd:
            protocol.receive_data(deaf.recv(1 << 16))
            assert len(protocol.events) <= MAX_UNREAD + 2
        assert protocol.close_rcvd.code == BEHIND
