"""A bundle has what support needs, whatever is broken, and none of the secrets planted."""

import base64
import json
import os
import socket
import sqlite3
import subprocess
import sys
import time
import tomllib
from contextlib import closing
from pathlib import Path

import pytest
import tomlkit

from sorter.commissioning.site import Site
from sorter.daemon.asking import ask
from sorter.daemon.places import SOCKET_NAME
from sorter.daemon.plc_claim import claiming
from sorter.records.schema import FILE_NAME
from sorter.screen.users import Right, User, changing_users
from tests.commissioning.bundles import left_out, unpacked
from tests.commissioning.patient import patient
from tests.lines import edited
from tests.systemd.rig import wait

KEY = "-----BEGIN PRIVATE KEY-----\nMIIcanaryKeyBody\n-----END PRIVATE KEY-----\n"
USER = User(Right.VIEW, base64.b64decode("canarySalt00"), base64.b64decode("canaryHash00"))
ENVIRONMENT = {"PLANT_TOKEN": "canary-token", "BROKER": "canary-env", "PLAIN": "canary-plain"}
# As an older or another program might have recorded them: some with nothing to mark them.
SAID = (
    "refused canary-mqtt canary-url canary-token MIIcanaryKeyBody canarySalt00 canaryHash00 "
    'at http://a:canary-form@b {"password": "canary-json"} Bearer canary-bearer-0123456789 '
    "Cookie: id=canary-cookie"
)
BROKEN = """\
format = 1
name = "rig"  # canary-comment
recipe = "recipe.toml"
kennwort = canary-bare
[belt]
speed_m_s = 1.5
[[cameras]]
driver = "webcam"
options = { file = "rtsp://admin:canary-url@cam/1", code = "canary-option" }
api_key = "canary-unclosed
canary-alone
[cameras.login]
name = "canary-table"
[mqtt]
host = "line:canary-host@broker"
pasword = 'canary-misspelt'
password_env = "BROKER"
key = '''
"""


def bundle(config, *options, cwd, prelude=""):
    program = f"{prelude}\nfrom sorter.cli.main import main; main()"
    command = ["unshare", "-rn", sys.executable, "-c", program, "doctor", config, "--bundle"]
    return subprocess.run(
        [*command, *options],
        cwd=cwd,
        env=os.environ | ENVIRONMENT,
        capture_output=True,
        text=True,
        timeout=300,
    )


def bundled(config, state, folder, **options):
    done = bundle(config, "out.tar.gz", "--state", state, cwd=folder, **options)
    assert done.returncode == 0, done.stderr
    assert "canary" not in done.stdout + done.stderr
    return unpacked(folder / "out.tar.gz")


def plant_secrets(line):
    folder, unused = line.config.parent, line.planted.enter_context(socket.socket())
    unused.bind(("127.0.0.1", 0))
    (folder / "broker.txt").write_text("canary-mqtt\n")
    (folder / "screen.pem").write_text(KEY)
    broker = {"host": "127.0.0.1", "port": unused.getsockname()[1], "user": "line"}
    line.change(
        cameras={"options": {"file": "rtsp://admin:canary-url@cam/1"}},
        mqtt=broker | {"password_file": "broker.txt"},
        screen={"certificate": "screen.pem", "key": "screen.pem"},
    )
    for path in line.config, folder / "recipe.toml":
        path.write_text(f"# canary-comment\n{path.read_text()}")
    with changing_users(line.state) as users:
        users["ann"] = USER


def status(line):
    try:
        return ask(line.state / SOCKET_NAME, "status")
    except OSError:
        return {}


def test_line_is_bundled_while_it_runs_when_stopped_and_with_a_damaged_journal(tmp_path):
    with patient("soft") as line:
        plant_secrets(line)
        command = [sys.executable, "-m", "sorter", "run", line.config, "--state", line.state]
        daemon = line.planted.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
        line.planted.callback(daemon.kill)
        wait(lambda: "device_down" in str(status(line)), 120)
        running = bundled(line.config, line.state, tmp_path)
        assert daemon.poll() is None
        daemon.terminate()
        daemon.wait(60)

        with closing(sqlite3.connect(line.state / FILE_NAME)) as journal, journal:
            change = "UPDATE events SET record = json_set(record, '$.detail', ?) WHERE kind = ?"
            assert journal.execute(change, (SAID, "AlarmRecord")).rowcount
        assert "canary" not in line.doctor().stdout
        (tmp_path / "out.tar.gz").unlink()
        stopped = bundled(line.config, line.state, tmp_path)

        with (line.state / FILE_NAME).open("r+b") as file:
            file.seek(4096)
            file.write(b"\xff" * (os.fstat(file.fileno()).st_size - 4096))
        (tmp_path / "out.tar.gz").unlink()
        damaged = bundled(line.config, line.state, tmp_path)

    no_service = {"units.json", "daemon.log", "screen.log", "kernel.log"}
    assert left_out(running).keys() - {"gpu.txt"} == no_service
    assert "the link and the devices were left alone" in running["doctor.txt"]
    assert "device_down" in running["status.json"]
    camera = tomllib.loads(running["station.toml"])["cameras"][0]
    assert camera["options"] == {"file": "rtsp://***@cam/1"}
    assert tomllib.loads(running["recipe.toml"])["rules"]
    assert json.loads(running["in-force/models.json"])["sugar"]["card"]["wavelengths_nm"]
    assert json.loads(running["versions.json"])["packages"]["onnxruntime"]

    assert "no daemon" in left_out(stopped)["status.json"]
    assert "failed  camera: " in stopped["doctor.txt"]
    assert json.loads(stopped["journal/alarms.json"])[0]["detail"].startswith("refused *** ***")
    assert json.loads(stopped["journal/runs.json"])[0]["ended"]

    assert "cannot read the journal" in left_out(damaged)["journal/alarms.json"]
    assert damaged["in-force/recipe.toml"] == running["in-force/recipe.toml"]


