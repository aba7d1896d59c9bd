from pathlib import Path

import pytest

from sorter.config import limits
from sorter.config.budget import with_rate
from sorter.core.errors import BadInputError
from sorter.daemon.setup import load
from tests.lines import WITH_A_BELT, edited, preset


def mistakes(config):
    with pytest.raises(BadInputError) as caught:
        load(config).require_possible()
    return caught.value.mistakes


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("format = 1", "format = 2", "format = 2: this version of sorter reads format 1"),
        ("lanes = 1", "lanes = 0", "lanes = 0: must be greater than or equal to 1"),
        ("lanes = 1", "lanes = 2", "must list one spectrometer for each lane"),
        ("speed_m_s = 1.5", "speed_m_s = 1,5", "write decimals with a point"),
        ("speed_m_s = 1.5", "speed_m_s = nan", "belt.speed_m_s = nan: must be a finite number"),
        ("speed_m_s = 1.5", "speed_m_s = 1.9", "belt.speed_m_s = 1.9: must lie between"),
        ("spot_mm", "spot", "spectrometers[1].spot = 3.0: unknown key; allowed here: name, "),
        ("commit_mm = 2000.0", "", "plc.commit_mm is missing"),
        ("baud = 115200", "baud = 1", "plc.baud = 1: must be 9600, 19200"),
        ('"modbus-rtu"', '"can"', "plc.link = 'can': must be one of 'modbus-rtu', 'modbus-tcp'"),
        ('"pylon"', '"acme"', "cameras[1].driver = 'acme': must be one of"),
        ('"bin-2"', '"bin-1"', "exits[2].name = 'bin-1': must differ"),
        ("[eye]", '[failsafe]\nexit = "bin-4"\n[eye]', "needs accept = 'a dead PLC or lost air"),
        ("[400.0, 1000.0]", "[400.0, 700.0]", "covers 400 to 700 nm, but sugar.onnx needs 400 to"),
        ("[eye]", "x = " + "[" * 5000 + "\n[eye]", "nested too deeply"),
        ("[eye]", "#" * 2**20 + "\n[eye]", "larger than the limit"),
        ('"224XP"', '"1200"', "plc.cpu = '1200': must be one of '224', '224XP'"),
        ("address = 1", "reply_us_per_byte = 40", "is for cpu = 'other'"),
        ('"modbus-rtu"', '"modbus-tcp"\nhost = "plc"', "has no Modbus TCP"),
        ('"modbus-rtu"', '"serial-frame"', "needs plc.program = 'mailbox'"),
        ("address = 1", 'program = "soft"', "needs a [soft_plc] table"),
        ("ticks_per_mm = 2.0", 'counting = "cups"', "needs belt.cup_pitch_mm"),
        ("[items]", 'counting = "fixed"\n[items]', "ticks_per_mm = 2.0: means nothing with"),
        ("[eye]", '[plant]\nbin_switches = ["bin-9"]\n[eye]', "plant.bin_switches = 'bin-9'"),
        ("[eye]", '[plant]\nconfirming_eyes = ["end"]\n[eye]', "plant.confirming_eyes = 'end'"),
        ("[eye]", '[plant]\nconfirming_eyes = ["bin-1"]\n[eye]', "need [earliest, latest]"),
        # Lines that cannot work.
        ("address = 1", "time_factor = 3", "the link cannot carry it"),
        ("[eye]", "[plant]\nsecond_eye_mm = 1990.0\n[eye]", "must see a whole item between"),
        (
            "[eye]",
            '[plant]\nconfirming_eyes = ["bin-1"]\nconfirm_ms = [20, 90]\n[eye]',
            "one item could confirm another",
        ),
        (
            '400.0            # the middle of its view\ntrigger = "eye"',
            '90.0\ntrigger = "plc"',
            "too near",
        ),
        ("= 2350.0", "= 1500.0", "exits[1].offset_mm = 1500.0: the jet must follow the commit"),
        ("rate_per_s = 20.0", "rate_per_s = 250", "the link cannot carry it: 250 items/s x 5"),
        ("rate_per_s = 20.0", "rate_per_s = 40", "the belt cannot carry it"),
        ("pulse_ms = 8", "pulse_ms = 8\nrecovery_ms = 60", "the valve cannot carry 20 items/s"),
        ("slip_percent = 0.1", "slip_percent = 3", "too uncertain to tell neighbours apart"),
        ("slip_percent = 0.1", "slip_percent = 0.3", "too uncertain to hit an item"),
        ("readings_per_s = 400.0", "readings_per_s = 50", "no whole spectrum is sure to lie on"),
        ("mm_per_px = 0.05", "mm_per_px = 0.015", "no frame is sure to hold a whole item"),
        ("trigger_mm = 17.0", "trigger_mm = -40", "cameras[1].trigger_mm = -40.0"),
        ("commit_mm = 2000.0", "commit_mm = 900", "after station 'nir'"),
        ("commit_mm = 2000.0", "commit_mm = 200", "must lie where the follower is known"),
        ("ticks_per_mm = 2.0", "ticks_per_mm = 20", "the PLC holds 32767"),
        ("= 2650.0", "= 2355.0", "exits[2].offset_mm = 2355.0: its air overlaps"),
        ("contrast = 20", "contrast = 254", "must be under 235"),
        ("ticks_per_mm = 2.0", "ticks_per_mm = 0.1", "too coarse to tell dust from an item"),
        ('name = "plums"', 'name = "line 1"', "with no spaces"),
        ("address = 1", "slots = 8", "plc.slots = 8: the PLC's 7 places must hold the items"),
    ],
    ids=lambda text: text[:40],
)
def test_station_mistake_is_named(tmp_path, old, new, words):
    found = mistakes(edited(tmp_path, station=[(old, new)]))
    assert any(words in each and each.startswith(str(tmp_path)) for each in found), found


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"bin-1"', '"bin-9"', "grades[1].exit = 'bin-9': must be one of 'end', 'bin-1'"),
        ("sound =", "good =", "must name exactly the model's classes: 'crack', 'rain_spot'"),
        ('rot = "fourth"', 'rot = "fifth"', "rules[1].classes.rot = 'fifth': must be one of"),
        ("below = 4.0", "below = 1.0", "rules[2].bands = [2.0, 1.0, 6.0]: the edges must rise"),
        ('{ grade = "first" }', '{ below = 9, grade = "first" }', "the last band takes the rest"),
        ('"defects.onnx"', '"gone.onnx"', "models.defects.file = 'gone.onnx'"),
        ('"defects.onnx"', '"recipe.toml"', "not a usable ONNX model"),
        ('["camera"]', '["nir"]', "must give defects.onnx one photo"),
        ('"ssc_percent"', '"brix"', "sugar.onnx predicts 'ssc_percent'"),
        ('model = "sugar"', 'measure = "girth"', "must be one of 'length_mm', 'camera.length_mm'"),
        ("stations =", "station =", "unknown key; allowed here: file, stations, target"),
    ],
)
def test_recipe_mistake_is_named(tmp_path, old, new, words):
    found = mistakes(edited(tmp_path, recipe=[(old, new)]))
    assert any(words in each and "recipe.toml: " in each for each in found), found


