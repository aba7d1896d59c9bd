"""Puts a camera, in whatever state it was left, into the one that the station file asks for."""

from collections.abc import Collection

from sorter.core.units import SECOND
from sorter.devices.device import DeviceError, DeviceSpec, Frame
from sorter_drivers.genicam.features import Features, Value
from sorter_drivers.genicam.options import CameraOptions, tables

EXPOSURE = "ExposureTime ExposureTimeAbs"
GAIN = "Gain GainAbs"
RATE = "AcquisitionFrameRate AcquisitionFrameRateAbs"
DEBOUNCE = "LineDebouncerTime LineDebouncerTimeAbs BslInputFilterTime TriggerFilterRaisingEdge"
DEBOUNCE_US = 20
EXPOSURE_SLACK_US, GAIN_SLACK_DB = 20, 0.2  # sensors expose by whole rows, and amplify in steps
PLAIN: dict[str, Value] = {
    "AcquisitionMode": "Continuous",
    "ExposureMode": "Timed",
    "ExposureAuto": "Off",
    "GainAuto": "Off",
    "BalanceWhiteAuto": "Off",
    "ChunkModeActive": False,
    "ImageCompressionMode": "Off",
}
ONE_FRAME_AT_ONCE: dict[str, Value] = {
    "AcquisitionBurstFrameCount": 1,
    "TriggerCacheEnable": False,  # Hikrobot would take a frame late for a trigger that came early
    "TriggerDelay TriggerDelayAbs": 0,
}
# Those that change the counts, and may have been left so by another program.
RECORDED = (
    "PixelFormat", "Width", "Height", "OffsetX", "OffsetY", EXPOSURE, f"{GAIN} GainRaw",
    "BinningHorizontal", "BinningVertical", "DecimationHorizontal", "DecimationVertical",
    "ReverseX", "ReverseY", "BlackLevel BlackLevelRaw", "Gamma", "DigitalShift",
)  # fmt: skip

Wish = tuple[str, Value, float]  # names, value and slack


def set_up(features: Features, spec: DeviceSpec, options: CameraOptions) -> dict[str, str]:
    """Gives the settings as read back."""
    assert spec.frame
    steps = tables(options.features)
    wishes = _groundwork(features, spec, options, ())
    own: dict[str, list[str]] = {}
    for table in steps:
        for name, value in table.items():
            features.set(name, value)
            own.setdefault(name, []).append(_text(features.get(name)))
    if own:  # one of them may have loaded a user set
        wishes = _groundwork(features, spec, options, own)
    late = _picture(features, spec, spec.frame)
    for wish in late:
        if wish[0] == RATE:
            _limit_rate(features, True)
        features.set(*wish)
    # A later feature can undo an earlier one, as mirroring changes a Bayer format. Those behind
    # a selector have several values, and were each read back in their turn.
    if not any(name.endswith("Selector") for name in own):
        wishes += {n: (n, value, 0.0) for table in steps for n, value in table.items()}.values()
    for wish in wishes + late:
        if features.find(wish[0]):
            features.check(*wish)
    read = {name: _text(features.get(name)) for name in filter(None, map(features.find, RECORDED))}
    return read | {name: ", ".join(values) for name, values in own.items()}


def _groundwork(
    features: Features, spec: DeviceSpec, options: CameraOptions, spared: Collection[str]
) -> list[Wish]:
    """What the user's features may depend on. Defaults give way to those that are `spared`."""
    assert spec.frame

    def prefer(defaults: dict[str, Value]) -> None:
        for names, value in defaults.items():
            if features.find(names) not in spared:
                features.prefer(names, value)

    prefer(PLAIN)
    _limit_rate(features, False)  # or it would bound the exposure, and swallow triggers
    selectors = features.choices("TriggerSelector")
    for selector in selectors:
        features.set("TriggerSelector", selector)
        features.prefer("TriggerMode", "Off")
    features.prefer("TriggerMode", "Off")
    name = spec.frame.pixel_format
    if name in ("RGB8", "BGR8") and f"{name}Packed" in features.choices("PixelFormat"):
        name += "Packed"  # its older name
    wishes: list[Wish] = [("PixelFormat", name, 0)]
    if spec.triggered:
        if not features.find("TriggerMode"):
            raise DeviceError("the camera has no trigger", 'set trigger = "free"')
        if selectors:
            burst = "FrameStart" not in selectors and "FrameBurstStart" in selectors  # Hikrobot
            features.set("TriggerSelector", "FrameBurstStart" if burst else "FrameStart")
        features.set("TriggerMode", "On")
        source = "Software" if spec.trigger == "software" else _line(features, options)
        wishes += [("TriggerMode", "On", 0), ("TriggerSource", source, 0)]
    for wish in wishes:
        features.set(*wish)
    if spec.triggered:
        prefer(ONE_FRAME_AT_ONCE)
    if spec.trigger in ("eye", "plc"):
        prefer({"LineSelector": source, "LineMode": "Input", "LineInverter": False})
        if "TriggerActivation" not in spared:
            features.set("TriggerActivation", f"{options.edge.title()}Edge")
        debounce_us = DEBOUNCE_US if options.debounce_us is None else options.debounce_us
        prefer({DEBOUNCE: debounce_us, "TriggerFilterFallingEdge": debounce_us})
        if options.debounce_us:
            features.check(DEBOUNCE, debounce_us)
    return wishes


def _line(features: Features, options: CameraOptions) -> str:
    lines = sorted(name for name in features.choices("TriggerSource") if name.startswith("Line"))
    if not (options.line or lines):
        raise DeviceError("the camera has no trigger input", 'set trigger = "software"')
    return options.line or lines[0]


def _picture(features: Features, spec: DeviceSpec, frame: Frame) -> list[Wish]:
    wishes: list[Wish] = [("Width", frame.width_px, 0), ("Height", frame.height_px, 0)]
    for name, offset in ("OffsetX", frame.left_px), ("OffsetY", frame.top_px):
        if offset is not None and (offset or features.find(name)):
            features.prefer(name, 0)  # or the old one would bound the new size
            wishes.append((name, offset, 0))
    if features.declares(EXPOSURE):  # if not, that is a doubt
        wishes.append((EXPOSURE, spec.exposure_ns / 1000, EXPOSURE_SLACK_US))
    if frame.gain_db is not None:
        features.prefer("GainSelector", "All")
        wishes.append((GAIN, frame.gain_db, GAIN_SLACK_DB))
    if not spec.triggered:
        wishes.append((RATE, round(SECOND / spec.period_ns, 3), 0))
    return wishes


def _limit_rate(features: Features, limited: bool) -> None:
    features.prefer("AcquisitionFrameRateEnable EnAcquisitionFrameRate", limited)  # Specim
    features.prefer("AcquisitionFrameRateMode", "On" if limited else "Off")  # Daheng


def _text(value: Value | None) -> str:
    return "run" if value is None else f"{value:.7g}" if isinstance(value, float) else str(value)
