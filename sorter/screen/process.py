"""The screen of a simulated line: on loopback, telling its parent its address and its viewers."""

import os
import sys
import threading
import time
from pathlib import Path

from sorter.config.presets import locate
from sorter.config.station_reader import read_station
from sorter.core.errors import BadInputError
from sorter.screen.place import Place
from sorter.screen.serving import serve

HOST = "127.0.0.1"
COUNT_EVERY_S = 0.2


def main(config: str, state: str, port: str) -> None:
    path = locate(config)
    place = Place(path, read_station(path), Path(state))
    threading.Thread(target=_count, args=[place], daemon=True).start()
    try:
        serve(place, HOST, int(port), lambda address: _say("address", address))
    except BadInputError:  # the port is taken; any other mistake will show again
        serve(place, HOST, 0, lambda address: _say("address", address))


def _count(place: Place) -> None:
    told = 0
    while True:
        time.sleep(COUNT_EVERY_S)
        if (viewers := len(place.hub.viewers)) != told:
            _say("viewers", told := viewers)


def _say(what: str, value: object) -> None:
    os.write(1, f"{what} {value}\n".encode())


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except BadInputError as error:
        sys.exit("\n".join(f"error: {mistake}" for mistake in error.mistakes))
