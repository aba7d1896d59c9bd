"""Imports a driver's module, in a process of its own, and prints what it should not have done."""

import builtins
import importlib
import re
import runpy
import sys
from importlib.metadata import packages_distributions, requires
from typing import Any


def trespasses(module: str, file: str) -> list[str]:
    importlib.import_module("sorter.devices.device")
    own, known = module.partition(".")[0], {*sys.modules, *sys.stdlib_module_names}
    imported, opened, real_import = set(), [], builtins.__import__

    def noting(name: str, scope: Any = None, *rest: Any, **more: Any) -> Any:
        if str((scope or {}).get("__name__")).partition(".")[0] == own:
            imported.add(name.partition(".")[0])
        return real_import(name, scope, *rest, **more)

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "socket.__new__":
            opened.append("opens a socket")
        elif event == "open" and re.match("/dev/(?!null|u?random)", str(arguments[0])):
            opened.append(f"opens {arguments[0]}")

    builtins.__import__ = noting  # type: ignore[assignment]
    sys.addaudithook(audit)
    runpy.run_path(file, run_name=module)
    builtins.__import__ = real_import
    foreign = sorted(imported - known - {own, ""})
    always = {re.split(r"[^\w-]", r)[0] for r in requires("sorter") or () if "extra ==" not in r}
    makers = packages_distributions() if foreign else {}
    return opened + [f"imports {name}" for name in foreign if not always & {*makers.get(name, ())}]


if __name__ == "__main__":
    sys.path += sys.argv[3:]
    print("\n" + ", ".join(trespasses(*sys.argv[1:3])))
