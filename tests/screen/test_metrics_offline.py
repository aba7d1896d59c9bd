import json
import re
import socket
import time

import pytest
from msgspec.structs import replace

from sorter.core.alarms import Alarm
from sorter.core.outputs import Output
from sorter.core.reasons import Reason
from sorter.core.record import AlarmRecord, ItemRecord, Result
from sorter.core.rules import Grade
from sorter.daemon.meters import EARLIER_GRADES
from sorter.daemon.metric_table import METRICS
from sorter.screen.access import Visitor
from sorter.screen.api import metrics as route
from sorter.screen.place import Place
from sorter.screen.users import Right
from tests.lines import PLANT, POINT, ROOT, edited, virtual
from tests.screen.scraping import HOSTILE, Idle, Scrape, promtool

PROMETHEUS = ROOT / "deploy/prometheus"
RULES = (PROMETHEUS / "sorter-rules.yml").read_text()
BOARD = json.loads((ROOT / "deploy/grafana/sorter-lines.json").read_text())
TARGETS = [target for panel in BOARD["panels"] for target in panel.get("targets", ())]
MANUAL = (ROOT / "docs/monitoring.md").read_text()


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    return edited(tmp_path_factory.mktemp("line"), POINT, PLANT)


@pytest.fixture
def idle(config, tmp_path_factory):
    return Idle(config, tmp_path_factory.mktemp("s"))


def test_first_event_adds_no_series_so_that_increase_sees_it(idle):
    before = idle.scrape()
    assert set(before.by("reason_items_total", "reason")) == set(Reason)
    assert set(before.by("alarms_raised_total", "alarm")) == set(Alarm)
    assert before("items_total") == before("valve_misses_total") == 0
    idle.item(grade="first", exit="bin-1", latency_ms={"camera#2": 4.0}, spare_ms=80.0)
    idle.item(grade="second", ordered="bin-2", result=Result.UNKNOWN, reason=Reason.UNCONFIRMED)
    idle.item(grade="first", exit="bin-3", reason=Reason.OVERFLOW, reject=True)
    idle.take(AlarmRecord(0, Alarm.OVERLOAD, "", True, ""))
    after = idle.scrape()
    old, new = ({(s.name, *s.labels.items()) for s in each.samples} for each in (before, after))
    assert [name for name, *_ in new - old] == ["sorter_last_item_time_seconds"]
    assert after("items_total", fate="failsafe") == 0
    assert after("items_total", fate="unknown") == after("reject_items_total") == 1
    assert after("valve_misses_total", exit="bin-2", cause="unconfirmed") == 1


def test_counts_are_the_referees(idle, config):
    run, records = virtual(config, "dead-blasts", "lost-readings", items=250), []
    run.listeners += [idle.take, records.append]
    report, found = run.run(), idle.scrape()
    assert report["failsafe"] and report["uncontrolled"]
    fates = found.by("items_total", "fate")
    assert [fates["as_graded"], fates["failsafe"], fates["unknown"]] == [
        report[key] for key in ("as_decided", "failsafe", "uncontrolled")
    ]
    assert found("exit_items_total") == report["fed"] - report["uncontrolled"]
    assert found("valve_misses_total") == report["uncontrolled"]
    items = [each for each in records if isinstance(each, ItemRecord)]
    assert found("valve_cycles_total") == sum(each.ordered != "end" for each in items)
    assert found("grade_items_total", grade="first") == sum(r.grade == "first" for r in items)


def test_histograms_hold_their_edges_and_a_late_verdict_takes_nothing_from_the_sum(idle):
    for ms in -500.0, 30.0, 30.1, 1e9:
        idle.item(spare_ms=ms, latency_ms={"nir": abs(ms)})
    found = idle.scrape()
    margins = found.by("margin_seconds_bucket", "le")
    assert [margins[le] for le in ("0.0", "0.03", "0.05", "30.0", "+Inf")] == [1, 2, 3, 3, 4]
    assert found("margin_seconds_sum") == pytest.approx(1e6 + 0.0601, abs=1e-6)
    assert found.by("latency_seconds_bucket", "station", le="0.03") == {"camera": 0, "nir": 1}


def test_alarm_whose_cause_changes_was_raised_once(idle):
    for active, why in (True, "a"), (True, "b"), (False, ""), (True, "c"):
        idle.take(AlarmRecord(0, Alarm.NO_REFERENCE, "nir", active, why))
    found = idle.scrape()
    assert found("alarms_raised_total", alarm="no_reference") == 2
    assert found.by("alarm_standing", "subject", effect="stops") == {"": 0, "nir": 1}


def test_grades_of_ever_changing_recipes_are_bounded_and_the_present_ones_keep_counting(idle):
    for number in range(1000):
        grades = Grade("first", 1), Grade(f"{HOSTILE}{number}", 2)
        idle.tally.product(replace(idle.product, plan=replace(idle.product.plan, grades=grades)))
        idle.item(grade="first")
    found = idle.scrape()
    grades = found.by("grade_items_total", "grade")
    assert len(grades) == EARLIER_GRADES + 2
    assert (grades["first"], grades[f"{HOSTILE}999"]) == (1000, 0)
    promtool("check", "metrics", given=found.text)


