"""Reports through the screen's API, from a journal written by hand and with no daemon."""

import asyncio
import csv
import io
import json
from contextlib import closing
from urllib.parse import unquote

import psutil
import pytest
from fastapi.testclient import TestClient

from sorter.config.presets import locate
from sorter.config.station_reader import read_station
from sorter.records.reports import catalogue
from sorter.records.reports.local_time import local
from sorter.screen import delivery, report_job
from sorter.screen.app import make_app
from sorter.screen.place import Place
from sorter.screen.users import Right
from tests.records.reports.ledger import Ledger, at

# Each has as many items as its number. The first two are named as the other is numbered.
NAMES = ["2", "#1", "--x", "../x", "=1+1", 'a"b', "青梅 一号", "last", "<script>"]
BIG = 20  # a lot whose list of items is more than a pipe and its reader hold


@pytest.fixture(scope="module")
def ledger(tmp_path_factory):
    with closing((ledger := Ledger(tmp_path_factory.mktemp("s"))).journal):
        ledger.start(0)
        for number, name in enumerate(NAMES, 1):
            ledger.lot(number, name, number, number + 1, supplier=f"Farm_{number}%")
            ledger.items(number, number, lot=number)
        for number, kind in (10, "product"), (11, "rerun"), (12, "product"):
            ledger.lot(number, "twice", number, number + 1, kind=kind)
            ledger.items(number, number, lot=number)
        ledger.lot(BIG, "big", 20, 21)
        ledger.items(20, 5000, lot=BIG)
        ledger.stop(20 * 24 * 60)
        yield ledger


def place_of(state):
    place = Place(path := locate("plums"), read_station(path), state)
    place.access.visitor = lambda *_: asyncio.sleep(0, type("Who", (), {"right": Right.VIEW}))
    return place


@pytest.fixture
def http(ledger):
    return TestClient(make_app(place_of(ledger.folder)), "http://localhost")


def made(capsys, ledger, form, **chosen):
    report_job.make(ledger.folder, chosen | {"form": form})
    head, _, content = capsys.readouterr().out.partition("\n")
    return json.loads(head)["name"], content


def test_lot_is_chosen_by_its_number_whatever_any_is_called(capsys, ledger):
    files = [made(capsys, ledger, "json", lot=number) for number in range(1, 13)]
    assert [json.loads(text)["items"] for _, text in files] == [*range(1, 10), 22, 11, 22]
    names = [name for name, _ in files[:-1]]
    assert len(set(names)) == len(names) and names[0] == "lot-2.json"
    assert not any(sign in name for name in names for sign in '/"<= ')


def test_page_is_an_attachment_of_no_type_that_a_browser_shows(http):
    answer = http.get("/api/reports/file", params={"lot": 7, "form": "html"})
    assert answer.headers["content-type"] == "application/octet-stream"
    name = unquote(answer.headers["content-disposition"])
    assert name.startswith("attachment; filename*=utf-8''lot-青梅_一号") and name.endswith(".html")
    assert "青梅 一号" in answer.text and answer.text.rstrip().endswith("</html>")


def test_list_of_items_is_whole_and_holds_no_formula_and_leaves_no_file(http, ledger):
    before = {path.name for path in ledger.folder.iterdir()}
    answer = http.get("/api/reports/file", params={"from": "2026-03-01", "form": "items"})
    rows = [*csv.DictReader(io.StringIO(answer.content.decode("utf-8-sig")))]
    assert len(rows) == ledger.last_item - 11  # a rerun is no product
    assert {row["lot"] for row in rows if row["lot_number"] in ("3", "5")} == {"'--x", "'=1+1"}
    assert {path.name for path in ledger.folder.iterdir()} == before


def test_long_list_goes_on_at_idle_priority(capsys, ledger, monkeypatch):
    lowered = []
    monkeypatch.setattr(report_job, "IDLE_AFTER_S", 0.001)
    monkeypatch.setattr(report_job, "go_idle", lambda: lowered.append(True))
    assert made(capsys, ledger, "items", lot=BIG)[1].count("\n") == 5001 and lowered


