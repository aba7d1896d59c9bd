"""`sorter bench` itself: its parts, and the machine that they ran on."""

import os
import platform
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib.metadata import version
from pathlib import Path

from sorter.bench import lines
from sorter.bench.figures import Figure
from sorter.bench.gpu import gpu
from sorter.bench.peers import papers, scripts
from sorter.bench.trials import Trials
from sorter.config.toml_file import one_of
from sorter.core.errors import BadInputError, mistake

Part = Callable[[Trials], Iterator[Figure]]


def parts(only: Sequence[str], peers: bool, venv: Path | None) -> dict[str, Part]:
    if venv and not (venv / "bin/python").exists():
        raise BadInputError(mistake("bench", "--pipeline", str(venv), "must be a venv's folder"))
    own: dict[str, Part] = {
        name: partial(lines.line, name) for name in ("ten-lane", "coal", "plums")
    }
    own |= {"ceiling": lines.ceiling, "flat": lines.flat, "virtual": lines.virtual}
    own |= {"help": lines.help_text, "gpu": gpu}
    beside: dict[str, Part] = {"peers": partial(scripts, venv=venv), "papers": papers}
    known = own | beside
    if unknown := [name for name in only if name not in known]:
        raise BadInputError(mistake("bench", "--only", unknown[0], one_of(known)))
    return {name: known[name] for name in [*(only or own), *(beside if peers else ())]}


def machine() -> str:
    import onnxruntime

    about = Path("/proc/cpuinfo").read_text(errors="replace")
    name = re.search(r"^model name\s*: (.*)", about, re.MULTILINE)
    vectors = [shown for shown, flag in (("AVX-512", "avx512f"), ("AVX2", "avx2")) if flag in about]
    return ", ".join(
        [
            f"{len(os.sched_getaffinity(0))} cores of {name[1] if name else platform.machine()}",
            *vectors[:1],
            f"Python {platform.python_version()}",
            f"onnxruntime {onnxruntime.__version__}",
            f"sorter {version('sorter')}",
        ]
    )
