"""Changes a recipe's single settings, and says how two recipes differ."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct, field

from sorter.config.recipe import FORMAT, Recipe, RuleEntry
from sorter.config.toml_file import validated
from sorter.core.errors import BadInputError, mistake

EDIT = Path("the edit")
Value = float | str | bool | None


class Setting(NamedTuple):
    what: str
    subject: str = ""  # a rule or a grade
    part: str = ""  # a class, or the number of a band, from 1


class Difference(Struct, frozen=True):
    """Of a whole grade, rule, colour or model, a value is None on the side that lacks it."""

    what: str
    subject: str
    part: str
    before: Value = field(name="from")
    after: Value = field(name="to")
    between: tuple[str, ...] = ()  # the grades below and above an edge

    def __str__(self) -> str:
        name = " ".join(filter(None, (self.subject, self.what, self.part)))
        if self.before is True or self.after is True:
            done = "added" if self.before is None else "changed" if self.after else "removed"
            return f"{name} {done}"
        before, after = ("none" if each is None else each for each in (self.before, self.after))
        return f"{name} from {before} to {after}"


def settings_of(recipe: Recipe) -> dict[Setting, Value]:
    return {setting: table[key] for setting, table, key in _places(recipe.model_dump())}


def edited(recipe: Recipe, edit: Mapping[Setting, Value]) -> Recipe:
    """Only binding can say whether the result suits its line."""
    data, left = recipe.model_dump(), dict(edit)
    for setting, table, key in _places(data):
        table[key] = left.pop(setting, table[key])
    if left:
        allowed = "the recipe has no such setting"
        raise BadInputError(*(mistake(EDIT, each.what, each[1:], allowed) for each in left))
    return validated(EDIT, data, Recipe, FORMAT)


def differences(before: Recipe, after: Recipe, other_files: Collection[str]) -> list[Difference]:
    """`other_files` names the models that both have, but from files of other content."""
    old, new = _wholes(before), _wholes(after)
    old[Setting("other")], new[Setting("other")] = _rest(before, after), _rest(after, before)
    unlike = [key for key in new | old if old.get(key) != new.get(key)]
    found = [Difference(*key, key in old or None, key in new or None) for key in unlike]
    for name in other_files:
        files = [Path(each.models[name].file).name for each in (before, after)]
        found.append(Difference("file", name, "", files[0], files[1]))
    rules = {rule.name: rule for rule in after.rules}
    reshaped = {key.subject for key in unlike if key.what == "rule"}
    earlier, single = settings_of(before), []
    for key, value in settings_of(after).items():
        in_reshaped = key.subject in reshaped and key.what not in ("name", "exit", "overflow")
        if earlier.get(key, value) != value and not in_reshaped:
            bands = rules[key.subject].bands[int(key.part) - 1 :][:2] if key.what == "edge" else []
            single.append(Difference(*key, earlier[key], value, tuple(b.grade for b in bands)))
    return single + found


def _places(data: dict[str, Any]) -> Iterator[tuple[Setting, dict[str, Any], str]]:
    """Each setting, with the table and the key that hold it."""
    yield Setting("name"), data, "name"
    for rule in data["rules"]:
        name = rule["name"]
        for label in rule["classes"]:
            yield Setting("class", name, label), rule["classes"], label
        for number, band in enumerate(rule["bands"], 1):
            yield Setting("band", name, str(number)), band, "grade"
            if number < len(rule["bands"]):
                kind = "up_to" if band["below"] is None else "below"
                yield Setting("edge", name, str(number)), band, kind
        for key in "min_confidence", "doubtful", "unknown":
            yield Setting(key, name), rule, key
    for grade in data["grades"]:
        for key in "exit", "overflow":
            yield Setting(key, grade["name"]), grade, key


def _wholes(recipe: Recipe) -> dict[Setting, object]:
    """What no single setting covers."""
    found: dict[Setting, object] = {Setting("grade", each.name): True for each in recipe.grades}
    found |= {Setting("rule", each.name): _shape(each) for each in recipe.rules}
    found |= {Setting("colour", name): each for name, each in recipe.colours.items()}
    for name, entry in recipe.models.items():
        apart = {"file", "wavelengths_file", "corrections"}
        found[Setting("model", name)] = entry.model_dump(exclude=apart)
        if entry.corrections:
            found[Setting("corrections", name)] = entry.corrections
    return found


def _shape(rule: RuleEntry) -> object:
    kinds = [band.below is None for band in rule.bands]
    return rule.model, rule.share, rule.measure, set(rule.classes), kinds


def _rest(recipe: Recipe, other: Recipe) -> object:
    """With the order of those grades and rules that both have."""
    their_grades = {each.name for each in other.grades}
    their_rules, rejects = {each.name for each in other.rules}, set(recipe.rejects)
    grades = [(g.name, g.name in rejects) for g in recipe.grades if g.name in their_grades]
    rules = [each.name for each in recipe.rules if each.name in their_rules]
    return recipe.crop_px, recipe.also_read, recipe.usual_reject_percent, grades, rules
