"""The station file: the machine."""

from typing import Annotated, Any, Literal

from pydantic import Field

from sorter.config.alarms import Alarms
from sorter.config.bench import Bench
from sorter.config.camera import Camera
from sorter.config.cpus import CPUS, CpuModel
from sorter.config.mqtt import Mqtt
from sorter.config.process import MAX_PROCESS_INPUTS, ProcessInput
from sorter.config.records import Records
from sorter.config.screen import Screen
from sorter.config.sensor import MAX_LANES, Length, Tolerance
from sorter.config.spectrometer import LineCamera, Spectrometer
from sorter.config.toml_file import Name, PathText, Table, Word
from sorter.core.line import BELT_END_NAME, MAX_EXITS, MAX_IN_FLIGHT, Counting

FORMAT = 1
MAX_STATIONS = 8
STATION_TABLES = ("cameras", "spectrometers", "line_cameras")
OTHER_CPU = "other"
FRAME_LINK = "serial-frame"
FAILSAFE_RISK = "a dead PLC or lost air sends unsorted items to the belt end"

Speed = Annotated[float, Field(ge=0.001, le=10)]
Millis = Annotated[int, Field(ge=0, le=250)]
Address = Annotated[int, Field(ge=0, le=65535)]


class Belt(Table):
    speed_m_s: Speed
    min_speed_m_s: Speed
    max_speed_m_s: Speed
    max_acceleration_m_s2: Annotated[float, Field(gt=0, le=20)] = 2.0
    counting: Counting = "quadrature"
    ticks_per_mm: Annotated[float, Field(ge=0.001, le=100)] | None = None
    cup_pitch_mm: Annotated[float, Field(ge=3, le=2000)] | None = None
    max_roll_back_mm: Annotated[float, Field(ge=1, le=1000)] = 50.0
    slip_percent: Annotated[float, Field(ge=0, le=10)] = 0.1


class Items(Table):
    min_length_mm: Length
    max_length_mm: Length
    rate_per_s: Annotated[float, Field(ge=0.001, le=10_000)]


class Eye(Table):
    tolerance_mm: Tolerance = 1.0
    merge_gap_mm: Tolerance = 3.0
    ignore_below_mm: Tolerance = 2.0


class Plc(Table):
    link: str
    commit_mm: Length
    program: Literal["sorter", "mailbox", "soft"] = "sorter"
    cpu: str = "224"
    time_factor: Annotated[float, Field(ge=0.1, le=3)] = 1.0
    port: PathText | None = None
    baud: Literal[9600, 19200, 38400, 57600, 115200] = 115200
    parity: Literal["none", "even", "odd"] = "none"
    host: Name | None = None
    tcp_port: Annotated[int, Field(ge=1, le=65535)] = 502
    address: Annotated[int, Field(ge=1, le=247)] = 1
    reply_us_per_byte: Annotated[float, Field(ge=0, le=2000)] = 0.0
    scan_ms: Annotated[float, Field(ge=0, le=200)] = 0.0
    poll_ms: Annotated[int, Field(ge=2, le=200)] = 10
    timeout_ms: Annotated[int, Field(ge=10, le=2000)] = 100
    heartbeat_ms: Annotated[int, Field(ge=200, le=10_000)] = 1000
    clock_tolerance_ms: Annotated[float, Field(ge=0.5, le=100)] | None = None
    slots: Annotated[int, Field(ge=4, le=MAX_IN_FLIGHT)] = 128

    @property
    def serial(self) -> bool:
        return self.link != "modbus-tcp"

    @property
    def model(self) -> CpuModel | None:
        """None for anything but an S7-200."""
        return None if self.program == "soft" else CPUS.get(self.cpu)


class Plant(Table):
    air_switch: bool = False
    bin_switches: Annotated[list[Name], Field(max_length=MAX_EXITS + 1)] = []
    confirming_eyes: Annotated[list[Name], Field(max_length=MAX_EXITS)] = []
    confirm_ms: Annotated[list[Annotated[int, Field(ge=0, le=2000)]], Field(max_length=2)] = []
    second_eye_mm: Length | None = None
    shutter: bool = False
    tile: bool = False
    move_ms: Annotated[int, Field(ge=1, le=10_000)] = 300


