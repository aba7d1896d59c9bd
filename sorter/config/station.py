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
    """The usual speed, from the lowest to the highest."""
    min_speed_m_s: Speed
    """Below it, a blast's effect is journalled as unknown."""
    max_speed_m_s: Speed
    """Above it, blasts are withheld and the feeder stops."""
    max_acceleration_m_s2: Annotated[float, Field(gt=0, le=20)] = 2.0
    """The most that the belt speeds up or brakes, which bounds its position between polls."""
    counting: Counting = "quadrature"
    """How the belt's travel is counted."""
    ticks_per_mm: Annotated[float, Field(ge=0.001, le=100)] | None = None
    """The encoder's resolution. Required with `quadrature` or `pulses`, else refused."""
    cup_pitch_mm: Annotated[float, Field(ge=3, le=2000)] | None = None
    """From one cup to the next. Required with `cups`, else refused."""
    max_roll_back_mm: Annotated[float, Field(ge=1, le=1000)] = 50.0
    """How far the belt may run backwards before the PLC begins afresh."""
    slip_percent: Annotated[float, Field(ge=0, le=10)] = 0.1
    """The most that the belt's travel can differ from the count."""


class Items(Table):
    min_length_mm: Length
    """A shorter item is a feed fault."""
    max_length_mm: Length
    """A longer item is a feed fault."""
    rate_per_s: Annotated[float, Field(ge=0.001, le=10_000)]
    """The most that the feeder delivers, over all lanes."""


class Eye(Table):
    tolerance_mm: Tolerance = 1.0
    """How far from an item's true edge the eye can switch."""
    merge_gap_mm: Tolerance = 3.0
    """A smaller gap does not end an item."""
    ignore_below_mm: Tolerance = 2.0
    """A shorter blip is dust; at most half of `items.min_length_mm`."""


class Plc(Table):
    link: str
    """`"modbus-rtu"`, `"modbus-tcp"`, or for a mailbox also `"serial-frame"`."""
    commit_mm: Length
    """A verdict counts until its item's leading edge gets this far."""
    program: Literal["sorter", "mailbox", "soft"] = "sorter"
    """What fires the jets: a PLC that speaks our protocol, the plant's own program, or the PC."""
    cpu: str = "224"
    """The model of S7-200, or `"other"` for any other PLC."""
    time_factor: Annotated[float, Field(ge=0.1, le=3)] = 1.0
    """How many times slower an S7-200 is than assumed."""
    port: PathText | None = None
    """The serial port. Required on a serial link."""
    baud: Literal[9600, 19200, 38400, 57600, 115200] = 115200
    """The serial link's speed."""
    parity: Literal["none", "even", "odd"] = "none"
    """The serial link's parity."""
    host: Name | None = None
    """The name or address of the PLC or I/O module. Required with `modbus-tcp`."""
    tcp_port: Annotated[int, Field(ge=1, le=65535)] = 502
    """Its port, with `modbus-tcp`."""
    address: Annotated[int, Field(ge=1, le=247)] = 1
    """The Modbus unit."""
    reply_us_per_byte: Annotated[float, Field(ge=0, le=2000)] = 0.0
    """The time that an `other` CPU or an I/O module spends on each byte."""
    scan_ms: Annotated[float, Field(ge=0, le=200)] = 0.0
    """What your rungs add to the shipped program's scan, or any other program's longest scan."""
    poll_ms: Annotated[int, Field(ge=2, le=200)] = 10
    """The least time between polls."""
    timeout_ms: Annotated[int, Field(ge=10, le=2000)] = 100
    """The wait beyond a reply's expected time, lengthened where `time_factor` is above 1."""
    heartbeat_ms: Annotated[int, Field(ge=200, le=10_000)] = 1000
    """The PC's silence after which the PLC drops the feeder permit."""
    clock_tolerance_ms: Annotated[float, Field(ge=0.5, le=100)] | None = None
    """The error allowed in the fit of the PLC's clock.
    Default: 0.75, plus a quarter of the shipped program's idle scan."""
    slots: Annotated[int, Field(ge=4, le=MAX_IN_FLIGHT)] = 128
    """A lane's places in the PLC, rounded up to a power of two; it holds one item fewer."""

    @property
    def serial(self) -> bool:
        return self.link != "modbus-tcp"

    @property
    def model(self) -> CpuModel | None:
        """None for anything but an S7-200."""
        return None if self.program == "soft" else CPUS.get(self.cpu)


