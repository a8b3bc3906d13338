"""Failures that are the user's to fix. Any other exception is a bug."""

import math
from collections.abc import Collection


class InputError(ValueError):
    """Bad usage or input. The message is one line that names the cause and the remedy."""


def require(condition: object, message: str) -> None:
    """Raises `InputError` unless the condition holds."""
    if not condition:
        raise InputError(message)


def require_choice(name: str, value: str, choices: Collection[str]) -> None:
    require(value in choices, f"{name} is {value!r}; choose from {', '.join(choices)}")


def require_positive(**values: float) -> None:
    for name, value in values.items():
        require(0 < value < math.inf, f"{name} must be a positive number")