class Mailbox(Table):
    trigger: Literal["number", "eye"] = "number"
    number_register: Address | None = None
    answer_register: Address | None = None
    filter_ms: Annotated[float, Field(ge=0, le=100)] = 6.4
    eye_driver: str = "modem-line"
    eye_options: dict[str, Any] = {}


class PcInput(Table):
    driver: str
    options: dict[str, Any] = {}


class SoftPlc(Table):
    watchdog_ms: Annotated[int, Field(ge=5, le=250)]
    setup: Annotated[
        list[Annotated[list[Address], Field(min_length=2, max_length=2)]], Field(max_length=16)
    ] = []
    first_input: Address = 0
    first_coil: Address = 0
    counter_register: Address | None = None
    jitter_ms: Annotated[float, Field(ge=1, le=200)] = 10.0
    eyes: Annotated[list[PcInput], Field(max_length=MAX_LANES)] = []
    encoder: PcInput | None = None

    @property
    def pc_inputs(self) -> dict[str, PcInput]:
        """Under the key that a message names each by."""
        eyes = {f"soft_plc.eyes[{number}]": eye for number, eye in enumerate(self.eyes, 1)}
        return eyes | ({"soft_plc.encoder": self.encoder} if self.encoder else {})


class Exit(Table):
    name: Name
    offset_mm: Length
    width_mm: Length = 10.0
    lead_ms: Millis = 5
    pulse_ms: Annotated[int, Field(ge=1, le=250)] = 8
    pulse_percent: Annotated[int, Field(ge=0, le=100)] = 0
    max_on_ms: Annotated[int, Field(ge=1, le=250)] = 100
    recovery_ms: Millis = 5


class Failsafe(Table):
    exit: Name = BELT_END_NAME
    accept: str = ""


class Inference(Table):
    gpu: bool = False


def limits_reference_age(sensor: Camera | Spectrometer | None) -> bool:
    """Whether the station file asks for that, as opposed to leaving the default."""
    return isinstance(sensor, Spectrometer) and "max_age_min" in sensor.references.model_fields_set


class StationFile(Table):
    format: int
    name: Word
    recipe: PathText
    lanes: Annotated[int, Field(ge=1, le=MAX_LANES)] = 1
    belt: Belt
    items: Items
    eye: Eye = Eye()
    plc: Plc
    plant: Plant = Plant()
    mailbox: Mailbox = Mailbox()
    soft_plc: SoftPlc | None = None
    cameras: Annotated[list[Camera], Field(max_length=MAX_STATIONS)] = []
    spectrometers: Annotated[list[Spectrometer], Field(max_length=MAX_STATIONS)] = []
    line_cameras: Annotated[list[LineCamera], Field(max_length=MAX_STATIONS)] = []
    process: Annotated[list[ProcessInput], Field(max_length=MAX_PROCESS_INPUTS)] = []
    exits: Annotated[list[Exit], Field(min_length=1, max_length=MAX_EXITS)]
    failsafe: Failsafe = Failsafe()
    inference: Inference = Inference()
    alarms: Alarms = Alarms()
    records: Records = Records()
    screen: Screen = Screen()
    mqtt: Mqtt | None = None
    bench: Bench | None = None

    @property
    def sensors(self) -> dict[str, Camera | Spectrometer]:
        """Each station, under the key that a message names it by."""
        return {
            f"{table}[{number}]": each
            for table in STATION_TABLES
            for number, each in enumerate(getattr(self, table), 1)
        }

    @property
    def stations(self) -> dict[str, Camera | Spectrometer]:
        return {sensor.name: sensor for sensor in self.sensors.values()}

    @property
    def exit_names(self) -> list[str]:
        return [BELT_END_NAME, *(exit_.name for exit_ in self.exits)]
