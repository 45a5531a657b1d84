"""submitit: it saves by itself on its signal, but must not take a move for a time-out."""

from __future__ import annotations

from types import ModuleType
from typing import Any

from .._wrapper import STOP, UNSAFE, Wrapper
from .patching import around


def adapt(module: ModuleType) -> None:
    around(module.SignalHandler, "__init__", _init)
    around(module.SignalHandler, "has_timed_out", _has_timed_out)


def _init(original: Any, handler: Any, *args: Any, **kwargs: Any) -> None:
    original(handler, *args, **kwargs)
    if not hasattr(handler._delayed.function, "checkpoint"):
        Wrapper().write(UNSAFE, "the function given to submitit has no checkpoint method")


def _has_timed_out(original: Any, handler: Any) -> bool:
    return not Wrapper().has(STOP) and bool(original(handler))
