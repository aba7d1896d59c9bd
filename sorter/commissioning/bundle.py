"""`sorter doctor --bundle`: one archive for support. Nothing gets in but past the scrubber."""

import io
import json
import os
import tarfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from sorter.commissioning.apart import Job, Lost, run_apart
from sorter.commissioning.bundle_parts import DOCTOR_S, Part, Subject, doctor_says, parts_of
from sorter.commissioning.redaction import known_secrets
from sorter.config.secrecy import Scrubber
from sorter.core.errors import BadInputError

PART_S = 30
PART_BYTES = 1 << 20
FORMAT = 1
PRIVATE = 0o600
CUT = b"[cut: only the end is kept]\n"


def write_bundle(line: Subject, path: Path) -> dict[str, Any]:
    """Gives its list of contents."""
    try:
        file = open(path, "xb", opener=partial(os.open, mode=PRIVATE))  # noqa: SIM115
    except OSError as error:
        raise BadInputError(f"{path}: cannot write a new file there: {error.strerror}") from None
    try:
        with file:
            found = _gathered(line)
            files = {name: each for name, each in found.items() if isinstance(each, bytes)}
            contents = {
                "format": FORMAT,
                "holds": {name: len(each) for name, each in files.items()},
                "left_out": {name: why for name, why in found.items() if name not in files},
            }
            with tarfile.open(fileobj=file, mode="w:gz") as archive:
                for name, content in {"contents.json": _json(contents), **files}.items():
                    member = tarfile.TarInfo(f"sorter-bundle/{name}")
                    member.size, member.mtime, member.mode = len(content), int(time.time()), PRIVATE
                    archive.addfile(member, io.BytesIO(content))
    except BaseException:
        path.unlink(missing_ok=True)
        raise
    return contents


def _gathered(line: Subject) -> dict[str, object]:
    """Each part's content, or why there is none. A hang or a crash costs only its own."""
    scrub = Scrubber(known_secrets(line.station, line.recipes, line.state))

    def job(part: Part, limit_s: float) -> Job:
        return Job(partial(_made, part, scrub), limit_s)

    found = run_apart({name: job(_meekly(part), PART_S) for name, part in parts_of(line).items()})
    # Afterwards, so that it times nothing under the others' load.
    found = run_apart({"doctor.txt": job(partial(doctor_says, line), DOCTOR_S + PART_S)}) | found
    return {name: scrub(f"it {x.why}") if isinstance(x, Lost) else x for name, x in found.items()}


def _meekly(part: Part) -> Part:
    def made() -> object:
        os.nice(10)
        return part()

    return made


def _made(part: Part, scrub: Callable[[Any], Any]) -> bytes | str:
    try:
        value = scrub(msgspec.to_builtins(part()))
    except Exception as error:  # of any kind, as this is for lines that are broken
        worded = isinstance(error, BadInputError | OSError)
        return str(scrub(str(error) if worded else repr(error)))[:1000]
    content = value.encode(errors="replace") if isinstance(value, str) else _json(value)
    # Cut only now: half of a secret would not be recognised.
    return content if len(content) <= PART_BYTES else CUT + content[len(CUT) - PART_BYTES :]


def _json(value: object) -> bytes:
    return json.dumps(value, indent=1, ensure_ascii=False).encode(errors="replace")
