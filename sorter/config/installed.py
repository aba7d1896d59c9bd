"""The lines of a PC that deploy/install.sh has set up."""

import os
import pwd
from pathlib import Path

from sorter.core.errors import BadInputError

CONFIG, STATE = Path("/etc/sorter"), Path("/var/lib/sorter")
USER = "sorter"
NAME = r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}"  # as a unit's name takes it, with no escapes


def names() -> list[str]:
    return sorted(path.name for path in CONFIG.glob("[!.]*/"))


def line_of(path: Path) -> str | None:
    """The line that a file or folder is part of, whatever its station file calls it."""
    for place in Path(os.path.abspath(path)), Path(os.path.realpath(path)):  # noqa: PTH100
        for folder in place, *place.parents:
            if folder.parent in (CONFIG, STATE) and not folder.name.startswith("."):
                return folder.name
    return None


def is_service_user() -> bool:
    try:
        return pwd.getpwnam(USER).pw_uid == os.geteuid()
    except KeyError:
        return False


def require_service_user(subject: object) -> None:
    """Others cannot get in, and root would leave files that the service cannot open."""
    if not is_service_user():
        how = "/usr/local/bin/sorter" if os.geteuid() == 0 else "sudo sorter"
        raise BadInputError(f"{subject} belongs to the service: run this as `{how} ...`")
