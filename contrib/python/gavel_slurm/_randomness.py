"""The global random number generators of Python, NumPy and PyTorch."""

from __future__ import annotations

import random
import sys
from hashlib import blake2b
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


def digests() -> dict[str, str]:
    return {kind: _digest(state) for kind, state in capture().items()}


def fork(states: Randomness, kinds: set[str], rank: int) -> Randomness:
    """Returns states in which some kinds are seeded anew, from their own and a rank."""
    before = capture()
    for kind in kinds:
        seed = int(_digest((states[kind], rank)), 16)
        if kind == "python":
            random.seed(seed)
        elif kind == "numpy":
            import_module("numpy.random").seed(seed)
        elif kind == "torch":
            import_module("torch").default_generator.manual_seed(seed)
        else:
            import_module("torch").cuda.manual_seed(seed)
    forked = {kind: state for kind, state in capture().items() if kind in kinds}
    restore(before)
    return states | forked


def _digest(state: Any) -> str:
    def plain(value: Any) -> Any:
        if isinstance(value, tuple):
            return [plain(each) for each in value]
        return value.tolist() if hasattr(value, "tolist") else value

    return blake2b(repr(plain(state)).encode(), digest_size=4).hexdigest()
