"""What one rank stores about where its iterators stopped."""

from __future__ import annotations

from typing import Any, TypedDict

from ._cursor import Bookmark
from ._randomness import Randomness


class _Epoch010(TypedDict):
    done: int  # epochs before it; sys.maxsize once the loop is over
    passes: int
    members: int  # made so far
    randomness: Randomness


class Epoch(_Epoch010, total=False):
    """The start of the epoch that a call of GavelIterator.epochs or steps has reached."""

    tally: tuple[int, int | None]


class End(TypedDict):
    """The program's state when a loop had ended."""

    name: str
    states: list[int]
    randomness: Randomness


class _Place010(TypedDict):
    steps: int
    passes: int
    peeks: int  # the first passes, if they took one item and broke off
    leader: int  # the member whose pass was open
    bookmarks: dict[int, Bookmark]
    states: list[int]  # the members that have a directory in the checkpoint
    epochs: dict[tuple[int, int], Epoch]  # by member, and passes before the call
    randomness: Randomness


class Place(_Place010, total=False):
    """All of it. Release 0.1.0 wrote none of these keys."""

    served: dict[int, int]  # by member
    within: dict[int, dict[str, Any]]  # likewise
    ends: dict[int, End]  # by the passes until then
    divisions: dict[int, dict[str, Any]]  # by member: what its global batches are known by
