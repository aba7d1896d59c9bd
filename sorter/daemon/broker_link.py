"""The control process's end of the plant's MQTT link."""

from collections.abc import Callable
from typing import Any

from sorter.core import events
from sorter.daemon.inference_pool import Spawn
from sorter.daemon.recording import Recording
from sorter.daemon.setup import Setup


class BrokerLink:
    def __init__(
        self,
        setup: Setup,
        simulated: bool,
        recording: Recording,
        spawn: Spawn,
        tell: Callable[[events.Event], None],
    ) -> None:
        pass

    def start(self) -> None:
        """Once the control socket is served."""

    async def finish(self) -> None:
        """Once the journal has the run's last records."""

    def status(self) -> dict[str, Any] | None:
        return None
