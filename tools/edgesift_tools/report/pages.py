"""Fills the HTML templates. Whatever is written into them stays text."""

import math
from typing import Any

import jinja2

from edgesift_tools.report.summary import percent, size_text


def render(template: str, **values: Any) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("edgesift_tools.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(percent=percent, size=size_text, log10=math.log10)
    return templates.get_template(template).render(values)