def test_what_is_not_known_has_no_series(idle):
    taken = {"dark_s": time.time() - 600, "white_s": None, "problem": "no white", "due": ["dark"]}
    references = taken | {"max_age_s": 60.0, "max_dark_age_s": 900.0}
    idle.changes["devices"] = {"nir": {"up": False, "restarts": 2, "references": references}}
    idle.item(outputs={"sugar": Output(value=8.0)})
    idle.take(AlarmRecord(0, Alarm.LINK_LOST, "", True, ""))
    found = idle.scrape()
    assert found.by("reference_age_seconds", "shade") == {"dark": pytest.approx(600, abs=120)}
    assert found.by("reference_max_age_seconds", "shade") == {"dark": 900, "white": 60}
    assert found.by("reference_due", "shade") == {"dark": 1, "white": 0}
    assert (found("reference_ok"), found("device_up"), found("device_restarts_total")) == (0, 0, 2)
    for name in "belt_speed_meters_per_second", "mqtt_connected", "measured_value":
        assert found(name) is None


def test_bench_gives_its_latest_measurement_but_not_an_unfamiliar_one(tmp_path_factory):
    bench = Idle("tailings", tmp_path_factory.mktemp("s"))
    parts = Output(label="a", shares={"a": 75.0, HOSTILE: 25.0})
    bench.changes["mqtt"] = {"connected": False, "pid": None, "sent": 3, "skipped": 1}
    bench.changes["process"] = {"flow": 2.5, "unread": None}
    bench.item(result=Result.MEASURED, outputs={"ash": Output(value=0.0), "parts": parts})
    found = bench.scrape()
    promtool("check", "metrics", given=found.text)
    assert found.by("measured_value", "output") == {"ash": 0}
    assert found.by("measured_share_ratio", "class") == {"a": 0.75, HOSTILE: 0.25}
    assert found.by("input_value", "input") == {"flow": 2.5}
    assert [found(f"mqtt_{n}") for n in ("connected", "sent_total", "skipped_total")] == [0, 3, 1]
    assert found("valve_cycles_total") is None
    bench.item(result=Result.MEASURED, outputs={"ash": Output(value=9.0, unknown=True)})
    assert bench.scrape()("measured_value") is None


def test_daemon_that_is_gone_or_frozen_leaves_no_figure(idle, monkeypatch):
    here = Place(idle.setup.path, idle.setup.station, idle.state)

    def scrape():
        return Scrape(route.metrics(Visitor("viewer-1", Right.VIEW), here).body.decode())

    with idle.serving():
        monkeypatch.setattr(route, "ANSWER_WITHIN_S", 60.0)
        assert (scrape()("up"), scrape()("items_total")) == (1, 0)
    gone = scrape()
    monkeypatch.setattr(route, "ANSWER_WITHIN_S", 0.05)
    with socket.socket(socket.AF_UNIX) as frozen:
        frozen.bind(str(idle.state / "control.sock"))
        frozen.listen()
        for found in gone, scrape():
            assert found.by("up", "line") == {idle.setup.station.name: 0}
            assert {name.split("_")[1] for name in found.names} == {"up", "disk", "process"}
            assert [*found.by("process_cpu_seconds_total", "process")] == ["screen"]


def test_promtool_accepts_the_config_and_each_rule_fires_when_it_should():
    promtool("check", "config", PROMETHEUS / "prometheus.yml")
    promtool("test", "rules", tests := PROMETHEUS / "sorter-rules-test.yml")
    alerts = set(re.findall(r"alert: (\w+)", RULES))
    assert alerts == set(re.findall(r'alertname="(\w+)"', tests.read_text()))
    assert alerts == set(re.findall(r"`(Sorter\w+)`", MANUAL))


def test_every_expression_of_the_dashboard_parses(tmp_path):
    plain = [re.sub(r"\$__\w+", "5m", each["expr"]) for each in TARGETS]
    rules = [{"record": f"panel:{n}", "expr": expr} for n, expr in enumerate(plain)]
    (tmp_path / "r.yml").write_text(json.dumps({"groups": [{"name": "board", "rules": rules}]}))
    promtool("check", "rules", tmp_path / "r.yml")


def test_rules_and_dashboard_name_only_metrics_labels_and_values_that_exist(idle):
    found, texts = idle.scrape(), [RULES, *(json.dumps(each) for each in TARGETS)]
    for text in (each.replace('\\"', '"') for each in texts):
        known = {"line", "le", "instance"}
        for name, matchers in re.findall(r"\bsorter_(\w+)(\{.*?\})?", text):
            row = METRICS[re.sub(r"(?<=seconds)_(bucket|count)$", "", name)]
            known.update(row.labels.split())
            for label, values in re.findall(r'(?!line)\b(\w+)[=!~]+"(.*?)"', matchers):
                assert set(values.split("|")) <= found.by(name, label).keys()
        used = re.findall(r"by \((.*?)\)|\{\{(\w+)\}\}|\$labels\.(\w+)", text)
        assert set(re.findall(r"\w+", str(used))) <= known


def test_manual_has_the_table_of_metrics():
    rows = [
        f"| `sorter_{name}` | {kind} | {', '.join(labels.split())} | {meaning} |"
        for name, (kind, labels, meaning) in METRICS.items()
    ]
    assert re.findall(r"^\| `sorter_.*", MANUAL, re.MULTILINE) == rows
