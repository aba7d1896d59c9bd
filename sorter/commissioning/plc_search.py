"""Finds a PLC's baud rate, parity and address, by reading alone."""

from collections import deque
from collections.abc import Callable
from itertools import product
from typing import NamedTuple

from sorter.commissioning.probe import Heard, Probe, UnfitPortError
from sorter.commissioning.site import Key
from sorter.config.station import FRAME_LINK, Plc
from sorter.core.wire import STRAY_BYTES
from sorter.plc import registers as reg
from sorter.plc.requests import Request

# The likeliest first.
BAUDS = 9600, 19200, 115200, 38400, 57600
PARITIES = "none", "even", "odd"
ADDRESSES = 1, 2, 247, *range(3, 247)
USUAL_ADDRESSES = 17
# For the long sweeps. A reply that is later than this still shows who sent it.
BRISK_MS = 20
USUAL_MS, PATIENT_MS = 100, 500


class Setting(NamedTuple):
    baud: int
    parity: str
    address: int

    @classmethod
    def of(cls, plc: Plc) -> "Setting":
        return cls(plc.baud, plc.parity, plc.address)

    def changes(self, plc: Plc) -> dict[Key, int | str]:
        own = self._asdict()
        return {("plc", key): value for key, value in own.items() if value != getattr(plc, key)}

    def in_words(self, plc: Plc) -> str:
        parts = [f"{self.baud} baud", f"parity {self.parity}"] * plc.serial
        return ", ".join(parts + [f"address {self.address}"] * (plc.link != FRAME_LINK))


class Search(NamedTuple):
    found: Setting | None
    strangers: list[Setting]  # answered, but not as this line's PLC would


def settings(plc: Plc, thorough: bool) -> list[Setting]:
    """Those nearest to the station file's come first."""
    own = Setting.of(plc)
    wires = [(own.baud, own.parity)]
    if plc.serial:
        wires += sorted(
            product(BAUDS, PARITIES), key=lambda w: (w[1] != own.parity) + 2 * (w[0] != own.baud)
        )
    addresses = [own.address, *ADDRESSES * (plc.link != FRAME_LINK)]
    rounds = [(wires, addresses[:1]), (wires[:1], addresses[: USUAL_ADDRESSES + 1])]
    rounds += [(wires, addresses[:3])]
    if thorough:
        rounds += [(wires[:1], addresses), (wires, addresses[: USUAL_ADDRESSES + 1])]
        rounds += [(wires, addresses)]
    each = (Setting(b, p, a) for on, at in rounds for (b, p), a in product(on, at))
    return list(dict.fromkeys(each))


async def search(
    probe: Probe,
    plc: Plc,
    request: Request,
    thorough: bool = False,
    trying: Callable[[Setting, int], None] = lambda *_: None,
    any_device: bool = False,
) -> Search:
    """`trying` is told how many settings are left."""
    left, strangers = deque(settings(plc, thorough)), list[Setting]()
    again = set[Setting]()
    while left:
        setting = left.popleft()
        trying(setting, len(left))
        wait_ms = max(plc.timeout_ms, USUAL_MS) if setting.address == plc.address else BRISK_MS
        wait_ms = PATIENT_MS if setting in again else wait_ms
        tried = plc.model_copy(update=setting._asdict() | {"timeout_ms": wait_ms})
        try:
            await probe.open(tried)
        except UnfitPortError:
            continue
        heard = await probe.read(tried, request)
        if heard.jammed:
            raise OSError(heard.why)
        replied = heard.words is not None or heard.refused
        if _is_ours(plc, heard) or (any_device and replied):
            return Search(setting, strangers)
        if replied:
            strangers.append(setting)
            # All on one bus share a baud rate and parity.
            left = deque(sorted(left, key=lambda each: each[:2] != setting[:2]))
        # A late or damaged reply earns one more try, with all patience.
        suspects = [setting._replace(address=unit) for unit in heard.others]
        suspects += [setting] * (heard.stray > STRAY_BYTES and plc.link != FRAME_LINK)
        for suspect in suspects:
            if suspect not in again and suspect not in strangers:
                again.add(suspect)
                left.appendleft(suspect)
    return Search(None, strangers)


def _is_ours(plc: Plc, heard: Heard) -> bool:
    """A mailbox or an I/O module has no mark, but that it has what the station file asks for."""
    if heard.words is None:
        return False
    return plc.program != "sorter" or heard.words[0] >> 8 == reg.VERSION
