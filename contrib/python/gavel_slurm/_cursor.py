"""A place in an iterable, and the way back to it in a new process."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from itertools import chain, islice
from typing import Any, TypedDict, cast

from . import _loaders, _randomness, _replay
from ._loaders import Carried, Carrier
from ._randomness import Randomness
from ._replay import Fingerprint
from ._store import CheckpointError


class _Bookmark010(TypedDict):
    passes: int  # finished loops over the loader
    taken: int  # items of those loops
    index: int  # items of the open loop
    opening: Randomness | None  # at the start of the open loop; None if there is none
    generators: list[Any]  # a DataLoader's own, at the start of the open or the next loop
    loader: Any  # the loader's state_dict, if it has one


class Bookmark(_Bookmark010, total=False):
    """A cursor as it is stored. Release 0.1.0 wrote none of these keys."""

    carried: Carried  # at the start of the open or the next loop
    first: Fingerprint | None  # of the open loop's first item
    following: Fingerprint  # of the item that comes next


class Cursor:
    """Counts the loops over a loader and the items of the open one."""

    def __init__(self, loader: Iterable[Any]) -> None:
        self.index = 0
        self.passes = 0
        # Set while note must be shown the next item.
        self.curious = False
        self._loader = loader
        self._carrier = Carrier(loader)
        self._taken = 0
        self._opening: Randomness | None = None
        self._at_opening: tuple[list[Any], Carried] | None = None
        self._first: Fingerprint | None = None
        self._resumed: Iterator[Any] | None = None
        # What the last run saw, and this one has seen so far.
        self._unverified: tuple[list[Fingerprint], list[Fingerprint]] | None = None

    def open(self) -> Iterator[Any]:
        """Starts a loop, or returns the rest of the one that seek found."""
        self.curious = True
        if self._resumed is not None:
            items, self._resumed = self._resumed, None
            return items
        self._opening, self._at_opening = _randomness.capture(), self._own_state()
        return iter(self._loader)

    def note(self, item: Any, tell: Callable[[str], None]) -> None:
        """Takes a loop's first item in this run, and checks it against the last run's."""
        self.curious, seen = False, _replay.fingerprint(item)
        if self.index == 0:
            self._first = seen
        if self._unverified:
            (then, now), self._unverified = self._unverified, None
            _replay.verify(then, [*now, seen], [self._loader], tell)

    def close(self) -> None:
        self.passes += 1
        self._taken += self.index
        self.index, self._opening, self._at_opening, self._first = 0, None, None, None

    def length(self) -> int | None:
        try:
            return len(cast(Sized, self._loader))
        except (TypeError, NotImplementedError):
            return None

    def bookmark(self) -> Bookmark:
        generators, carried = self._at_opening or self._own_state()
        return Bookmark(
            passes=self.passes,
            taken=self._taken,
            index=self.index,
            opening=self._opening,
            generators=generators,
            loader=_loaders.state_dict(self._loader) if self._opening is not None else None,
            carried=carried,
            first=self._first,
        )

    def seek(self, mark: Bookmark, same_items: bool) -> None:
        """Brings a fresh loader to the bookmark. This disturbs the global generators."""
        stateful = mark["loader"] is not None
        if not stateful:
            self._repeat(mark["passes"] - self.passes, mark["taken"] - self._taken)
        self.passes, self._taken = mark["passes"], mark["taken"]
        for generator, state in zip(_generators(self._loader), mark["generators"]):
            generator.set_state(state)
        if "carried" in mark:
            self._carrier.restore(mark["carried"], only_epochs=stateful)
        if mark["opening"] is None:
            return
        _randomness.restore(mark["opening"])
        if stateful:
            cast(Any, self._loader).load_state_dict(mark["loader"])
        items, first = self.open(), mark.get("first")
        replayed = first
        if stateful and mark["index"] == 0:
            items = self._unless_stale(items)
        elif not stateful and mark["index"] > 0:
            head = list(islice(items, 1))
            replayed = _replay.fingerprint(head[0]) if head else None
            _skip(chain(head, items), mark["index"])
        self.index, self._resumed, self._first = mark["index"], items, replayed
        if "following" in mark and same_items:
            then, now = ([first], [replayed]) if first and replayed else ([], [])
            self._unverified = [*then, mark["following"]], now

    def _unless_stale(self, items: Iterator[Any]) -> Iterator[Any]:
        """Before its first item, a sampler may still give the state of the last epoch's end."""
        empty = True
        for item in items:
            empty = False
            yield item
        if empty:
            yield from self._loader

    def _repeat(self, passes: int, items: int) -> None:
        """Stands in for the finished loops, on which a loader's order may depend."""
        source: Any = self._loader
        if isinstance(source, Iterator):
            _skip(source, items)
            return
        if _loaders.is_data_loader(source):
            if passes and source.persistent_workers:
                iter(source)  # Only the loop that starts the workers draws a seed for them.
            source = source.sampler if source.batch_sampler is None else source.batch_sampler
        if not isinstance(source, Sequence) and not hasattr(source, "set_epoch"):
            for _ in range(passes):
                next(iter(source), None)

    def _own_state(self) -> tuple[list[Any], Carried]:
        return [g.get_state() for g in _generators(self._loader)], self._carrier.capture()


def _skip(items: Iterator[Any], count: int) -> None:
    found = sum(1 for _ in islice(items, count))
    if found < count:
        raise CheckpointError(
            f"the checkpoint was saved after {count} items, but the loader now has only {found}"
        )


def _generators(loader: Any) -> list[Any]:
    """Returns the torch.Generators that a DataLoader and its samplers were given."""
    if not _loaders.is_data_loader(loader):
        return []
    owners = loader, loader.sampler, getattr(loader.batch_sampler, "sampler", None)
    found = (getattr(owner, "generator", None) for owner in owners)
    return [generator for generator in found if hasattr(generator, "get_state")]
