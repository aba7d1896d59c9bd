"""The fault matrix, as a table that is also Markdown."""

from typing import Any

HEADS = "Fault", "Fed", "Fail-safe", "Unknown", "Alarms", "Recovery, s", "Referee"


def run_text(row: dict[str, Any]) -> str:
    said = f"{'+'.join(row['faults'])}: {_verdict(row)}"
    whys = () if row["clean"] else (*row["failures"], *row.get("examples", ()))
    return "\n    ".join([said, *whys])


def matrix_text(report: dict[str, Any]) -> str:
    runs = report["runs"]
    rows = [HEADS, ("---",) * len(HEADS), *map(_cells, runs)]
    # A long list of alarms may stick out, rather than widen every row.
    widths = [min(max(map(len, column)), 36) for column in zip(*rows, strict=True)]
    lines = [f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows]
    clean = sum(row["clean"] for row in runs)
    summary = (
        f"{clean} of {len(runs)} runs are clean. Seed {report['seed']}, "
        f"{report['jobs']} side by side, {report['seconds']} s in all."
    )
    return "\n".join([*lines, "", summary])


def _cells(row: dict[str, Any]) -> tuple[str, ...]:
    counts = (str(row.get(key, "-")) for key in ("fed", "failsafe", "uncontrolled"))
    signs, recover_s = ", ".join(row.get("signs", ())), row.get("recover_s")
    recovery = "-" if recover_s is None else f"{recover_s:.1f}"
    return "+".join(row["faults"]), *counts, signs or "none", recovery, _verdict(row)


def _verdict(row: dict[str, Any]) -> str:
    return "clean" if row["clean"] else "NOT CLEAN"
