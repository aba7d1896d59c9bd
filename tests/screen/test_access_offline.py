"""The real screen with no daemon, so a request that is let in can do no harm."""

import base64
import json
import os
import re
import socket
import sqlite3
import ssl
import subprocess
import sys
from contextlib import ExitStack, closing
from types import SimpleNamespace

import httpx
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from sorter.config.presets import locate
from sorter.screen.catalogue import listed
from sorter.screen.connection import MAX_CONNECTIONS
from sorter.screen.guard import MAX_BODY_BYTES
from sorter.screen.peers import account_of
from sorter.screen.users import Right, changing_users, new_user, read_users
from sorter.simulator.screen_process import screen_process
from tests.lines import edited, virtual
from tests.screen.rig import wait

PASSWORD = "pässword 密码"
RIGHTS = [Right.VIEW, Right.OPERATE, Right.ENGINEER]
GUARDED = [each for each in listed() if each.path != "/api/session"]
CHANGING = [each for each in GUARDED if each.method != "GET"]
AFAR = {"host": "192.0.2.7"}


def command(*arguments, typed=""):
    whole = [sys.executable, "-m", "sorter", *map(str, arguments)]
    return subprocess.run(whole, input=typed, capture_output=True, text=True, timeout=120)


def changes(state):
    with closing(sqlite3.connect(state / "journal.sqlite")) as database:
        return database.execute("SELECT who, kind, subject, detail FROM changes").fetchall()


@pytest.fixture(scope="module")
def screen(tmp_path_factory):
    state = tmp_path_factory.mktemp("s")
    virtual("coal", items=5, state=state)
    with changing_users(state) as users:
        users |= {f"{right}-1": new_user(right, PASSWORD) for right in RIGHTS}
    with (
        screen_process(locate("coal"), state) as process,
        httpx.Client(base_url=(address := process.wait()), timeout=60, trust_env=False) as http,
    ):

        def proof(name):
            answer = http.post("/api/session", json={"name": name, "password": PASSWORD})
            return {"authorization": f"Bearer {answer.json()['token']}"}

        def send(route, headers):
            body = None if route.method == "GET" else {}
            return http.request(
                route.method, re.sub(r"\{.*?\}", "1", route.path), headers=headers, json=body
            )

        proofs = {right: proof(f"{right}-1") for right in RIGHTS}
        live = address.replace("http", "ws") + "api/live"
        yield SimpleNamespace(**locals())


def test_every_change_needs_an_operator_and_every_figure_a_viewer():
    for_engineers = """recipe/apply recipe/undo recipes/forget teaching/train teaching/train/cancel
        teaching/shadow/start teaching/shadow/stop teaching/shadow/swap valves/replaced jets/test"""
    assert {each.path for each in CHANGING if each.right is Right.ENGINEER} == {
        f"/api/{path}" for path in for_engineers.split()
    }
    assert [each for each in CHANGING if not each.right.covers(Right.OPERATE)] == []
    assert [each for each in GUARDED if not each.right.covers(Right.VIEW) or not each.does] == []


def test_each_request_is_refused_without_its_right(screen):
    before = changes(screen.state)
    for route in GUARDED:
        assert screen.send(route, AFAR).status_code == 401, route
        assert screen.send(route, {"authorization": "Bearer x"}).status_code == 401, route
        for right in (each for each in RIGHTS if not each.covers(route.right)):
            assert screen.send(route, screen.proofs[right]).status_code == 403, (route, right)
    for route in CHANGING:  # whoever stands at the panel
        assert screen.send(route, {}).status_code == 401, route
    assert changes(screen.state) == before


def test_each_request_is_let_in_with_its_right(screen):
    for route in GUARDED:
        answer = screen.send(route, screen.proofs[route.right] | AFAR)
        assert answer.status_code not in (401, 403, 500), (route, answer.text)


