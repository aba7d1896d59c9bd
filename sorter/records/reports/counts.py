"""Counts and shares by exit, grade, lane and class, and of all that did not go as graded."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from sorter.core.reasons import Reason
from sorter.core.record import Result
from sorter.core.views import station_of
from sorter.records.entries import Identity
from sorter.records.summary import Ending, Summary

Key = TypeVar("Key", bound=Hashable)
Rows = list[dict[str, Any]]
KNOWN = [result.value for result in Result if result is not Result.UNKNOWN]
BY_RECIPE = "as_graded", "overflowed"
FATES = *BY_RECIPE, "failsafe", "earlier_run", "unknown"


def fate(ending: Ending) -> str:
    if ending.went is None:
        return "unknown"
    if ending.reason == Reason.EARLIER_RUN:
        return "earlier_run"
    if ending.reason == Reason.OVERFLOW:
        return "overflowed"
    return "failsafe" if ending.reason else "as_graded"


def meaning_of(reason: str | None) -> str:
    if reason == Reason.EARLIER_RUN:  # such an item is listed by reason only if its end is unknown
        return "It passed the eye before a restart, and the PLC could not say where it went."
    return Reason(reason).meaning if reason else "No reason was recorded."


class Counts:
    """`exits` and `grades` give the order, and are listed even with no item."""

    def __init__(self, summary: Summary, exits: Sequence[str], grades: Mapping[str, bool]) -> None:
        self._summary, self._exits, self._grades = summary, exits, grades
        self._endings = [(Ending(*key), count) for key, count in summary.endings.items()]
        self.items = summary.endings.total()

    def totals(self) -> dict[str, int]:
        """They sum to the items."""
        fates = self._by(fate)
        return {name: fates[name] for name in FATES}

    def exits(self) -> Rows:
        went, how = self._by(lambda e: e.went), self._by(lambda e: (e.went, e.result))
        fates = self._by(lambda e: (e.went, fate(e)))
        return [
            {"exit": name, **self._part(went[name])}
            | {result: how[name, result] for result in KNOWN}
            | {each: fates[name, each] for each in ("failsafe", "overflowed")}
            for name in self.in_order([*self._exits, *filter(None, went)])
        ]

    def grades(self) -> Rows:
        """A grade of None is for the items that were given none."""
        graded, fates = self._by(lambda e: e.grade), self._by(lambda e: (e.grade, fate(e)))
        rejects = self._by(lambda e: (e.grade, e.reject))
        names: list[str | None] = [*dict.fromkeys([*self._grades, *sorted(filter(None, graded))])]
        return [
            {
                "grade": name,
                "reject": rejects[name, True] > 0 if graded[name] else self._grades[name or ""],
                **self._part(graded[name]),
                **{each: fates[name, each] for each in BY_RECIPE},
            }
            for name in names + [None] * (None in graded)
        ]

    def lanes(self) -> Rows:
        fates, rejects = (
            self._by(lambda e: (e.lane, fate(e))),
            self._by(lambda e: (e.lane, e.reject)),
        )
        return [
            {"lane": lane, **self._part(count), "rejects": rejects[lane, True]}
            | {name: fates[lane, name] for name in ("failsafe", "unknown")}
            for lane, count in sorted(self._by(lambda e: e.lane).items())
        ]

    def reasons(self, of_fate: str) -> Rows:
        return [
            {"reason": reason and str(reason), **self._part(count), "meaning": meaning_of(reason)}
            for reason, count in self._by(lambda e: e.reason, of_fate).most_common()
        ]

    def overflows(self) -> Rows:
        found = self._by(lambda e: (e.grade, e.went), "overflowed")
        return [
            {"grade": grade, "exit": went, **self._part(count)}
            for (grade, went), count in found.most_common()
        ]

    def rejects(self) -> dict[str, Any]:
        """Unconfirmed: one that is not known to have been sent out by an exit of its grade's."""
        done = self._by(lambda e: (e.reject and fate(e) in BY_RECIPE, e.result))
        astray = self._by(lambda e: (e.reject and fate(e) not in BY_RECIPE, e.reason, e.went))
        causes = [
            {"reason": why and str(why), "exit": went, "items": count, "meaning": meaning_of(why)}
            for (counts, why, went), count in astray.most_common()
            if counts
        ]
        return {
            **self._part(self._by(lambda e: e.reject)[True]),
            **{result: done[True, result] for result in KNOWN},
            "unconfirmed": sum(each["items"] for each in causes),
            "causes": causes,
        }

    def completed(self) -> Rows:
        """Where the PLC later said that items went whose exit is counted as unknown."""
        found = self._summary.completed
        return [{"exit": name, "items": found[name]} for name in self.in_order(found) if name]

    def classes(self, models: Mapping[str, Identity]) -> Rows:
        """For each model, whose shares are of its own answers. None is an unknown object."""
        outputs: dict[tuple[str, str], dict[str | None, Counter[str | None]]] = {}
        for (output, digest, label, went), count in self._summary.classes.items():
            outputs.setdefault((output, digest), defaultdict(Counter))[label][went] += count
        rows = []
        for (output, digest), labels in sorted(outputs.items()):
            model = models.get(digest)
            if not (known := model.card.get("classes", []) if model else [*filter(None, labels)]):
                continue  # it gives numbers
            items = sum(each.total() for each in labels.values())
            classes = [
                {"class": label, "items": (n := labels[label].total()), "share": n / items}
                | {"exits": self._by_exit(labels[label])}
                for label in dict.fromkeys([*known, *labels])
            ]
            about = {"output": output, "model": station_of(output), "digest": digest}
            rows.append(about | {"items": items, "classes": classes})
        return rows

    def in_order(self, exits: Iterable[str | None]) -> list[str | None]:
        places: dict[str | None, int] = {name: place for place, name in enumerate(self._exits)}
        return sorted({*exits}, key=lambda e: (e is None, places.get(e, len(places)), e))

    def _by_exit(self, counts: Counter[str | None]) -> Rows:
        return [{"exit": name, "items": counts[name]} for name in self.in_order(counts)]

    def _by(self, key: Callable[[Ending], Key], of_fate: str = "") -> Counter[Key]:
        found = Counter[Key]()
        for ending, count in self._endings:
            if not of_fate or fate(ending) == of_fate:
                found[key(ending)] += count
        return found

    def _part(self, count: int) -> dict[str, Any]:
        return {"items": count, "share": count / self.items if self.items else None}
