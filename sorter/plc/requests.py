"""One Modbus exchange, and what any protocol that is made of them must offer."""

from collections.abc import Callable, Generator
from enum import Enum, auto
from typing import NamedTuple, Protocol, TypeVar

from sorter.core.commands import LinkCommand
from sorter.core.events import Event
from sorter.core.units import HostNs


class Area(Enum):
    HOLDING_REGISTERS = auto()  # functions 3 and 16
    INPUT_REGISTERS = auto()  # 4
    COILS = auto()  # 1 and 15
    INPUTS = auto()  # 2


_BITS = Area.COILS, Area.INPUTS


class Request(NamedTuple):
    address: int
    size: int  # registers or bits
    values: list[int] | None = None  # None for a read
    starts_cycle: bool = False  # wait for the poll interval first
    area: Area = Area.HOLDING_REGISTERS
    not_before_ns: HostNs = 0

    @property
    def shape(self) -> tuple[bool, int]:
        """Whether it writes, and how many registers' worth of data it carries."""
        size = self.size
        return self.values is not None, (size + 15) // 16 if self.area in _BITS else size


class Reply(NamedTuple):
    words: list[int]  # 0 or 1 for each bit; empty after a write
    arrived_ns: HostNs  # the earliest that the whole request can have reached the PLC
    now: HostNs


class Failure(NamedTuple):
    now: HostNs
    why: str


T = TypeVar("T")
Script = Generator[Request, Reply | Failure, T]  # yields requests, and is sent what came of each
Ask = Callable[[Request], Script[Reply]]


class Conversation(Protocol):
    """Has no I/O. Its owner sends `request`, calls `replied` or `failed`, and repeats."""

    @property
    def request(self) -> Request: ...

    def submit(self, command: LinkCommand) -> None: ...

    def replied(self, reply: Reply) -> list[Event]: ...

    def failed(self, now: HostNs, why: str) -> list[Event]: ...
