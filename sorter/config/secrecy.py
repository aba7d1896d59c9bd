"""What counts as a secret, and how it is kept out of messages and of copies."""

import base64
import functools
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import quote, quote_plus, unquote

HIDDEN = "***"
SHORTEST = 4  # a shorter one cannot be told from other text
WORD_BELOW = 8  # a shorter one is hidden only where it is a whole word
TOKEN_FROM = 16  # some brokers take a token as the user's name
SHORTEST_PART = 6  # of one that a message has cut short

SECRET_NAME = re.compile(
    r"(?<!by)(?<!band)pas[sw]|pwd|secret|token|cookie|credential|auth|login|psk"
    r"|(^|_)(key|pw$)|key$",
    re.I,
)
_IN_ADDRESS = re.compile(  # a user and password, with or without a scheme; or a query
    r"(?<=://).*(?=@)|^[^/\s:]+:(?!//).*(?=@)|(?<=\?)[^\s=]*=\S*", re.S
)
_SCHEME = r":(?:\\?/){1,2}"  # a URL that was taken for a path has lost a slash
_NAMES = r"pass(?:word|wd|phrase)|pwd|secret|token|credentials?|authorization|(?:api|[_-])key"
_IN_TEXT = [  # the last group that matches is the secret
    re.compile(each, re.I | re.S)
    for each in (
        r"-----BEGIN [A-Z ]*PRIVATE KEY-----(.+?)(?=-----END|\Z)",
        rf"\w{_SCHEME}(?![/\\])(\S{{1,1000}})@",
        r"""(?<![^\s'"=(/])[\w.%-]{1,100}:(?![/\\])([^\s'"]{1,500})@(?=[\w\[])""",
        rf"""{_SCHEME}[^\s?]{{0,1000}}\?([^\s'"=]{{0,200}}=[^\s'"]*)""",
        rf"""(?:{_NAMES})["']? *[=:] *"""
        r"""(?:"((?:[^"\\\n]|\\.)*)|'((?:[^'\\\n]|\\.)*)|(?:Bearer |Basic )?([^\s'"]+))""",
        r"""[?&;/_](?:pass|pw)=([^\s'"&]+)""",
        r"""cookies?["']? *[=:] *["']?([^\n'"]+)""",
        r"\bBearer +(\S{16,})",
    )
]


def masked(value: Any, key: str = "", by_name: bool = True) -> Any:
    """A copy of what a TOML file holds. Without `by_name`, names count only in drivers' options."""
    if by_name and SECRET_NAME.search(key):
        return HIDDEN
    if key == "user" and isinstance(value, str) and len(value) >= TOKEN_FROM:
        return HIDDEN
    by_name = by_name or key.endswith("options")
    if isinstance(value, dict):
        return {name: masked(each, name, by_name) for name, each in value.items()}
    if isinstance(value, list):
        return [masked(each, "", by_name) for each in value]
    if isinstance(value, str) and (by_name or key == "host" or "://" in value):
        return _IN_ADDRESS.sub(HIDDEN, value)
    return value


def secrets_of(value: Any, copy: Any = HIDDEN) -> Iterator[str]:
    """All that `value` holds and its masked `copy` does not."""
    if isinstance(value, dict | list):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from secrets_of(each, HIDDEN if copy == HIDDEN else copy[key])
    elif value != copy:
        yield from [str(value)] * (copy == HIDDEN)
        for part in _IN_ADDRESS.findall(str(value)):
            yield from _with_parts(part)


def secrets_in(text: str) -> Iterator[str]:
    """Those that show by their form."""
    for pattern in _IN_TEXT:
        for found in pattern.finditer(text):
            yield from _with_parts(found[found.lastindex or 0])


class Scrubber:
    """Hides whatever has the form of a secret, and those that it is given however they appear."""

    def __init__(self, known: Iterable[str] = ()) -> None:
        plain = {each.strip() for each in known} - {"true", "false", "True", "False"}
        forms = {form for each in plain for form in _forms(each) if len(form) >= SHORTEST}
        self._forms = sorted(forms, key=len, reverse=True)
        either = "|".join(map(_pattern, self._forms))
        self._known = re.compile(either or "(?!)")
        self.text = functools.lru_cache(4096)(self._text)

    def __call__(self, value: Any) -> Any:
        """Of a text, or of each text in a structure."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            return {self(key): self(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return (tuple if isinstance(value, tuple) else list)(map(self, value))
        return value

    def _text(self, text: str) -> str:
        text = "...".join(map(self._uncut, self._known.sub(HIDDEN, text).split("...")))
        for pattern in _IN_TEXT:
            text = pattern.sub(_hide, text)
        return text

    def _uncut(self, text: str) -> str:
        for form in self._forms:
            at = text.find(form[:SHORTEST_PART], -len(form))
            if at >= 0 and len(form) > SHORTEST_PART and form.startswith(text[at:]):
                return text[:at] + HIDDEN
        return text


def without_secrets(text: str, options: dict[str, Any]) -> str:
    return Scrubber(secrets_of(options, masked(options))).text(text)


def _hide(found: re.Match[str]) -> str:
    start, end = found.span(found.lastindex or 0)
    return found.string[found.start() : start] + HIDDEN + found.string[end : found.end()]


def _with_parts(text: str) -> Iterator[str]:
    """A driver may repeat only the password of `user:password`, or one value of a query."""
    yield from (text, text.partition(":")[2])
    if ":" in text:  # as HTTP sends it
        yield base64.b64encode(unquote(text).encode(errors="replace")).decode()
    for name, _, value in (each.partition("=") for each in text.split("&")):
        yield from [value] * bool(len(value) >= WORD_BELOW or SECRET_NAME.search(name))


def _forms(secret: str) -> set[str]:
    forms = {secret, unquote(secret)}
    forms |= {re.sub("/+", "/", text) for text in forms}
    for each in [text.encode(errors="replace") for text in forms]:
        forms |= {quote(each), quote(each, safe=""), quote_plus(each), repr(each)[2:-1]}
    for _ in range(2):  # as in JSON that holds a message that quotes it
        for text in [*forms]:
            forms |= {json.dumps(text, ensure_ascii=only)[1:-1] for only in (True, False)}
            forms |= {repr(text)[1:-1], repr(text + '"')[1:-2]}
    return forms - {HIDDEN}


def _pattern(form: str) -> str:
    escaped = re.sub("%[0-9A-F]{2}", r"(?i:\g<0>)", re.escape(form))
    return escaped if len(form) >= WORD_BELOW else rf"(?<![A-Za-z0-9]){escaped}(?![A-Za-z0-9])"
