"""The base class of all settings: frozen and validated, with messages that name the cause."""

import os
from collections.abc import Sequence
from difflib import get_close_matches
from itertools import islice
from typing import Annotated, TypeVar

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)
from pydantic_core import ErrorDetails

from deatlas.utils.errors import DeatlasError

MAX_SEED_COUNT = 100_000
MAX_BUDGET = 10**9
# Above any valid argument's size, and small enough to expand and validate in a second.
MAX_ELEMENT_COUNT = 100_000

_Item = TypeVar("_Item")


def _reject_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def _parse_number(value: object) -> object:
    """Convert a string to a float, reject a boolean, and return any other `value` unchanged."""
    # YAML reads 1e5 as text.
    try:
        return float(value) if isinstance(value, str) else _reject_boolean(value)
    except ValueError:
        raise ValueError("should be a number") from None


def _convert_to_sequence(value: object) -> object:
    """Return `value` as a sequence, wrapping a single value in a list."""
    if isinstance(value, np.ndarray):
        value = value.tolist()
    return value if isinstance(value, list | tuple | range) else [value]


def _remove_duplicates(values: tuple[object, ...]) -> tuple[object, ...]:
    """Return the distinct `values` in order, or raise `ValueError` if there are none."""
    if not values:
        raise ValueError("should hold at least one value")
    return tuple(dict.fromkeys(values))


def _convert_to_arguments(value: object) -> tuple[object, ...]:
    """Return a list or tuple as a tuple, and wrap any other `value` in one."""
    # `args=(data)` lacks the comma that would make it a tuple.
    return tuple(value) if isinstance(value, tuple | list) else (value,)


# What a function takes after the point, as in SciPy.
Arguments = Annotated[tuple[object, ...], BeforeValidator(_convert_to_arguments)]
Integer = Annotated[int, BeforeValidator(_parse_number)]
Number = Annotated[float, BeforeValidator(_parse_number)]
# So that 3 * 0.1 is the same cell of a grid as 0.3.
Rounded = Annotated[Number, AfterValidator(lambda value: round(value, 12) + 0.0)]
# One value or a list of them.
OneOrMore = Annotated[
    tuple[_Item, ...], BeforeValidator(_convert_to_sequence), AfterValidator(_remove_duplicates)
]
SeedCount = Annotated[Integer, Field(ge=1, le=MAX_SEED_COUNT)]
CoreCount = Annotated[Integer, Field(ge=1, le=1024)]
Budget = Annotated[Integer, Field(ge=1, le=MAX_BUDGET)]


def validate_element_count(name: str, value: object) -> None:
    """Raise if `value`, with the sequences nested in it, is too long. No range is expanded."""
    pending, element_count = [value], 0
    while pending:
        item = pending.pop()
        if isinstance(item, range):
            element_count += len(item[: MAX_ELEMENT_COUNT + 1])  # `len` alone can overflow
        elif isinstance(item, np.ndarray):
            element_count += item.size
        elif isinstance(item, Sequence) and not isinstance(item, str | bytes):
            element_count += len(item)
            pending.extend(islice(item, MAX_ELEMENT_COUNT))
        if element_count > MAX_ELEMENT_COUNT:
            raise DeatlasError(f"{name} has too many values: more than {MAX_ELEMENT_COUNT:,}")


def count_usable_cores() -> int:
    return os.process_cpu_count() or 1


def format_suggestion(name: str, valid_names: list[str]) -> str:
    """Return " (did you mean ...?)" if one of `valid_names` is close to `name`, or else ""."""
    by_lower_case = {candidate.lower(): candidate for candidate in valid_names}
    matches = get_close_matches(name.lower(), by_lower_case, n=1)
    return f" (did you mean {by_lower_case[matches[0]]!r}?)" if matches else ""


class Settings(BaseModel):
    """A group of settings. The docstring under a field describes it in workflow/config.yaml."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    @classmethod
    def list_valid_keys(cls) -> list[str]:
        return list(cls.model_fields)

    @classmethod
    def accepts_unknown_keys(cls, values: dict[str, object]) -> bool:
        """Return whether another model validates the keys of `values` that this one lacks."""
        return False

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, values: object) -> object:
        if not isinstance(values, dict) or cls.accepts_unknown_keys(values):
            return values
        for key in values:
            if key not in cls.list_valid_keys():
                hint = format_suggestion(str(key), cls.list_valid_keys())
                raise ValueError(f"unknown setting {key!r}{hint}")
        return values

    @model_validator(mode="before")
    @classmethod
    def _reject_long_sequences(cls, values: object) -> object:
        for key, value in values.items() if isinstance(values, dict) else ():
            if key != "args":  # the user's data, which is passed on as it is
                validate_element_count(key, value)
        return values


def validate[Model: BaseModel](model: type[Model], values: object) -> Model:
    """Build `model` from a user's `values`, or raise a `DeatlasError` that names each error."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise DeatlasError("; ".join(map(_format_error, error.errors()[:5]))) from None


def _format_error(error: ErrorDetails) -> str:
    """Return one of pydantic's errors as a message with the setting's name and value."""
    name = ".".join(part for part in error["loc"] if isinstance(part, str))
    message = error["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if isinstance(error["input"], dict):
        return f"{name}: {message}" if name else message
    return f"{name} {message}, got {error['input']!r:.60}"
