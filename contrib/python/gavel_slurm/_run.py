"""One run of the program: it finds the place where the last run stopped, and stops when asked.

A *pass* is one loop over any GavelIterator. A program makes the same passes in
every run, so their count names a place in it. A pass that starts inside another
is not counted: only the outer one takes steps and can stop.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from functools import cache, cached_property
from itertools import chain, islice
from pathlib import Path
from time import monotonic
from typing import Any

from . import _advice, _randomness, _ranks, _replay
from ._cursor import Cursor
from ._members import Member, save_states
from ._mover import Mover
from ._place import End, Epoch, Place
from ._randomness import Randomness
from ._sizes import Sizes
from ._store import CheckpointError
from ._updates import Updates
from ._wrapper import is_present

_SLOW_SEEK_SECONDS = 20
_USE_STATEFUL = "a loader with state_dict, such as torchdata's StatefulDataLoader, is not replayed"
_ONE_MODEL_EACH = (
    "the last loop's model could not be restored after a move; "
    "let each iterator.epochs(n) run out, or give each model new objects in state="
)


@cache
def current() -> Run | None:
    """Returns the run that all GavelIterators share, or None outside Gavel."""
    return Run() if is_present() else None


class Run:
    """Serves the passes of all the program's iterators."""

    def __init__(self) -> None:
        self.sizes = Sizes()
        self._members: dict[int, Member] = {}
        self._made = self._passes = self._peeks = 0
        self._leader: Member | None = None
        self._epochs: dict[tuple[int, int], Epoch] = {}
        self._depth = 0  # of the open calls of epochs
        self._epochs_left = 0  # in the outermost, with the present one
        self._within: dict[int, dict[str, Any]] = {}
        self._ends: dict[int, End] = {}
        # Who took the latest steps, unless its end is stored; and the generators after them.
        self._unstored: tuple[Member, Randomness] | None = None
        self._variables: _advice.Variables | None = None

    @cached_property
    def _mover(self) -> Mover:
        # Made at the first pass, when the program has set up its ranks.
        mover = Mover(_ranks.identify(), self.sizes)
        if mover.place and "bookmarks" not in mover.place:
            raise CheckpointError(f"{mover.checkpoint} is a framework's, and not an iterator's")
        self._ends.update((mover.place or {}).get("ends", {}))
        return mover

    @cached_property
    def updates(self) -> Updates:
        return Updates()

    @property
    def _place(self) -> Place | None:
        """Where the last run stopped, until this one is there."""
        return self._mover.place or None

    def add(self, member: Member) -> None:
        member.number = self._made
        self._members[member.number] = member
        self._within[member.number] = member.within
        self._made += 1

    def start(self, member: Member) -> int:
        place, member.knows_start = self._place, True
        if place and place["passes"] == self._passes and member.number in place["bookmarks"]:
            return place["bookmarks"][member.number]["index"]
        return member.cursor.index if member.loop is None else 0

    def epochs(self, member: Member, numbers: range) -> Iterator[int]:
        """Yields the numbers that no earlier run has finished, until any goal of steps is met."""
        self._close(member)
        self._turn_to(member)
        key, done, tally = (member.number, self._passes), 0, member.tally
        if self._place and (epoch := self._place["epochs"].get(key)):
            done = epoch["done"]
            self._passes, self._made = epoch["passes"], epoch["members"]
            tally.served, tally.goal = epoch.get("tally", (tally.served, tally.goal))
            _randomness.restore(epoch["randomness"])
        self._depth += 1
        try:
            for index, number in enumerate(numbers[done:], done):
                if tally.goal is not None and tally.served >= tally.goal:
                    break
                self._epochs[key] = self._epoch(index, member)
                self._epochs_left = len(numbers) - index
                yield number
                self._close(member)
        finally:  # After a break, the next run must leave the loop here too.
            self._epochs[key] = self._epoch(sys.maxsize, member)
            self._depth -= 1
        if done == sys.maxsize:
            self._restore_end()
        elif not self._depth and self._leader is None and self._unstored:
            self._store_end(list(self._members.values()), _randomness.capture())
            self._mover.complete = True

    def serve(self, member: Member) -> Iterator[Any]:
        """Yields the items of one pass that no earlier run has finished."""
        self._close(member)
        self._turn_to(member)
        self._forget_replaced(member)
        place = self._place
        if self._leader is None and place and place["peeks"] <= self._passes < place["passes"]:
            self._passes += 1
            if not self._depth:
                self._restore_end()
            return
        if self._leader and self.sizes.active:
            self.sizes.keep_asked("it takes items from several iterators at once")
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
        updates, items = self.updates, self._begin(member)
        second = cursor.index + 1 if self._variables is None else -1
        frame = _advice.loop_frame()
        variables = _advice.Variables(frame) if frame and second >= 0 else None
        while True:
            ranks.ahead = passes, cursor.index + 1
            if (now := monotonic()) >= mover.poll_due:
                mover.poll(now)
            if cursor.index == second:  # Only now is it a loop, and more than a look at one item.
                self._variables = variables
                self._advise_on_counting(member)
            if ranks.alert and self._may_stop(member):
                items = self._meet(member, items)
            try:
                item = next(items)
            except StopIteration:
                self._close(member, exhausted=True)
                return
            if cursor.curious:
                cursor.note(item, mover.tell)
            cursor.index += 1
            mover.steps += 1
            updates.stepped = False
            yield item

    def _begin(self, member: Member) -> Iterator[Any]:
        mover, cursor, tally = self._mover, member.cursor, member.tally
        if self._passes == self._peeks + 1 and not self._epochs:
            mover.tell(_advice.USE_EPOCHS)
        self._advise_on_unsaved()
        if member.save_every is not None:
            mover.save_every = member.save_every
        items = cursor.open()
        mover.begin()
        if tally.goal is not None:
            mover.expect(tally.goal - tally.served)
        elif self._depth == 1 and len(self._members) == 1 and (length := cursor.length()):
            mover.expect(self._epochs_left * length - cursor.index)
        return items

    def _may_stop(self, member: Member) -> bool:
        # After an epoch's last item, the next run would enter the code after
        # the loop with none of the loop's variables set.
        return (
            member.between_updates()
            and member.cursor.index != member.cursor.length()
            and not self.updates.accumulating(member.state.parts)
        )

    def _meet(self, member: Member, items: Iterator[Any]) -> Iterator[Any]:
        """Saves if the ranks agree to, and returns the items that are still to come."""
        following: list[Any] = []

        def goes_on(place: Place) -> bool:
            # A loader without a length shows only now whether its epoch is over.
            following.extend(islice(items, 1))
            for item in following:
                place["bookmarks"][member.number]["following"] = _replay.fingerprint(item)
            return bool(following)

        self._mover.meet((self._passes, member.cursor.index), self._save, goes_on, self._contents)
        return chain(following, items) if following else items

    def _contents(self) -> list[Any]:
        return [member.state.contents() for member in self._members.values()]

    def _close(self, member: Member, exhausted: bool = False) -> None:
        """Ends the member's pass, which a program that broke it off may still hold."""
        if member.loop is None:
            return
        if member is self._leader:
            # A look at the first batch before training needs that batch in every run.
            if self._passes == self._peeks and member.cursor.index == 1 and not exhausted:
                self._peeks += 1
            else:
                self._unstored = member, _randomness.capture()
            self._passes += 1
            self._leader = None
            self._mover.ranks.end_pass((self._passes, 0))
        member.cursor.close()
        member.loop = None

    def _turn_to(self, member: Member) -> None:
        """Checks that an iterator is the last run's, and sees to the model of the one before it."""
        if self._place and (then := self._place.get("within", {}).get(member.number)) is not None:
            _replay.compare(then, member.within, self._mover.tell)
        if member.division and self.sizes.active:  # That is known now that there is a mover.
            member.division.check()
        if self._depth or self._leader or not self._unstored or member.cursor.passes:
            return
        last, randomness = self._unstored
        if member.shares_nothing_with(last):
            self._store_end([last], randomness)
        elif member.origin == last.origin and member.may_be_another_model_than(last):
            self._mover.fix(_ONE_MODEL_EACH)

    def _store_end(self, members: list[Member], randomness: Randomness) -> None:
        states: list[int] = []
        rank, now = self._mover.ranks.rank, _randomness.capture()
        name = self._mover.keep_end(
            self._passes, lambda directory: states.extend(save_states(members, directory, rank))
        )
        _randomness.restore(now)
        if name:
            self._ends[self._passes] = End(name=name, states=states, randomness=randomness)
        self._unstored = self._variables = None

    def _restore_end(self) -> None:
        if end := self._ends.get(self._passes):
            self._load(end["states"], self._mover.end_of(end["name"]))
            _randomness.restore(end["randomness"])

    def _forget_replaced(self, member: Member) -> None:
        """Lets go of the iterators that the same line made in earlier iterations of a loop."""
        for old in list(self._members.values()):
            if old.origin == member.origin and old is not member and old.owner() is None:
                del self._members[old.number]

    def _epoch(self, done: int, member: Member) -> Epoch:
        return Epoch(
            done=done,
            passes=self._passes,
            members=self._made,
            randomness=_randomness.capture(),
            tally=(member.tally.served, member.tally.goal),
        )

    def _advise_on_counting(self, member: Member) -> None:
        frame = _advice.loop_frame()
        if frame and (advice := _advice.on_counting(frame, member.knows_start)):
            self._mover.tell(advice)

    def _advise_on_unsaved(self) -> None:
        if self._variables:
            states = [member.state for member in self._members.values()]
            if advice := _advice.on_unsaved(self._variables, self.updates.optimizers, states):
                self._mover.tell(advice)

    def _save(self, draft: Path) -> Place:
        assert self._leader
        self._advise_on_unsaved()
        members = list(self._members.values())
        place = Place(
            steps=self._mover.steps,
            passes=self._passes,
            peeks=self._peeks,
            leader=self._leader.number,
            bookmarks={member.number: member.cursor.bookmark() for member in members},
            states=[],
            epochs=self._epochs,
            randomness=_randomness.capture(),
            served={member.number: member.tally.served for member in members},
            within=self._within,
            ends=self._ends,
            divisions={m.number: m.division.identity() for m in members if m.division},
        )
        try:
            place["states"] = save_states(members, draft, self._mover.ranks.rank)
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
            if mark := place["bookmarks"].get(number):
                if member.division and self.sizes.resized:
                    then = place["divisions"][number]
                    _replay.compare(then, member.division.identity(), self._mover.tell)
                member.cursor.seek(mark, same_items=not self.sizes.resized)
                member.tally.served = place.get("served", {}).get(
                    number, mark["taken"] + mark["index"]
                )
        if (seconds := monotonic() - began) > _SLOW_SEEK_SECONDS:
            self._mover.say(f"finding the next item took {seconds:.0f} s; {_USE_STATEFUL}")
        # Loading comes last, to undo whatever the program and the loaders did on the way here.
        self._load(place["states"], checkpoint)
        _randomness.restore(self.sizes.own(place["randomness"]))
        self._mover.steps, self._peeks = place["steps"], place["peeks"]

    def _load(self, numbers: list[int], directory: Path) -> None:
        for number in numbers:
            if number in self._members:
                state, rank = self._members[number].state, self._mover.ranks.rank
                state.load(directory / str(number), rank, replicated=self.sizes.active)
            else:
                self._mover.say(f"not loading {directory}/{number}: its iterator does not exist")


def _count(cursor: Cursor) -> Iterator[Any]:
    for item in cursor.open():
        cursor.index += 1
        yield item
