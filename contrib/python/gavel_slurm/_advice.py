"""Warnings about loops that a move would change, from a look at the program's own frame."""

from __future__ import annotations

import dis
import inspect
import linecache
import re
import sys
from collections.abc import Callable, Iterable
from types import FrameType
from typing import Any

from . import _frames
from ._state import State

_COUNTS_ITSELF = re.compile(r"\b(enumerate|islice|zip\(\s*range)\(")
_CONTAINERS = list, dict, set

USE_EPOCHS = (
    "after a move, the code between finished epochs will run again before the checkpoint "
    "is loaded; write 'for epoch in iterator.epochs(n)' to skip it"
)
_USE_STEPS = (
    "this loop counts its own steps, and after a move will count from 0 again; "
    "write 'for batch in iterator.steps(n)', and read iterator.step"
)
_USE_START = (
    "after a move, this loop will count the epoch's items from 0 again; "
    "write 'enumerate(iterator, iterator.start)', or 'for batch in iterator.steps(n)'"
)


def loop_frame() -> FrameType | None:
    """Returns the frame that is asking for an item, past generators and progress bars."""
    frame: FrameType | None = sys._getframe(1)
    while frame and (
        frame.f_globals.get("__package__") == __package__
        or frame.f_code.co_flags & inspect.CO_GENERATOR
        or frame.f_code.co_name == "__next__"
    ):
        frame = frame.f_back
    return frame


def on_counting(frame: FrameType, knows_start: bool) -> str | None:
    """Finds fault with a loop that has a counter of its own."""
    # FOR_ITER may be reported at its prefix, or at a cache entry behind it.
    code = [i for i in dis.get_instructions(frame.f_code) if i.opname != "EXTENDED_ARG"]
    at = frame.f_lasti
    nearest = [i for i in code if i.offset <= at][-1:]
    if frame.f_code.co_code[at] == dis.EXTENDED_ARG:
        nearest = [i for i in code if i.offset > at][:1]
    if nearest and nearest[0].opname != "FOR_ITER":
        return _USE_STEPS
    line = linecache.getline(frame.f_code.co_filename, frame.f_lineno)
    return _USE_START if not knows_start and _COUNTS_ITSELF.search(line) else None


class Variables:
    """The plain variables that a loop's function had when the loop began."""

    def __init__(self, frame: FrameType) -> None:
        self.frame = frame
        targets = {name for _, names in _frames.loops(frame.f_code) for name in names}
        self._first = {
            name: summary
            for name, value in frame.f_locals.items()
            if name not in targets and not name.startswith("_") and (summary := _summary(value))
        }

    def changed(self, is_saved: Callable[[object], bool]) -> list[str]:
        now = self.frame.f_locals
        return [
            name
            for name, first in self._first.items()
            if name in now and _summary(now[name]) != first
            if not (isinstance(now[name], _CONTAINERS) and is_saved(now[name]))
        ]


def on_unsaved(variables: Variables, optimizers: Iterable[Any], states: list[State]) -> str | None:
    """Names what changes in the loop and is in no state. A save function may save anything."""
    if any(state.has_functions for state in states):
        return None
    names = variables.changed(lambda value: any(state.holds(value) for state in states))
    # Accelerate wraps an optimizer, and a schedule holds one without saving it.
    saved = [getattr(part, "param_groups", None) for state in states for part in state.parts]
    if any(all(groups is not each.param_groups for groups in saved) for each in optimizers):
        names.append("the optimizer")
    if not names:
        return None
    return (
        f"a move will lose {', '.join(names)}; "
        "list objects in state=, and plain variables in a dict there"
    )


def _summary(value: object) -> str:
    if value is None or isinstance(value, (int, float)):
        return repr(value)
    return f"{len(value)} items" if isinstance(value, _CONTAINERS) else ""