def test_shift_day_and_item_are_reported_on(capsys, ledger, http):
    day = http.get("/api/reports/days", params={"until": str(local(at(0)).date())}).json()["days"]
    shifts = [{"shift": s["name"], "date": d["date"]} for d in day for s in d["shifts"]]
    counts = [json.loads(made(capsys, ledger, "json", **each)[1])["items"] for each in shifts]
    assert sum(counts) == ledger.last_item - 11
    assert made(capsys, ledger, "csv", date="2026-03-14")[0] == "day-2026-03-14.csv"
    name, text = made(capsys, ledger, "json", item=2)
    assert (name, json.loads(text)["lot"]["name"]) == ("item-2.json", "#1")


@pytest.mark.parametrize(
    ("query", "why"),
    [
        ("lot=99", "no lot number 99"),
        ("", "give one of"),
        ("lot=1&date=today", "give one of"),
        ("item=1&form=items", "no list of items"),
        ("lot=--x", "query.lot"),
        (f"item={2**70}", "query.item"),
    ],
)
def test_bad_choice_is_refused_with_its_cause(http, query, why):
    answer = http.get(f"/api/reports/file?{query}")
    assert answer.status_code == 400 and why in answer.json()["error"]


def listed(http, path, key, cursor, **query):
    while True:
        page = http.get(path, params=query).raise_for_status().json()
        yield from page[key]
        if not page["next"]:
            return
        query[cursor] = page["next"]


def test_lots_are_paged_and_found_and_a_resumed_one_comes_once(http, monkeypatch):
    def numbers(**query):
        return [
            lot["number"] for lot in listed(http, "/api/reports/lots", "lots", "before", **query)
        ]

    monkeypatch.setattr(catalogue, "LOTS_A_PAGE", 4)
    assert numbers() == [BIG, 12, 11, *range(9, 0, -1)]
    assert [numbers(find=text) for text in ("青梅", "farm_3%", "%%", '"')] == [[7], [3], [], [6]]


def test_days_go_back_to_the_first_run(http):
    dates = [day["date"] for day in listed(http, "/api/reports/days", "days", "until")]
    assert dates == sorted(set(dates), reverse=True) and len(dates) in (21, 22)
    assert http.get("/api/reports/days?until=1999-01-01").json() == {"days": [], "next": None}


def test_line_that_never_ran_has_empty_lists(tmp_path):
    http = TestClient(make_app(place_of(tmp_path)), "http://localhost")
    for path in "reports/lots", "reports/days", "reports/items", "alarms/history", "changes":
        assert not any(http.get(f"/api/{path}").raise_for_status().json().values())


@pytest.mark.parametrize("mishap", ["leaves", "stalls", "is killed"])
def test_download_that_goes_wrong_is_never_whole_and_frees_its_turn(ledger, monkeypatch, mishap):
    monkeypatch.setattr(delivery, "READ_WITHIN_S", 0.2 if mishap == "stalls" else 60)
    place, sent, jobs = place_of(ledger.folder), [], []

    async def download():
        gone = asyncio.Event()

        async def receive():
            await gone.wait()
            return {"type": "http.disconnect"}

        async def send(message):
            sent.append(message)
            if len(sent) != 2:
                return
            jobs.extend(p for p in psutil.Process().children() if "report_job" in str(p.cmdline()))
            assert jobs[0].nice() >= 10
            with pytest.raises(delivery.HTTPException, match="429"):
                await delivery.Delivery(place, "items", {"lot": 1})({}, receive, send)
            if mishap == "is killed":
                jobs[0].kill()
                return
            if mishap == "leaves":
                gone.set()
            await asyncio.Future()

        await delivery.Delivery(place, "items", {"lot": BIG})({}, receive, send)

    asyncio.run(download())
    assert all(message["more_body"] for message in sent[1:])
    assert [job.is_running() for job in jobs] == [False]
    assert not place.part(delivery.Turns).lists.locked()
