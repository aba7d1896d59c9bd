"""Review and training with no daemon: the routes are called as plain functions."""

import json
import os
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from msgspec.structs import replace
from typer.testing import CliRunner

from sorter.cli.main import app
from sorter.cli.place import change_lot
from sorter.config import plugins
from sorter.config.presets import locate
from sorter.config.recipe import read_recipe
from sorter.config.station_reader import read_station
from sorter.core.errors import BadInputError
from sorter.records import journal, queries
from sorter.records.entries import Change
from sorter.records.teaching.export import export
from sorter.records.teaching.successor import with_successor
from sorter.records.teaching.trial import trial_of
from sorter.screen import idling
from sorter.screen.access import Visitor
from sorter.screen.api import review, teaching
from sorter.screen.place import Place
from sorter.screen.trainer import Trainer
from sorter.screen.users import Right
from tests.lines import PRESETS, virtual
from tests.screen.rig import wait

WHO = Visitor("engineer-1", Right.ENGINEER)
BOTH = teaching.Train(model="lumps", labels=["coal", "gangue"], quick=True)


@pytest.fixture(scope="module")
def state(tmp_path_factory):
    state = tmp_path_factory.mktemp("s")
    for seed, label in enumerate(BOTH.labels):
        change_lot(state, "lot-start", kind="teach", label=label)
        virtual("coal", items=12, symbolic=False, state=state, seed=seed).run()
    return state


def screen_of(state):
    return Place(locate("coal"), read_station(locate("coal")), state)


@pytest.fixture
def here(state, monkeypatch):
    # In a session of its own, a job would get next to nothing beside the other tests.
    monkeypatch.setattr(idling, "_in_session_of_line", lambda _: True)
    yield (place := screen_of(state))
    for close in place.closing:
        close()


def outcome(here):
    return wait(lambda: teaching.teaching(WHO, here)["outcome"], 120)


def test_cards_have_their_exits_and_labels_with_the_daemon_down(here):
    review.label(review.ItemLabels(items=[24], label="=木"), WHO, here)
    card = review.item(WHO, here, 24)["item"]
    assert (card["label"], card["own_label"], card["lot"]) == ("=木", True, "teach gangue")
    assert card["exit"] in card["line"]["exits"] and card["photos"] and card["spectra"]
    assert review.choices(WHO, here)["labels"] == ["=木"]
    review.label(review.ItemLabels(items=[24], do="withdraw"), WHO, here)
    assert review.item(WHO, here, 24)["item"]["label"] == "gangue"
    assert review.item(WHO, here, 25) == {"item": None}
    with pytest.raises(BadInputError, match="nearly the name"):
        review.label(review.ItemLabels(items=[1], label="Coal"), WHO, here)


def test_line_that_has_never_run_has_empty_pages(tmp_path):
    here = screen_of(tmp_path)
    assert review.items(WHO, here)["items"] == review.choices(WHO, here)["classes"] == []
    assert teaching.teaching(WHO, here)["models"] == teaching.collected(WHO, here)["batches"] == []
    assert not [*tmp_path.iterdir()]


def test_training_is_refused_with_too_few_items_or_while_another_runs(here, state):
    with pytest.raises(BadInputError, match="Too few"):
        teaching.train(BOTH.model_copy(update={"labels": ["coal", "shale"]}), WHO, here)
    teaching.train(BOTH, WHO, here)
    for screen in here, screen_of(state):
        with pytest.raises(BadInputError, match="under way already"):
            teaching.train(BOTH, WHO, screen)
    here.part(Trainer).close()
    assert outcome(here)["why"] == "interrupted"
    with here.reading() as database:
        said = [c for _, c in queries.changes(database, "WHERE kind LIKE 'train%'")][-2:]
    assert [(c.kind, c.who.split()[0]) for c in said] == [
        ("train", WHO.name),
        ("train-end", WHO.name),
    ]


@pytest.mark.parametrize("lack", ["memory", "disk"])
def test_training_is_ended_before_the_line_runs_short(here, monkeypatch, lack):
    little = SimpleNamespace(available=100 << 20, free=1 << 20, total=1 << 40)
    meter = (psutil, "virtual_memory") if lack == "memory" else (idling.shutil, "disk_usage")
    monkeypatch.setattr(*meter, lambda *_: little)
    teaching.train(BOTH, WHO, here)
    assert outcome(here)["why"] == lack
    assert [each.name for each in (here.state / "taught").iterdir()] == ["lock"]


