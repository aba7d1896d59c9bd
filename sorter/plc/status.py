"""The PLC's status registers, as the PC reads them."""

from typing import NamedTuple

from sorter.core.events import PlcFlag
from sorter.plc import registers as reg


class Status(NamedTuple):
    version: int
    boot: int
    echo: int
    clock: int
    count_high: int
    count_low: int
    position: int
    waiting: int
    overflow: int
    full: int
    answered: int

    @property
    def why_foreign(self) -> str | None:
        spoken = self.version >> 8
        why = f"the PLC speaks protocol {spoken}; this needs {reg.VERSION}"
        return None if spoken == reg.VERSION else why

    @property
    def why_no_geometry(self) -> str:
        return (
            "the PLC refuses the geometry: its program was made for other lanes, exits or "
            "wiring; run `sorter commission plc-program` again"
            if self.version & PlcFlag.BELT_EMPTY
            else "the PLC takes a new geometry only once the belt is empty"
        )
