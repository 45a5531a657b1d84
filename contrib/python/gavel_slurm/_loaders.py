"""What a loader carries from one epoch to the next, and how to put that into a fresh one."""

from __future__ import annotations

import random
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, TypedDict

# The attributes through which loaders, samplers and datasets hold one another.
_LINKS = "base_dataloader", "dataloader", "loader", "batch_sampler", "sampler", "dataset"
_DEPTH = 4
_EPOCH_COUNTER = re.compile("epoch|iteration")


class Carried(TypedDict):
    """The attributes of a loader and its parts, by their paths."""

    counters: dict[str, int]  # those that have changed since the loader was first seen
    generators: dict[str, Any]
    order: list[int] | None  # of a list that is shuffled in place


class Carrier:
    """Watches one loader."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader
        self._first = self._counters()
        self._items = list(loader) if type(loader) is list else None

    def capture(self) -> Carried:
        changed = {at: n for at, n in self._counters().items() if self._first.get(at) != n}
        generators = {
            path: state
            for path, owner, name in _attributes(self._loader)
            if (state := _generator_state(_get(owner, name))) is not None
        }
        return Carried(counters=changed, generators=generators, order=self._order())

    def restore(self, carried: Carried, only_epochs: bool = False) -> None:
        """only_epochs is for a loader that restores its own position."""
        owners = dict(_parts(self._loader))
        for path, count in carried["counters"].items():
            at, _, name = path.rpartition(".")
            if at in owners and (not only_epochs or _EPOCH_COUNTER.search(name)):
                vars(owners[at])[name] = count
        for path, owner, name in _attributes(self._loader):
            if path in carried["generators"]:
                _set_generator_state(_get(owner, name), carried["generators"][path])
        if carried["order"] is not None and self._items is not None:
            with suppress(IndexError):  # The replay then differs, and says so.
                self._loader[:] = [self._items[index] for index in carried["order"]]

    def _counters(self) -> dict[str, int]:
        values = ((path, _get(owner, name)) for path, owner, name in _attributes(self._loader))
        return {path: value for path, value in values if type(value) is int}

    def _order(self) -> list[int] | None:
        if not self._items:
            return None
        indices = {id(item): index for index, item in enumerate(self._items)}
        with suppress(KeyError):
            return [indices[id(item)] for item in self._loader]
        return None


def set_epoch(loader: Any, epoch: int) -> None:
    """Does what a loop over epochs must do for a DistributedSampler and its kin."""
    for _, part in _parts(loader):
        if callable(getattr(part, "set_epoch", None)):
            part.set_epoch(epoch)


def state_dict(loader: Any) -> Any:
    try:
        return loader.state_dict() if hasattr(loader, "load_state_dict") else None
    except AttributeError:  # Accelerate's loaders have the methods even where they do not work.
        return None


def is_data_loader(loader: object) -> bool:
    data = sys.modules.get("torch.utils.data")
    return data is not None and isinstance(loader, data.DataLoader)


def _parts(part: Any, path: str = "", depth: int = _DEPTH) -> Iterator[tuple[str, Any]]:
    if hasattr(part, "__dict__"):
        yield path, part
        for link in _LINKS if depth else ():
            yield from _parts(vars(part).get(link), f"{path}.{link}", depth - 1)


def _attributes(loader: Any) -> Iterator[tuple[str, Any, str]]:
    for path, part in _parts(loader):
        for name in {**vars(type(part)), **vars(part)}:
            if isinstance(name, str) and not name.startswith("__"):
                yield f"{path}.{name}", part, name


def _get(owner: Any, name: str) -> Any:
    """Runs no property."""
    return vars(owner)[name] if name in vars(owner) else vars(type(owner))[name]


def _generator_state(value: Any) -> Any:
    if type(value) is random.Random:
        return value.getstate()
    if (numpy := sys.modules.get("numpy.random")) and isinstance(value, numpy.Generator):
        return value.bit_generator.state
    torch = sys.modules.get("torch")
    if (numpy and isinstance(value, numpy.RandomState)) or (
        torch and isinstance(value, torch.Generator)
    ):
        return value.get_state()
    return None


def _set_generator_state(value: Any, state: Any) -> None:
    if type(value) is random.Random:
        value.setstate(state)
    elif hasattr(value, "bit_generator"):
        value.bit_generator.state = state
    elif hasattr(value, "set_state"):
        value.set_state(state)
