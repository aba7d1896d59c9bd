"""Keeps one worker process running, without ever waiting for it."""

import asyncio
import os
import socket
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from sorter.core.health import UNKILLABLE
from sorter.core.messages import MAX_MESSAGE_BYTES, PIECE, Alive, Failed, Ready

START_WITHIN_S = 60.0
HUNG_AFTER_S, WATCH_EVERY_S = 2.0, 0.25
RESTART_AFTER_S = (0.1, 0.5, 1.0)
MAX_UNSENT = 10_000
MAX_UNDEAD = 3  # killed, but stuck in the kernel with all their memory, as by a dead USB port
WORKER_ENVIRONMENT = {
    # Pools of spinning threads would take the cores that inference needs.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}
# A worker wakes with cold caches for each item; huge pages spare it most page-table walks.
# They cost it some megabytes, so they are for those that an item waits for.
HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}

_encode = msgspec.msgpack.Encoder().encode


class Worker:
    def __init__(
        self,
        module: str,
        setup: object,
        says: Any,
        descriptors: Sequence[int],
        hung_after_s: float,
        start_within_s: float,
        received: Callable[[Any], None],
        died: Callable[[str], None],
        awaited: bool = False,
    ) -> None:
        """`says` is the type of its messages, besides those that every worker sends.

        It is `awaited` if items wait for its answers.
        """
        self.pid: int | None = None
        self._decode = msgspec.msgpack.Decoder(Alive | Ready | Failed | says).decode
        self._module, self._setup, self._descriptors = module, setup, descriptors
        self._hung_after_s, self._received, self._died = hung_after_s, received, died
        self._start_within_s = start_within_s
        self._environment = WORKER_ENVIRONMENT | (HUGE_PAGES if awaited else {})
        self._socket: socket.socket | None = None
        self._unsent: deque[bytes] = deque()
        self._buffer = bytearray(MAX_MESSAGE_BYTES)
        self._silent_s = 0.0
        self._ready = False
        self._why = ""
        self._ended = asyncio.Event()
        self._killed: list[subprocess.Popen[bytes]] = []

    def send(self, message: object) -> None:
        """A worker that is down or far behind misses it; the core's deadlines cover that."""
        if self._socket is None or len(self._unsent) >= MAX_UNSENT:
            return
        idle, encoded = not self._unsent, _encode(message)
        if len(encoded) <= MAX_MESSAGE_BYTES:
            self._unsent.append(encoded)
        else:
            step = MAX_MESSAGE_BYTES // 2
            self._unsent += [PIECE + encoded[at : at + step] for at in range(0, len(encoded), step)]
            self._unsent.append(PIECE)
        if idle and not self._flush():
            asyncio.get_running_loop().add_writer(self._socket, self._drain)

    async def run(self) -> None:
        failures = 0
        while True:
            try:
                await self._run_once()
            except OSError as error:
                self._ready, self._why = False, f"its process cannot be started: {error}"
            self._died(self._why)
            failures = 0 if self._ready else min(failures + 1, len(RESTART_AFTER_S) - 1)
            await asyncio.sleep(RESTART_AFTER_S[failures])
            if self._undead() >= MAX_UNDEAD:
                self._died(UNKILLABLE)
            while self._undead() >= MAX_UNDEAD:  # noqa: ASYNC110
                await asyncio.sleep(RESTART_AFTER_S[0])

    def _undead(self) -> int:
        self._killed = [each for each in self._killed if each.returncode is None]
        return len(self._killed)

    async def _run_once(self) -> None:
        loop = asyncio.get_running_loop()
        ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._ready, self._why, self._silent_s = False, "", 0.0
        self._ended.clear()
        with ours:
            with theirs:
                process = self._spawn(theirs)
            ours.setblocking(False)
            self._socket, self.pid = ours, process.pid
            loop.add_reader(ours, self._read)
            self.send(self._setup)
            self._next_look = loop.call_later(WATCH_EVERY_S, self._watch)
            try:
                await self._ended.wait()
                self._why = self._why or "its process ended"
            finally:
                self._next_look.cancel()
                loop.remove_reader(ours)
                loop.remove_writer(ours)
                self._socket = self.pid = None
                self._unsent.clear()
                process.kill()
                self._killed.append(process)
                # It may take long to die, and must hold up neither the next nor the loop's pool.
                threading.Thread(target=process.wait).start()

    def _spawn(self, channel: socket.socket) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", self._module],
            stdin=channel.fileno(),
            stdout=2,  # a library may print, and ours may hold a report
            pass_fds=self._descriptors,
            env=os.environ | self._environment,
            process_group=0,  # Ctrl-C is for the control process, which still needs its workers
        )

    def _watch(self) -> None:
        # Counted in steps, so that a pause of this process is not blamed on the worker.
        self._silent_s += WATCH_EVERY_S
        if self._silent_s > (self._hung_after_s if self._ready else self._start_within_s):
            self._why = f"no sign of life for {self._silent_s:g} s"
            self._ended.set()
        else:
            self._next_look = asyncio.get_running_loop().call_later(WATCH_EVERY_S, self._watch)

    def _read(self) -> None:
        assert self._socket
        try:
            size = self._socket.recv_into(self._buffer)
        except BlockingIOError:
            return
        except ConnectionError:
            return  # unread messages were discarded; the worker's own are still to be read
        if not size:
            asyncio.get_running_loop().remove_reader(self._socket)
            self._ended.set()
            return
        message = self._decode(memoryview(self._buffer)[:size])
        self._silent_s = 0.0
        if isinstance(message, Failed):
            self._why = message.why
        elif not isinstance(message, Alive):
            self._ready |= isinstance(message, Ready)
            self._received(message)

    def _flush(self) -> bool:
        assert self._socket
        try:
            while self._unsent:
                self._socket.send(self._unsent[0])
                self._unsent.popleft()
        except BlockingIOError:
            return False
        except ConnectionError:
            self._unsent.clear()
        return True

    def _drain(self) -> None:
        if self._socket and self._flush():
            asyncio.get_running_loop().remove_writer(self._socket)
