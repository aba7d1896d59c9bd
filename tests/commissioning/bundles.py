"""Reads a support bundle as its receiver would."""

import json
import tarfile


def unpacked(path):
    """The texts by name. Each secret that a test plants holds the word `canary`."""
    with tarfile.open(path) as archive:
        assert all(each.isfile() for each in archive)
        texts = {
            each.name.removeprefix("sorter-bundle/"): archive.extractfile(each).read().decode()
            for each in archive
        }
    rows = (f"{name}: {row}" for name, text in texts.items() for row in text.splitlines())
    leaks = [row for row in rows if "canary" in row.lower()]
    assert not leaks, leaks
    assert {"contents.json", *json.loads(texts["contents.json"])["holds"]} == texts.keys()
    return texts


def left_out(texts):
    return json.loads(texts["contents.json"])["left_out"]
