"""The decorator `deatlas.function`."""

from collections.abc import Callable

from deatlas.problems.options import FunctionOptions
from deatlas.utils.errors import DeatlasError
from deatlas.utils.validation import validate


def function[Code: Callable[..., object]](**options: object) -> Callable[[Code], Code]:
    """Mark a function for the workflow, and declare what is known about it.

    Args:
        **options: `bounds`, as (low, high) or one such pair per coordinate; `args`, which the
            function takes after the point; `f_min` and `f_max`, estimated if omitted;
            `minimisers`; `family`; `source`; and `normalise=False`, which keeps the raw
            f - f_min and excludes the function from `functions: all`.

    Returns:
        A decorator that stores the options on the function and returns that same function.

    Raises:
        DeatlasError: From the decorator, if an option is unknown or invalid.
    """

    def attach_options(code: Code) -> Code:
        try:
            code.deatlas = validate(FunctionOptions, options)  # type: ignore[attr-defined]
        except DeatlasError as error:
            raise DeatlasError(f"{getattr(code, '__name__', code)}: {error}") from None
        return code

    return attach_options


def get_declared_options(code: object) -> FunctionOptions | None:
    """Return the options that `function` stored on `code`, or None if it is not decorated."""
    options = getattr(code, "deatlas", None)
    return options if isinstance(options, FunctionOptions) else None
