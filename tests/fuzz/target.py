"""What a fuzz target is, and what counts as a finding."""

import resource
import signal
import tempfile
import warnings
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

from sorter.core.errors import BadInputError
from tests.fuzz.mutation import of_text

HANG_S = 4.0  # of CPU, so a busy machine makes no finding
BLOW_UP_KB = 256 << 10  # no input is larger than a thousandth of this

TARGETS = {}


class Hang(BaseException):
    """Not an `Exception`, which a parser might catch."""


@dataclass(frozen=True)
class Target:
    check: Callable  # takes the input and a scratch folder, and asserts that the result is sound
    seeds: Callable  # gives inputs that must all be accepted
    modules: list[str]  # those whose coverage is reported
    mutate: Callable
    refusal: type | tuple
    prepare: Callable | None  # takes the scratch folder; slow, so outside any input's time

    def accepts(self, data, folder):
        """False if it is refused with the stated error. Any exception is a finding."""
        if self.prepare:
            self.prepare(folder)
        with bounded():
            try:
                self.check(data, folder)
            except self.refusal as error:
                assert str(error) or not isinstance(error, BadInputError), "a refusal says why"
                return False
        return True


def target(modules, seeds, mutate=of_text, refusal=BadInputError, prepare=None):
    def register(check):
        TARGETS[check.__name__] = Target(check, seeds, modules.split(), mutate, refusal, prepare)
        return check

    return register


def texts(*seeds):
    return lambda: [seed.encode() if isinstance(seed, str) else seed for seed in seeds]


def saved(folder, name, data):
    (folder / name).write_bytes(data)
    return folder / name


def made_by(write):
    with tempfile.TemporaryDirectory() as folder:
        write(path := Path(folder, "made"))
        return path.read_bytes()


@contextmanager
def bounded():
    """Fails on a hang, a leap in memory, or numpy's warning of an overflow or a NaN."""

    def hung(*_):
        raise Hang(f"still at it after {HANG_S:g} s of CPU")

    before, peak_kb = signal.signal(signal.SIGPROF, hung), _peak_kb()
    signal.setitimer(signal.ITIMER_PROF, HANG_S)
    try:
        with warnings.catch_warnings(action="error", category=RuntimeWarning):
            yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, before)
    if (grown_kb := _peak_kb() - peak_kb) > BLOW_UP_KB:
        raise MemoryError(f"took {grown_kb >> 10} MB more")


@contextmanager
def room(more_bytes):
    usual = resource.getrlimit(resource.RLIMIT_AS)
    most = psutil.Process().memory_info().vms + more_bytes
    resource.setrlimit(resource.RLIMIT_AS, (most, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, usual)


def _peak_kb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
