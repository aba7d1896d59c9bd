"""Trains one model at a time for the Teach page: an export, then `sorter train`."""

import contextlib
import shlex
import shutil
import threading
import time
from dataclasses import dataclass, field
from typing import Any, TextIO

import msgspec

from sorter.core.errors import BadInputError
from sorter.daemon.places import lock
from sorter.daemon.whole_file import write_whole
from sorter.records import journal
from sorter.records.entries import Change
from sorter.records.teaching.successor import Place as ModelPlace
from sorter.records.teaching.taught import ABOUT, Store, Taught, file_of
from sorter.screen import idling
from sorter.screen.access import Visitor
from sorter.screen.place import Place, signature

BUSY = "A training is under way already."
END_WITHIN_S = 5.0


@dataclass
class Training:
    place: ModelPlace
    labels: list[str]
    quick: bool
    crop_px: int  # of the photos that the line takes for it
    who: Visitor
    started_s: float = field(default_factory=time.monotonic)
    progress: dict[str, Any] = field(default_factory=lambda: {"stage": "starting", "of": 0})
    passed: list[str] = field(default_factory=list)  # stages
    caveats: dict[str, list[str]] = field(default_factory=dict)
    trouble: str = ""
    stop: threading.Event = field(default_factory=threading.Event)

    def hear(self, event: dict[str, Any]) -> None:
        if "stage" in event:
            if (stage := self.progress["stage"]) not in (event["stage"], "starting"):
                self.passed = [*self.passed, stage]
            self.progress = event
        elif "warning" in event:
            self.caveats[event["warning"]] = event["names"]
        else:
            self.trouble = event["trouble"]

    @property
    def arch(self) -> str:
        """A quick one needs no download."""
        quick = {"photos": "ga-bp" if self.place.process else "tiny-cnn", "spectra": "ridge"}
        return "+".join(quick[each] for each in sorted(self.place.inputs)) if self.quick else "auto"


class Trainer:
    def __init__(self, here: Place) -> None:
        self.store, self._here = Store(here.state), here
        self._work, self._starting = self.store.folder / ".work", threading.Lock()
        self._running: tuple[Training, threading.Thread] | None = None
        self._outcome: dict[str, Any] | None = None  # of the last
        here.closing.append(self.close)
        if self._work.exists():
            with contextlib.suppress(BadInputError), lock(self.store.folder):
                shutil.rmtree(self._work, ignore_errors=True)
                self._outcome = {"why": "interrupted", "detail": ""}

    def status(self) -> dict[str, Any]:
        if not (running := self._running):
            return {"training": None, "outcome": self._outcome}
        now = running[0]
        about = {"model": now.place.name, "seconds": round(time.monotonic() - now.started_s)}
        return {"training": about | now.progress | {"passed": now.passed}, "outcome": None}

    def start(self, training: Training) -> None:
        with self._starting, contextlib.ExitStack() as failing:
            if self._running:
                raise BadInputError(BUSY)
            self.store.folder.mkdir(mode=0o700, exist_ok=True)
            try:
                held = failing.enter_context(lock(self.store.folder))  # against a second screen
            except BadInputError as error:
                raise BadInputError(BUSY if "another" in str(error) else str(error)) from None
            detail = {"labels": training.labels, "arch": training.arch}
            self._note(training.who, "train", training, detail)
            thread = threading.Thread(target=self._see_through, args=(training, held), daemon=True)
            self._running = training, thread
            thread.start()
            failing.pop_all()

    def cancel(self, who: Visitor) -> None:
        if not (running := self._running):
            raise BadInputError("No training is under way.")
        running[0].stop.set()
        self._note(who, "train-cancel", running[0], {})
        running[1].join(END_WITHIN_S)

    def close(self) -> None:
        if running := self._running:
            running[0].trouble = "interrupted"
            running[0].stop.set()
            running[1].join(END_WITHIN_S)

    def _see_through(self, training: Training, held: TextIO) -> None:
        outcome: dict[str, Any] = {"why": "failed", "detail": ""}
        try:
            outcome = {"why": "done", "number": self._train(training)}
        except idling.EndedError as error:
            outcome = {"why": training.trouble or error.why, "detail": error.detail}
        except OSError as error:
            outcome["detail"] = str(error)
        finally:
            shutil.rmtree(self._work, ignore_errors=True)
            with contextlib.suppress(BadInputError):  # the line has an alarm for its journal
                self._note(training.who, "train-end", training, outcome)
            held.close()
            self._outcome, self._running = outcome, None

    def _train(self, training: Training) -> int:
        state, place, number = self._here.state, training.place, self.store.next_number()
        shutil.rmtree(self._work, ignore_errors=True)
        (draft := self._work / "model").mkdir(parents=True)
        words = ["teach", "export", str(self._work / "set"), f"--state={state}"]
        words += [f"--target={place.target}", f"--by={training.who.name}"]
        words += [f"--station={each}" for each in place.stations]
        words += [f"--label={each}" for each in training.labels]
        exported = idling.run(state, words, training.hear, training.stop)
        words = [*shlex.split(exported["train"])[1:-1], str(file := draft / file_of(number))]
        report = idling.run(state, [*words, "--arch", training.arch], training.hear, training.stop)
        caveats = training.caveats
        if exported["from_one_batch"]:
            caveats["one_batch"] = exported["from_one_batch"]
        if (report["photo_px"] or 0) > training.crop_px and not place.tile_px:
            caveats["larger"] = []
        taught = Taught(
            number=number,
            time_ns=time.time_ns(),
            who=training.who.name,
            model=place.name,
            quick=training.quick,
            classes=report["classes"] or [],
            unit=report["unit"],
            labels=exported["labels"],
            scores=report["scores"],
            caveats=caveats,
        )
        write_whole(file, file.read_bytes())  # so that a power cut leaves no empty one
        write_whole(draft / ABOUT, msgspec.json.encode(taught))
        self.store.add(draft, number)
        return number

    def _note(self, who: Visitor, kind: str, training: Training, detail: dict[str, Any]) -> None:
        journal.note(self._here.journal, Change(signature(who), kind, training.place.name, detail))
