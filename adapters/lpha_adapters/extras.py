"""What to say when an optional dependency is missing."""

from lpha_stream.errors import InputError


def how_to_install(extra: str) -> str:
    """pip finds the extra in the release that is installed, wherever that came from."""
    return f'Run: pip install "lpha-stream[{extra}]"'


def missing_extra(what: str, extra: str) -> InputError:
    return InputError(f"{what} needs an extra. {how_to_install(extra)}")
