"""The error that bad input raises, and help with wording it."""

from collections.abc import Iterable
from difflib import get_close_matches

_LISTED = 12


class InputError(ValueError):
    """Something that the user supplied is wrong. The message gives the place and the cause."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known names nearest to a wrong one.

    >>> suggest("sped", ["current", "speed"])
    "Did you mean 'speed'?"
    """
    by_lower_case = {each.lower(): each for each in known}
    if near := get_close_matches(name.lower(), by_lower_case):
        return f"Did you mean {' or '.join(repr(by_lower_case[each]) for each in near)}?"
    names = [repr(each) for each in by_lower_case.values()]
    more = f" and {len(names) - _LISTED} more" if len(names) > _LISTED else ""
    return f"Choose from {', '.join(names[:_LISTED])}{more}." if names else "There is none to choose from."
