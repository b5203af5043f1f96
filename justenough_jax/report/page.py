"""Self-contained HTML pages: no script, no network, and all text escaped."""

from typing import Any

import jinja2

from justenough_jax import figures
from justenough_jax.report import formulas
from justenough_jax.report.claims import in_words, number


def render(package: str, template: str, **content: Any) -> str:
    """Fill in a page from this package's `templates/`. It may extend those of `report`."""
    loaders = [jinja2.PackageLoader(f"justenough_jax.{each}") for each in (package, "report")]
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        number=number,
        embedded=figures.embedded,
        listings=formulas.listings,
        in_words=in_words,
    )
    return environment.get_template(template).render(**content)
