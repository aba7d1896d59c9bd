"""Sets and reads back a camera's features, through either library's node map."""

import contextlib
import difflib
import threading
from collections.abc import Callable, Iterator
from typing import Any

from sorter.devices.device import DeviceError

Value = bool | int | float | str
Errors = tuple[type[Exception], ...]
INTEGER, BOOLEAN, COMMAND, FLOAT, STRING, ENUMERATION = 2, 3, 4, 5, 6, 9  # GenApi's interfaces
WRITE_ONLY, READ_ONLY = 2, 3  # and its access modes
ROUNDING = 0.01  # the share by which a camera may move a float onto its own steps
MAX_CHOICES_SHOWN = 30


class Features:
    """`spell` turns one of GenApi's C++ names into the library's, and `errors` are what it raises.

    Where a method takes `names`, they are vendors' names for one feature, with spaces between.
    """

    def __init__(self, nodes: Any, spell: Callable[[str], str], errors: Errors) -> None:
        self._spell, self._errors = spell, errors
        self._refusals: Errors = (*errors, OverflowError, TypeError, ValueError)
        self._nodes = {
            self._call(self._call(node, "GetNode"), "GetName"): node
            for node in self._call(nodes, "GetNodes")
        }
        # genicam waits for its own lock with the GIL held, so two threads in it would deadlock.
        self._lock = threading.RLock()

    def declares(self, names: str) -> bool:
        return any(name in self._nodes for name in names.split())

    def find(self, names: str) -> str | None:
        """The first that the camera offers in its present state."""
        offered = (name for name in names.split() if name in self._nodes)
        return next((name for name in offered if self._access(name) >= WRITE_ONLY), None)

    def get(self, names: str) -> Any:
        """None if the camera has no such value. It is asked anew, so this fails once it is gone."""
        if (name := self.find(names)) is None or self._access(name) == WRITE_ONLY:
            return None
        if (kind := self._kind(name)) not in (INTEGER, BOOLEAN, FLOAT, STRING, ENUMERATION):
            return None
        with self._using(name) as node:
            getter = "ToString" if kind in (STRING, ENUMERATION) else "GetValue"
            return getattr(node, self._spell(getter))(False, True)  # past GenApi's cache

    def choices(self, name: str) -> tuple[str, ...]:
        if not self.find(name) or self._kind(name) != ENUMERATION:
            return ()
        with self._using(name) as node:
            return tuple(getattr(node, self._spell("Symbolics")))

    def execute(self, name: str) -> None:
        with self._using(name) as node:
            self._call(node, "Execute")

    def write(self, names: str, wanted: Value) -> str:
        """With no reading back, as for a feature that acts when written. Gives the name used."""
        name = self.need(names)
        kind = self._kind(name)
        if kind == COMMAND and wanted is True:
            self.execute(name)
        elif (value := _as(kind, wanted)) is None:
            raise self._refusal(name, wanted)
        elif self._access(name) != READ_ONLY:
            with self._using(name) as node:
                try:
                    setattr(node, self._spell("Value"), value)
                except self._refusals:
                    raise self._refusal(name, wanted) from None
        elif self.get(name) != value:
            raise self._refusal(name, wanted)
        return name

    def set(self, names: str, wanted: Value, slack: float = 0.0) -> None:
        self.check(self.write(names, wanted), wanted, slack)

    def prefer(self, names: str, wanted: Value) -> None:
        """Set what not every camera has, or lets one change."""
        name = self.find(names)
        if name is None or self._access(name) == READ_ONLY:
            return
        kind = self._kind(name)
        if _as(kind, wanted) is not None and (kind != ENUMERATION or wanted in self.choices(name)):
            self.set(name, wanted)

    def check(self, names: str, wanted: Value, slack: float = 0.0) -> None:
        name = self.need(names)
        got = self.get(name)
        if got is None or got == wanted:
            return
        if isinstance(got, float) and not isinstance(wanted, str):  # noqa: SIM102
            if abs(got - wanted) <= max(ROUNDING * abs(wanted), slack):
                return
        raise self._refusal(name, wanted)

    def need(self, names: str) -> str:
        if name := self.find(names):
            return name
        name = names.split()[0]
        if self.declares(names):
            raise DeviceError(
                f"the camera does not offer {name} in its present state",
                "set the feature that enables it first, under `features`",
            )
        near = difflib.get_close_matches(name, self._nodes, 3)
        hint = f" (it has {', '.join(near)})" if near else ""
        raise DeviceError(
            f"the camera has no feature {name}{hint}",
            "leave the setting out, or give it under `features` by the name in the camera's manual",
        )

    def _refusal(self, name: str, wanted: Value) -> DeviceError:
        allowed = self._allowed(name)
        return DeviceError(
            f"{name} was to be {wanted!r} but is {self.get(name)!r}; the camera allows {allowed}",
            "in the station file, ask for a value that the camera takes",
        )

    def _allowed(self, name: str) -> str:
        kind = self._kind(name)
        if self._access(name) == READ_ONLY:
            return "no change in its present state"
        if kind == ENUMERATION:
            return ", ".join(self.choices(name)[:MAX_CHOICES_SHOWN])
        if kind not in (INTEGER, FLOAT):
            words = {BOOLEAN: "true or false", COMMAND: "true, which runs it", STRING: "text"}
            return words.get(kind, "no value")
        with self._using(name) as node:
            least, most = getattr(node, self._spell("Min")), getattr(node, self._spell("Max"))
            if kind == FLOAT:
                return f"{least:g} to {most:g}"
            return f"{least} to {most} in steps of {getattr(node, self._spell('Inc'))}"

    def _kind(self, name: str) -> int:
        with self._using(name) as node:
            return int(self._call(self._call(node, "GetNode"), "GetPrincipalInterfaceType"))

    def _access(self, name: str) -> int:
        with self._using(name) as node:
            return int(self._call(node, "GetAccessMode"))

    def _call(self, owner: Any, method: str) -> Any:
        member = getattr(owner, self._spell(method))
        return member() if callable(member) else member  # genicam's getters are properties

    @contextlib.contextmanager
    def _using(self, name: str) -> Iterator[Any]:
        with self._lock:
            try:
                yield self._nodes[name]
            except self._errors as error:
                raise gone(error) from None


def gone(reason: object) -> DeviceError:
    return DeviceError(
        f"the camera has gone ({said(reason)})", "check its cable and its power supply"
    )


def said(error: object) -> str:
    """A library's message. A producer's own may not be UTF-8, which hides it in another error."""
    text = error.object.decode(errors="replace") if isinstance(error, UnicodeDecodeError) else error
    return " ".join(str(text).split())[:200]


def _as(kind: int, wanted: Value) -> Value | None:
    """`wanted` in the feature's own type, if it has such a form."""
    if isinstance(wanted, bool):
        return wanted if kind == BOOLEAN else None
    if isinstance(wanted, str):
        return wanted if kind in (ENUMERATION, STRING) else None
    if kind == INTEGER and float(wanted).is_integer():
        return int(wanted)
    return float(wanted) if kind == FLOAT else None
