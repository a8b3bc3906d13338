"""Finds and removes backdoor-poisoned images in a training set."""

import importlib
from typing import TYPE_CHECKING, Any

from cbpf_jax.errors import InputError

if TYPE_CHECKING:
    from cbpf_jax.api import AuditResult, ScreenResult, audit, load_model, screen
    from cbpf_jax.auditing.settings import AuditSettings

__version__ = "0.1.0"
__all__ = [
    "AuditResult",
    "AuditSettings",
    "InputError",
    "ScreenResult",
    "audit",
    "load_model",
    "screen",
]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that the command line and the decoding workers start without JAX.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.api"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
