"""One run of the program: it finds the place where the last run stopped, and stops when asked.

A *pass* is one loop over any GavelIterator. A program makes the same passes in
every run, so their count names a place in it. A pass that starts inside another
is not counted: only the outer one takes steps and can stop.
"""

from __future__ import annotations

import sys
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from time import monotonic
from typing import Any, TypedDict

from . import _randomness
from ._cursor import Bookmark, Cursor
from ._mover import Mover
from ._randomness import Randomness
from ._state import State
from ._store import CheckpointError
from ._wrapper import is_present

_SLOW_SEEK_SECONDS = 20
_USE_STATEFUL = "a loader with state_dict, such as torchdata's StatefulDataLoader, is not replayed"
_USE_EPOCHS = (
    "after a move, the code between finished epochs will run again before the checkpoint "
    "is loaded; write 'for epoch in iterator.epochs(n)' to skip it"
)


class Epoch(TypedDict):
    """The start of the epoch that a call of GavelIterator.epochs has reached."""

    done: int  # epochs before it; sys.maxsize once the loop is over
    passes: int
    members: int  # made so far
    randomness: Randomness


class Place(TypedDict):
    """All that one rank stores about where it stopped."""

    steps: int
    passes: int
    peeks: int  # the first passes, if they took one item and broke off
    leader: int  # the member whose pass was open
    bookmarks: dict[int, Bookmark]
    states: list[int]  # the members that have a directory in the checkpoint
    epochs: dict[tuple[int, int], Epoch]  # by member, and passes before the call
    randomness: Randomness


@dataclass
class Member:
    """A GavelIterator's part in the run. It outlives the iterator, as the state does."""

    number: int
    owner: weakref.ref[Any]
    origin: object  # the line that made it
    cursor: Cursor
    state: State
    loop: object = None  # stands for its open pass


@cache
def current() -> Run | None:
    """Returns the run that all GavelIterators share, or None outside Gavel."""
    return Run() if is_present() else None


