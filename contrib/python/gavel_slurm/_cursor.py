"""A place in an iterable, and the way back to it in a new process."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Sequence, Sized
from itertools import islice
from typing import Any, TypedDict, cast

from . import _randomness
from ._randomness import Randomness
from ._store import CheckpointError


class Bookmark(TypedDict):
    """A cursor as it is stored."""

    passes: int  # finished loops over the loader
    taken: int  # items of those loops
    index: int  # items of the open loop
    opening: Randomness | None  # at the start of the open loop; None if there is none
    generators: list[Any]  # a DataLoader's own, at the start of the open or the next loop
    loader: Any  # the loader's state_dict, if it has one


class Cursor:
    """Counts the loops over a loader and the items of the open one."""

    def __init__(self, loader: Iterable[Any], stop_every: int) -> None:
        self.index = 0
        self._loader = loader
        self._stop_every = stop_every
        self._passes = self._taken = 0
        self._opening: Randomness | None = None
        self._generators: list[Any] = []
        self._resumed: Iterator[Any] | None = None

    def open(self) -> Iterator[Any]:
        """Starts a loop, or returns the rest of the one that seek found."""
        if self._resumed is not None:
            items, self._resumed = self._resumed, None
            return items
        self._opening = _randomness.capture()
        self._generators = self._generator_states()
        return iter(self._loader)

    def close(self) -> None:
        self._passes += 1
        self._taken += self.index
        self.index, self._opening = 0, None

    def may_stop(self) -> bool:
        """Tells whether a run may end here.

        After an epoch's last item it may not: the next run would enter the
        code after the loop with none of the loop's variables set.
        """
        if self.index % self._stop_every:
            return False
        try:
            return self.index != len(cast(Sized, self._loader))
        except (TypeError, NotImplementedError):
            return True

    def bookmark(self) -> Bookmark:
        is_open = self._opening is not None
        return Bookmark(
            passes=self._passes,
            taken=self._taken,
            index=self.index,
            opening=self._opening,
            generators=self._generators if is_open else self._generator_states(),
            loader=_state_dict(self._loader) if is_open else None,
        )

    def seek(self, mark: Bookmark) -> None:
        """Brings a fresh loader to the bookmark. This disturbs the global generators."""
        if mark["loader"] is None:
            self._replay(mark["passes"] - self._passes, mark["taken"] - self._taken)
        self._passes, self._taken = mark["passes"], mark["taken"]
        for generator, state in zip(_generators(self._loader), mark["generators"]):
            generator.set_state(state)
        if mark["opening"] is None:
            return
        _randomness.restore(mark["opening"])
        if mark["loader"] is not None:
            cast(Any, self._loader).load_state_dict(mark["loader"])
        items = self.open()
        if mark["loader"] is None:
            _skip(items, mark["index"])
        self.index, self._resumed = mark["index"], items

    def _replay(self, passes: int, items: int) -> None:
        """Stands in for the finished loops, on which a loader's order may depend."""
        source: Any = self._loader
        if isinstance(source, Iterator):
            _skip(source, items)
            return
        if _is_data_loader(source):
            if passes and source.persistent_workers:
                iter(source)  # Only the loop that starts the workers draws a seed for them.
            source = source.sampler if source.batch_sampler is None else source.batch_sampler
        if not isinstance(source, Sequence) and not hasattr(source, "set_epoch"):
            for _ in range(passes):
                next(iter(source), None)

    def _generator_states(self) -> list[Any]:
        return [generator.get_state() for generator in _generators(self._loader)]


def _skip(items: Iterator[Any], count: int) -> None:
    found = sum(1 for _ in islice(items, count))
    if found < count:
        raise CheckpointError(
            f"the checkpoint was saved after {count} items, but the loader now has only {found}"
        )


def _state_dict(loader: Any) -> Any:
    try:
        return loader.state_dict() if hasattr(loader, "load_state_dict") else None
    except AttributeError:  # Accelerate's loaders have the methods even where they do not work.
        return None


def _is_data_loader(loader: object) -> bool:
    data = sys.modules.get("torch.utils.data")
    return data is not None and isinstance(loader, data.DataLoader)


def _generators(loader: Any) -> list[Any]:
    """Returns the torch.Generators that a DataLoader and its samplers were given."""
    if not _is_data_loader(loader):
        return []
    owners = loader, loader.sampler, getattr(loader.batch_sampler, "sampler", None)
    found = (getattr(owner, "generator", None) for owner in owners)
    return [generator for generator in found if hasattr(generator, "get_state")]
