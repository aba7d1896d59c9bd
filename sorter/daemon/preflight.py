"""Reads and checks a line for the control process, which itself opens no model and no driver.

Their libraries, sessions and any GPU context would stay with it for as long as the line runs.
"""

import ctypes
import os
import pickle
import signal
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, NoReturn

from sorter.config.presets import locate
from sorter.config.station_reader import read_station
from sorter.core.errors import BadInputError
from sorter.daemon.places import state_folder
from sorter.daemon.products import in_force
from sorter.daemon.setup import Setup, load, with_recipe
from sorter.daemon.shelf import Shelf
from sorter.records.queries import last_run, product_in_force
from sorter.records.schema import FILE_NAME, reading

CHECK_WITHIN_S = 120


def checked_apart(config: str, state: Path | None, resuming: bool = False) -> Setup:
    """Its models are timed, and closed. Call it before any thread starts.

    If `resuming` a run that was cut off, that run's recipe stands in for one with a mistake.
    It forks, as a new interpreter would spend a third of a second on the same imports.
    """
    with _pipe() as (ours, theirs):
        if not (pid := os.fork()):
            ours.close()
            _answer(theirs, config, state, resuming)
        theirs.close()
        answer = ours.read()
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    if status == -signal.SIGALRM:
        raise BadInputError(f"{config}: its models did not open within {CHECK_WITHIN_S} s")
    if status:
        raise BadInputError(f"{config}: opening it ended the checking process (status {status})")
    result: Setup | BadInputError | OSError = pickle.loads(answer)
    if isinstance(result, Exception):
        raise result
    return result


def give_back_memory() -> None:
    """Once the models have been copied to the shelf, which the allocator would keep room for."""
    ctypes.CDLL(None).malloc_trim(0)


def _checked(config: str, state: Path | None, resuming: bool) -> Setup:
    try:
        setup = load(config)
        setup = in_force(setup, state_folder(state, setup.path, setup.station.name))
        setup.require_possible()
    except BadInputError as error:
        if not (resuming and (earlier := _cut_off(config, state, error.mistakes[0]))):
            raise
        setup = earlier
    setup.require_simulator_for_simulated()
    for model in setup.models.values():
        model.close()
    return setup


def _cut_off(config: str, state: Path | None, refused: str) -> Setup | None:
    """What the last run sorted by, if nobody stopped it: nobody may be there to mend a file."""
    with suppress(BadInputError):
        path = locate(config)
        station = read_station(path)
        folder = state_folder(state, path, station.name)
        with reading(folder / FILE_NAME) as database:
            last, product = last_run(database), product_in_force(database)
        if last and product and not last.ended:
            setup = with_recipe(path, station, Shelf(folder).recipe(product.id))
            setup = replace(setup, state=folder, own_refused=refused)
            setup.require_possible()
            return setup
    return None


def _answer(pipe: IO[bytes], config: str, state: Path | None, resuming: bool) -> NoReturn:
    status = 1
    try:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.signal(signal.SIGALRM, signal.SIG_DFL)  # a handler could not end a hang in a library
        signal.alarm(CHECK_WITHIN_S)
        result: Setup | BadInputError | OSError
        try:
            result = _checked(config, state, resuming)
        except (BadInputError, OSError) as error:
            result = error
        with pipe:
            pickle.dump(result, pipe)
        status = 0
    except Exception:
        traceback.print_exc()
        sys.stderr.flush()
    finally:
        os._exit(status)


@contextmanager
def _pipe() -> Iterator[tuple[IO[bytes], IO[bytes]]]:
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb") as ours, os.fdopen(writing, "wb") as theirs:
        yield ours, theirs
