"""Finds and removes backdoor-poisoned images in a training set."""

import importlib
from typing import TYPE_CHECKING, Any

from cbpf_jax.errors import InputError

if TYPE_CHECKING:
    from cbpf_jax.api import AuditResult, audit
    from cbpf_jax.training.classifier import load_model

__all__ = ["AuditResult", "InputError", "audit", "load_model"]
# Imported on first use, so that the command line and the decoding workers start without JAX.
_HOMES = {"AuditResult": "api", "audit": "api", "load_model": "training.classifier"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