def test_cpu_whose_scan_would_trip_its_watchdog_is_refused(tmp_path):
    edits = [("address = 1", "time_factor = 3"), ("rate_per_s = 20.0", "rate_per_s = 7")]
    assert any(
        "its watchdog stops it" in each for each in mistakes(edited(tmp_path, station=edits))
    )


def test_all_mistakes_come_at_once(tmp_path):
    edits = [("lanes = 1", 'lanes = "one"'), ("baud = 115200", "baud = 1"), ("= 2592", "= -1")]
    assert len(mistakes(edited(tmp_path / "a", station=edits, recipe=[("file =", "#")]))) == 4
    edits = [('"sugar.onnx"', '"gone.onnx"'), ('"bin-1"', '"bin-9"')]
    assert len(mistakes(edited(tmp_path / "b", recipe=edits))) == 2


def test_file_saved_on_windows_with_chinese_names_reads_the_same(tmp_path):
    edits = [('"bin-1"', '"一等\u3000品"')]
    path = Path(edited(tmp_path, station=edits, recipe=edits))
    text = path.read_text()
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert load(str(path)).line.exit_names[1] == "一等\u3000品"
    path.write_text(text, encoding="gbk")
    assert "save it as UTF-8" in mistakes(str(path))[0]


@pytest.mark.parametrize("name", WITH_A_BELT)
def test_highest_safe_rate_is_where_refusals_begin(name):
    station, model_ms = preset(name).station, {"camera": 2.0, "nir": 0.2}
    highest = limits.highest_rate_per_s(station, model_ms)
    assert highest > station.items.rate_per_s
    assert limits.highest_speed_m_s(station, model_ms) > station.belt.max_speed_m_s
    assert not limits.impossibilities("", with_rate(station, highest), model_ms)
    assert limits.impossibilities("", with_rate(station, highest * 1.01), model_ms)
