"""Where an installed sorter lies."""

from pathlib import Path

PYTHON = "/usr/bin/python3"
USER = "sorter"
DEVICE_GROUPS = "dialout", "plugdev", "video", "render", "gpio"

PROGRAM = Path("/opt/sorter")
RELEASES = PROGRAM / "releases"
CURRENT, PREVIOUS, FALLBACK = PROGRAM / "current", PROGRAM / "previous", PROGRAM / "fallback"
LINKS = CURRENT, PREVIOUS, FALLBACK
DRIVERS = PROGRAM / "drivers"  # the plant's own wheels, which every new release is given
CONFIG, STATE, CACHE = Path("/etc/sorter"), Path("/var/lib/sorter"), Path("/var/cache/sorter")
HOME = STATE / ".home"
SENDERS = Path("/var/lib/sorter-senders")  # for sockets that other users connect to
UNITS = Path("/etc/systemd/system")
LOCK = Path("/run/sorter-install.lock")

# The source, a folder of wheels and a release each hold these. KIT is the one that is running.
KIT = Path(__file__).parents[2]
KIT_FILES = (
    "deploy/install.sh", "deploy/sorter", "deploy/constraints.txt", "deploy/installer/*.py",
    "deploy/udev/*.rules", "systemd/*.service",
)  # fmt: skip
INSTALLER = CURRENT / "deploy/install.sh"


def kit_files(folder: Path) -> list[Path]:
    return [path for pattern in KIT_FILES for path in sorted(folder.glob(pattern))]


def linked(link: Path) -> Path | None:
    return link.resolve() if link.is_dir() else None
