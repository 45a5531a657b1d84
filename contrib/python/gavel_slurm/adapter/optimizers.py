"""Measures any PyTorch program that reports no steps, by those of its optimizer."""

from __future__ import annotations

import weakref
from time import monotonic
from types import ModuleType
from typing import Any

from .. import _ranks, _sizes
from .._wrapper import UPDATES, Wrapper
from .patching import in_charge

_REPORT_SECONDS = 1.0


def adapt(module: ModuleType) -> None:
    if hasattr(module, "register_optimizer_step_post_hook"):
        module.register_optimizer_step_post_hook(Counter().count)


class Counter:
    """Counts this run's steps of one optimizer, since a GAN has two for each of its own."""

    def __init__(self) -> None:
        self._optimizer: weakref.ref[Any] | None = None
        self._steps, self._due = 0, 0.0
        self._wrapper = Wrapper()

    def count(self, optimizer: Any, *_: object) -> None:
        if self._steps == 0 and _sizes.listed() and in_charge():
            from .fits import program  # Few programs need it, and all would wait for it.

            program.check_batch_is_kept()
        counted = self._optimizer and self._optimizer()
        if counted is None:
            self._optimizer = weakref.ref(optimizer)
        elif counted is not optimizer:
            return
        self._steps += 1
        if (now := monotonic()) >= self._due:
            self._due = now + _REPORT_SECONDS
            if _ranks.identify()[0] == 0:
                self._wrapper.write(UPDATES, self._steps)
