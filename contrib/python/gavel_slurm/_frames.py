"""The program's own for loops, as its frames show them."""

from __future__ import annotations

import dis
import sys
from collections.abc import Iterator
from functools import lru_cache
from itertools import takewhile
from types import CodeType, FrameType
from typing import Any

_UNPACKING = "STORE_", "UNPACK_", "EXTENDED_ARG"
_SCRIPT = "<module>", "__main__"


@lru_cache(maxsize=64)
def loops(code: CodeType) -> list[tuple[range, list[str]]]:
    """Returns the offsets of each loop's body, and the names of its variables."""
    instructions = list(dis.get_instructions(code))
    return [
        (range(each.offset + 1, each.argval), list(_stored(instructions[index + 1 :])))
        for index, each in enumerate(instructions)
        if each.opname == "FOR_ITER"
    ]


def enclosing() -> dict[str, Any]:
    """Returns the plain variables of the loops that the caller is in, such as a fold's number.

    They show when a script has skipped a model that an earlier run trained.
    """
    found: dict[str, Any] = {}
    frame: FrameType | None = sys._getframe(1)
    while frame:
        for body, names in loops(frame.f_code):
            for name in names if frame.f_lasti in body else ():
                value = frame.f_locals.get(name)
                if isinstance(value, (int, float, str)) and value == value:
                    found.setdefault(name, str(value))
        is_script = (frame.f_code.co_name, frame.f_globals.get("__name__")) == _SCRIPT
        frame = None if is_script else frame.f_back  # What has run the script is no part of it.
    return found


def _stored(following: list[dis.Instruction]) -> Iterator[str]:
    for each in takewhile(lambda each: each.opname.startswith(_UNPACKING), following):
        if stores := each.opname.count("STORE_"):
            # From Python 3.13, one instruction may have two names.
            yield from each.argval[:stores] if isinstance(each.argval, tuple) else [each.argval]
