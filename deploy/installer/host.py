"""What an install puts outside /opt: the user, its folders, the units, rules and command."""

import shutil
from pathlib import Path

from installer import choices, services
from installer.layout import CONFIG, DEVICE_GROUPS, HOME, RELEASES, SENDERS, STATE, UNITS, USER
from installer.running import attempt, run

PLACES = {
    "systemd/*.service": UNITS,
    "deploy/udev/*.rules": Path("/etc/udev/rules.d"),
    "deploy/sorter": Path("/usr/local/bin"),
}


def make_user_and_folders() -> None:
    for group in USER, *DEVICE_GROUPS:
        run("groupadd", "--system", "--force", group)
    if attempt("id", USER).returncode:
        closed = "--no-create-home", "--shell", "/usr/sbin/nologin"
        run("useradd", "--system", "--gid", USER, "--home-dir", HOME, *closed, USER)
    run("usermod", "--append", "--groups", ",".join((USER, *DEVICE_GROUPS)), USER)
    RELEASES.mkdir(parents=True, exist_ok=True)
    own(CONFIG, "root", 0o2755)  # whatever is put there takes the service's group
    own(STATE, "root", 0o755)
    own(HOME, USER, 0o700)
    own(SENDERS, USER, 0o2750)


def own(folder: Path, user: str, mode: int) -> None:
    folder.mkdir(mode=0o700, exist_ok=True)
    shutil.chown(folder, user, USER)
    folder.chmod(mode)


def place_files(new: Path | None, old: Path | None) -> None:
    """Copies, since systemd and udev read them before /opt is mounted."""
    wanted, stale = _files_of(new), _files_of(old)
    if new:
        wanted[choices.KEPT] = new / choices.FILE_NAME
    changed = [path for path in stale if path not in wanted]
    for path in changed:
        path.unlink(missing_ok=True)
    for path, source in wanted.items():
        if not path.exists() or path.read_bytes() != source.read_bytes():
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, draft := path.with_name(f".{path.name}.new"))
            run("sync", draft)
            draft.replace(path)
            changed.append(path)
    services.reload()
    if any(path.suffix == ".rules" for path in changed) and Path("/run/udev/control").exists():
        run("udevadm", "control", "--reload")
        run("udevadm", "trigger", "--subsystem-match=usb", "--subsystem-match=gpio")


def point(link: Path, release: Path) -> None:
    """At one stroke."""
    (draft := link.with_suffix(".new")).unlink(missing_ok=True)
    draft.symlink_to(release)
    rename(draft, link)


def rename(link: Path, to: Path) -> None:
    link.replace(to)
    run("sync", to.parent)


def _files_of(release: Path | None) -> dict[Path, Path]:
    if not release:
        return {}
    return {to / path.name: path for name, to in PLACES.items() for path in release.glob(name)}
