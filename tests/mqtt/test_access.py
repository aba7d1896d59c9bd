"""The station file's table, passwords and TLS."""

import os
import subprocess

import pytest

from sorter.commissioning.broker_check import broker_findings
from sorter.config.mqtt import Mqtt
from sorter.config.presets import PRESETS
from sorter.config.station_reader import read_station
from sorter.config.writing import as_toml
from sorter.core.errors import BadInputError
from sorter.daemon.broker_link import broker_of, checked
from sorter.daemon.mqtt.credentials import password_of
from sorter.simulator.playback.station import unplugged
from tests.mosquitto import Mosquitto, certificate

SECRET = "Pflaume 李 #7"
HOST = 'host = "broker.invalid"\n'
USER = 'user = "line"\npassword_file = "password"\n'


def station(folder, table):
    text = (PRESETS / "tailings/station.toml").read_text()
    (folder / "station.toml").write_text(f"{text}\n[mqtt]\n{table}", "utf-8")
    (folder / "recipe.toml").write_bytes((PRESETS / "tailings/recipe.toml").read_bytes())
    return read_station(folder / "station.toml")


@pytest.mark.parametrize(
    ("table", "said"),
    [
        (f'{HOST}password = "{SECRET}"', "never stands in the station file"),
        (f'host = "mqtts://line:{SECRET}@broker.invalid"', "never stands in the station file"),
        (f'{HOST}password_env = "{SECRET}"', "must be a variable's name"),
        (f"{HOST}password = {SECRET}", "not valid TOML"),
        (f'host = "mqtt://line:{SECRET}@broker', "not valid TOML"),
        (HOST + USER, "anyone on the network could read the password"),
        (f'{HOST}tls = true\npassword_file = "p"', "needed with a password"),
        (f'{HOST}ca_file = "ca.crt"', "needs tls = true"),
        ('host = "broker.invalid:1883"', "a name or an address alone"),
        (f'{HOST}prefix = "plant/#"', "no \\+, #"),
        (f'{HOST}prefix = "$SYS"', "no \\+, #"),
        (f'{HOST}commands = ["bypass"]', "'start', 'stop'"),
        (f'{HOST}commands = ["recipe"]', "must list recipes"),
        (f'{HOST}commands = ["stop"]\nversion = "3.1.1"', "commands need"),
    ],
)
def test_a_mistake_is_named_and_no_secret_is_quoted(tmp_path, table, said):
    with pytest.raises(BadInputError, match=said) as caught:
        station(tmp_path, table)
    assert "Pflaume" not in str(caught.value)


def test_a_copy_finds_the_files_and_a_record_or_a_played_trace_names_no_broker(tmp_path):
    read = station(tmp_path, f"{HOST}{USER}password_in_clear = true")
    assert f'password_file = "{tmp_path}/password"' in as_toml(read)
    assert "broker" not in as_toml(read, secrets=False)
    assert unplugged(read).mqtt is None


@pytest.mark.parametrize("form", ["{}", "{}\n", "\ufeff{}\r\n", "\n{}\r \r"])
def test_a_password_is_read_however_its_line_ends(tmp_path, form):
    (tmp_path / "password").write_bytes(form.format(SECRET).encode())
    table = Mqtt(host="localhost", password_file="password").beside(tmp_path)
    assert password_of(broker_of(table)) == SECRET


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (lambda path: None, "No such file"),
        (os.mkfifo, "not a file"),
        (lambda path: path.write_text(""), "0 lines"),
        (lambda path: path.write_text(f"line\n{SECRET}\n", "utf-8"), "2 lines"),
        (lambda path: path.write_text(SECRET, "utf-16"), "save it as UTF-8"),
        (lambda path: path.write_text(SECRET * 1000, "utf-8"), "limit of 8192"),
    ],
)
def test_a_password_file_that_will_not_do_is_refused_unquoted(tmp_path, make, said):
    make(tmp_path / "password")
    with pytest.raises(BadInputError, match=said) as caught:
        checked(Mqtt(host="localhost", password_file="password").beside(tmp_path))
    assert "Pflaume" not in str(caught.value)


def test_check_warns_of_a_stray_space_and_of_a_file_that_all_may_read(tmp_path):
    (tmp_path / "password").write_text("Pflaume \n")
    table = Mqtt(host="localhost", password_file="password").beside(tmp_path)
    for mode, count in (0o644, 2), (0o640, 1):
        (tmp_path / "password").chmod(mode)
        assert len(warnings := checked(table)) == count
        assert "ends with a space" in warnings[0]


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    for name, signer in ("ca", None), ("other", None), ("broker", "ca"), ("line", "ca"):
        certificate(folder, name, signer)
    locking = "openssl pkey -in line.key -out locked.key -aes128 -passout pass:phrase"
    subprocess.run(locking.split(), cwd=folder, check=True)
    for name, text in ("password", SECRET), ("wrong", "Pflaume"):
        (folder / name).write_text(text, "utf-8")
    tls = "cafile ca.crt", "certfile broker.crt", "keyfile broker.key", "require_certificate true"
    with Mosquitto(folder, *tls, users={"line": SECRET}) as broker:
        yield broker.start()


@pytest.mark.parametrize(
    ("changes", "state", "said"),
    [
        ({}, "ok", "lets this line in as line, with TLS"),
        ({"version": "3.1.1"}, "ok", "lets this line in"),
        ({"password_file": None, "password_env": "LINE_PASSWORD"}, "ok", "lets this line in"),
        ({"password_file": None, "password_env": "UNSET_PASSWORD"}, "failed", "is not set"),
        ({"password_file": "wrong"}, "failed", "the user or password is wrong"),
        ({"password_file": None, "user": None}, "failed", "it wants a user"),
        ({"ca_file": "other.crt"}, "failed", "its certificate is not trusted"),
        ({"ca_file": None}, "failed", "its certificate is not trusted"),
        ({"host": "127.0.0.1"}, "failed", "not trusted (IP address mismatch"),
        ({"ca_file": "password"}, "failed", "no certificate in PEM form"),
        ({"certificate": None, "key": None}, "failed", "certificate"),
        ({"key": "other.key"}, "failed", "its own private key"),
        ({"key": "locked.key"}, "failed", "it has a passphrase"),
        ({"tls": False}, "failed", "it may want tls = true"),
    ],
)
def test_doctor_says_why_the_broker_is_closed(guarded, monkeypatch, changes, state, said):
    monkeypatch.setenv("LINE_PASSWORD", SECRET)
    monkeypatch.setattr("logging.disable", lambda: None)
    keys = {"host": "localhost", "port": guarded.port, "tls": True, "ca_file": "ca.crt"}
    keys |= {"certificate": "line.crt", "key": "line.key", "user": "line"}
    table = Mqtt(**keys | {"password_file": "password"} | changes).beside(guarded.folder)
    found = broker_findings(table)
    assert said in found[-1].text
    assert found[-1].state == state
    assert "Pflaume" not in str(found)
