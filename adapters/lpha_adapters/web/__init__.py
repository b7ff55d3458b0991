"""The pages: reports in one file, and the live dashboard. They need the `web` extra."""

from importlib.util import find_spec

from lpha_stream.errors import InputError

HOW_TO_INSTALL = 'In the checkout, run: pip install ".[web]"'


def is_installed() -> bool:
    return all(find_spec(name) for name in ("bokeh", "jinja2", "tornado"))


def require_extra(what: str) -> None:
    if not is_installed():
        raise InputError(f"{what} needs an extra. {HOW_TO_INSTALL}")
