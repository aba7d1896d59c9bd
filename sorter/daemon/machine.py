"""All of a daemon's surroundings: its clock, link, devices and gauges. They can be a recording."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol

from sorter.core.commands import DeviceCommand, Infer, LinkCommand
from sorter.core.controller import Controller
from sorter.core.events import Event
from sorter.core.record import ItemRecord
from sorter.daemon.changeover import Changeover
from sorter.daemon.inference_pool import InferencePool, Spawn
from sorter.daemon.products import Vetted
from sorter.daemon.recording import Recording
from sorter.daemon.shelf import Choice


@dataclass(frozen=True)
class Inside:
    """What a machine is given of its daemon."""

    core: Controller  # only to look at
    pool: InferencePool
    products: Changeover
    recording: Recording
    tell: Callable[[Event], None]  # of an event whose time is by the machine's clock
    spawn: Spawn
    halt: Callable[[], None]  # ends the run, with no wait for the items on the belt


class Machine(Protocol):
    simulated: bool
    slots: dict[str, int]  # descriptors, by device

    def stamped(self, event: Event) -> Event:
        """One of the daemon's own, with the time by the machine's clock. The core is told next."""

    def first_product(self) -> tuple[Vetted, Choice]: ...

    def running(self, inside: Inside) -> AbstractContextManager[None]:
        """Entered before the core is told anything."""

    def hang_up(self) -> None:
        """The core hears no more, so the PLC must keep its reports for the next run."""

    def tick(self) -> None:
        """Ten times a second, by the host's clock."""

    def submit(self, command: LinkCommand) -> None: ...

    def send(self, command: DeviceCommand) -> None: ...

    def infer(self, job: Infer) -> None: ...

    def recorded(self, record: ItemRecord) -> None: ...

    def status(self) -> dict[str, Any]:
        """`process`, `switch`, the devices' `processes`, and any real `devices`."""
