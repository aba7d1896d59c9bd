"""A mosquitto on loopback, which can be stopped and frozen."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

from sorter.core.errors import BadInputError
from sorter.simulator.tied import tied

HOST = "127.0.0.1"
START_WITHIN_S = 10.0
SETTINGS = """\
listener {port} {host}
allow_anonymous true
user root
persistence true
persistence_location {folder}/
max_queued_messages 0
"""  # were root to become another user, the broker would no longer end with us


def mosquitto() -> str | None:
    return shutil.which("mosquitto", path=f"{os.environ.get('PATH', '')}:/usr/sbin")


class Mosquitto:
    def __init__(self, folder: Path) -> None:
        with socket.create_server((HOST, 0)) as free:
            self.port: int = free.getsockname()[1]
        self._settings = folder / "mosquitto.conf"
        self._settings.write_text(SETTINGS.format(port=self.port, host=HOST, folder=folder))
        self._process: subprocess.Popen[bytes] | None = None

    def run(self) -> None:
        if self._process:
            self._process.send_signal(signal.SIGCONT)
            return
        command = tied([str(mosquitto()), "-c", str(self._settings)], signal.SIGKILL)
        self._process = subprocess.Popen(command, stderr=subprocess.DEVNULL, process_group=0)
        until_s = time.monotonic() + START_WITHIN_S
        while self._process.poll() is None and time.monotonic() < until_s:
            with contextlib.suppress(OSError), socket.create_connection((HOST, self.port)):
                return
            time.sleep(0.02)
        raise BadInputError(f"mosquitto did not start on port {self.port}")

    def freeze(self) -> None:
        assert self._process
        self._process.send_signal(signal.SIGSTOP)

    def close(self) -> None:
        if process := self._process:
            self._process = None
            process.terminate()
            process.send_signal(signal.SIGCONT)
            process.wait()
