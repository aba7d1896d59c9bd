"""Sets up the templates of pages that need no other file and no script."""

import jinja2

from sorter.records.reports import wording
from sorter.records.reports.drawing import Chart


def environment(*packages: str) -> jinja2.Environment:
    """With those packages' `templates`, ahead of the style and the shapes that are here."""
    loaders = [jinja2.PackageLoader(each) for each in (*packages, "sorter.records.reports")]
    templates = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"percent": wording.percent, "number": wording.number}
    templates.filters["name"] = wording.name
    templates.globals["Chart"] = Chart
    return templates