class Plant(Table):
    air_switch: bool = False
    """The air supply has a pressure switch."""
    bin_switches: Annotated[list[Name], Field(max_length=MAX_EXITS + 1)] = []
    """The exits whose bins have a level switch, of which `end` may be one."""
    confirming_eyes: Annotated[list[Name], Field(max_length=MAX_EXITS)] = []
    """The exits that have an eye in their chute, in each lane."""
    confirm_ms: Annotated[list[Annotated[int, Field(ge=0, le=2000)]], Field(max_length=2)] = []
    """`[earliest, latest]` from a blast until its item is at the chute's eye.
    Required with `confirming_eyes`."""
    second_eye_mm: Length | None = None
    """The place of a second eye in each lane, before the commit point."""
    shutter: bool = False
    """A PLC output darkens every spectral station."""
    tile: bool = False
    """A PLC output puts a white tile in front of every spectral station."""
    move_ms: Annotated[int, Field(ge=1, le=10_000)] = 300
    """The time that the shutter or the tile takes to move in or out."""


class Mailbox(Table):
    trigger: Literal["number", "eye"] = "number"
    """Whether the PLC numbers each item at its eye, or an eye is wired to the PC."""
    number_register: Address | None = None
    """The holding register of the trigger number, counted from 0.
    Required for numbers over Modbus."""
    answer_register: Address | None = None
    """The first of the answer's two holding registers. Required over Modbus."""
    filter_ms: Annotated[float, Field(ge=0, le=100)] = 6.4
    """The delay of a leading edge in the plant's PLC: its input filter and any on-delay."""
    eye_driver: str = "modem-line"
    """The driver of an eye on the PC, such as `"gpiod"`."""
    eye_options: dict[str, Any] = {}
    """That driver's options."""


class PcInput(Table):
    driver: str
    """`"gpiod"`, `"modem-line"`, or a driver of your own."""
    options: dict[str, Any] = {}
    """That driver's options."""


class SoftPlc(Table):
    watchdog_ms: Annotated[int, Field(ge=5, le=250)]
    """The time that the module's watchdog is set to, which must exceed the tick."""
    setup: Annotated[
        list[Annotated[list[Address], Field(min_length=2, max_length=2)]], Field(max_length=16)
    ] = []
    """`[register, value]` pairs that arm the watchdog and clear a trip."""
    first_input: Address = 0
    """The address of the first input, which the rest follow as in `wiring.csv`."""
    first_coil: Address = 0
    """The address of the first output, which the rest follow as in `wiring.csv`."""
    counter_register: Address | None = None
    """The first of the count's two input registers. Required with an encoder on the module."""
    jitter_ms: Annotated[float, Field(ge=1, le=200)] = 10.0
    """How much longer than usual two cycles may take, for a late PC and repeated frames."""
    eyes: Annotated[list[PcInput], Field(max_length=MAX_LANES)] = []
    """Eyes on the PC in place of the module's, one for each lane."""
    encoder: PcInput | None = None
    """An encoder on the PC in place of the module's counter."""

    @property
    def pc_inputs(self) -> dict[str, PcInput]:
        """Under the key that a message names each by."""
        eyes = {f"soft_plc.eyes[{number}]": eye for number, eye in enumerate(self.eyes, 1)}
        return eyes | ({"soft_plc.encoder": self.encoder} if self.encoder else {})


