"""One real line and its screen, under a memory cap, sent what is past each limit."""

import json
import resource
import socket
import time
from contextlib import ExitStack

import psutil
import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from sorter.daemon.asking import ask
from sorter.daemon.control_socket import MAX_CLIENTS, MAX_REQUEST_BYTES, PAUSE_S
from sorter.daemon.places import SOCKET_NAME
from sorter.screen.guard import MAX_BODY_BYTES
from sorter.screen.serving import MAX_MESSAGE_BYTES
from tests.limits import models
from tests.limits.capped import cap_memory
from tests.limits.models import PAST_THE_LIMIT_MIB
from tests.screen.rig import running, wait

pytestmark = pytest.mark.patient
MIB = b"a" * 2**20


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    """Fails at the end if an item was missorted, or has no record."""
    folder = tmp_path_factory.mktemp("l")
    models.write(folder / "model.onnx")
    (folder / "spectra.csv").write_text("id,400,500,600,700,1000\na,0.5,0.5,0.5,0.5,0.5\n")
    data = [folder / "spectra.csv"]
    with running(str(models.line(folder)), folder / "s", data=data, rate=3) as rig:
        rig.socket = rig.state / SOCKET_NAME
        rig.control = control = psutil.Process(rig.status()["processes"]["inference"]).parent()
        cap_memory(rig.screen_pid, 1024)  # each thread reserves some 70 MiB
        yield rig
        assert control.is_running()


@pytest.fixture
def control(rig):
    """Its cap is for one test, as the processes that it starts would inherit it."""
    usual = resource.prlimit(rig.control.pid, resource.RLIMIT_AS)
    most = rig.control.memory_info().vms + (256 << 20)
    resource.prlimit(rig.control.pid, resource.RLIMIT_AS, (most, usual[1]))
    with ExitStack() as clients:

        def client():
            made = clients.enter_context(socket.socket(socket.AF_UNIX))
            made.settimeout(30)
            made.connect(str(rig.socket))
            return made, clients.enter_context(made.makefile("rb"))

        yield client
    resource.prlimit(rig.control.pid, resource.RLIMIT_AS, usual)


def assert_cut_off(client):
    """It would take more than the cap, if it were read."""
    with pytest.raises(ConnectionError):
        for _ in range(2048):
            client.sendall(MIB)


def test_control_socket_refuses_a_request_too_long_or_too_deep(control):
    client, replies = control()
    client.sendall(b'{"command": "status"}'.ljust(MAX_REQUEST_BYTES) + b"\n")
    assert "mode" in json.loads(replies.readline())
    client.sendall(b'{"device": ' + b"[" * 60_000 + b"\n")
    assert "recursion" in json.loads(replies.readline())["error"]
    assert_cut_off(client)
    assert json.loads(replies.readline()) == {"error": "a request is limited to 65536 bytes"}


def test_control_socket_paces_its_clients_and_counts_them(control):
    (client, replies), began = control(), time.monotonic()
    client.sendall(b"{}\n" * 31)
    assert all(replies.readline() for _ in range(31))
    assert time.monotonic() - began >= 30 * PAUSE_S
    *_, (_, replies) = (control() for _ in range(MAX_CLIENTS))
    assert json.loads(replies.readline()) == {"error": "more than 32 clients"}


def screen_client(rig):
    return socket.create_connection((rig.http.base_url.host, rig.http.base_url.port), 30)


def test_screen_refuses_a_request_too_long_or_too_deep(rig):
    typed = {"content-type": "application/json"}
    answer = rig.http.post("/api/session", content=b" " * (MAX_BODY_BYTES + 1), headers=typed)
    assert answer.status_code == 413 and "limited to 65536 bytes" in answer.text
    assert rig.http.post("/api/session", content=iter([b"{}"]), headers=typed).status_code == 411
    assert rig.http.post("/api/session", content=b"[" * 60_000, headers=typed).status_code == 400
    with screen_client(rig) as client:
        client.sendall(b"GET / HTTP/1.1\r\nhost: localhost\r\nendless: ")
        assert_cut_off(client)
    with screen_client(rig) as client:
        client.sendall(b"POST /api/session HTTP/1.1\r\nhost: localhost\r\n")
        client.sendall(b"content-length: 100000000000\r\n\r\n")
        assert client.recv(12) == b"HTTP/1.1 413"
        assert_cut_off(client)
    assert rig.http.get("/api/status").status_code == 200


def test_live_feed_refuses_a_long_message_even_in_parts(rig):
    for message in "a" * (MAX_MESSAGE_BYTES + 1), iter(["a" * MAX_MESSAGE_BYTES] * 2):
        with connect(rig.address.replace("http", "ws") + "api/live", proxy=None) as live:
            assert "sec-websocket-extensions" not in live.response.headers  # so nothing swells
            with pytest.raises(ConnectionClosed, match=r"received 1009.*4096 bytes"):
                live.send(message)
                live.recv(30)


def test_bad_model_is_refused_for_a_swap_and_for_the_shadow(rig, tmp_path, canary):
    before = rig.status()["recipe"]
    reading = models.reading(tmp_path / "a.onnx", canary(tmp_path / "password").name)
    assert "must end in .data" in ask(rig.socket, "shadow", 120, models=[str(reading)])["error"]
    greedy = models.greedy(tmp_path / "b.onnx", PAST_THE_LIMIT_MIB)
    assert "more memory than" in ask(rig.socket, "recipe", 120, models=[str(greedy)])["error"]
    assert rig.status()["recipe"] == before


def test_bad_model_is_refused_on_the_screen(rig, tmp_path, canary):
    bad = models.reading(tmp_path / "a.onnx", canary(tmp_path / "password").name)
    recipe = models.RECIPE.replace("model.onnx", str(bad)).replace('"ash"\n', '"bad"\n')
    (rig.run.folder / "bad.toml").write_text(recipe)
    (offer,) = wait(lambda: rig.http.get("/api/recipes/versions", params={"name": "bad"}).json())
    answer = rig.http.post("/api/recipes/choose", json={"id": offer["id"]})
    assert answer.status_code == 400 and "must end in .data" in answer.text


@pytest.mark.parametrize("fault", ["memory", "time"])
def test_model_that_passes_its_trial_costs_only_the_items_that_it_fails_on(rig, tmp_path, fault):
    path = tmp_path / "m.onnx"
    path = (
        models.greedy(path, PAST_THE_LIMIT_MIB, "item")
        if fault == "memory"
        else models.endless(path, "item")
    )
    trouble = "model failing" if fault == "memory" else "inference gone"
    rig.world.troubles.spans[trouble].append((time.monotonic_ns(), 2**62))  # for the referee
    assert "error" not in ask(rig.socket, "recipe", 120, models=[str(path)])
    worker = rig.status()["processes"]["inference"]
    if fault == "memory":
        wait(lambda: rig.status()["reasons"].get("model_failed"))
        assert rig.status()["processes"]["inference"] == worker
    else:
        wait(lambda: not psutil.pid_exists(worker))
    assert rig.control.is_running()