def test_failure_gives_the_commands_own_reason(here):
    with pytest.raises(idling.EndedError, match="failed") as ended:
        idling.run(here.state, ["train", "x", "--out=x", "--budget-ms=0"], print, threading.Event())
    assert ended.value.detail == "train: --budget-ms = 0.0: must be above 0"


def test_job_yields_from_any_session_keeps_off_the_gpu_and_dies_with_a_killed_screen(tmp_path):
    os.mkfifo(tmp_path / "never.csv")
    script = "import sys, threading, pathlib; from sorter.screen.idling import run; "
    script += "run(pathlib.Path(), ['train', 'never.csv', '--out=x.onnx'], id, threading.Event())"
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path) as screen:
        try:
            (job,) = wait(psutil.Process(screen.pid).children, 120)
            wait(lambda: job.cmdline()[1:4] == ["-P", "-m", "sorter"], 120)
            job.suspend()  # so that nothing but a signal can end it
            assert os.sched_getscheduler(job.pid) == os.SCHED_IDLE
            assert job.ionice().ioclass == psutil.IOPRIO_CLASS_IDLE
            assert job.environ()["CUDA_VISIBLE_DEVICES"] == ""
            assert Path(f"/proc/{job.pid}/oom_score_adj").read_text() == "1000\n"
            assert os.getsid(job.pid) == job.pid
            group = Path(f"/proc/{job.pid}/autogroup")
            wait(lambda: not group.exists() or group.read_text().endswith("nice 19\n"))
        finally:
            screen.kill()
    wait(lambda: not job.is_running() or job.status() == psutil.STATUS_ZOMBIE, 60)


def test_what_a_killed_screen_left_is_cleared_and_told(here):
    (left := here.state / "taught/.work/set").mkdir(parents=True)
    assert outcome(here)["why"] == "interrupted" and not left.exists()


def told_by_train(folder, *more):
    with (folder / "progress").open("w+") as file:
        words = ["train", str(folder / "set"), "--out", str(folder / "m.onnx"), "--arch", "ridge"]
        done = CliRunner().invoke(app, [*words, "--progress-fd", str(file.fileno()), *more])
        file.seek(0)
        return done, [json.loads(line) for line in file]


def test_trainer_reports_its_stages_its_counts_and_what_it_lacks(state, tmp_path, monkeypatch):
    steps = []
    export(state, tmp_path / "set", "", stations=["nir"], advance=lambda *step: steps.append(step))
    assert steps == [("gathering", n, 24) for n in range(1, 25)]
    done, events = told_by_train(tmp_path, "--json")
    assert json.loads(done.stdout)["rows"] == 24
    stages = [*dict.fromkeys(each["stage"] for each in events if "stage" in each)]
    assert stages == ["reading", "preparing", "learning", "finishing", "saving"]
    counted = [each for each in events if each.get("stage") == "learning"]
    assert counted[0]["done"] == 0 and counted[-1]["done"] == counted[-1]["of"] > 1

    def absent(*_):
        raise ModuleNotFoundError(name="sklearn")

    monkeypatch.setattr(plugins, "load", absent)
    assert told_by_train(tmp_path)[1][-1] == {"trouble": "not_installed"}
    assert "open for writing" in str(told_by_train(tmp_path, "--progress-fd", "999")[0].exception)


def test_candidate_recipe_keeps_known_grades_and_needs_one_for_a_new_class():
    recipe, file = read_recipe(PRESETS / "plums/recipe.toml"), Path("/new.onnx")
    new = with_successor(
        recipe, "defects", file, ["rot", "mould"], {"mould": "third", "rot": "first"}
    )
    assert new.rules[0].classes == {"rot": "fourth", "mould": "third"}
    assert (new.models["defects"].file, new.rules[1]) == (str(file), recipe.rules[1])
    with pytest.raises(BadInputError, match="which grade each of 'mould' gets"):
        with_successor(recipe, "defects", file, ["rot", "mould"], {})


def test_trial_is_outdated_by_a_later_change_of_recipe_even_after_a_restart(here):
    journal.note(
        here.journal, Change("engineer-1", "shadow", "tried"), Change("sorter", "shadow", "tried")
    )
    with here.reading() as database:
        live = queries.product_in_force(database)
        tried, later = replace(live, id="tried"), replace(live, id="later")
        assert not trial_of(database, tried, live)["outdated"]
    journal.note(here.journal, Change("", "recipe", "later"), Change("sorter", "shadow", "tried"))
    journal.note(here.journal, Change("", "rollback", live.id))
    with here.reading() as database:
        assert trial_of(database, tried, later)["outdated"]
