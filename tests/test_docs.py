import re
import runpy

import pytest

from sorter.config import alarms, camera, recipe, spectrometer, station
from sorter.config.toml_file import Table
from tests.lines import ROOT

DOCS = ROOT / "docs"


def test_generated_tables_are_current():
    refreshed = runpy.run_path(str(DOCS / "tables.py"))["refreshed"]
    for page in DOCS.glob("*.md"):
        assert refreshed(page.read_text()) == page.read_text(), "run `make docs`"


@pytest.mark.parametrize(
    ("module", "pages"),
    [
        (
            station,
            "station-file mailbox soft-plc bench spectra traces reports mqtt screen operations",
        ),
        (alarms, "operations"),
        (camera, "station-file finding-items"),
        (spectrometer, "station-file spectra"),
        (recipe, "recipes foreign-models laboratory"),
    ],
)
def test_every_key_is_documented(module, pages):
    tables = [t for t in vars(module).values() if isinstance(t, type) and issubclass(t, Table)]
    text = "".join((DOCS / f"{page}.md").read_text() for page in pages.split())
    quoted = " ".join(re.findall(r"`[^`\n]+`", text))
    assert {key for table in tables for key in table.model_fields} <= set(
        re.findall(r"\w+", quoted)
    )


def test_every_link_leads_somewhere():
    for page in (ROOT / "README.md", *DOCS.glob("*.md")):
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                slugs = {
                    re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings
                }
                assert anchor in slugs, (page.name, file, anchor)
