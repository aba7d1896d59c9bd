"""Setting a camera up, through harvesters and our own producer."""

import msgspec
import pytest

from sorter_drivers.genicam import doubts
from sorter_drivers.genicam.options import CameraOptions
from tests.drivers.cameras.rig import WAIT_S, noise, refusal

SPECIM = {
    "close": [{"MotorShutter_PulseFwd": 190}, {"MotorShutter_PulseFwd": 200}],
    "open": {"MotorShutter_PulseRev": 200},
}


@pytest.mark.parametrize(
    ("dialect", "tick_hz", "line", "registers"),
    [
        ("standard", 10**9, 1, {"LineDebouncerTime": 80}),
        ("ace2", 10**9, 1, {"BslInputFilterTime": 80}),
        ("old-basler", 125 * 10**6, 1, {"LineDebouncerTimeAbs": 80}),
        (
            "daheng",
            125 * 10**6,
            0,
            {"TriggerFilterRaisingEdge": 80, "TriggerFilterFallingEdge": 80},
        ),
        (
            "hikrobot",
            10**8,
            0,
            {"LineDebouncerTime": 80, "AcquisitionBurstFrameCount": 1, "TriggerCacheEnable": 0},
        ),
    ],
)
def test_each_makers_camera_is_triggered_debounced_and_timed(
    plug, opened, dialect, tick_hz, line, registers
):
    fake = plug(dialect=dialect, tick_hz=tick_hz)
    fake["TriggerDelay"] = 900.0
    fake.load(noise(1))
    camera = opened(fake, {"debounce_us": 80})
    wanted = {"ExposureTime": 500, "ExposureAuto": 0, "GainAuto": 0, "BalanceWhiteAuto": 0}
    wanted |= {"LineSelector": line, "TriggerActivation": 0, "TriggerDelay": 0} | registers
    assert {name: fake[name] for name in wanted} == wanted
    assert not fake.pulse(2)
    before = camera.clock_ns()
    assert fake.pulse(line)
    assert before <= camera.read(WAIT_S).started_ns <= camera.clock_ns()
    fake.push(noise(1)[0], started_ns=8_000_000_040)
    assert camera.read(WAIT_S).started_ns == 8_000_000_040
    camera.close()
    opened(fake, trigger="free", period_ns=4_000_000)
    limit = "AcquisitionFrameRate" + ("Mode" if dialect == "daheng" else "Enable")
    assert (fake["TriggerMode"], fake[limit], fake["AcquisitionFrameRate"]) == (0, 1, 250)


def test_trigger_line_and_edge_can_be_chosen(fake, opened):
    fake.load(noise(1))
    opened(fake, {"line": "Line2", "edge": "falling"}, trigger="plc")
    assert (fake.pulse(1), fake.pulse(2), fake["TriggerActivation"]) == (False, True, 1)
    assert fake["LineDebouncerTime"] > 0


def test_binning_is_set_before_a_region_that_fits_only_with_it(plug, opened):
    fake = plug(sensor_px=(1024, 448))
    fake["BinningVertical"], fake["OffsetX"], fake["Height"] = 4, 600, 100
    region = {"size": (1000, 220), "frame": {"left_px": 24, "top_px": 4, "gain_db": 3.5}}
    assert "Height was to be 220" in refusal(lambda: opened(fake, **region)).cause
    camera = opened(fake, {"features": {"BinningVertical": 2, "GevSCPD": 40}}, **region)
    assert camera.settings == {
        "serial": "EMULATED",
        "model": "Emulated",
        "PixelFormat": "Mono8",
        "Width": "1000",
        "Height": "220",
        "OffsetX": "24",
        "OffsetY": "4",
        "ExposureTime": "500",
        "Gain": "3.5",
        "BinningVertical": "2",
        "BlackLevel": "0",
        "GevSCPD": "40",
    }


def test_settings_differ_only_if_the_counts_would(fake, opened):
    def settings():
        camera = opened(fake)
        camera.close()
        return camera.settings

    first = settings()
    assert settings() == first
    fake["BlackLevel"] = 9.0
    assert settings() == first | {"BlackLevel": "9"}


def test_features_overrule_defaults_and_go_in_order(fake, opened):
    steps = [{"GainAuto": "Continuous", "GevSCPD": 1}, {"GevSCPD": 2, "TriggerDelay": 30}]
    opened(fake, {"features": steps})
    assert (fake["GainAuto"], fake["GevSCPD"], fake["TriggerDelay"]) == (2, 2, 30)


def test_user_set_cannot_switch_the_trigger_off(fake, opened):
    opened(fake, {"features": {"UserSetLoad": True}})
    assert fake["TriggerMode"] == 1


def test_feature_that_a_later_one_undoes_is_refused(fake, opened):
    error = refusal(lambda: opened(fake, {"features": {"Gain": 3}}, frame={"gain_db": 6.0}))
    assert "Gain was to be 3 but is 6" in error.cause


