"""Reads an ONNX file, and puts into it any weights that lie in side files.

Left to onnxruntime those would escape the digest, and would change under a running line when the
file is exported again, as it maps them. Nothing else that a model names is ever opened.
"""

import re
from pathlib import Path

from sorter.core.errors import BadInputError, mistake
from sorter.inference.confinement import bounded, cause_of
from sorter.inference.protobuf import MalformedError, each, fields, heading, integers, text, texts

MAX_MODEL_BYTES = 1 << 30
NOT_ONNX = "not a usable ONNX model, such as `sorter train` writes"
SIDE_SUFFIXES = ".data", ".onnx_data"  # so that no password beside a model can pass for weights
# By these, an attribute names a file, or holds a program for other hardware.
REFUSED_OPERATORS = "EPContext", "Snpe", "StringNormalizer"
# Only a part that holds one of these is looked into: a forest has millions of fields.
_SIGNS = [re.compile(word.encode()) for word in ("location", *REFUSED_OPERATORS)]
# From onnx.proto: by message, the fields that lead to a tensor.
_NESTED = {
    "model": {7: "graph", 20: "training", 25: "function"},
    "training": {1: "graph", 2: "graph"},
    "graph": {1: "node", 5: "tensor", 15: "sparse"},
    "function": {7: "node", 11: "attribute"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse", 23: "sparse"},
    "sparse": {1: "tensor", 2: "tensor"},
}
_OP_TYPE, _RAW_DATA, _EXTERNAL_DATA, _IS_EXTERNAL = 4, 9, 13, 14
_AGAIN = "export it again"
_FIELD_NUMBERS = 2**29  # onnxruntime would take a higher one for its remainder

Pieces = list[bytes | memoryview]


class ModelFile:
    def __init__(self, path: Path) -> None:
        self._path, self._bytes = path, 0
        self.side_files: list[str] = []
        try:
            self._count(size := path.stat().st_size)
            if not path.is_file():
                raise BadInputError(f"{path}: cannot read the model: not a plain file")
            with bounded(path), path.open("rb") as file:
                self.content = file.read(size)
                if _has_sign(whole := memoryview(self.content)):
                    self.content = b"".join(self._filled("model", whole))
        except MemoryError as error:
            raise BadInputError(f"{path}: {cause_of(error)}") from None
        except OSError as error:
            raise BadInputError(f"{path}: cannot read the model: {error.strerror}") from None
        except (MalformedError, RecursionError):
            raise BadInputError(f"{path}: {NOT_ONNX}") from None

    def _count(self, size: int) -> None:
        self._bytes += size
        if self._bytes > MAX_MODEL_BYTES:
            allowed = f"at most {MAX_MODEL_BYTES:,} bytes, with any side files"
            raise BadInputError(mistake(self._path, "size", self._bytes, allowed))

    def _filled(self, kind: str, message: memoryview) -> Pieces:
        if any(field.number >= _FIELD_NUMBERS for field in fields(message)):
            raise MalformedError
        if kind == "tensor":
            return self._tensor(message)
        for operator in texts(message, _OP_TYPE) if kind == "node" else ():
            if operator in REFUSED_OPERATORS:
                allowed = "could open a file or run a program, so is refused"
                raise BadInputError(mistake(self._path, "operator", operator, allowed))
        pieces = Pieces()
        for number, value, whole in fields(message):
            if number in _NESTED[kind] and _has_sign(value):
                inner = self._filled(_NESTED[kind][number], value)
                pieces += [heading(number, sum(map(len, inner))), *inner]
            else:
                pieces.append(whole)
        return pieces

    def _tensor(self, tensor: memoryview) -> Pieces:
        # Even if it is not marked as external: a tensor can come in parts, which are merged.
        kept = [f.whole for f in fields(tensor) if f.number not in (_EXTERNAL_DATA, _IS_EXTERNAL)]
        if not any(integers(tensor, _IS_EXTERNAL)):
            return [*kept]
        where = {text(entry, 1): text(entry, 2) for entry in each(tensor, _EXTERNAL_DATA)}
        if not all(re.fullmatch(r"\d{1,20}", where.get(key, "0")) for key in ("offset", "length")):
            raise MalformedError
        data = self._weights(where.get("location", ""), where)
        return [*kept, heading(_RAW_DATA, len(data)), data]

    def _weights(self, name: str, where: dict[str, str]) -> bytes:
        def refused(allowed: str) -> BadInputError:
            return BadInputError(mistake(self._path, "side file", name, allowed))

        file = self._path.parent / name
        if Path(name).name != name.removeprefix("./"):
            raise refused(f"weights are read only from beside the model; {_AGAIN}")
        if not name.endswith(SIDE_SUFFIXES):
            raise refused(f"a file of weights must end in {' or '.join(SIDE_SUFFIXES)}; {_AGAIN}")
        if not file.is_file():
            raise refused("holds the model's weights, so must lie beside it, under this name")
        # A hub's cache links both files into one other folder.
        real, home = file.resolve(), self._path.parent.resolve()
        if real.parent not in (home, self._path.resolve().parent):
            raise refused("is a link out of the model's folder; copy the file there instead")
        if real.parent == home and not real.name.endswith(SIDE_SUFFIXES):
            raise refused("is a link to another kind of file")
        offset, size = int(where.get("offset", 0)), file.stat().st_size
        length = int(where.get("length", size - offset))
        if not offset <= offset + length <= size:
            raise refused(f"has only {size} bytes: it is cut short, or from another export")
        self._count(length)
        if file.name not in self.side_files:
            self.side_files.append(file.name)
        try:
            with file.open("rb") as opened:
                opened.seek(offset)
                return opened.read(length)
        except OSError as error:
            raise refused(f"cannot read it: {error.strerror}") from None


def _has_sign(message: memoryview) -> bool:
    return any(sign.search(message) for sign in _SIGNS)
