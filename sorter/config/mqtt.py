"""The station file's `[mqtt]`: the plant's broker, and what it may ask of the line."""

import contextlib
import ipaddress
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from sorter.config.secrecy import HIDDEN
from sorter.config.toml_file import Name, PathText, Table
from sorter.core.errors import Slip

Command = Literal["start", "stop", "lot-start", "lot-name", "lot-end", "acknowledge", "recipe"]
FILES = "password_file", "ca_file", "certificate", "key"
_NEVER_HERE = (
    "a password never stands in the station file, which is copied and passed round; "
    "give user, and password_file or password_env"
)


def _host(text: str) -> str:
    with contextlib.suppress(ValueError):
        ipaddress.ip_address(text)
        return text
    if not re.fullmatch(r"([\w-]{1,63}\.)*[\w-]{1,63}\.?", text, re.ASCII):
        raise ValueError("must be a name or an address alone; `port` and `tls` say the rest")
    return text


def _prefix(text: str) -> str:
    if not re.fullmatch(r"(?!\$)[^/+#]+(/[^/+#]+)*", text):
        raise ValueError('must be topic levels such as "plant/hall-2", with no +, # or leading $')
    return text


class Mqtt(Table):
    host: Annotated[Name, AfterValidator(_host)]
    """The broker."""
    port: Annotated[int, Field(ge=1, le=65535)] | None = None
    """The broker's port. Default: 1883, or 8883 with `tls`."""
    version: Literal["5", "3.1.1"] = "5"
    """The version of MQTT."""
    prefix: Annotated[Name, AfterValidator(_prefix)] = "sorter"
    """The topic levels before the line's name, such as `"plant/hall-2"`."""
    items: bool = False
    """Publish each item too."""
    backlog_items: Annotated[int, Field(ge=1000, le=10**8)] = 100_000
    """The most items that wait for the broker."""
    when_simulated: bool = False
    """Let a simulated line connect."""
    tls: bool = False
    """Encrypt the link, and check the broker's certificate and name."""
    ca_file: PathText | None = None
    """With `tls`, the authority that signed the broker's certificate. Default: the system's."""
    certificate: PathText | None = None
    """With `tls`, the line's own certificate."""
    key: PathText | None = None
    """That certificate's private key. Default: in the certificate's file."""
    user: Name | None = None
    """The name that the line logs in with. Required with a password."""
    password_file: PathText | None = None
    """A file that holds the password."""
    password_env: Name | None = None
    """Or an environment variable that holds it, named in capitals."""
    password_in_clear: bool = False
    """Allow a password to go to another PC without TLS."""
    commands: list[Command] = []
    """The commands that are switched on."""
    recipes: Annotated[dict[Name, PathText], Field(max_length=100)] = {}
    """The files that the `recipe` command may choose, by name.
    Required with that command, else refused."""

    def beside(self, folder: Path) -> "Mqtt":
        """With full paths, which hold wherever a copy of the station file goes."""
        files = {key: str(folder / path) for key in FILES if (path := getattr(self, key))}
        recipes = {name: str(folder / path) for name, path in self.recipes.items()}
        return self.model_copy(update={**files, "recipes": recipes})

    def slips(self) -> Iterator[Slip]:
        for key in ("ca_file", "certificate"):
            if getattr(self, key) and not self.tls:
                yield f"mqtt.{key}", getattr(self, key), "needs tls = true"
        if self.key and not self.certificate:
            yield "mqtt.key", self.key, "needs certificate"
        if self.password_file and self.password_env:
            yield "mqtt.password_env", HIDDEN, "give either this or password_file"
        elif self.password_env and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", self.password_env):
            yield "mqtt.password_env", HIDDEN, "must be a variable's name, such as MQTT_PASSWORD"
        if self.password_file or self.password_env:
            if not self.user:
                yield "mqtt.user", "", "is needed with a password"
            if not (self.tls or self.password_in_clear or _is_this_pc(self.host)):
                allowed = "anyone on the network could read the password; set this to true, "
                yield "mqtt.tls", False, allowed + "or accept that with password_in_clear = true"
        if self.commands and self.version != "5":
            allowed = 'commands need "5", as only that tells a retained one from a fresh one'
            yield "mqtt.version", self.version, allowed
        if bool(self.recipes) != ("recipe" in self.commands):
            allowed = 'must list recipes by name if, and only if, commands has "recipe"'
            yield "mqtt.recipes", self.recipes, allowed


def inline_secrets(table: object) -> Iterator[Slip]:
    """Looked for before anything else, because other messages quote the value."""
    for each in table if isinstance(table, list) else [table]:
        for key, value in each.items() if isinstance(each, dict) else [("", each)]:
            named = key not in Mqtt.model_fields and re.search("(?i)pass|pw|secret|token|auth", key)
            if named or (isinstance(value, str) and re.search(r":.*@", value)):
                yield f"mqtt.{key}".rstrip("."), HIDDEN, _NEVER_HERE


def _is_this_pc(host: str) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"