def test_doctor_leaves_alone_a_plc_that_a_daemon_with_another_state_folder_has():
    with patient("soft") as line, claiming(Site(str(line.config), line.state).station):
        done = line.doctor()
    assert "another sorter is running that PLC" in done.stdout
    assert not line.requests
    assert " camera: " not in done.stdout


def test_station_file_that_does_not_parse_keeps_its_plain_lines_in_their_places(tmp_path):
    config = Path(edited(tmp_path / "line", "small-rig"))
    config.write_text(BROKEN + KEY)
    (config.parent / "sugar.onnx").write_bytes(b"\xff" * 100)
    texts = bundled(config, tmp_path / "missing", tmp_path)
    assert texts["station.toml"].split("\n")[:8] == [
        *("format = 1", 'name = "rig"', 'recipe = "recipe.toml"', "# left out"),
        *("[belt]", "speed_m_s = 1.5", "[[cameras]]", 'driver = "webcam"'),
    ]
    assert "not valid TOML: Invalid value (at line 4" in texts["doctor.txt"]
    assert "not a usable ONNX model" in texts["models.json"]
    assert "no journal" in left_out(texts)["journal/items.json"]
    assert not (tmp_path / "missing").exists()


def test_no_link_is_followed_out_of_the_folders(tmp_path):
    config, state = Path(edited(tmp_path / "line", "small-rig")), tmp_path / "state"
    outside = tmp_path / "outside.toml"
    outside.write_text('name = "canary-outside"\n')
    (state / "recipes").mkdir(parents=True)
    (config.parent / "recipe.toml").unlink()
    for link in config.parent / "recipe.toml", state / FILE_NAME, state / "recipes/choice.json":
        link.symlink_to(outside)
    missing = left_out(bundled(config, state, tmp_path))
    for name in "recipe.toml", "models.json", "journal/runs.json", "in-force/recipe.toml":
        assert "leads out of the line's folders" in missing[name]


def test_part_that_hangs_crashes_or_swells_costs_only_itself(tmp_path):
    prelude = """if True:
        import os, time
        from sorter.commissioning import bundle, bundle_parts as parts
        bundle.PART_S, parts.DOCTOR_S = 4, 0.001
        parts._versions, parts._host = lambda: time.sleep(600), lambda: os._exit(3)
        parts._listing = lambda _: "password=canary\\n" * 50_000 + "the end"
    """
    (tmp_path / "line").mkdir()  # with no station file either
    texts = bundled("line", "state", tmp_path, prelude=prelude)
    assert left_out(texts)["versions.json"] == "it hung for 4 s"
    assert "crashed" in left_out(texts)["host.json"]
    assert "No such file" in left_out(texts)["station.toml"]
    assert "stopped after" in texts["doctor.txt"]
    assert len(texts["files.txt"]) == 1 << 20
    assert texts["files.txt"].startswith("[cut")
    assert texts["files.txt"].endswith("the end")


def test_bundle_is_private_and_is_named_by_line_and_time(tmp_path):
    (tmp_path / "station.toml").write_bytes(b"\xff\0=\n" * 200_000)
    done = bundle("station.toml", "--state", "rig", "--json", cwd=tmp_path)
    path = tmp_path / json.loads(done.stdout)["file"]
    assert path.name.startswith(f"sorter-rig-{time.strftime('%Y')}")
    assert path.stat().st_mode & 0o777 == 0o600
    assert "not UTF-8" in unpacked(path)["doctor.txt"]


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("old.tar.gz", "File exists"),
        ("link.tar.gz", "File exists"),
        ("station.toml", "must end in .tar.gz"),
    ],
)
def test_no_file_is_replaced(tmp_path, name, said):
    (tmp_path / "old.tar.gz").write_text("old")
    (tmp_path / "link.tar.gz").symlink_to("target")
    done = bundle(".", name, "--state", "state", cwd=tmp_path)
    assert (done.returncode, said in done.stderr) == (2, True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["link.tar.gz", "old.tar.gz"]
    assert (tmp_path / "old.tar.gz").read_text() == "old"


@pytest.mark.parametrize(
    "added",
    [
        '[x]\nmima = "canary-first"\nmima = "canary-second"',
        '[mqtt]\nhost = "127.0.0.1"\nport = 1\nuser = "canary-access-token-1"',
        '[cameras.options]\nfile = "rtsp://cam/user=admin&pass=canary-path&channel=1"',
    ],
)
def test_secrets_with_little_to_mark_them_stay_out(tmp_path, added):
    config = Path(edited(tmp_path / "line", "small-rig"))
    document = tomlkit.parse(config.read_text())
    document["cameras"][0].pop("options", None)
    document["cameras"][0].update(tomllib.loads(added)["cameras"] if "cameras" in added else {})
    config.write_text(tomlkit.dumps(document) + f"\n{added}\n" * ("cameras" not in added))
    texts = bundled(config, tmp_path / "state", tmp_path)
    assert texts["station.toml"]
    assert not [name for name, text in texts.items() if "canary" in text]
