import itertools
import os
import re
import shutil
import threading
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from msgspec.structs import replace

from sorter.commissioning import conformance
from sorter.commissioning.conformance import assert_conforms, conform
from sorter.config import plugins
from sorter.core.units import MS
from tests.commissioning.faulty_drivers import FAULTS, Sound, variant
from tests.drivers.fed import Fed, camera, spectrometer
from tests.lines import ROOT, edited, report, sorter

EXAMPLES = ROOT / "docs/examples"
SPECS = {
    "spectrometer": spectrometer("mine", exposure_ns=MS, period_ns=3 * MS, tolerance_ns=MS),
    "slow": spectrometer("mine", period_ns=40 * MS),
    "camera": camera("mine", trigger="software", period_ns=2 * MS),
}
SHIPPED = {
    "simulated": [spectrometer("simulated"), camera("simulated", trigger="software")],
    "seabreeze": [spectrometer("seabreeze")],
    "socket": [spectrometer("socket")],
    "opencv": [camera("opencv")],
    "pylon": [camera("pylon", "Mono8"), camera("pylon", "BayerRG8", trigger="software")],
    "genicam": [camera("genicam", "Mono12Packed"), camera("genicam", "RGB8", trigger="software")],
    "folder": [camera("folder"), spectrometer("folder", range_nm=(900, 1290))],
}


def failed(findings):
    return [finding.subject for finding in findings if finding.state == "failed"]


@pytest.fixture(scope="module")
def verdicts():
    """Side by side, since they mostly wait; but one that holds the GIL would stall the others."""

    def judge(name):
        check, kind, driver = FAULTS[name]
        return conform(SPECS[kind], driver, patience_s=0.3 if check == "delivers" else 20)

    found = {"holds the GIL": judge("holds the GIL")}
    with ThreadPoolExecutor(len(FAULTS)) as pool:
        others = [name for name in FAULTS if name not in found]
        return found | dict(zip(others, pool.map(judge, others), strict=True))


@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_fails_its_own_check(fault, verdicts):
    assert failed(verdicts[fault]) == [FAULTS[fault][0]], verdicts[fault]


@pytest.mark.parametrize("kind", ["spectrometer", "camera"])
def test_a_sound_driver_passes(kind):
    driver = variant()
    findings = conform(SPECS[kind], driver, unplug=lambda: setattr(driver, "unplugged", True))
    assert not failed(findings) and findings[-1] == ("unplugged", "ok", "it has gone", "")


def test_a_driver_that_misses_its_removal_fails(monkeypatch):
    monkeypatch.setattr(conformance, "GONE_S", 0.05)
    with pytest.raises(AssertionError, match=r"^unplugged: read has not raised"):
        assert_conforms(SPECS["spectrometer"], Sound, unplug=lambda: None)


@pytest.mark.parametrize(
    ("line", "words"),
    [("import usb", "imports usb"), ("import socket; socket.socket().close()", "opens a socket")],
)
def test_a_module_that_does_too_much_on_import_fails(line, words, tmp_path, monkeypatch):
    source = f"{line}\nfrom sorter.devices.device import Device\nclass Eager(Device): kinds = ()\n"
    name = words.replace(" ", "_")
    (tmp_path / f"{name}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    first = conform(SPECS["spectrometer"], __import__(name).Eager)[0]
    assert first[:3] == ("imports", "failed", f"on import, {name} {words}")


def dropper(spec, folder):
    numbers = itertools.count()

    def drop():
        n = next(numbers)
        if spec.frame:
            cv2.imwrite(str(folder / f"{n}.png"), np.full((40 + n, 60, 3), n, np.uint8))
        else:
            rows = (f"{900 + 10 * band},{0.3 + n / 100 + band / 1000}\n" for band in range(40))
            (folder / f"{n}.csv").write_text("wavelength_nm,reflectance\n" + "".join(rows))

    return drop


def test_every_shipped_driver_is_put_through_the_suite():
    assert sorted(SHIPPED) == plugins.installed("devices")


@pytest.mark.parametrize(
    "spec",
    [spec for specs in SHIPPED.values() for spec in specs],
    ids=lambda spec: f"{spec.driver}-{spec.kind}-{spec.trigger}",
)
def test_a_shipped_driver_conforms(spec, tmp_path):
    if spec.driver != "folder":
        with Fed(spec) as fed:
            return assert_conforms(fed.spec, unplug=fed.unplug)
    (folder := tmp_path / "exports").mkdir()
    spec = replace(spec, options={"path": str(folder), "settle_s": 0.05}, state=str(tmp_path))
    return assert_conforms(
        spec, stimulate=dropper(spec, folder), unplug=lambda: shutil.rmtree(folder)
    )


def test_the_manuals_driver_is_short_and_conforms(monkeypatch):
    source, manual = (EXAMPLES / "acme.py").read_text(), (ROOT / "docs/drivers.md").read_text()
    sender = (EXAMPLES / "send_spectra.py").read_text()
    assert source in manual and len(source.splitlines()) < 50 and sender in manual
    entry = re.search(r"```toml\n(\[project\]\n.*?)```", manual, re.DOTALL)[1]
    module, name = tomllib.loads(entry)["project"]["entry-points"]["sorter.devices"]["acme"].split(
        ":"
    )
    monkeypatch.syspath_prepend(EXAMPLES)
    driver = getattr(__import__(module), name)
    (instrument, port), stop = os.openpty(), threading.Event()

    def measure():
        _, _, period_ns = os.read(instrument, 100).split()
        while not stop.wait(int(period_ns) / 1e9 * (1 - time.monotonic_ns() / int(period_ns) % 1)):
            os.write(instrument, b" 1000" * 16 + b"\n")
        os.close(instrument)

    threading.Thread(target=measure, daemon=True).start()
    try:
        spec = spectrometer("acme", options={"port": os.ttyname(port)}, period_ns=20 * MS)
        assert_conforms(spec, driver, unplug=stop.set)
    finally:
        stop.set()
        os.close(port)


def test_the_command_reports_each_check_and_refuses_an_unknown_device(tmp_path):
    config, state = edited(tmp_path, "coal"), ("--state", tmp_path / "state")
    told = report("commission", "conformance", config, "nir", *state)
    assert told["failed"] == 1
    assert [(each["subject"], each["state"]) for each in told["findings"]] == [
        ("imports", "ok"),
        ("opens", "failed"),
    ]
    done = sorter("commission", "conformance", config, "none", *state)
    assert done.returncode == 2 and "nir" in done.stderr
