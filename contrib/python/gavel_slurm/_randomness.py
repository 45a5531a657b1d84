"""The global random number generators of Python, NumPy and PyTorch."""

from __future__ import annotations

import random
import sys
from importlib import import_module
from typing import Any

Randomness = dict[str, Any]


def capture() -> Randomness:
    """Returns the generators' states. It imports no library that the program has not."""
    states: Randomness = {"python": random.getstate()}
    if numpy := sys.modules.get("numpy.random"):
        states["numpy"] = numpy.get_state()
    if torch := sys.modules.get("torch"):
        states["torch"] = torch.get_rng_state()
        if torch.cuda.is_initialized():
            states["cuda"] = torch.cuda.get_rng_state()
    return states


def restore(states: Randomness) -> None:
    random.setstate(states["python"])
    if "numpy" in states:
        import_module("numpy.random").set_state(states["numpy"])
    if "torch" in states:
        torch = import_module("torch")
        torch.set_rng_state(states["torch"])
        if "cuda" in states and torch.cuda.is_available():
            torch.cuda.set_rng_state(states["cuda"])