class Run:
    """Serves the passes of all the program's iterators."""

    def __init__(self) -> None:
        self._members: dict[int, Member] = {}
        self._made = self._passes = self._peeks = 0
        self._leader: Member | None = None
        self._epochs: dict[tuple[int, int], Epoch] = {}

    @cached_property
    def _mover(self) -> Mover:
        # Made at the first pass, when the program has set up its ranks.
        return Mover()

    @property
    def _place(self) -> Place | None:
        """Where the last run stopped, until this one is there."""
        return self._mover.place or None

    def add(self, owner: object, origin: object, cursor: Cursor, state: State) -> Member:
        member = Member(self._made, weakref.ref(owner), origin, cursor, state)
        self._members[member.number] = member
        self._made += 1
        return member

    def start(self, member: Member) -> int:
        place = self._place
        if place and place["passes"] == self._passes and member.number in place["bookmarks"]:
            return place["bookmarks"][member.number]["index"]
        return member.cursor.index if member.loop is None else 0

    def epochs(self, member: Member, numbers: range) -> Iterator[int]:
        self._close(member)
        key, done = (member.number, self._passes), 0
        if self._place and (epoch := self._place["epochs"].get(key)):
            done = epoch["done"]
            self._passes, self._made = epoch["passes"], epoch["members"]
            _randomness.restore(epoch["randomness"])
        for index, number in enumerate(numbers[done:], done):
            self._epochs[key] = self._epoch(index)
            try:
                yield number
            except GeneratorExit:  # A break: the next run must leave the loop here too.
                self._epochs[key] = self._epoch(sys.maxsize)
                raise
            self._close(member)
        self._epochs[key] = self._epoch(sys.maxsize)

    def serve(self, member: Member) -> Iterator[Any]:
        """Yields the items of one pass that no earlier run has finished."""
        self._close(member)
        self._forget_replaced(member)
        place = self._place
        if self._leader is None and place and place["peeks"] <= self._passes < place["passes"]:
            self._passes += 1
            return
        member.loop = loop = object()
        self._leader = self._leader or member
        try:
            if self._leader is member and place and self._passes == place["passes"]:
                self._resume(member, place)
                place = None
            if self._leader is member and not place:
                yield from self._take_steps(member)
            else:
                yield from _count(member.cursor)
        finally:
            if member.loop is loop:
                self._close(member)

    def _take_steps(self, member: Member) -> Iterator[Any]:
        mover, ranks, cursor, passes = self._mover, self._mover.ranks, member.cursor, self._passes
        if passes == self._peeks + 1 and not self._epochs:
            mover.say(_USE_EPOCHS)
        items = cursor.open()
        mover.begin()
        while True:
            ranks.ahead = passes, cursor.index + 1
            if (now := monotonic()) >= mover.poll_due:
                mover.poll(now)
            if ranks.alert and cursor.may_stop():
                items = mover.stop((passes, cursor.index), self._save, items)
            try:
                item = next(items)
            except StopIteration:
                self._close(member, exhausted=True)
                return
            cursor.index += 1
            mover.steps += 1
            yield item

    def _close(self, member: Member, exhausted: bool = False) -> None:
        """Ends the member's pass, which a program that broke it off may still hold."""
        if member.loop is None:
            return
        if member is self._leader:
            # A look at the first batch before training needs that batch in every run.
            if self._passes == self._peeks and member.cursor.index == 1 and not exhausted:
                self._peeks += 1
            self._passes += 1
            self._leader = None
            self._mover.ranks.end_pass((self._passes, 0))
        member.cursor.close()
        member.loop = None

    def _forget_replaced(self, member: Member) -> None:
        """Lets go of the iterators that the same line made in earlier iterations of a loop."""
        for old in list(self._members.values()):
            if old.origin == member.origin and old is not member and old.owner() is None:
                del self._members[old.number]

    def _epoch(self, done: int) -> Epoch:
        randomness = _randomness.capture()
        return Epoch(done=done, passes=self._passes, members=self._made, randomness=randomness)

    def _save(self, draft: Path) -> Place:
        assert self._leader
        members = list(self._members.values())
        identities = [member.state.identity() for member in members]
        distinct = [m for i, m in enumerate(members) if identities.index(identities[i]) == i]
        place = Place(
            steps=self._mover.steps,
            passes=self._passes,
            peeks=self._peeks,
            leader=self._leader.number,
            bookmarks={member.number: member.cursor.bookmark() for member in members},
            states=[member.number for member in distinct],
            epochs=self._epochs,
            randomness=_randomness.capture(),
        )
        try:
            for member in distinct:
                member.state.save(draft / str(member.number), self._mover.ranks.rank)
        finally:
            _randomness.restore(place["randomness"])  # This run may yet go on.
        return place

    def _resume(self, leader: Member, place: Place) -> None:
        checkpoint = self._mover.checkpoint
        assert checkpoint
        if leader.number != place["leader"]:
            raise CheckpointError(f"the program's loops have changed since it saved {checkpoint}")
        began = monotonic()
        for number, member in self._members.items():
            if number in place["bookmarks"]:
                member.cursor.seek(place["bookmarks"][number])
        if (seconds := monotonic() - began) > _SLOW_SEEK_SECONDS:
            self._mover.say(f"finding the next item took {seconds:.0f} s; {_USE_STATEFUL}")
        # Loading comes last, to undo whatever the program and the loaders did on the way here.
        for number in place["states"]:
            if number in self._members:
                self._members[number].state.load(checkpoint / str(number), self._mover.ranks.rank)
            else:
                self._mover.say(f"not loading {checkpoint}/{number}: its iterator does not exist")
        _randomness.restore(place["randomness"])
        self._mover.steps, self._peeks = place["steps"], place["peeks"]


def _count(cursor: Cursor) -> Iterator[Any]:
    for item in cursor.open():
        cursor.index += 1
        yield item
