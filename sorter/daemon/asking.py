"""Blocking clients of the control socket, for one request each."""

import json
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sorter.core.errors import BadInputError, NotRunningError, UnansweredError
from sorter.daemon.places import SOCKET_NAME


@contextmanager
def _sent(path: Path, timeout_s: float, request: dict[str, Any]) -> Iterator[socket.socket]:
    with socket.socket(socket.AF_UNIX) as client:
        client.settimeout(timeout_s)
        client.connect(str(path))
        client.sendall(json.dumps(request).encode() + b"\n")
        yield client


def ask(path: Path, command: str, timeout_s: float = 5.0, **given: Any) -> dict[str, Any]:
    asked = {"command": command, **given}
    with _sent(path, timeout_s, asked) as client, client.makefile("rb") as replies:
        line = replies.readline()
    if not line.endswith(b"\n"):
        raise ConnectionResetError("the daemon closed its control socket")
    return dict(json.loads(line))


def request(state: Path, command: str, timeout_s: float = 10.0, **given: Any) -> dict[str, Any]:
    """The same by state folder, with each failure worded for a user."""
    try:
        answer = ask(state / SOCKET_NAME, command, timeout_s, **given)
    except (FileNotFoundError, ConnectionRefusedError):
        raise NotRunningError(f"{state}: no daemon is running there") from None
    except (TimeoutError, BlockingIOError):
        raise UnansweredError(
            f"{state}: no answer in {timeout_s:g} s; it may yet be done"
        ) from None
    except ConnectionError:
        raise UnansweredError(f"{state}: the daemon ended before it answered") from None
    if "error" in answer:
        raise BadInputError(*answer["error"].splitlines())
    return answer


def borrow(path: Path, device: str, timeout_s: float = 5.0) -> int:
    """A descriptor for reading that device's slots, which the caller closes."""
    with _sent(path, timeout_s, {"command": "slots", "device": device}) as client:
        _, descriptors, _, _ = socket.recv_fds(client, 1024, 1)
    if not descriptors:
        raise ConnectionResetError(f"the daemon gave no slots of {device!r}")
    return descriptors[0]
