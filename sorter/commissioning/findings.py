"""What `sorter doctor` has to say of one check."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    subject: str  # "link", or a device's or a model's name
    state: Literal["ok", "warning", "failed"]
    text: str  # what was found; for a failure, its cause
    remedy: str = ""
