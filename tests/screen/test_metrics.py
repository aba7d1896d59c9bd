import json

from sorter.screen.users import Right, changing_users, new_user
from tests.lines import sorter
from tests.screen.rig import wait
from tests.screen.scraping import HOSTILE, Scrape, promtool


def test_promtool_accepts_the_metrics_and_they_agree_with_the_status(line):
    line.http.post("/api/lot/start", json={"name": "lot-2291"}).raise_for_status()
    wait(lambda: line.status()["items"] >= 3)
    before, answer, after = line.status(), line.http.get("/metrics"), line.status()
    assert answer.headers["content-type"].startswith("text/plain; version=")
    promtool("check", "metrics", given=answer.text)
    found = Scrape(answer.text)
    assert {each.labels["line"] for each in found.samples} == {before["line"]}
    assert "2291" not in answer.text
    assert found("up") == found("mode") == found("recipe_info", id=before["recipe"]["id"]) == 1
    assert before["items"] <= found("items_total") <= after["items"]
    for name, count in found.by("exit_items_total", "exit").items():
        assert before["exits"].get(name, 0) <= count <= after["exits"].get(name, 0)
    assert found("margin_seconds_count") and found("latency_seconds_count", station="camera")
    assert found.by("device_up", "device").keys() == before["devices"].keys()
    assert 0 <= found("reference_age_seconds", shade="white") < 3600
    memory = found.by("process_resident_memory_bytes", "process")
    assert min(memory[name] for name in ("control", "screen", "inference", "journal")) > 1e7


def test_prometheus_signs_in_by_name_and_password(line):
    afar = {"x-forwarded-for": "192.0.2.7"}
    with changing_users(line.state) as users:
        users["prometheus"] = new_user(Right.VIEW, "password-1")
    try:
        assert line.http.get("/metrics", headers=afar).status_code == 401
        answer = line.http.get("/metrics", headers=afar, auth=("prometheus", "password-1"))
        assert Scrape(answer.text)("up") == 1
    finally:
        with changing_users(line.state) as users:
            del users["prometheus"]


def test_status_command_gives_a_picture_of_the_line(line):
    line.http.post("/api/lot/start", json={"name": HOSTILE}).raise_for_status()
    done, status = sorter("status", "--state", line.state), line.status()
    assert done.returncode == 0, done.stdout + done.stderr
    for words in HOSTILE, status["recipe"]["name"], "items/s", "end (fail-safe)", "white", "MQTT":
        assert words in done.stdout
    assert json.loads(sorter("status", "--state", line.state, "--json").stdout).keys() == {*status}
