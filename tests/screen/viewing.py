"""A page's end of the live feed, without a browser."""

import contextlib
import itertools
from concurrent.futures import ThreadPoolExecutor

from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect


def feed_address(address):
    return f"{address.replace('http', 'ws', 1)}api/live"


@contextlib.contextmanager
def joined(address):
    with connect(feed_address(address), proxy=None, open_timeout=60) as feed:
        feed.send("")
        yield feed


def messages(feed):
    """Confirms them as a page does."""
    for count in itertools.count(1):
        yield feed.recv(60)
        if count % 8 == 0:
            feed.send(str(count))


@contextlib.contextmanager
def viewer(address):
    def follow(feed):
        with contextlib.suppress(ConnectionClosed):
            all(messages(feed))

    with ThreadPoolExecutor(1) as pool, joined(address) as feed:
        pool.submit(follow, feed)
        yield
