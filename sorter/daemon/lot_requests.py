"""The requests that start, name and end lots, whether or not a daemon takes them."""

from collections.abc import Callable
from typing import Any

import msgspec

from sorter.daemon.control_socket import Request
from sorter.records.entries import Change, Lot, LotKind
from sorter.records.lots import Lots


class Name(Request):
    name: str = ""
    supplier: str = ""
    variety: str = ""


class Start(Name):
    kind: LotKind = "product"
    label: str = ""
    resume: bool = False


class End(Request):
    batch: LotKind | None = None


LOT_REQUESTS: dict[str, tuple[type[Request], Callable[..., list[Lot]]]] = {
    "lot-start": (Start, Lots.start),
    "lot-name": (Name, Lots.name),
    "lot-end": (End, Lots.end),
}


def carry_out(lots: Lots, request: Request) -> tuple[list[Lot], Change]:
    """The lots that changed, the one that was asked about last; and the note of who did it."""
    given: dict[str, Any] = msgspec.structs.asdict(request)
    command, who = given.pop("command"), given.pop("by")
    del given["before_ns"]
    changed = LOT_REQUESTS[command][1](lots, **given)
    detail = {"name": changed[-1].name} | {key: value for key, value in given.items() if value}
    return changed, Change(who, command, str(changed[-1].id), detail)
