"""The run's report, `afa evaluate`'s page and the printed protocol, from one set of templates."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from afa.metrics.formats import PERCENT, Format, duration_format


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
    environment.globals.update(values, percent=PERCENT, duration_format=duration_format)
    return environment.get_template(template).render()