@pytest.mark.parametrize(
    ("stuck", "said"),
    [
        (
            "ExposureTime",
            "ExposureTime was to be 500.0 but is 5000.0; the camera allows 1 to 1e+06",
        ),
        ("TriggerMode", "TriggerMode was to be 'On' but is 'Off'; the camera allows Off, On"),
        ("Width", "Width was to be 64 but is 640; the camera allows 1 to 16384 in steps of 1"),
        ("ExposureAuto", "ExposureAuto was to be 'Off' but is 'Continuous'"),
    ],
)
def test_value_that_does_not_stick_is_refused(fake, opened, stuck, said):
    fake.stick(stuck)
    assert said in refusal(opened, fake).cause


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"features": {"BlackLvl": 1}}, "no feature BlackLvl (it has BlackLevel"),
        ({"features": {"BlackLevel": 300}}, "allows 0 to 255"),
        ({"features": {"BlackLevel": float("nan")}}, "allows 0 to 255"),
        ({"features": {"GevSCPD": 2**70}}, "allows 0 to 1000000"),
        ({"features": {"GevSCPD": 1.5}}, "in steps of 1"),
        ({"features": {"GevSCPD": "many"}}, "was to be 'many'"),
        ({"features": {"GevSCPSPacketSize": 1501}}, "576 to 9000 in steps of 4"),
        ({"features": {"GainAuto": False}}, "allows Off, Once, Continuous"),
        ({"features": {"GainAuto": "关"}}, "allows Off, Once, Continuous"),
        ({"features": {"PayloadSize": 5}}, "allows no change"),
        ({"features": {"Root": 5}}, "Root was to be 5"),
        ({"line": "Line7"}, "allows Line1, Line2, Software"),
        ({"debounce_us": 30_000}, "allows 0 to 20000"),
        ({"shutter": {"close": {"Lid": 1}, "open": {}}}, "no feature Lid"),
    ],
)
def test_bad_option_is_explained_and_leaves_the_camera_free(fake, opened, options, said):
    assert said in refusal(opened, fake, options).cause
    assert opened(fake).settings


def test_feature_that_the_station_file_sets_is_refused_without_a_camera():
    with pytest.raises(msgspec.ValidationError, match="ExposureTime is set by exposure_ms"):
        msgspec.convert({"features": {"ExposureTime": 5}}, CameraOptions)


def test_camera_with_raw_gain_alone_takes_it_as_a_feature(plug, opened):
    fake = plug(dialect="old-basler")
    assert "GainRaw" in refusal(lambda: opened(fake, frame={"gain_db": 2.0})).cause
    assert opened(fake, {"features": {"GainRaw": 70}}).settings["GainRaw"] == "70"


def test_clock_of_an_undeclared_rate_is_refused_until_it_is_stated(plug, opened):
    fake = plug(tick_hz=10**7)
    assert "tick_hz" in refusal(opened, fake).remedy
    camera = opened(fake, {"tick_hz": 10**7})
    fake.push(noise(1)[0], started_ns=5_000)
    assert camera.read(WAIT_S).started_ns == 5_000


@pytest.mark.parametrize(("own_hz", "options"), [(0, {}), (10**9, {"tick_hz": 0})])
def test_camera_without_a_clock_gives_no_times(plug, opened, own_hz, options):
    camera = opened(fake := plug(tick_hz=own_hz), options)
    fake.push(noise(1)[0])
    assert (camera.clock_ns(), camera.read(WAIT_S).started_ns) == (None, None)


def test_shutter_is_opened_at_the_start_and_moves_by_its_features(fake, opened):
    camera = opened(fake, {"shutter": SPECIM})
    assert camera.has_shutter
    assert (fake["MotorShutter_PulseRev"], fake["MotorShutter_PulseFwd"]) == (200, 1)
    camera.shutter(True)
    assert fake["MotorShutter_PulseFwd"] == 200


def plant(monkeypatch, root, files):
    monkeypatch.setattr(doubts, "SYSFS", root)
    for name, value in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{value}\n")


@pytest.mark.parametrize(
    ("mtu", "form", "exposure_ms", "said"),
    [
        (9000, "Mono12Packed", 2, []),
        (1500, "Mono12Packed", 2, ["packets of 8000 bytes, but the MTU of lo is 1500"]),
        (9000, "Mono12", 2, ["151 MB/s, but the camera's link carries 124"]),
        (9000, "Mono12Packed", 4, ["can reach 250 frames/s, not the 330"]),
    ],
)
def test_push_broom_on_gigabit_is_doubted_for_the_right_reason(
    fake, opened, monkeypatch, tmp_path, mtu, form, exposure_ms, said
):
    plant(monkeypatch, tmp_path, {"class/net/lo/mtu": mtu, "class/net/lo/speed": 1000})
    timing = {"exposure_ns": exposure_ms * 10**6, "period_ns": 10**9 // 330}
    options = {"features": {"GevSCPSPacketSize": 8000}}
    found = opened(fake, options, trigger="free", size=(1024, 224), form=form, **timing).doubts()
    assert all(part in doubt.cause for part, doubt in zip(said, found, strict=True))


def test_usb_camera_is_doubted_under_the_kernels_default_memory(
    plug, opened, monkeypatch, tmp_path
):
    plant(monkeypatch, tmp_path, {"module/usbcore/parameters/usbfs_memory_mb": 16})
    (doubt,) = opened(plug(on_usb=True), size=(2448, 2048)).doubts()
    assert "usbfs_memory_mb" in doubt.remedy


def test_balluffs_producer_is_doubted_with_anothers_camera(fake, opened, tmp_path):
    (tmp_path / "mvGenTLProducer.cti").symlink_to(fake.options["producer"])
    (doubt,) = opened(fake, {"producer": "mvGenTLProducer.cti"}, folder=str(tmp_path)).doubts()
    assert "trial" in doubt.cause
