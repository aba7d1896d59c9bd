"""The installed units, unchanged, under a real systemd and on a simulated line."""

import contextlib
import json
import os
import shutil
import signal
import sysconfig
import time
from pathlib import Path

import psutil
import pytest

from sorter.core.reasons import Reason
from sorter.core.record import Result
from tests.systemd.plant import gone
from tests.systemd.rig import wait

CAP_SYS_NICE = 1 << 23


def policies(process):
    return {each.id: os.sched_getscheduler(each.id) & 0xFF for each in process.threads()}


def capabilities(process):
    rows = (row.split(":") for row in Path(f"/proc/{process.pid}/status").read_text().splitlines())
    return int(next(row[1] for row in rows if row[0] == "CapPrm"), 16)


def lasting_memory(processes):
    """Shared memory that would outlive them, as it has a name."""
    paths = {each.path for process in processes for each in process.memory_maps()}
    assert any(path.startswith("/memfd:sorter") for path in paths)
    return [path for path in paths if path.startswith(("/dev/shm", "/SYSV"))]


def worker(plant, name):
    """The daemon knows it by its number inside the rig."""
    inside = f"\t{plant.status()['processes'][name]}\nNSpgid"
    return next(p for p in plant.processes() if inside in Path(f"/proc/{p.pid}/status").read_text())


def pause(plant):
    def sleeping():
        with contextlib.suppress(psutil.NoSuchProcess):
            return next((each for each in plant.processes() if each.name() == "sleep"), None)

    return wait(sleeping)


@pytest.mark.parametrize("unit", ["sorter@a.service", "sorter-screen@a.service"])
def test_unit_is_well_formed_and_hardened(installed, unit):
    verified = installed.run("systemd-analyze", "verify", "--recursive-errors=no", unit)
    assert verified.stdout + verified.stderr == ""
    file = f"/etc/systemd/system/{unit.replace('@a', '@')}"
    rated = installed.run("systemd-analyze", "security", "--offline=true", "--threshold=25", file)
    print(rated.stdout.splitlines()[-1])


def test_hardening_leaves_what_drivers_need_and_no_more(installed):
    unit, groups = "sorter@confined.service", ["dialout", "plugdev", "video", "render", "gpio"]
    nodes = [f"/dev/of-{group}" for group in groups]
    for node, group in zip(nodes, groups, strict=True):
        installed.run("sh", "-c", 'mknod -m 660 "$0" c 1 3 && chgrp "$1" "$0"', node, group)
    installed.run("mkdir", "-m", "777", "/srv/open-to-all")
    shutil.copy(Path(__file__).with_name("confined.py"), installed.path("/srv"))
    (drop_in := installed.path(f"/etc/systemd/system/{unit}.d")).mkdir()
    (drop_in / "confined.conf").write_text(
        "[Service]\nType=oneshot\nRestart=no\nWatchdogSec=0\nExecStart=\n"
        f"ExecStart=/opt/sorter/current/bin/python /srv/confined.py {' '.join(nodes)}\n"
        f"BindReadOnlyPaths={sysconfig.get_path('platlib')}/pypylon:/srv/pypylon\n"
    )
    assert installed.show(unit, "DevicePolicy") + installed.show(unit, "DeviceAllow") == "auto"
    started = installed.run("systemctl", "start", unit, check=False)
    assert not started.returncode, "\n".join(installed.log(unit))
    reach = "test", "-S", "/var/lib/sorter-senders/confined"
    nobody = "setpriv", "--reuid=65534", "--regid=65534"
    installed.run(*nobody, "--groups=sorter", *reach)
    assert installed.run(*nobody, "--clear-groups", *reach, check=False).returncode


def test_service_sorts_reloads_keeps_others_off_and_finishes_the_belt(plant):
    rig = plant.rig
    plant.start()
    assert plant.status()["mode"] not in ("starting", "warming_up")
    plant.sorts()

    control, *workers = plant.processes()
    real_time = [t for p in plant.processes() for t, policy in policies(p).items() if policy]
    assert real_time == [control.pid]
    assert policies(control)[control.pid] == os.SCHED_FIFO
    assert (capabilities(control), control.uids().effective > 0) == (CAP_SYS_NICE, True)
    assert {capabilities(each) for each in workers} == {0}
    assert not [each for each in workers if "NOTIFY_SOCKET" in each.environ()]

    rig.run("systemctl", "start", plant.screen)
    assert "<html" in plant.fetch("/")[1]
    wait(lambda: json.loads(plant.fetch("/api/devices/view?device=camera")[1]).get("jpeg"))
    wait(lambda: plant.fetch("/api/reports/file?item=1")[0] == 200)

    recipe = rig.path(f"{plant.config}/recipe.toml")
    text = recipe.read_text()
    recipe.write_text(text.replace("bin-1", "bin-9"))
    assert plant.systemctl("reload", check=False).returncode
    assert plant.status()["recipe"]["name"] == "green-plums"
    recipe.write_text(text.replace("green-plums", "renamed"))
    control.send_signal(signal.SIGHUP)
    plant.systemctl("reload")
    assert plant.status()["recipe"]["name"] == "renamed"

    other = "/opt/sorter/current/bin/sorter", "run", plant.config, "--state", "/tmp/other"
    second = rig.run(*other, check=False, timeout=60)
    assert second.returncode == 3
    assert f"process {plant.show('MainPID')} of user sorter, line " in second.stderr
    rig.run("ln", "-s", plant.config, "/etc/sorter/twin")
    rig.run("systemctl", "start", "sorter@twin", check=False)
    ended = [rig.show("sorter@twin", key) for key in ("ActiveState", "ExecMainStatus", "NRestarts")]
    rig.run("rm", "/etc/sorter/twin")
    assert ended == ["failed", "3", "0"]

    wait(lambda: plant.status()["in_flight"] > 10)
    everyone = plant.processes()
    assert everyone[0] == control
    assert plant.judged()["as_decided"] > 10
    assert plant.show("Result") == "success"
    assert not {item.reason for item in plant.items()} & {Reason.SHUT_DOWN, Reason.DEVICE_DOWN}
    wait(lambda: gone(everyone))

    entries = [json.loads(each) for each in rig.log(plant.unit, "json")]
    said = [(e["PRIORITY"], e["MESSAGE"]) for e in entries if e["SYSLOG_IDENTIFIER"] == "sorter"]
    assert ("6", "mode: stopping") in said
    assert [priority for priority, text in said if "bin-9" in text] == ["3"]
    kinds = {text.partition(":")[0] for _, text in said}
    assert kinds <= {"mode", "alarm", "cleared", "recipe", "error"}
    assert len(said) < plant.world.feeder.fed / 3


