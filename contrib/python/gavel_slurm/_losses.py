"""Whether a loss is a mean over its samples, as it must be for a batch to be cut or merged."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

IS_SUM = "its loss is a sum over the batch, and must be a mean"

_SUM_REDUCTION = 2  # at::Reduction::Sum


def is_sum(node: Any) -> bool:
    """Tells from a loss's grad_fn whether all its terms are plainly sums."""
    if node is None:
        return False
    name = node.name().partition("Backward")[0]
    inputs = [earlier for earlier, _ in node.next_functions if earlier is not None]
    if name in ("Add", "Sub", "Neg", "Mul", "ToCopy"):
        return all(map(is_sum, inputs))
    if name == "_DDPSink":  # A model that returns its loss has that first.
        return is_sum(inputs[0])
    if name == "Sum":
        return not inputs[0].name().startswith("Stack")  # That adds up several losses.
    return getattr(node, "_saved_reduction", None) == _SUM_REDUCTION


@contextmanager
def watching(on_sum: Callable[[], None]) -> Iterator[None]:
    """Looks at each loss just before its backward pass."""
    tensor = sys.modules["torch"].Tensor
    original = tensor.backward

    def backward(loss: Any, *args: Any, **kwargs: Any) -> Any:
        if is_sum(loss.grad_fn):
            on_sum()
        return original(loss, *args, **kwargs)

    tensor.backward = backward
    try:
        yield
    finally:
        tensor.backward = original
