"""Makes a file's or a folder's name out of any text."""

import hashlib
import re

_MOST_BYTES = 100
_DEVICES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)  # to Windows


def safe_name(text: str) -> str:
    """Letters of any script stay. Text that had to change gains a digest, so that no two meet."""
    name = re.sub(r"[^\w.-]+|\.{2,}", "_", text).encode()[:_MOST_BYTES].decode(errors="ignore")
    name = name.strip("._-")
    if name and name == text and not _DEVICES.fullmatch(name):
        return name
    digest = hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:6]
    return f"{name.replace('.', '_')}-{digest}" if name else digest
