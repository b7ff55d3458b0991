"""The pages: reports in one file, and the live dashboard. They need the `web` extra."""

from importlib.util import find_spec

from lpha_adapters.extras import missing_extra


def is_installed() -> bool:
    return all(find_spec(name) for name in ("bokeh", "jinja2", "tornado"))


def require_extra(what: str) -> None:
    if not is_installed():
        raise missing_extra(what, "web")
