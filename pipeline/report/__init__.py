"""The run's report, `afa evaluate`'s page and the printed protocol, from one set of templates."""

import re
from itertools import cycle

from jinja2 import Environment, PackageLoader, StrictUndefined

from afa.metrics.formats import PERCENT, Format, title_of


def fill(template: str, **values: object) -> str:
    """One self-contained page. The template's macros see the `values` too."""
    environment = Environment(
        loader=PackageLoader(__name__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(thousands=Format(0), percent=PERCENT)
    environment.globals.update(values, title_of=title_of)
    page = environment.get_template(template).render()
    return re.sub(r'<table class="[^"]*\bcards\b.*?</table>', _labelled, page, flags=re.DOTALL)


def printable(text: str) -> str:
    """A name from a table must not be able to steer a terminal, or break a plot."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def _labelled(table: re.Match[str]) -> str:
    """Each cell gets its heading, which a phone shows above it. Users' text is escaped by now."""
    headings = re.findall(r"<th\b[^>]*>(.*?)</th>", table[0], flags=re.DOTALL)
    labels = cycle(" ".join(re.sub("<.*?>", " ", heading).split()) for heading in headings)
    return re.sub(r"<td\b", lambda _: f'<td data-label="{next(labels)}"', table[0])
