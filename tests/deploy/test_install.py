"""One PC's life through the real install.sh: on a throw-away root, with no network.

A release takes seconds to build, so the tests share the PC, and each leaves its line sorting.
"""

import contextlib
import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from sorter.config.presets import PRESETS
from sorter.core.record import ItemRecord
from sorter.records.journal import read_records
from sorter.records.schema import FILE_NAME
from tests.deploy.wheels import later_version, wheel_folder
from tests.systemd.plant import SOCKETS, STATES, Plant, installation
from tests.systemd.rig import ENVIRONMENT, wait

AWKWARD = "a stick's $(touch x) #1 %20 李"
INSTALLED = "/opt/sorter/current/deploy/install.sh"
FLAWED = "/etc/flawed"
LATER = {
    # It is stricter than the first, and can be made to fail where no check would see it.
    "sorter/config/sensor.py": ("MAX_LANES = 64", "MAX_LANES = 4"),
    "sorter/daemon/systemd.py": (
        "\nclass Notifier",
        f"\nassert not __import__('os').path.exists('{FLAWED}') or not "
        "__import__('os').getenv('NOTIFY_SOCKET'), 'a flaw'\nclass Notifier",
    ),
}
AS_ANNA = "env", "SUDO_USER=anna", "SUDO_GID=4242"


class Pc:
    def __init__(self, rig, plant, first, later):
        self.rig, self.plant, self.first, self.later = rig, plant, first, later

    def install(self, *words, status=0, script=INSTALLED):
        done = self.rig.run("sh", script, *words, check=False, timeout=600)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    def upgrade(self, status=0):
        return self.install("--wheels", self.later, status=status)

    def release(self, link="current"):
        path = self.rig.path(f"/opt/sorter/{link}")
        return path.readlink() if path.is_symlink() else None

    def runs(self):
        """The release that the daemon and all of its workers are from."""
        (one,) = {Path(each.cmdline()[0]).parents[1] for each in self.plant.processes()}
        return one

    def standing(self):
        """All that an install may change."""
        files = "/etc/sorter", "/etc/systemd/system", "/etc/udev/rules.d", "/usr/local/bin/sorter"
        listed = self.rig.run("find", *files, "-type", "f", "-printf", "%p %T@\n").stdout
        links = self.rig.run("find", "/opt/sorter", "-maxdepth", "2", "-printf", "%p %l\n").stdout
        return sorted((listed + links).splitlines()), self.plant.show("InvocationID")

    def cut_off(self, words, once):
        """Kills it and its children when the condition holds, as a power cut would."""
        command = self.rig.command("sh", INSTALLED, *words)
        with subprocess.Popen(command, env=ENVIRONMENT, start_new_session=True) as process:
            wait(once, 200)
            os.killpg(process.pid, signal.SIGKILL)
        self.rig.run("flock", "/run/sorter-install.lock", "true")


@pytest.fixture(scope="module")
def pc():
    with installation() as (rig, outside), contextlib.closing(Plant(rig, "one", outside)) as plant:
        later_version(outside / "sockets" / AWKWARD, LATER)
        plant.systemctl("enable", "--now")
        yield Pc(rig, plant, wheel_folder(), f"{SOCKETS}/{AWKWARD}")


def test_installing_the_same_again_touches_nothing(pc):
    before = pc.standing()
    assert "installed already" in pc.install("--wheels", pc.first)
    assert pc.standing() == before
    groups = pc.rig.run("id", "--groups", "--name", "sorter").stdout.split()
    assert {"dialout", "plugdev", "video", "gpio"} <= set(groups)
    rules = {path.name for path in (pc.first / "deploy/udev").iterdir()}
    assert rules <= {path.name for path in pc.rig.path("/etc/udev/rules.d").iterdir()}


def test_bad_input_is_named_and_changes_nothing(pc):
    before = pc.standing()
    (later := pc.rig.path("/srv/later")).mkdir()
    shutil.copy(pc.first / "made-for.txt", later)
    (later / "choices.json").write_text('{"format": 2}')
    for words, status, said in [
        (["--wheels", "/srv/later"], 2, "is of a later sorter"),
        (["add-line", "a; touch /x", "--preset", "plums"], 2, "a line's name must be"),
        (["add-line", "two", "--preset", "pears"], 2, "plums"),
        (["--wheels", "/srv"], 2, "not a whole folder of wheels"),
        (["--wheels", pc.first, "--gpu"], 1, "spectra --gpu"),
        (["--line", "two"], 2, "--line and --preset go together"),
    ]:
        assert said in pc.install(*words, status=status)
    nobody = "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "--reset-env"
    assert "with sudo" in pc.rig.run(*nobody, INSTALLED, "uninstall", check=False).stderr
    assert "sudo sorter" in pc.rig.run(*nobody, "sorter", "status", check=False).stderr
    assert pc.standing() == before


