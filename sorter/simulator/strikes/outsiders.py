"""Faults of the broker, the screen and its viewers, none of which may cost an item."""

import contextlib
import json
import os
import signal
from collections.abc import Iterator
from functools import partial

from websockets.exceptions import ConnectionClosed
from websockets.sync.client import ClientConnection, connect

from sorter.core.alarms import Alarm
from sorter.simulator.screen_process import ScreenProcess, screen_process
from sorter.simulator.strikes.processes import MQTT, working
from sorter.simulator.strikes.scene import Act, Scene, Steps, Strike, pause, until

SCREEN_FROZEN_S = 4.0


def _broker(frozen: bool, scene: Scene, strike: Strike) -> Steps:
    assert scene.broker
    yield from until(lambda: working(scene.status, MQTT))
    with strike.lasting():
        (scene.broker.freeze if frozen else scene.broker.close)()
        yield from until(lambda: Alarm.BROKER_DOWN in scene.standing())
        scene.broker.run()


@contextlib.contextmanager
def _viewer(screen: ScreenProcess) -> Iterator[ClientConnection]:
    address = f"{screen.address.replace('http', 'ws', 1)}api/live"
    with connect(address, proxy=None, close_timeout=0) as feed:
        feed.send("")
        yield feed


def _sees_the_line(feed: ClientConnection) -> bool:
    """It reads all that has come, but confirms none of it."""
    with contextlib.suppress(TimeoutError, ConnectionClosed):
        while not json.loads(feed.recv(0))["live"]:
            pass
        return True
    return False


def _viewers(screen: ScreenProcess) -> int:
    screen.look()
    return screen.viewers


def _watched(screen: ScreenProcess) -> Steps:
    """Until a new viewer is shown the line."""
    yield from until(lambda: _viewers(screen) == 0 and screen.address)
    with _viewer(screen) as feed:
        yield from until(lambda: _sees_the_line(feed))


def _screen_killed(scene: Scene, strike: Strike) -> Steps:
    with screen_process(scene.folder, scene.state) as screen:
        yield from _watched(screen)
        strike.land()
        os.kill(screen.pid, signal.SIGKILL)
    with screen_process(scene.folder, scene.state) as screen:
        yield from _watched(screen)


def _screen_frozen(scene: Scene, strike: Strike) -> Steps:
    with screen_process(scene.folder, scene.state) as screen:
        yield from _watched(screen)
        with strike.lasting(), contextlib.ExitStack() as stack:
            os.kill(screen.pid, signal.SIGSTOP)
            stack.callback(os.kill, screen.pid, signal.SIGCONT)
            yield from pause(SCREEN_FROZEN_S)
        yield from _watched(screen)


def _viewer_stalled(scene: Scene, strike: Strike) -> Steps:
    with screen_process(scene.folder, scene.state) as screen:
        yield from until(lambda: _viewers(screen) == 0 and screen.address)
        with _viewer(screen) as feed:
            yield from until(lambda: _viewers(screen) and _sees_the_line(feed))
            with strike.lasting():
                yield from until(lambda: not _viewers(screen))
        yield from _watched(screen)


ACTS: dict[str, Act] = {
    "broker-gone": partial(_broker, False),
    "broker-frozen": partial(_broker, True),
    "screen-killed": _screen_killed,
    "screen-frozen": _screen_frozen,
    "viewer-stalled": _viewer_stalled,
}