def test_service_comes_back_after_a_kill_and_a_hang_and_loses_no_record(plant):
    def struck(number, *meanwhile):
        restarts = int(plant.show("NRestarts"))
        assert not lasting_memory(plant.processes())
        print(f"verdicts again {plant.struck(number, *meanwhile):.1f} s after {number.name}")
        assert int(plant.show("NRestarts")) == restarts + 1

    plant.start()
    plant.sorts(5)
    recipe = plant.rig.path(f"{plant.config}/recipe.toml")
    text = recipe.read_text()
    recipe.write_text(text.replace("bin-1", "bin-9"))  # as a reload that failed leaves it
    struck(signal.SIGKILL)
    assert "bin-9" in str(plant.status()["alarms"])
    recipe.write_text(text)
    plant.systemctl("reload")
    assert "recipe_refused" not in str(plant.status()["alarms"])
    struck(signal.SIGSTOP)
    assert any("Watchdog timeout" in line for line in plant.rig.log(plant.unit))

    # The journal's process has records still to store, and a device's will never end by itself.
    journal, camera = worker(plant, "journal"), worker(plant, "camera")
    thaw = plant.rig.freeze(plant.unit, journal)
    wait(lambda: plant.status()["waiting_records"] > 5)
    plant.rig.freeze(plant.unit, camera)
    struck(signal.SIGKILL, lambda: (time.sleep(0.5), thaw()))
    assert plant.judged()["as_decided"] > 15
    ends = {(item.reason, item.result) for item in plant.items()}
    assert ends >= {(Reason.EARLIER_RUN, Result.FIRED), (Reason.LINK_LOST, Result.PASSED)}

    recipe.write_text(text.replace("bin-1", "bin-9"))  # after a stop, it is meant to take effect
    plant.systemctl("start", "--no-block")
    sleeping = pause(plant)
    assert plant.show("ExecMainStatus") == "2"
    plant.systemctl("stop", "--no-block")
    sleeping.kill()


def test_absent_plc_holds_up_neither_the_boot_nor_the_screen_and_is_waited_for(plant):
    rig, patience_s = plant.rig, 8
    drop_in = rig.path(f"/etc/systemd/system/{plant.unit}.d")
    drop_in.mkdir()
    (drop_in / "hasty.conf").write_text(f"[Service]\nTimeoutStartSec={patience_s}\n")
    plant.unplug()
    rig.run("systemctl", "enable", plant.unit, plant.screen)
    began = time.monotonic()
    rig.run("systemctl", "restart", "multi-user.target", timeout=60)
    rig.run("systemctl", "disable", "--no-reload", plant.unit, plant.screen)
    wait(lambda: plant.show("StatusText") == "starting; waiting for the PLC; link_lost")
    assert '"link_lost"' in plant.fetch("/api/status")[1]
    time.sleep(max(began + patience_s + 1 - time.monotonic(), 0))
    assert (plant.show("ActiveState"), plant.show("NRestarts")) == ("activating", "0")

    plant.plug_in()
    wait(lambda: plant.show("ActiveState") == "active")
    plant.systemctl("stop")
    assert [plant.fetch(path)[0] for path in ("/", "/api/status")] == [200, 503]
    assert rig.show(plant.screen, "NRestarts") == "0"


def test_hang_before_readiness_is_caught_and_a_bad_file_is_retried_with_pauses(plant):
    plant.unplug()
    plant.systemctl("start", "--no-block")
    wait(lambda: plant.show("WatchdogTimestampMonotonic") != "0")
    plant.rig.path(f"{plant.config}/station.toml").write_text("nonsense")
    plant.processes()[0].suspend()
    wait(lambda: plant.show("Result") == "watchdog")
    pause(plant).kill()
    wait(lambda: plant.show("ExecMainStatus") == "2")
    sleeping = pause(plant)
    assert (plant.show("NRestarts"), sleeping.cmdline()) == ("1", ["sleep", "5"])
    plant.systemctl("stop", "--no-block")
    sleeping.kill()
    assert any("station.toml" in line and "error" in line for line in plant.rig.log(plant.unit))


def test_sandbox_that_cannot_be_built_ends_in_a_failed_unit(plant):
    (drop_in := plant.rig.path(f"/etc/systemd/system/{plant.unit}.d")).mkdir()
    (drop_in / "folder.conf").write_text("[Service]\nReadWritePaths=/mnt/absent\n")
    plant.systemctl("start", "--no-block")
    wait(lambda: plant.show("ActiveState") == "failed")
    assert any("/mnt/absent" in line for line in plant.rig.log(plant.unit))
