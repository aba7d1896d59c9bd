"""Lines through harvesters and our GenTL producer, to one spectrum for each item."""

import queue
import time
from contextlib import closing

import numpy as np
import pytest

from sorter.bench.push_broom import measure
from sorter.core.commands import TakeReference
from sorter.core.events import ReadingDone
from sorter.core.readings import Window
from sorter.core.units import MS, SECOND
from sorter.devices.device import DeviceSpec, Frame
from sorter.devices.reader import Reader
from sorter.sensing.envi import read_cube
from sorter.sensing.pixels import packed
from sorter.sensing.scans import Scan
from sorter_drivers.emulations.gentl_camera import FakeCamera
from sorter_drivers.gentl import GenTlCamera
from tests.lines import ROOT

CORN = ROOT.parent / "shared/data/envi-corn-kernel"


def offline(kernel, white, dark):
    """On the whole cube at once, as the manual words it."""
    light = white.mean(0) - dark.mean(0)
    cube = (kernel - dark.mean(0)) / light
    lit = np.flatnonzero(light.mean(1) > 0.2 * light.mean(1).max())
    item = cube[:, lit[np.linspace(0, len(lit) - 1, 12).round().astype(int)]].mean(1) > 0.3
    padded = np.pad(item, ((0, 0), (1, 1)))
    inner = item & padded[:, :-2] & padded[:, 2:]
    assert 300 < inner.sum() < 0.8 * inner.size
    return np.where(light > 0, cube, np.nan).transpose(0, 2, 1)[inner]


@pytest.mark.skipif(not CORN.exists(), reason="needs ../shared/data/envi-corn-kernel")
@pytest.mark.parametrize("name", ["Mono12", "Mono12Packed"])
def test_corn_kernels_side_by_side_equal_the_offline_computation(tmp_path, name):
    wavelengths = read_cube(CORN / "kernel.hdr")[1]
    cubes = {n: read_cube(CORN / f"{n}.hdr")[0][..., :42] for n in ("dark", "white", "kernel")}
    # The second lane has the same kernel in less light, and the other way round.
    other = {n: cube[..., ::-1] // 2 for n, cube in cubes.items()}
    scan = Scan(
        wavelengths_nm=tuple(wavelengths.tolist()), lanes=(0, 1), belt_reflectance=(-1, 0.3)
    )
    told, spectra = queue.SimpleQueue(), []
    with FakeCamera() as fake:
        spec = DeviceSpec(
            name="line", station="line", driver="genicam", options=fake.options, lanes=(0, 1),
            exposure_ns=MS, period_ns=3 * MS, tolerance_ns=MS, keep=40, scan=scan,
            frame=Frame(width_px=84, height_px=580, pixel_format=name), state=str(tmp_path),
        )  # fmt: skip
        with (
            closing(GenTlCamera(spec)) as device,
            closing(
                Reader(spec, device, lambda s: spectra.append(s) or 0, told.put, told.put)
            ) as reader,
        ):
            for shade in cubes:
                start_ns = time.monotonic_ns()
                for line in np.concatenate([cubes[shade], other[shade]], 2):
                    time.sleep(0.005)
                    assert fake.push(packed(line, name))
                time.sleep(0.3)
                span = start_ns - SECOND // 10, time.monotonic_ns()
                if shade != "kernel":
                    reader.obey(TakeReference("line", shade, *span))
            for lane in (0, 1):
                reader.obey(Window(lane, "line", "line", lane, 1, *span, span[1]))
    messages = [told.get() for _ in range(told.qsize())]
    done = [each for each in messages if isinstance(each, ReadingDone)]
    assert [each.result and len(each.result.sequences) for each in done] == [31, 31], messages
    for spectrum, own in zip(spectra, (cubes, other), strict=True):
        wanted = np.nanmean(offline(own["kernel"], own["white"], own["dark"]), 0)
        assert np.allclose(spectrum[0], wavelengths) and np.allclose(spectrum[1], wanted, atol=1e-5)


def test_benchmark_gives_each_item_its_own_spectrum():
    row = measure("Mono12Packed", 1)
    assert row["spectra"] > row["items"] / 2 and row["largest_error"] < 0.002
