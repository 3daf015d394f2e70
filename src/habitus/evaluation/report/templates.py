"""Fills a report's template, in which users' text stays text."""

import html

from jinja2 import Environment, PackageLoader, StrictUndefined

from habitus.evaluation.report import charts, tables


def render_template(name: str, /, **values: object) -> str:
    environment = Environment(
        loader=PackageLoader("habitus.evaluation", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters = tables.number, tables.interval, tables.amount, tables.percent, tables.moment
    environment.filters |= {each.__name__: each for each in filters}
    return environment.get_template(name).render(**values, charts=charts, tables=tables)


def in_frame(page: str) -> str:
    """For a notebook, whose styles and the page's must not meet."""
    frame = 'sandbox title="Habitus report" style="width:100%;height:80vh;border:0"'
    return f'<iframe {frame} srcdoc="{html.escape(page)}"></iframe>'
