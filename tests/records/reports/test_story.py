import base64
import io

import numpy as np
import pytest
from PIL import Image

from sorter.core.errors import BadInputError
from sorter.core.outputs import Output
from sorter.core.readings import Reading
from sorter.core.reasons import Reason
from sorter.core.record import Result
from sorter.records.entries import Change, Shadowed
from sorter.records.kept import file_for
from sorter.records.lots import Lots
from sorter.records.reports.document import text_of
from sorter.records.reports.forms import of_item, of_selection
from sorter.records.reports.report import latest
from sorter.records.rows import select
from sorter.records.schema import reading
from sorter.records.teaching.sources import readings_of
from tests.lines import virtual
from tests.records.reports.ledger import REJECT, Ledger, at, by

LOOKS = {"looks": Output("sound", 0.9)}


def told(ledger, item):
    with reading(ledger.path) as database:
        forms = of_item(ledger.folder, database, item)
    for form in "csv", "json", "html":
        forms.writers[form](page := io.StringIO())
    return forms.figures, text_of(forms.document), page.getvalue()


@pytest.mark.parametrize(
    ("value", "grade", "because"),
    [
        (3.99999, "bad", "3.99999 %, which is below 4"),
        (4.0, "good", "4 %, which is at least 4 and at most 9"),
        (9.0, "good", "9 %, which is at least 4 and at most 9"),
        (9.5, "bad", "9.5 %, which is above 9"),
    ],
)
def test_story_gives_each_rules_grade_and_the_threshold(ledger, value, grade, because):
    ledger.start(0)
    ledger.items(
        1, grade=grade, rule="sugar", outputs=LOOKS | {"sugar": Output(value=value, raw=7.25)}
    )
    story, text, _ = told(ledger, 1)
    assert by(story["rules"], "rule", "grade") == {"looks": "good", "sugar": grade}
    assert f"“sugar” gave it the grade “{grade}”: sugar was {because}." in text
    assert all(each in text for each in ("7.25", "r1", "l1", "s1", "fired the jet of bin"))


def test_story_of_a_failsafe_says_why_and_which_alarms_stood(ledger):
    ledger.start(0)
    ledger.alarm(1, "overload", True, "degraded")
    ledger.alarm(2, "overload", False)
    ledger.alarm(3, "device_down", True, subject="nir", detail="unplugged")
    ledger.alarm(4.98, "device_down", False, "sorting", subject="nir")
    ended = {"ordered": "end", "exit": "end", "result": Result.PASSED, "grade": None}
    ledger.items(5, **ended, reason=Reason.LOW_CONFIDENCE, outputs={"looks": Output("sound", 0.5)})
    ledger.alarm(6, "low_air", True, "fault")
    story, text, _ = told(ledger, 1)
    assert by(story["alarms"], "alarm", "detail") == {"device_down": "unplugged"}
    assert "only 50.0% sure of sound, and must be 60.0%" in text
    assert Reason.LOW_CONFIDENCE.meaning in text and "No reading of it" in text


def test_story_follows_an_item_through_a_restart_a_label_and_a_shadow(ledger):
    ledger.start(0)
    ledger.items(1, result=Result.UNKNOWN, exit=None, reason=Reason.SHUT_DOWN)
    tried = {"item": 1, "outputs": {"looks": Output("rot")}, "rule": None, "reason": None}
    ledger.add(
        1,
        Shadowed(**tried, product="a", grade=None, exit="", live_exit=""),
        Shadowed(**tried, product="b", grade="bad", exit="waste", live_exit="bin"),
        Change("ann", "label", "1", {"label": "scar", "run": ledger.run}),
        Change("bo", "label", "1", {"label": "another item", "run": 5}),
    )
    ledger.stop(1)
    ledger.start(2)
    ledger.items(2, grade=None, rule=None, ordered=None, outputs={}, reason=Reason.EARLIER_RUN)
    story, text, _ = told(ledger, 1)
    assert (story["completed_by"]["item"], story["completed_by"]["exit"]) == (2, "bin")
    assert by(story["labels"], "who", "label") == {"ann": "scar"}
    assert by(story["shadow"], "product", "exit") == {"b": "waste"} and "looks: rot" in text
    assert "the same as item 1" in told(ledger, 2)[1]
    with pytest.raises(BadInputError, match="from 1 to 2"):
        told(ledger, 10**30)


def test_missing_or_damaged_pictures_cost_only_the_pictures(ledger):
    ledger.start(0)
    tiles = Output("rot", 0.75, shares={"sound": 25.0, "rot": 75.0}, map=((0, 1), (1, 1)))
    seen = {"eye": Reading("eye", 1, (1,), at(1), at(1), at(1))}
    ledger.items(1, **REJECT, readings=seen, outputs={"looks": tiles})
    _, text, page = told(ledger, 1)
    assert "No picture or spectrum is held" in text and "Map of tiles" in page
    (path := file_for(ledger.folder, at(1))).parent.mkdir()
    path.write_bytes(b"not a database" * 100)
    assert "cannot be read" in told(ledger, 1)[1]


def test_simulated_lot_leads_from_its_rejects_to_their_own_pictures(tmp_path_factory):
    ledger = Ledger(tmp_path_factory.mktemp("s"))
    ledger.journal.note(Lots(ledger.journal.database).start("A"))
    ledger.journal.close()
    referee = virtual("coal", items=16, symbolic=False, state=ledger.folder).run()
    with reading(ledger.path) as database:
        forms, rows = of_selection(ledger.folder, database, latest(database)), [*select(database)]
        forms.writers["html"](page := io.StringIO())
    assert forms.figures["items"] == referee["fed"] and "simulated line" in page.getvalue()
    reject = next(row for row in rows if row.record.reject)
    assert f'<img alt="Item {reject.record.item}"' in page.getvalue()
    stories = {row.record.item: told(ledger, row.record.item)[0] for row in rows[:8]}
    assert {each["evidence"]["source"] for each in stories.values()} == {"kept", "trace"}
    for row, views in readings_of(ledger.folder, rows[:8]):
        evidence = stories[row.record.item]["evidence"]
        (picture,), (spectrum,) = evidence["pictures"], evidence["spectra"]
        image = Image.open(io.BytesIO(base64.b64decode(picture["data_url"].partition(",")[2])))
        assert np.array_equal(image, views[picture["view"]])
        assert spectrum["values"] == views[spectrum["view"]][1].tolist()


@pytest.mark.parametrize(
    ("spare_ms", "words"), [(412.5, "412.5 ms before"), (-3.0, "3.0 ms after")]
)
def test_story_tells_of_an_overflow_and_of_the_time_to_spare(ledger, spare_ms, words):
    item = ledger.items(1, ordered="waste", exit="waste", reason=Reason.OVERFLOW, spare_ms=spare_ms)
    story, text, _ = told(ledger, item)
    text = " ".join(text.split())
    assert (story["grade"], story["reason"], story["spare_ms"]) == ("good", "overflow", spare_ms)
    assert "bin was full" in text and f"{words} its deadline" in text
