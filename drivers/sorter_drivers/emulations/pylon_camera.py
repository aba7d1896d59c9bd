"""Makes pylon's own camera emulator deliver frames of our choosing."""

import os
from typing import Any

import cv2

from sorter.core.formats import FORMATS
from sorter.devices.device import library
from sorter.sensing.arrays import Pixels
from sorter_drivers.emulations.cache import cache
from sorter_drivers.genicam.features import Features

UNCOMPRESSED = cv2.IMWRITE_TIFF_COMPRESSION, 1
PIXELS_AT = 8  # such a file's rows follow its header


def emulator(cameras: int) -> Any:
    """pylon's transport layer for emulated cameras. Unlike the others, it opens no socket."""
    os.environ["PYLON_CAMEMU"] = "1"  # with none, there is no such layer
    layer = library("pypylon.pylon", "basler").TlFactory.GetInstance().CreateTl("BaslerCamEmu")
    os.environ["PYLON_CAMEMU"] = str(cameras)
    return layer


class Slide:
    """The picture file that an emulated camera reads for each frame. It lives in memory alone."""

    def __init__(self, features: Features, pixel_format: str, blank: Pixels) -> None:
        """Build it before grabbing starts."""
        self._format, self._file = pixel_format, os.memfd_create("pylon-slide")
        os.write(self._file, cv2.imencode(".tiff", blank, UNCOMPRESSED)[1].data)
        if pixel_format.startswith("Bayer"):  # or it would spend longer on a mosaic of the mosaic
            features.set("PixelFormat", f"Mono{FORMATS[pixel_format].bits}")
        with cache() as root:
            # A lone file would be read only once. The links serve any process, and hold nothing.
            folder = root / f"pylon-{self._file}"
            folder.mkdir(exist_ok=True)
            for link in folder / "a.tiff", folder / "b.tiff":
                if not link.is_symlink():
                    link.symlink_to(f"/proc/self/fd/{self._file}")
        features.set("TestImageSelector", "Off")
        features.set("ImageFileMode", "On")
        features.set("ImageFilename", str(folder))

    def show(self, frame: Pixels) -> None:
        if self._format == "BGR8":
            frame = cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)
        elif (bits := FORMATS[self._format].bits) > 8:
            frame = frame << 16 - bits
        os.pwrite(self._file, frame.data, PIXELS_AT)

    def close(self) -> None:
        os.close(self._file)
