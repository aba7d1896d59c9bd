import re
import runpy

from tests.lines import ROOT

DOCS = ROOT / "docs"


def test_generated_tables_are_current():
    refreshed = runpy.run_path(str(DOCS / "tables.py"))["refreshed"]
    for page in DOCS.glob("*.md"):
        assert refreshed(page.read_text()) == page.read_text(), "run `make docs`"


def test_every_key_has_a_meaning_in_the_reference():
    schemas = runpy.run_path(str(DOCS / "schema_tables.py"))
    tables, page = schemas["all_tables"](), (DOCS / "reference.md").read_text()
    meanings = {table: schemas["meanings"](table) for table in tables}
    for table in tables:
        assert f"<!-- {table.__name__} -->" in page
        said = {k: v for base in table.__mro__[::-1] for k, v in meanings.get(base, {}).items()}
        lacking = [key for key in table.model_fields if not said.get(key, "").endswith(".")]
        assert not lacking, f"{table.__name__}: write a sentence below each of these fields"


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
