"""What passes between the control process and the MQTT worker."""

from msgspec import Struct


class Broker(Struct, frozen=True, kw_only=True):
    """How to reach it. This names where the secrets are, and holds none."""

    host: str
    port: int
    version: str
    tls: bool
    ca_file: str | None
    certificate: str | None
    key: str | None
    user: str | None
    password_file: str | None
    password_env: str | None

    @property
    def address(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class MqttSetup(Struct, frozen=True, kw_only=True):
    broker: Broker
    prefix: str
    line: str
    run: int
    state: str
    simulated: bool
    bench: bool
    items: bool
    backlog_items: int
    pace_per_s: float
    commands: list[str]
    recipes: dict[str, str]


class Finish(Struct, frozen=True, tag=True):
    """The journal has the run's last records: send them, and say goodbye."""


class Progress(Struct, frozen=True, tag=True):
    connected: bool
    why: str  # what is wrong, which can be so while it is connected
    sent: int  # this and the next are counted since the last such message
    skipped: int


class Refused(Struct, frozen=True, tag=True):
    command: str
    why: str


class Finished(Struct, frozen=True, tag=True):
    pass
