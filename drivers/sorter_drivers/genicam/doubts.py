"""What would make a camera that opens well lose frames later."""

import ipaddress
import socket
from collections.abc import Iterator
from pathlib import Path

import psutil

from sorter.core.units import SECOND
from sorter.devices.device import DeviceError, DeviceSpec, DeviceWarning
from sorter_drivers.genicam.features import ROUNDING, Features
from sorter_drivers.genicam.setting import EXPOSURE

SYSFS = Path("/sys")
REACHED = (
    "BslResultingAcquisitionFrameRate ResultingFrameRate ResultingFrameRateAbs "
    "CurrentAcquisitionFrameRate AcquisitionResultingFrameRate"
)
HEADER_BYTES, FRAMING_BYTES = 36, 38  # IP, UDP and GVSP within a packet; Ethernet around it


def timing_doubts(features: Features, spec: DeviceSpec) -> Iterator[DeviceError]:
    if not features.declares(EXPOSURE):
        yield DeviceWarning(
            "the camera has no ExposureTime, so `exposure_ms` was not set",
            "set its exposure under `features`, and give the same time as `exposure_ms`",
        )
    wanted, reached = SECOND / spec.period_ns, features.get(REACHED)
    if reached and reached < wanted * (1 - ROUNDING):
        yield DeviceError(
            f"the camera can reach {reached:.4g} frames/s, not the {wanted:.4g} asked for",
            "shorten the exposure, make the frame smaller, or lower the rate",
        )


def link_doubts(features: Features, spec: DeviceSpec, frame_bytes: int) -> Iterator[DeviceError]:
    packet, interface = features.get("GevSCPSPacketSize"), _interface(features)
    mtu = interface and _number(f"class/net/{interface}/mtu")
    if packet and mtu and packet > mtu:
        yield DeviceError(
            f"the camera sends packets of {packet} bytes, but the MTU of {interface} is {mtu}",
            f"run `ip link set {interface} mtu {max(packet, 9000)}` and allow jumbo frames on any "
            f"switch, or put GevSCPSPacketSize = {mtu} under `features`",
        )
    share = (packet - HEADER_BYTES) / (packet + FRAMING_BYTES) if packet else 1.0
    mbits = features.get("GevLinkSpeed"), interface and _number(f"class/net/{interface}/speed")
    limits = [share * speed * 1e6 / 8 for speed in mbits if speed and speed > 0]
    if speed := features.get("DeviceLinkSpeed"):  # bytes/s by the standard, but some give Mbit/s
        limits.append(share * (speed if speed > 1e6 else speed * 1e6 / 8))
    if features.get("DeviceLinkThroughputLimitMode") == "On":
        limits.append(features.get("DeviceLinkThroughputLimit") or float("inf"))
    if limits and (needed := frame_bytes * SECOND / spec.period_ns) > min(limits):
        yield DeviceError(
            f"the frames need a bandwidth of {needed / 1e6:.0f} MB/s, "
            f"but the camera's link carries {min(limits) / 1e6:.0f}",
            "use a packed or 8-bit format, a smaller frame or a lower rate; or check the port, "
            "the cable and DeviceLinkThroughputLimit",
        )


def usb_doubts(queued_bytes: int) -> Iterator[DeviceError]:
    allowed_mb = _number("module/usbcore/parameters/usbfs_memory_mb")
    if allowed_mb and queued_bytes > allowed_mb << 20:
        yield DeviceError(
            f"the camera's buffers need {queued_bytes >> 20} MB, but USB is allowed {allowed_mb}",
            "add usbcore.usbfs_memory_mb=1000 to the kernel's command line",
        )


def _interface(features: Features) -> str | None:
    """The network interface on a GigE camera's subnet."""
    if not (address := features.get("GevCurrentIPAddress")):
        return None
    camera = ipaddress.IPv4Address(address & 0xFFFF_FFFF)
    for name, addresses in psutil.net_if_addrs().items():
        for own in addresses:
            if own.family == socket.AF_INET and camera in ipaddress.IPv4Network(
                (own.address, own.netmask or 32), strict=False
            ):
                return name.partition(":")[0]
    return None


def _number(path: str) -> int | None:
    try:
        return int((SYSFS / path).read_text())
    except (OSError, ValueError):  # an interface that is down or virtual has no speed
        return None
