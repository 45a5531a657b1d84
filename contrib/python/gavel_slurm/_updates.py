"""PyTorch's optimizer steps, which show where gradients are being accumulated."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Iterable
from typing import Any


class Updates:
    """Watches every optimizer of the process. Without PyTorch 2 it sees none."""

    def __init__(self) -> None:
        self.stepped = False  # since the caller last cleared it
        self.optimizers: weakref.WeakSet[Any] = weakref.WeakSet()
        module = sys.modules.get("torch.optim.optimizer")
        register = getattr(module, "register_optimizer_step_post_hook", None)
        self._watching = register is not None
        if register:
            register(self._note)

    def accumulating(self, others: Iterable[Any]) -> bool:
        """Tells whether gradients wait for a step. The others may not have made one yet."""
        if self.stepped or not self._watching:
            return False
        return any(
            parameter.grad is not None
            for optimizer in [*self.optimizers, *others]
            for group in getattr(optimizer, "param_groups", ())
            for parameter in group["params"]
        )

    def _note(self, optimizer: Any, *_: object) -> None:
        self.stepped = True
        self.optimizers.add(optimizer)