@pytest.mark.parametrize(
    "foreign",
    [
        {"origin": "http://elsewhere.example"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
        {"sec-fetch-site": "same-site"},
        {"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"},
        {"host": "elsewhere.example", "origin": "http://elsewhere.example"},
        {"host": "127.0.0.1.elsewhere.example"},
        {"host": "elsewhere.example@127.0.0.1"},
    ],
    ids=str,
)
def test_each_request_is_refused_from_another_site_whatever_the_right(screen, foreign):
    before = changes(screen.state)
    for route in listed():
        answer = screen.send(route, screen.proofs[Right.ENGINEER] | foreign)
        assert answer.status_code in (400, 403), route
        assert re.search("other sites|screen's names|Host", answer.text), route
        assert "access-control-allow-origin" not in answer.headers
    assert changes(screen.state) == before


def heard(screen, token="", **options):
    with connect(screen.live, proxy=None, **options) as feed:
        feed.send(token)
        return json.loads(feed.recv(60))


def test_feed_is_refused_to_other_sites_and_to_those_with_no_right(screen):
    token = screen.proofs[Right.VIEW]["authorization"].split()[1]
    proxied = {"additional_headers": {"x-forwarded-for": "192.0.2.7"}}
    assert heard(screen) == heard(screen, token, **proxied) == {"live": False}
    with pytest.raises(InvalidStatus, match="403"):
        heard(screen, token, origin="http://127.0.0.1:1")
    port = httpx.URL(screen.address).port
    with socket.create_connection(("127.0.0.1", port)) as ours, pytest.raises(InvalidStatus):
        connect(f"ws://elsewhere.example:{port}/api/live", sock=ours)
    for token, options in ("", proxied), ("wrong", {}):
        with pytest.raises(ConnectionClosed, match="4401"):
            heard(screen, token, **options)


def test_script_gives_its_name_and_password_with_each_request(screen):
    def right(proof):
        headers = AFAR | {"authorization": f"Basic {base64.b64encode(proof).decode()}"}
        return screen.http.get("/api/session", headers=headers).json()["right"]

    assert right(f"Operate-1:{PASSWORD}".encode()) == "operate"
    assert right(b"operate-1:wrong") == right(b"\xff") == "none"
    described = screen.http.get("/api/openapi.json").json()
    assert described["paths"]["/api/mode"]["post"]["x-right"] == "operate"


def test_removed_user_loses_session_and_feed_and_each_step_is_journalled(screen):
    at = "--state", screen.state
    assert command(
        "user", "add", "操作员", "--right", "operate", *at, typed=f"{PASSWORD}\r\n"
    ).stdout
    proof = screen.proof("操作员")
    with connect(screen.live, proxy=None) as feed, pytest.raises(ConnectionClosed, match="4401"):
        feed.send(proof["authorization"].split()[1])
        feed.recv(60)
        assert command("user", "remove", "操作员", *at).returncode == 0
        for count in range(1, 200):
            feed.recv(60)
            feed.send(str(count))
    assert screen.http.post("/api/lot/end", headers=proof).status_code == 401
    noted = [kind for who, kind, *rest in changes(screen.state) if "操作员" in str((who, rest))]
    assert noted == ["user-added", "sign-in", "user-removed"]
    assert (screen.state / "users.json").stat().st_mode & 0o077 == 0
    held = b"".join(each.read_bytes() for each in screen.state.iterdir() if each.is_file())
    assert PASSWORD.encode() not in held


def test_guessing_is_stopped_for_that_name_and_address_alone(screen):
    own = httpx.HTTPTransport(local_address="127.0.0.9")
    with httpx.Client(base_url=screen.address, transport=own, timeout=60) as guesser:
        tries = [{"name": "view-1", "password": each} for each in [*"abcde", PASSWORD]]
        answers = [guesser.post("/api/session", json=each).status_code for each in tries]
        other = guesser.post("/api/session", json={"name": "operate-1", "password": PASSWORD})
    assert answers == [401] * 5 + [429] and other.is_success
    assert screen.proof("view-1")


def test_other_pcs_that_hold_connections_open_cannot_shut_the_panel_out(screen):
    url = screen.http.base_url

    def hold(address):
        for _ in range(MAX_CONNECTIONS // 2):
            held.enter_context(socket.create_connection((url.host, url.port), 60, (address, 0)))

    def answered(address):
        with httpx.Client(transport=httpx.HTTPTransport(local_address=address), timeout=60) as http:
            try:
                return http.get(url.join("/api/session")).status_code
            except httpx.TransportError:
                return None

    with ExitStack() as held:
        hold("127.0.0.2")
        assert [answered(f"127.0.0.{n}") for n in (1, 2, 3)] == [200, None, 200]
        for n in range(3, 8):
            hold(f"127.0.0.{n}")
        assert [answered(f"127.0.0.{n}") for n in (1, 8)] == [200, None]
    wait(lambda: answered("127.0.0.2") == 200)


def test_bad_body_is_named_and_a_password_is_not_repeated(screen):
    post = screen.http.post
    answer = post("/api/session", json={"name": 1, "password": "secret" * 200})
    assert answer.status_code == 400 and "name" in answer.text and "secret" not in answer.text
    assert post("/api/session", content=b" " * (MAX_BODY_BYTES + 1)).status_code == 413
    assert post("/api/session", content=iter([b"{}"])).status_code == 411
    as_json = {"content-type": "application/json"}
    for body in b"[" * 60_000, b"\xff", b'{"name": "\\ud800", "password": "\\ud800"}':
        assert post("/api/session", content=body, headers=as_json).status_code in (400, 401)


def test_other_address_is_refused_until_there_is_a_password(tmp_path):
    done = command("screen", "coal", "--host", "192.0.2.7", "--state", tmp_path)
    assert done.returncode == 2 and "needs a password first" in done.stderr
    added = command("user", "add", "a", "--right", "view", "--state", tmp_path, typed="short")
    assert added.returncode == 2 and "8 to 200" in added.stderr and not read_users(tmp_path)
    command("user", "add", "a", "--right", "view", "--state", tmp_path, typed=PASSWORD)
    done = command("screen", "coal", "--host", "192.0.2.7", "--state", tmp_path)
    assert done.returncode == 2 and "cannot listen on 192.0.2.7" in done.stderr  # not this PC's


@pytest.mark.parametrize(
    ("content", "why"), [('{"format": 2, "users": 1}', "reads format 1"), ("{", "remove it")]
)
def test_newer_or_damaged_file_of_users_opens_nothing_and_is_left(tmp_path, content, why):
    (tmp_path / "users.json").write_text(content)
    for arguments in ("screen", "coal"), ("user", "add", "a", "--right", "view"):
        done = command(*arguments, "--state", tmp_path, typed=PASSWORD)
        assert done.returncode == 2 and why in done.stderr
    assert (tmp_path / "users.json").read_text() == content


def test_owner_of_a_local_connection_is_known_only_while_it_is_open():
    with socket.create_server(("127.0.0.1", 0)) as server:
        with socket.create_connection(server.getsockname()) as client:
            ends = {"client": client.getsockname(), "server": server.getsockname()}
            assert account_of(SimpleNamespace(scope=ends)) == os.getuid()
        assert account_of(SimpleNamespace(scope=ends)) is None


def test_page_is_served_over_tls_and_by_the_names_given(tmp_path):
    made = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=line"
    made += " -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    table = '[screen]\ncertificate = "cert.pem"\nkey = "key.pem"\nnames = ["Line-1"]\n\n[belt]'
    config = edited(tmp_path / "line", "coal", [("[belt]", table)])
    done = command("screen", config, "--state", tmp_path)
    assert done.returncode == 2 and "screen.certificate" in done.stderr
    subprocess.run(["openssl", *made.split()], cwd=tmp_path / "line", check=True)
    trust = ssl.create_default_context(cafile=tmp_path / "line" / "cert.pem")
    with (
        screen_process(locate(config), tmp_path) as process,
        httpx.Client(base_url=process.wait(), verify=trust, trust_env=False, timeout=60) as https,
    ):
        assert process.address.startswith("https://")
        for scheme, status in ("https", 200), ("http", 403):
            headers = {"host": "line-1", "origin": f"{scheme}://line-1"}
            assert https.get("/api/session", headers=headers).status_code == status
