"""Runs the targets coverage-guided: `make fuzz [TARGET=NAME,...] [CPU_S=N]`.

What it learns stays in build/fuzz/NAME/corpus, where any file that is added is a further seed.
It goes on past a finding, and keeps the shortest input for each place that failed.
"""

import argparse
import hashlib
import importlib
import inspect
import json
import os
import random
import sys
import tempfile
import time
import traceback
from collections import Counter, deque
from pathlib import Path

import atheris

from tests.fuzz.mutation import stretched
from tests.fuzz.target import TARGETS, room

OUT = Path("build/fuzz")
ROOM_BYTES = 2 << 30
STRETCHED_SHARE = 0.2  # of the time
SOUND_SHARE = 0.6  # of inputs are one step from an accepted one; most of the corpus is refused


class Run:
    def __init__(self, name, target, seconds, scratch):
        self._target, self._seconds, self._scratch = target, seconds, scratch
        self._folder, self._counts, self._found = OUT / name, Counter(), {}
        self._corpus, self._stretched_s = self._folder / "corpus", 0.0

    def fuzz(self):
        """Never returns, as libFuzzer does not."""
        self._corpus.mkdir(parents=True, exist_ok=True)
        for old in [*self._folder.glob("finding-*"), self._folder / "result.json"]:
            old.unlink(missing_ok=True)
        for number, seed in enumerate(seeds := self._target.seeds()):
            (self._corpus / f"seed-{number}").write_bytes(seed)
        os.dup2(os.open(self._folder / "log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
        longest = max(8192, 2 * max(map(len, seeds)))
        flags = [f"-max_len={longest}", "-rss_limit_mb=0", f"-artifact_prefix={self._folder}/"]
        self._target.accepts(seeds[0], self._scratch)  # outside the time: the first may be slow
        self._started, self._seeds, self._sound = time.process_time(), seeds, deque(maxlen=200)
        atheris.Setup(["fuzz", *flags, str(self._corpus)], self._one, custom_mutator=self._mutate)
        with room(ROOM_BYTES):
            atheris.Fuzz()

    def _mutate(self, data, most, seed):
        dice, before = random.Random(seed), time.process_time()
        if dice.random() < SOUND_SHARE:
            data = dice.choice(dice.choice([self._seeds, self._sound or self._seeds]))
        if self._stretched_s < STRETCHED_SHARE * (before - self._started):
            self._try(stretched(data, dice))  # unseen by libFuzzer, so that the corpus stays small
            self._stretched_s += time.process_time() - before
        if dice.random() < 0.2:  # libFuzzer's own, which knows what the code compared
            return atheris.Mutate(data, most)
        return self._target.mutate(data, dice)[:most]

    def _one(self, data):
        if self._try(data):
            self._sound.append(data)
        if time.process_time() - self._started > self._seconds:
            result = {"accepted": 0, **self._counts, "lines": self._covered()}
            result["findings"] = list(self._found)
            (self._folder / "result.json").write_text(json.dumps(result))
            os._exit(0)

    def _try(self, data):
        self._counts["inputs"] += 1
        try:
            self._counts["accepted"] += (accepted := self._target.accepts(data, self._scratch))
            return accepted
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            frames = traceback.extract_tb(error.__traceback__)
            ours = [each for each in frames if "site-packages" not in each.filename]
            ours = [each for each in ours if each.filename.startswith(str(Path.cwd()))]
            last = [each for each in ours if not each.filename.endswith("/target.py")][-1:] or ours
            place = f"{type(error).__name__} at {Path(last[-1].filename).name}:{last[-1].lineno}"
            if len(data) < self._found.get(place, sys.maxsize):
                self._found[place] = len(data)
                file = self._folder / f"finding-{hashlib.sha256(place.encode()).hexdigest()[:8]}"
                file.write_bytes(data)
                told = f"{place}\n{traceback.format_exc(-6)}"
                file.with_suffix(".txt").write_text(told, errors="backslashreplace")
        return False

    def _covered(self):
        """Of the lines within the functions of the target's modules: those run, and all."""
        files = {importlib.import_module(name).__file__ for name in self._target.modules}
        every = {line for f in files for line in _lines(compile(Path(f).read_bytes(), f, "exec"))}
        seen, counts = set(), self._counts.copy()

        def trace(frame, *_):
            seen.add((frame.f_code.co_filename, frame.f_lineno))
            return trace if frame.f_code.co_filename in files else None

        for file in self._corpus.iterdir():
            sys.settrace(trace)
            self._try(file.read_bytes())
            sys.settrace(None)
        self._counts = counts
        return len(seen & every), len(every)


def _lines(code):
    if code.co_flags & inspect.CO_OPTIMIZED and not code.co_name.startswith("<"):
        lines = {line for *_, line in code.co_lines() if line} - {code.co_firstlineno}
        yield from ((code.co_filename, line) for line in lines)
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _lines(inner)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="", help="Names, with commas between. Default: all.")
    parser.add_argument("--seconds", type=float, default=30, help="Of CPU, for each target.")
    given = parser.parse_args()
    with atheris.instrument_imports(include=["sorter", "sorter_drivers"]):
        importlib.import_module("tests.fuzz.targets")
    names, failed = given.target.split(",") if given.target else list(TARGETS), False
    if unknown := set(names) - TARGETS.keys():
        parser.error(f"no target {', '.join(unknown)}; there are {', '.join(TARGETS)}")
    print(
        "| Target | Inputs | Accepted | Lines run | Findings |\n|---|---|---|---|---|", flush=True
    )
    for name in names:
        with tempfile.TemporaryDirectory() as scratch:
            if not (child := os.fork()):
                try:
                    Run(name, TARGETS[name], given.seconds, Path(scratch)).fuzz()
                finally:
                    traceback.print_exc()
                    os._exit(1)
            died = os.waitpid(child, 0)[1]
        if died:
            row, findings = "| |", [f"it died: see {OUT / name / 'log'}"]
        else:
            result = json.loads((OUT / name / "result.json").read_text())
            inputs, (run, lines), findings = result["inputs"], result["lines"], result["findings"]
            row = f"{inputs:,} | {result['accepted'] / inputs:.0%} | {run} of {lines}"
        print(f"| `{name}` | {row} | {'; '.join(findings) or 'none'} |", flush=True)
        failed |= bool(findings)
    sys.exit(failed)


if __name__ == "__main__":
    main()
