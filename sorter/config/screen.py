"""The station file's `[screen]`: where the operator's page is served, and to whom."""

from typing import Annotated, Literal

from pydantic import Field

from sorter.config.toml_file import Name, PathText, Table


class Screen(Table):
    host: Name = "127.0.0.1"
    """The address at which it listens."""
    port: Annotated[int, Field(ge=0, le=65535)] = 8480
    """The port at which it listens; 0 takes any free one."""
    names: Annotated[list[Name], Field(max_length=16)] = []
    """More host names that it answers to."""
    guest: Literal["none", "view", "operate"] = "view"
    """The right of a visitor on this PC who has not signed in."""
    language: Literal["en", "zh"] | None = None
    """The page's language, until a panel chooses its own. Default: the browser's."""
    certificate: PathText | None = None
    """The certificate for HTTPS, in PEM form."""
    key: PathText | None = None
    """That certificate's private key, unencrypted. Default: in the certificate's file."""
