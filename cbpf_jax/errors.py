"""Failures that are the user's to fix. Any other exception is a bug."""

import math
import re
from collections.abc import Collection

_FLAG = re.compile(
    r"(?<!\S)--(?:config\.(?P<setting>\w+(?:\.\w+)*)|(?P<short>workdir|trusted|decisions|backbone)\b)"
    r"(?:=(?P<value>\S*[^\s.,;:]))?"
)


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


def in_python_terms(message: str) -> str:
    """Messages name flags. This names the arguments of the Python functions in their place."""

    def argument(flag: re.Match[str]) -> str:
        name, value = flag["setting"] or flag["short"], flag["value"]
        name = {"data.path": "images", "verified.backbone": "backbone"}.get(name, name)
        name = re.sub(r"^verified\.", "settings.", name.removeprefix("data."))
        if value is None:
            return f"`{name}`"
        literal = {"true": "True", "false": "False"}.get(value, repr(value))
        return f"`{name}={value if value.isdigit() else literal}`"

    return _FLAG.sub(argument, message)
