"""Checking a parsed file against its schema, with one plain message for the first mistake."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from lpha_stream.errors import InputError, suggest


class Schema(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True, allow_inf_nan=False, str_strip_whitespace=True)

    @model_validator(mode="before")
    @classmethod
    def _match_keys(cls, given: Any) -> Any:
        """Forgives letter case where no two keys differ only by it, as B and b do."""
        if not isinstance(given, dict):
            return given
        matched = {}
        for key, value in given.items():
            plain = str(key).strip().replace("-", "_")
            alike = [name for name in cls.model_fields if name.lower() == plain.lower()]
            if plain not in alike and len(alike) != 1:
                raise ValueError(f"unknown key {key!r}. {suggest(plain, cls.model_fields)}")
            if (name := plain if plain in alike else alike[0]) in matched:
                raise ValueError(f"the key {name!r} appears twice.")
            matched[name] = value
        return matched


S = TypeVar("S", bound=Schema)


def validate(schema: type[S], document: Any) -> S:
    try:
        return schema.model_validate(document)
    except ValidationError as error:
        mistake = error.errors()[0]
    place, cause = list(mistake["loc"]), mistake["msg"].removeprefix("Value error, ")
    if mistake["type"] == "missing":
        cause = f"the key {place.pop()!r} is missing."
    elif mistake["type"] == "model_type":
        cause = "expected a map of keys to values."
    elif mistake["type"] != "value_error":
        cause = f"{cause.replace('Input should', 'should')}, but is {mistake['input']!r:.60}."
    raise InputError(f"{_describe(document, place)}: {cause}" if place else cause)


def _describe(document: Any, place: list[int | str]) -> str:
    """ "mode 'stuck': A[0][1]" for the place ("modes", 1, "A", 0, 1)."""
    text = ""
    for key in place:
        try:
            document = document[key]
        except (LookupError, TypeError):
            document = None
        if isinstance(key, str):
            text += f": {key}" if text else key
        elif isinstance(document, Mapping):
            text = f"{text.removesuffix('s')} {document.get('name', key + 1)!r}"
        else:
            text += f"[{key}]"
    return text
