"""No message repeats a secret of the station file."""

import base64
import json
from pathlib import Path
from urllib.parse import quote, quote_plus

import pytest

from sorter.config.secrecy import Scrubber, masked, secrets_of, without_secrets
from sorter.core.errors import BadInputError
from sorter.daemon.setup import load
from tests.lines import edited

DRIVER = 'driver = "pylon"'
GAUGE = '[[process]]\nname = "flow"\ndriver = "modbus"\noptions = {}\n[eye]'
AWKWARD = "hun//ter 2'\"\\é&@x"


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (DRIVER, DRIVER + '\noptions = { password = "hunter2" }', "unknown field `password`"),
        (DRIVER, DRIVER + '\noptions = { url = "rtsp://admin:hunter2@cam/1" }', "***@cam/1"),
        (DRIVER, DRIVER + '\noptions = { edge = "rtsp://admin:hunter2@cam/1" }', "Invalid enum"),
        (DRIVER, DRIVER + f'\noptions = {{ url = "rtsp://a:hunter2{"x" * 90}@cam" }}', "@cam"),
        (DRIVER, DRIVER + '\noptions = "admin:hunter2@cam"', "must be a table"),
        (DRIVER, DRIVER + '\napi_key = "hunter2"', "cameras[1].api_key = '***': unknown key"),
        (DRIVER, DRIVER + '\nkennwort = "hunter2"', "cameras[1].kennwort = '***': unknown key"),
        (DRIVER, DRIVER + '\napi_key = "hunter2', "not valid TOML"),
        (DRIVER, DRIVER + "\nhunter2", "not valid TOML"),
        ("lanes = 1", "lanes = one  # hunter2", "'lanes = one'"),
        ("[eye]", '[camera]\nuser = { Token = "hunter2" }\n[eye]', "unknown key"),
        ("[eye]", GAUGE.format('{ register = 1, secret = "hunter2" }'), "process[1].options"),
    ],
)
def test_a_mistake_is_named_and_its_secret_is_not(tmp_path, old, new, said):
    with pytest.raises(BadInputError) as caught:
        load(edited(tmp_path, station=[(old, new)])).require_possible()
    assert said in str(caught.value)
    assert "hunter" not in str(caught.value)


@pytest.mark.parametrize(
    "echo",
    [
        str,
        repr,
        quote,
        quote_plus,
        json.dumps,
        lambda secret: quote(secret, safe="").lower(),
        lambda secret: str(Path(secret)),
        lambda secret: repr(secret.encode()),
        lambda secret: json.dumps(repr(secret)),
        lambda secret: secret[:9] + "...: too long",
        lambda secret: secret[:9],
    ],
)
@pytest.mark.parametrize(
    "options", [{"password": AWKWARD}, {"url": f"rtsp://admin:{quote(AWKWARD)}@cam"}]
)
def test_a_known_secret_is_hidden_however_it_is_repeated(options, echo):
    said = without_secrets(f"refused {echo(AWKWARD)}", options)
    assert said.startswith("refused ")
    assert "***" in said
    assert "hun" not in said
    assert "ter" not in said


def test_a_login_is_hidden_as_http_sends_it():
    sent = base64.b64encode(b"admin:hunter2").decode()
    assert without_secrets(f"sent {sent}", {"url": "http://admin:hunter2@cam"}) == "sent ***"


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("at rtsp://admin:hun@ter2@cam/1 now", "at rtsp://***@cam/1 now"),
        ("/etc/rtsp:/admin:hunter2@cam is gone", "/etc/rtsp:/***@cam is gone"),
        ("https://hunter2@index.invalid/simple", "https://***@index.invalid/simple"),
        ("proxy=me:hunter2@proxy:3128", "proxy=me:***@proxy:3128"),
        ("GET http://cam/live?sig=hunter2 failed", "GET http://cam/live?*** failed"),
        ("not {'password': 'hunter 2', 'line': 'cts'}", "not {'password': '***', 'line': 'cts'}"),
        ("Authorization: Bearer hunter2", "Authorization: Bearer ***"),
        ("Cookie: a=b; id=hunter2\nHost: cam", "Cookie: ***\nHost: cam"),
        ("-----BEGIN EC PRIVATE KEY-----\nhunter2", "-----BEGIN EC PRIVATE KEY-----***"),
    ],
)
def test_an_unknown_secret_is_hidden_by_its_form(text, left):
    assert Scrubber()(text) == Scrubber()(left) == left


def test_plain_words_are_left_alone():
    options = {"password": "pass", "BandPass": "none", "port": "/dev/ttyUSB0", "pw": "1"}
    scrub = Scrubber(secrets_of(options, masked(options)))
    text = "12:00:01 sorter@plums.service: bypass; none passed; mqtt.password_file: /dev/ttyUSB0"
    assert scrub({"detail": [text, 1]}) == {"detail": [text, 1]}
    assert scrub("login with pass failed") == "login with *** failed"