class Exit(Table):
    name: Name
    """What recipes call it: anything but `end`, which is the belt end."""
    offset_mm: Length
    """The middle of its jet."""
    width_mm: Length = 10.0
    """The width of the air, along the belt."""
    lead_ms: Millis = 5
    """The time from the PLC's output until air flows."""
    pulse_ms: Annotated[int, Field(ge=1, le=250)] = 8
    """The length of a blast, which is centred on the item; at most `max_on_ms`."""
    pulse_percent: Annotated[int, Field(ge=0, le=100)] = 0
    """The share of an item's length to cover, where that takes longer than `pulse_ms`."""
    max_on_ms: Annotated[int, Field(ge=1, le=250)] = 100
    """The longest that the valve stays open, also across close neighbours' blasts."""
    recovery_ms: Millis = 5
    """The rest that the valve needs between pulses, which limits the rate."""


class Failsafe(Table):
    exit: Name = BELT_END_NAME
    """Where an item goes if it cannot go by its grade."""
    accept: str = ""
    """Your consent to the risk, in the words that `check` gives. Required if `exit` is a jet."""


class Inference(Table):
    gpu: bool = False
    """Run the models on CUDA, and refuse to start if they would run on the CPU."""
    fp16: bool = True
    """On a GPU, run a network of photos in half precision, if its answers stay the same."""
    batch: Annotated[int, Field(ge=1, le=256)] = 32
    """On a GPU, the most items that are judged at once. None waits for a batch to fill."""
    threads: Annotated[int, Field(ge=1, le=64)] | None = None
    """How many models run at once. Default: one for each core, at most 4; 2 with a GPU."""


def limits_reference_age(sensor: Camera | Spectrometer | None) -> bool:
    """Whether the station file asks for that, as opposed to leaving the default."""
    return isinstance(sensor, Spectrometer) and "max_age_min" in sensor.references.model_fields_set


class StationFile(Table):
    format: int
    """The version of the file's format."""
    name: Word
    """The line's name, which also names its state folder."""
    recipe: PathText
    """The recipe's file."""
    lanes: Annotated[int, Field(ge=1, le=MAX_LANES)] = 1
    """The lanes on the one belt, each with its own eye and jets at the same distances."""
    belt: Belt
    """The belt's speeds, and how its travel is counted."""
    items: Items
    """The product's lengths and rate."""
    eye: Eye = Eye()
    """The photo-eye that finds each item's edges."""
    plc: Plc
    """The PLC or I/O module, and the link to it."""
    plant: Plant = Plant()
    """The PLC's optional inputs and outputs."""
    mailbox: Mailbox = Mailbox()
    """The hand-over to the plant's own program, with `plc.program = "mailbox"`."""
    soft_plc: SoftPlc | None = None
    """The I/O module that the PC drives. Required with `plc.program = "soft"`, else refused."""
    cameras: Annotated[list[Camera], Field(max_length=MAX_STATIONS)] = []
    """The stations that take pictures."""
    spectrometers: Annotated[list[Spectrometer], Field(max_length=MAX_STATIONS)] = []
    """The stations that take the spectrum of one spot."""
    line_cameras: Annotated[list[LineCamera], Field(max_length=MAX_STATIONS)] = []
    """The stations with a push-broom camera."""
    process: Annotated[list[ProcessInput], Field(max_length=MAX_PROCESS_INPUTS)] = []
    """Numbers from the plant that a model takes beside each reading."""
    exits: Annotated[list[Exit], Field(min_length=1, max_length=MAX_EXITS)]
    """The jets."""
    failsafe: Failsafe = Failsafe()
    """The fail-safe exit."""
    inference: Inference = Inference()
    """Where the models run."""
    alarms: Alarms = Alarms()
    """When the line calls for somebody."""
    records: Records = Records()
    """What is kept, and for how long."""
    screen: Screen = Screen()
    """Where the operator's screen is served, and to whom."""
    mqtt: Mqtt | None = None
    """The plant's broker, and what it may ask of the line."""
    bench: Bench | None = None
    """Makes this a station with no belt."""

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
