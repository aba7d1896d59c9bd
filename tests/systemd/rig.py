"""A real systemd as process 1 of a throw-away copy of this machine. It needs root.

It has its own processes, mounts, devices, name and cgroup, and a network of loopback alone.
"""

import contextlib
import os
import subprocess
import tempfile
import time
from pathlib import Path

import psutil

REPOSITORY = Path(__file__).parents[2]
NAMESPACES = ["--pid", "--mount", "--net", "--uts", "--ipc", "--cgroup"]
# What no namespace would keep from this machine.
WITHHELD = "-sys_module,-sys_time,-sys_boot,-sys_rawio,-audit_control,-syslog"
ENVIRONMENT = {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/root"}
ENVIRONMENT |= {"LANG": "C.UTF-8"}


def wait(condition, seconds=60):
    """Gives its first true value."""
    until = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < until, f"waited {seconds} s in vain"
        time.sleep(0.05)
    return found


class Rig:
    def __init__(self, pid, cgroup):
        self._pid, self._cgroup = pid, cgroup

    def path(self, inside):
        """The name from outside. It follows no absolute link, and is no use to SQLite."""
        return Path(f"/proc/{self._pid}/root{inside}")

    def command(self, *words):
        enter = ["nsenter", f"--target={self._pid}", *NAMESPACES, "--root", "--wd"]
        return ["setpriv", "--bounding-set", WITHHELD, *enter, *map(str, words)]

    def run(self, *words, check=True, timeout=200, **options):
        """As root, inside."""
        done = subprocess.run(
            self.command(*words),
            capture_output=True,
            text=True,
            env=ENVIRONMENT,
            timeout=timeout,
            **options,
        )
        assert not (check and done.returncode), f"{words}: {done.stdout}{done.stderr}"
        return done

    def show(self, unit, name):
        return self.run("systemctl", "show", "--value", "--property", name, unit).stdout.strip()

    def log(self, unit, output="cat"):
        self.run("journalctl", "--sync")
        return self.run("journalctl", "--unit", unit, "--output", output).stdout.splitlines()

    def processes(self, unit):
        """By their numbers outside, oldest first."""
        found = []
        with contextlib.suppress(OSError):
            for listing in self._cgroup.glob(f"**/{unit}/**/cgroup.procs"):
                for number in listing.read_text().split():
                    with contextlib.suppress(psutil.NoSuchProcess):
                        found.append(psutil.Process(int(number)))
        return sorted(found, key=lambda process: (process.create_time(), process.pid))

    def freeze(self, unit, process):
        """Gives what thaws it. SIGSTOP would be undone by the death of its parent."""
        (cold := next(self._cgroup.rglob(unit)) / f"frozen-{process.pid}").mkdir()
        (cold / "cgroup.procs").write_text(str(process.pid))
        (cold / "cgroup.freeze").write_text("1")
        return lambda: (cold / "cgroup.freeze").write_text("0")


@contextlib.contextmanager
def booted(*readable, shared=None):
    """The repository and `readable` folders are seen inside, under their own names.

    `shared` gives folders that both sides write to: for each name inside, the folder outside.
    """
    mounts = [(each, each, "ro") for each in (REPOSITORY, *readable)]
    mounts += [(outside, inside, "rw") for inside, outside in (shared or {}).items()]
    with (
        _child_cgroup() as cgroup,
        tempfile.TemporaryDirectory(prefix="sorter-rig-") as scratch,
        tempfile.TemporaryFile("w+") as said,
    ):
        join = ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', cgroup]
        tied = ["setpriv", "--pdeathsig", "KILL", "--bounding-set", WITHHELD]
        boot = ["unshare", *NAMESPACES, "--kill-child", "sh", Path(__file__).with_name("boot.sh")]
        words = [*join, *tied, *boot, scratch, *(word for mount in mounts for word in mount)]
        streams = {"stdin": subprocess.DEVNULL, "stdout": said, "stderr": said}
        with subprocess.Popen(words, env=ENVIRONMENT, start_new_session=True, **streams) as parent:
            try:
                wait(lambda: parent.poll() is not None or _init_of(parent))
                said.seek(0)
                assert parent.poll() is None, said.read()
                rig = Rig(_init_of(parent), cgroup)
                wait(rig.path("/run/systemd/private").exists)
                rig.run("systemctl", "start", "multi-user.target")
                yield rig
            finally:
                parent.kill()


def _init_of(parent):
    with contextlib.suppress(psutil.Error):
        children = psutil.Process(parent.pid).children()
        return next((child.pid for child in children if child.name() == "systemd"), None)


@contextlib.contextmanager
def _child_cgroup():
    tree = next(p.mountpoint for p in psutil.disk_partitions(all=True) if p.fstype == "cgroup2")
    ours = Path("/proc/self/cgroup").read_text().rpartition("0::")[2].strip()
    cgroup = Path(tempfile.mkdtemp(prefix="sorter-rig-", dir=tree + ours))
    cgroup.chmod(0o755)
    try:
        yield cgroup
    finally:
        wait(lambda: "populated 0" in (cgroup / "cgroup.events").read_text())
        for folder, _, _ in os.walk(cgroup, topdown=False):
            Path(folder).rmdir()
