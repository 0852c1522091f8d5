"""What all sections of the config share."""

from difflib import get_close_matches
from typing import Annotated, Any, Literal, Self, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator


class Spelt(str):
    """Text that YAML reads as a number or a truth value. The key decides which is meant."""

    value: Any

    def __new__(cls, text: str, value: Any = None) -> Self:
        spelt = super().__new__(cls, text)
        spelt.value = value
        return spelt


def _as_list(given: Any) -> list[Any]:
    values = [] if given is None else given if isinstance(given, list | tuple) else [given]
    return [str(value).lower() if isinstance(value, bool) else str(value) for value in values]


Names = Annotated[list[str], BeforeValidator(_as_list)]
"""One name or a list of them."""


def _types_in(annotation: Any) -> set[Any]:
    inner = [] if get_origin(annotation) is Literal else get_args(annotation)
    return {annotation} if isinstance(annotation, type) else set().union(*map(_types_in, inner))


def _as_meant(value: Any, annotation: Any) -> Any:
    """`Beta` is the choice `beta`; `no` is false, unless the key takes only text."""
    for option in (annotation, *get_args(annotation)):
        is_choice = isinstance(value, str) and get_origin(option) is Literal
        if is_choice and value.lower() in get_args(option):
            return value.lower()
    if isinstance(value, Spelt):
        types = _types_in(annotation)
        return value.value if str not in types or type(value.value) in types else str(value)
    return value


class Settings(BaseModel):
    """A section of the config. The docstring under each key becomes its line in the reference."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        use_attribute_docstrings=True,
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        known = list(cls.model_fields)
        problems = []
        for key in sorted(set(given) - set(known), key=str):
            close = get_close_matches(str(key).lower(), known, n=1)
            hint = f"did you mean '{close[0]}'?" if close else f"choose from {', '.join(known)}"
            problems.append(f"unknown key '{key}': {hint}")
        if problems:
            raise ValueError("; ".join(problems))
        return {
            key: _as_meant(value, cls.model_fields[key].annotation) for key, value in given.items()
        }
