"""Jinja rendering of the HTML reports. All values are escaped, and styles and scripts are inlined."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

_ENVIRONMENT = Environment(
    loader=PackageLoader("gwtk.report"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
)
_ENVIRONMENT.policies["json.dumps_kwargs"] = {"separators": (",", ":")}


def render_template(template_name: str, **context: Any) -> str:
    return _ENVIRONMENT.get_template(template_name).render(context)
