"""Templates, styles and scripts as one HTML file."""

from base64 import b64encode
from typing import Any

from jinja2 import BaseLoader, ChoiceLoader, Environment, PackageLoader, StrictUndefined


def render_page(template: str, values: dict[str, Any], data: dict[str, Any], home: str = "") -> bytes:
    """A page with its styles and scripts inside it.

    Args:
        template: extends ``page.html``.
        values: the template's variables.
        data: for the scripts, with the ``rows``.
        home: the package that has the template, if it is not this one.
    """
    loader = ChoiceLoader([PackageLoader(package) for package in (home, __package__) if package])
    templates = Environment(loader=loader, autoescape=True, trim_blocks=True, undefined=StrictUndefined)
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    modules = {name: _module_url(name, loader, templates) for name in templates.list_templates(["js"])}
    page = templates.get_template(template).render(values, data=data, import_map={"imports": modules})
    return page.encode(errors="backslashreplace")


def _module_url(name: str, loader: BaseLoader, templates: Environment) -> str:
    """A script as a ``data:`` URL, since a page that is opened from a file may import no other file."""
    source, _, _ = loader.get_source(templates, name)
    named = f"{source}//# sourceURL={name}"  # for the browser's debugger and stack traces
    return f"data:text/javascript;base64,{b64encode(named.encode()).decode()}"
