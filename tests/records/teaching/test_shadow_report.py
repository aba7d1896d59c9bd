from contextlib import closing

import pytest
from msgspec.structs import replace

from sorter.core.errors import BadInputError
from sorter.core.outputs import Output
from sorter.core.readings import Colour
from sorter.records.entries import Change, Numbered, Shadowed
from sorter.records.journal import Journal, note
from sorter.records.queries import product_in_force
from sorter.records.reports.document import text_of
from sorter.records.rows import select
from sorter.records.schema import FILE_NAME, reading
from sorter.records.teaching.export import export
from sorter.records.teaching.shadow_report import shadow_report
from sorter.records.teaching.shadow_words import document_of, page_of
from sorter.records.teaching.shortfalls import shortfalls


def in_shadow(state):
    """A model that calls every item coal. It skips item 30. Gives the items' rows."""
    with closing(Journal(state / FILE_NAME)) as journal:
        live, rows = product_in_force(journal.database), list(select(journal.database))
        models = {"lumps": replace(live.models["lumps"], digest="new", file="<b>x.onnx")}
        plan = replace(live.plan, models=(replace(live.plan.models[0], digest="new"),))
        said = [(rows[0].run, replace(live, id="trial", models=models, plan=plan))]
        for row in rows:
            r = row.record
            judged = r.rule and r.item != 30
            result = Shadowed(
                item=r.item, product="trial", outputs={"lumps": Output("coal")} if judged else {},
                grade=None, rule=None, reason=None, exit="bin-1" if judged else "",
                live_exit=r.ordered if r.rule else "",
            )  # fmt: skip
            said.append((row.run, result))
        for number, (run, record) in enumerate(said, 10**6):
            journal.append([Numbered(run, number, 0, record)])
    note(state / FILE_NAME, Change("x", "shadow", "trial"))
    return [row.record for row in rows if row.record.item not in (5, 30)]


def test_report_counts_each_item_once_and_scores_both_on_labelled_ones(state):
    records = in_shadow(state)
    differing = [r.item for r in records if r.ordered != "bin-1"]
    with reading(state / FILE_NAME) as database:
        report = shadow_report(database, "tri", 3)
        page = page_of(state, database, report)
        with pytest.raises(BadInputError, match="the latest are trial"):
            shadow_report(database, "other")
    counts = [report[key] for key in ("compared", "skipped", "unjudged", "disagreed")]
    assert counts == [58, 1, 1, len(differing)]
    assert [each["item"] for each in report["disagreeing"]] == differing[:-4:-1]
    model = report["models"]["lumps"]
    assert {each["shadow"] for each in model["classes"]} == {"coal"}
    assert sum(each["items"] for each in model["classes"]) == 58
    outputs = [(r.outputs["lumps"], ["coal", "gangue"][r.lot - 1]) for r in records if r.lot < 3]
    right = sum(output.label == label and not output.unknown for output, label in outputs)
    assert (model["labelled"], model["shadow_right"], model["live_right"]) == (38, 19, right)
    assert "the shadow 19 (50.0%)" in text_of(document_of(report))
    assert page.count("<img") == 3 and "<b>x" not in page


def test_batch_that_was_exported_before_the_trial_is_not_scored(state, tmp_path):
    export(state, tmp_path, "x", lots=["1"])
    in_shadow(state)
    with reading(state / FILE_NAME) as database:
        model = shadow_report(database)["models"]["lumps"]
    assert (model["labelled"], model["shadow_right"]) == (19, 0)


def test_what_the_recipe_in_force_does_not_take_is_told(taught):
    with reading(taught / FILE_NAME) as database:
        live = product_in_force(database).plan
    (use,) = live.models
    larger = replace(live, models=(replace(use, photo_px=224),))
    assert not [*shortfalls(live, live), *shortfalls(replace(live, crop_px=224), larger)]
    for trial, said in [
        (larger, "put `crop_px = 224` in the recipe in force"),
        (replace(live, views={"camera": 2}), "fewer views of 'camera'"),
        (replace(live, shares={"camera": (Colour("red"),)}), "does not measure its colours"),
        (replace(live, models=(replace(use, process=("heat",)),)), "the process input 'heat'"),
    ]:
        assert said in "".join(shortfalls(live, trial))
