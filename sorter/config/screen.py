"""The station file's `[screen]`: where the operator's page is served, and to whom."""

from typing import Annotated, Literal

from pydantic import Field

from sorter.config.toml_file import Name, PathText, Table


class Screen(Table):
    host: Name = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535)] = 8480
    names: Annotated[list[Name], Field(max_length=16)] = []
    guest: Literal["none", "view", "operate"] = "view"
    language: Literal["en", "zh"] | None = None
    certificate: PathText | None = None
    key: PathText | None = None
