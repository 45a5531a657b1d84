"""The program's iterators, and the states that they save."""

from __future__ import annotations

import weakref
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ._cursor import Cursor
from ._division import Division
from ._state import State


@dataclass
class Tally:
    """The items that an iterator has handed out over all runs, and where its steps end."""

    served: int = 0
    goal: int | None = None  # None outside GavelIterator.steps


@dataclass
class Member:
    """A GavelIterator's part in the run. It outlives the iterator, as the state does."""

    owner: weakref.ref[Any]
    origin: object  # the line that made it
    within: dict[str, Any]  # the variables of the loops that it was made in
    cursor: Cursor
    state: State
    tally: Tally
    stop_every: int
    save_every: float | None
    division: Division | None  # None unless the global batch is kept
    number: int = 0
    loop: object = None  # stands for its open pass
    knows_start: bool = False  # The program has asked where a pass starts.

    def between_updates(self) -> bool:
        """Tells whether stop_every allows a stop here."""
        counted = self.cursor.index if self.tally.goal is None else self.tally.served
        return counted % self.stop_every == 0

    def shares_nothing_with(self, other: Member) -> bool:
        """Is true only if that is certain, which it is not for functions."""
        known = not self.state.has_functions and not other.state.has_functions
        return known and bool(self._parts()) and not self._parts() & other._parts()

    def may_be_another_model_than(self, earlier: Member) -> bool:
        """Is for an iterator that the same line has made again, as in each epoch or each fold."""
        return self._parts() != earlier._parts() or earlier.cursor.passes > 1

    def _parts(self) -> set[int]:
        return {id(part) for part in self.state.parts}


def save_states(members: list[Member], directory: Path, rank: int) -> list[int]:
    """Saves each distinct state once, and returns the members that have a directory."""
    identities = [member.state.identity() for member in members]
    distinct = [m for i, m in enumerate(members) if identities.index(identities[i]) == i]
    for member in distinct:
        member.state.save(directory / str(member.number), rank)
    return [member.number for member in distinct]