def test_root_works_a_line_with_private_files_and_leaves_none_of_its_own(pc):
    rig, home = pc.rig, f"/root/{AWKWARD}"
    shutil.copytree(rig.path(pc.plant.config), rig.path(home))
    recipe = rig.path(home) / "recipe.toml"
    recipe.write_text(recipe.read_text().replace('name = "', 'name = "new-', 1))
    rig.run("chmod", "-R", "go=", home)
    rig.run(*AS_ANNA, "sorter", "recipe", "use", f"{home}/recipe.toml", "--line", "one")
    rig.run(*AS_ANNA, "sorter", "user", "add", "bo", "--right", "view", input="long enough 1\n")
    assert pc.plant.status()["recipe"]["name"].startswith("new-")
    assert rig.run("find", STATES, "-mindepth", "1", "-not", "-user", "sorter").stdout == ""
    direct = rig.run("/opt/sorter/current/bin/sorter", "status", check=False)
    assert "/usr/local/bin/sorter" in direct.stderr


def test_link_in_the_state_folder_leads_roots_rights_nowhere(pc):
    rig, lock = pc.rig, f"{STATES}/one/users.lock"
    rig.path("/root/precious").write_text("kept")
    rig.run("ln", "--symbolic", "--force", "/root/precious", lock)
    add = "sorter", "user", "add", "cy", "--right", "view"
    done = rig.run(*add, input="long enough 1\n", check=False)
    rig.run("rm", lock)
    assert rig.path("/root/precious").read_text() == "kept"
    assert done.returncode and "users.lock" in done.stderr and "Traceback" not in done.stderr


def test_backup_of_a_running_line_restores_to_one_that_would_start(pc):
    rig, file = pc.rig, f"/root/{AWKWARD}.tar.gz"
    recorded = len(wait(pc.plant.items))
    rig.run(*AS_ANNA, "sorter", "backup", file)
    assert rig.path(file).stat().st_mode & 0o007 == 0
    rig.run("sorter", "restore", file, "--as", "copy")
    one, copy = (
        json.loads(rig.run("sorter", "preflight", name, "--json").stdout) | {"state": ""}
        for name in ("one", "copy")
    )
    assert one == copy
    records = read_records(pc.plant.state.with_name("copy") / FILE_NAME)
    assert sum(isinstance(each, ItemRecord) for each in records) >= recorded
    rig.run("rm", "-r", "/etc/sorter/copy", f"{STATES}/copy")


def test_upgrade_that_is_cut_off_or_would_break_a_stopped_line_changes_nothing(pc):
    pc.install("add-line", "ten", "--preset", "ten-lane")
    station = pc.rig.path("/etc/sorter/ten/station.toml")
    assert station.read_text() == (PRESETS / "ten-lane/station.toml").read_text()
    releases, before = pc.rig.path("/opt/sorter/releases"), pc.standing()
    pc.cut_off(["--wheels", pc.later], once=lambda: len([*releases.iterdir()]) > 1)
    assert pc.runs() == pc.release()
    said = pc.upgrade(status=1)
    assert "the line ten would not start" in said
    assert "lanes" in said
    assert pc.standing() == before
    pc.rig.run("rm", "-r", "/etc/sorter/ten")


def test_upgrade_and_rollback_and_each_way_that_they_can_fail(pc):
    rig, plant, first = pc.rig, pc.plant, pc.release()
    with plant.down():
        pc.upgrade()
        later = pc.release()
        assert pc.runs() == later != first == pc.release("previous")

        (wish := plant.state / "wish").write_text("damaged")
        assert "nothing was changed" in pc.install("rollback", status=1)
        assert pc.runs() == pc.release() == later
        wish.unlink()

        pc.install("rollback")
        assert (pc.runs(), pc.release(), pc.release("previous")) == (first, first, later)

        rig.path(FLAWED).touch()
        said = pc.upgrade(status=1)
        assert "a flaw" in said
        assert f"{first.name} is in force, as before" in said
        assert (pc.runs(), pc.release(), pc.release("previous")) == (first, first, later)

        pc.cut_off(["rollback"], once=lambda: pc.release() == later)
        assert "was cut off" in pc.install("rollback")
        assert (pc.runs(), pc.release(), pc.release("previous")) == (first, first, later)
    plant.sorts(3)


def test_no_item_went_astray_in_all_that_and_uninstalling_keeps_config_and_records(pc):
    sorted_right = pc.plant.judged()["as_decided"]
    config = pc.rig.run("grep", "-ac", "-r", "", "/etc/sorter").stdout
    pc.plant.systemctl("start", "--no-block")
    wait(pc.plant.processes)
    pc.install("uninstall")
    assert not pc.plant.processes()
    places = "/opt", "/etc/systemd", "/etc/udev", "/usr/local/bin"
    assert pc.rig.run("find", *places, "-maxdepth", "3", "-name", "*sorter*").stdout == ""
    assert pc.rig.run("grep", "-ac", "-r", "", "/etc/sorter").stdout == config
    assert len(pc.plant.items()) >= sorted_right > 0
