"""The whole page's texts, in both languages."""

import json
import re
from collections import defaultdict
from functools import cache
from typing import get_args

import pytest

from sorter.core.alarms import Alarm
from sorter.core.modes import Mode
from sorter.core.reasons import Reason
from sorter.records.entries import LotKind
from tests.lines import ROOT

STATIC = ROOT / "sorter/screen/static"
SCRIPTS = {path.name: path.read_text(encoding="utf-8") for path in sorted(STATIC.rglob("*.js"))}
STRING = r'"((?:[^"\\\n]|\\.)*)"'
# The first argument of `t`: a literal, or a choice between two.
ASKED = re.compile(rf'(?<![\w.])t\(\s*(?:[^"`(),]*\?\s*{STRING}\s*:\s*)?{STRING}\s*[,)]')
KEY = re.compile(r"[a-z][\w-]*(\.[\w-]+)+")
HAN = re.compile(r"[\u4e00-\u9fff]")
FOR_A_TERMINAL = re.compile(
    r"`|\bsorter [a-z]|(?<![\w-])--[a-z]|(?<![\w}])[~.]*/\w+/|\w\.(toml|onnx|sqlite|mcap|py)\b"
    r"|\b[a-z]+_[a-z_]+\b|\b(daemon|digest|socket|traceback)\b",
    re.ASCII,
)


@cache
def entries(language):
    """By key: each (file, text), with those that one file gives twice."""
    found = defaultdict(list)
    for path in sorted((STATIC / "words" / language).glob("*.json")):
        for key, text in json.loads(path.read_bytes(), object_pairs_hook=list):
            found[key].append((path.name, text))
    return dict(found)


def words(language):
    return {key: given[-1][1] for key, given in entries(language).items()}


def asked(script):
    texts = (text for pair in ASKED.findall(script) for text in pair if text)
    return {json.loads(f'"{text}"') for text in texts}


def placeholders(text):
    return set(re.findall(r"\{(\w+)\}", text))


def test_scan_finds_each_way_of_asking_for_a_text():
    script = 'h("p", t("A \\"b\\"", x), t(on ? "C" : "D"), format("E"), t(`mode.${m}`), t(\n"F"))'
    assert asked(script) == {'A "b"', "C", "D", "F"}


def test_each_text_of_the_page_has_chinese():
    chinese = words("zh")
    lacking = {name: asked(script) - chinese.keys() for name, script in SCRIPTS.items()}
    assert {name: texts for name, texts in lacking.items() if texts} == {}


def test_chinese_has_the_placeholders_of_its_english():
    english = words("en")
    pairs = ((english.get(key, key), text) for key, text in words("zh").items())
    assert [pair for pair in pairs if placeholders(pair[0]) != placeholders(pair[1])] == []


def test_chinese_is_not_english_left_as_it_was():
    english = words("en")
    left = [key for key, text in words("zh").items() if not HAN.search(text)]
    wordy = [
        key for key in left if re.search(r"[a-z]{4}", re.sub(r"\{\w+\}", "", english.get(key, key)))
    ]
    assert wordy == []


def test_keyed_texts_are_the_same_in_both_languages():
    assert {key for key in words("zh") if KEY.fullmatch(key)} == words("en").keys()


def pages():
    return json.loads(re.search(r"const PAGES = (\[.*?\]);", SCRIPTS["shell.js"], re.DOTALL)[1])


@pytest.mark.parametrize(
    ("prefix", "names"),
    [
        ("alarm", [f"{alarm}{part}" for alarm in Alarm for part in ("", ".todo")]),
        ("reason", Reason),
        ("mode", Mode),
        ("page", pages()),
        ("lot-kind", set(get_args(LotKind)) - {"product"}),
    ],
)
def test_each_row_of_a_table_has_words_and_no_other_has(prefix, names):
    worded = {key for key in words("en") if key.startswith(f"{prefix}.")}
    assert worded == {f"{prefix}.{name}" for name in names}


def test_no_text_is_unused():
    """One may also be a refusal of the server's, or have its key made from a prefix."""
    script = "\n".join(SCRIPTS.values())
    python = "\n".join(path.read_text(encoding="utf-8") for path in ROOT.glob("sorter/**/*.py"))
    source = script + re.sub(r'"\s*\n\s*"', "", python)
    prefixes = tuple(re.findall(r"`([a-z][\w.-]*[.-])\$\{", script))
    unused = [
        (given[0][0], key)
        for key, given in entries("zh").items()
        if not (key.startswith(prefixes) or json.dumps(key, ensure_ascii=False) in source)
    ]
    assert unused == []


@pytest.mark.parametrize("language", ["en", "zh"])
def test_no_text_is_given_two_ways(language):
    given = entries(language).items()
    assert {key: each for key, each in given if len({text for _, text in each}) > 1} == {}


@pytest.mark.parametrize(
    "text", ["Run `x`", "sorter report", "use --lot", "in /var/lib/x", "a.toml", "ticks_per_mm"]
)
def test_scan_knows_a_command_or_a_path(text):
    assert FOR_A_TERMINAL.search(text)


def test_no_text_needs_a_terminal():
    chinese = words("zh")
    texts = [*words("en").values(), *chinese.values(), *chinese.keys() - words("en").keys()]
    assert [text for text in texts if FOR_A_TERMINAL.search(re.sub(r"\{\w+\}", "", text))] == []
