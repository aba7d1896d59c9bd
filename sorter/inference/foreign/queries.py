"""What is wrong with a model's description, or missing from it."""

from collections.abc import Iterator

from sorter.config.recipe import Description
from sorter.core.errors import mistake


class Queries:
    def __init__(self, said: Description) -> None:
        self.said = said
        self.missing: dict[str, tuple[str, str]] = {}  # by key: an example, and what it means
        self.wrong: dict[str, str] = {}  # by key: what is allowed
        self.unusable: list[str] = []  # whatever the description

    def __bool__(self) -> bool:
        return bool(self.missing or self.wrong or self.unusable)

    def require(self, key: str, example: str, meaning: str) -> None:
        if getattr(self.said, key) is None:
            self.missing[key] = example, meaning

    def forbid(self, why: str, *keys: str) -> None:
        self.wrong |= {key: f"remove it: {why}" for key in keys if key in self.said.stated}

    def mistakes(self, recipe: object, entry: str, file: str) -> Iterator[str]:
        for why in self.unusable:
            yield mistake(recipe, f"{entry}.file", file, why)
        for key, allowed in self.wrong.items():
            yield mistake(recipe, f"{entry}.{key}", getattr(self.said, key), allowed)
        for key, (example, meaning) in self.missing.items():
            yield (
                f"{recipe}: {entry}.{key} is missing, and {file} does not state it: "
                f"write one such as `{key} = {example}`, {meaning}"
            )
