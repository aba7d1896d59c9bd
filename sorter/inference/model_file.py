"""Reads an ONNX file, and puts into it any weights that lie in side files.

Left to onnxruntime those would escape the digest, and would change under a running line when the
file is exported again, as it maps them.
"""

import re
from pathlib import Path

from sorter.core.errors import BadInputError, mistake
from sorter.inference.protobuf import MalformedError, each, fields, heading, integers, text

MAX_MODEL_BYTES = 2**30
NOT_ONNX = "not a usable ONNX model, such as `sorter train` writes"
_LOCATION = re.compile(b"location")
# From onnx.proto: by message, the fields that lead to a tensor.
_NESTED = {
    "model": {7: "graph", 25: "function"},
    "graph": {1: "node", 5: "tensor", 15: "sparse"},
    "function": {7: "node", 11: "attribute"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse", 23: "sparse"},
    "sparse": {1: "tensor", 2: "tensor"},
}
_RAW_DATA, _EXTERNAL_DATA, _IS_EXTERNAL = 9, 13, 14

Pieces = list[bytes | memoryview]


class ModelFile:
    def __init__(self, path: Path) -> None:
        self._path, self._bytes = path, 0
        self.side_files: list[str] = []
        try:
            self._count(path.stat().st_size)
            self.content = path.read_bytes()
            if _LOCATION.pattern in self.content:
                self.content = b"".join(self._filled("model", memoryview(self.content)))
        except OSError as error:
            raise BadInputError(f"{path}: cannot read the model: {error.strerror}") from None
        except (MalformedError, RecursionError):
            raise BadInputError(f"{path}: {NOT_ONNX}") from None

    def _count(self, size: int) -> None:
        self._bytes += size
        if self._bytes > MAX_MODEL_BYTES:
            allowed = f"at most {MAX_MODEL_BYTES} bytes, with any side files"
            raise BadInputError(mistake(self._path, "size", self._bytes, allowed))

    def _filled(self, kind: str, message: memoryview) -> Pieces:
        if kind == "tensor":
            return self._tensor(message)
        pieces = Pieces()
        for number, value, whole in fields(message):
            if number in _NESTED[kind] and _LOCATION.search(value):
                inner = self._filled(_NESTED[kind][number], value)
                pieces += [heading(number, sum(map(len, inner))), *inner]
            else:
                pieces.append(whole)
        return pieces

    def _tensor(self, tensor: memoryview) -> Pieces:
        if not any(integers(tensor, _IS_EXTERNAL)):
            return [tensor]
        where = {text(entry, 1): text(entry, 2) for entry in each(tensor, _EXTERNAL_DATA)}
        if not all(re.fullmatch(r"\d{1,20}", where.get(key, "0")) for key in ("offset", "length")):
            raise MalformedError
        data = self._weights(where.get("location", ""), where)
        kept = [f.whole for f in fields(tensor) if f.number not in (_EXTERNAL_DATA, _IS_EXTERNAL)]
        return [*kept, heading(_RAW_DATA, len(data)), data]

    def _weights(self, name: str, where: dict[str, str]) -> bytes:
        def refused(allowed: str) -> BadInputError:
            return BadInputError(mistake(self._path, "side file", name, allowed))

        file = self._path.parent / name
        if Path(name).name != name.removeprefix("./"):
            raise refused("weights are read only from beside the model; export it again")
        if not file.is_file():
            raise refused("holds the model's weights, so must lie beside it, under this name")
        # A hub's cache links both files into one other folder.
        if file.resolve().parent not in (self._path.parent.resolve(), self._path.resolve().parent):
            raise refused("is a link out of the model's folder; copy the file there instead")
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
