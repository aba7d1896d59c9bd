"""`sudo sorter doctor` and its bundle, on an installed line that is sorting."""

import json
import re
import shutil

import pytest

from tests.commissioning.bundles import left_out, unpacked
from tests.systemd.rig import wait

BUS = "dbus.socket", "dbus.service"
CARELESS = """
[Service]
Environment=BROKER=canary-unit
ExecStartPre=/bin/sh -c 'echo opening rtsp://admin:canary-log@cam with canary-file >&2'
"""


@pytest.fixture
def bus(installed):
    """By which any user but root asks systemd."""
    for unit in BUS:
        shutil.copy(f"/lib/systemd/system/{unit}", installed.path("/run/systemd/system"))
    installed.run("systemctl", "daemon-reload")
    installed.run("systemctl", "start", *BUS)
    ask = "setpriv", "--reuid=sorter", "systemctl", "show", "--property=Version"
    wait(lambda: installed.run(*ask, check=False).returncode == 0)
    yield
    installed.run("systemctl", "stop", *BUS)


@pytest.mark.usefixtures("bus")
def test_service_is_reported_and_bundled_while_it_sorts(plant):
    rig = plant.rig
    with rig.path(f"{plant.config}/station.toml").open("a") as file:
        file.write("\n# the camera's password = canary-file\n")
    (folder := rig.path(f"/run/systemd/system/{plant.unit}.d")).mkdir()
    (folder / "careless.conf").write_text(CARELESS)
    rig.run("systemctl", "daemon-reload")
    plant.start()
    plant.sorts(3)
    assert "canary-log" in str(rig.log(plant.unit))

    rig.path(f"{plant.config}/sugar.onnx").chmod(0o600)
    rig.run("sh", "-c", f"cd /root && sorter doctor {plant.name} --bundle support.tar.gz")
    rig.path(f"{plant.config}/sugar.onnx").chmod(0o644)
    texts = unpacked(rig.path("/root/support.tar.gz"))
    assert left_out(texts).keys() <= {"gpu.txt", "kernel.log", "screen.log"}
    assert "opening rtsp://***@cam with ***" in texts["daemon.log"]
    assert json.loads(texts["units.json"])[0]["SubState"] == "running"
    assert sum(row["items"] for row in json.loads(texts["journal/items.json"])) > 0
    for said in (
        f"ok      service: {plant.unit} is active",
        f"warning service: {plant.unit} will not start when the PC does",
        "ok      service: its control loop has real-time priority",
        "ok      service: it can use the devices of the groups dialout, ",
        "the link and the devices were left alone",
        "sugar.onnx: cannot read the model: Permission denied",  # as the service would find
    ):
        assert said in texts["doctor.txt"]
    plant.sorts(3)
    assert plant.show("NRestarts") == "0"

    rig.run("chrt", "--other", "--pid", "0", plant.show("MainPID"))
    rig.run("sh", "-c", "groupadd cameras && gpasswd --add sorter cameras")
    rig.run("sh", "-c", f"cd {plant.config} && mv sugar.onnx /tmp && ln -s /tmp/sugar.onnx")
    said = rig.run("sorter", "doctor", plant.name, check=False).stdout
    rig.run("sh", "-c", f"cd {plant.config} && rm sugar.onnx && mv /tmp/sugar.onnx .")
    rig.run("groupdel", "cameras")
    assert "recipe.toml names /tmp/sugar.onnx, and the service cannot see /tmp" in said
    assert "no real-time priority" in said
    assert "started before the user sorter joined cameras" in said
    plant.judged()

    # Between two runs nothing holds the lock, and the next must find the port free.
    (folder / "failing.conf").write_text("[Service]\nExecStartPre=/bin/false\n")
    rig.run("systemctl", "daemon-reload")
    plant.systemctl("start", "--no-block")
    wait(lambda: plant.show("NRestarts") != "0")
    done = rig.run("sorter", "doctor", plant.name, check=False)
    assert "the service is started, so the link and the devices were left alone" in done.stdout
    assert re.search("warning service: .*(last run failed|restarts after a failure)", done.stdout)
    assert done.returncode == 1
