"""The program's own part of a checkpoint."""

from __future__ import annotations

import inspect
import pickle
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol, Union


class Stateful(Protocol):
    """A model, optimizer or the like, by PyTorch's convention."""

    def state_dict(self) -> Any: ...

    def load_state_dict(self, state: Any, /) -> object: ...


Objects = Union[Iterable[Union[Stateful, dict[Any, Any]]], dict[Any, Any]]


class State:
    """What one GavelIterator was told to save."""

    def __init__(
        self,
        load: Callable[[str], object] | None,
        save: Callable[[str], object] | None,
        objects: Objects,
    ) -> None:
        if hasattr(objects, "state_dict"):
            raise TypeError("state must be a list, such as [model, optimizer]")
        self._load, self._save = load, save
        self._objects: list[Any] = [objects] if isinstance(objects, dict) else list(objects)
        for item in self._objects:
            if not (_is_stateful(item) or isinstance(item, dict)):
                raise TypeError(
                    f"state: {type(item).__name__} lacks state_dict or load_state_dict; "
                    "keep plain values in a dict"
                )
        has_functions = callable(load) and callable(save)
        if not has_functions and (load or save or not self._objects):
            raise TypeError("give functions as both load_checkpoint and save_checkpoint, or state")
        self.has_functions = has_functions
        # The models, optimizers and the like, as far as they can be seen from here.
        self.parts = [item for item in [*self._reachable(), *_named_by(save)] if _is_stateful(item)]

    def holds(self, value: object) -> bool:
        return any(item is value for item in self._reachable())

    def _reachable(self) -> list[Any]:
        nested = (item.values() for item in self._objects if isinstance(item, dict))
        return [*self._objects, *(value for values in nested for value in values)]

    def contents(self) -> list[Any]:
        """Returns all that is saved, as far as it can be seen from here."""
        return [*self._objects, *(part for part in self.parts if not self.holds(part))]

    def identity(self) -> object:
        """Is equal for two iterators that save the same things."""
        return self._load, self._save, [id(item) for item in self._objects]

    def save(self, directory: Path, rank: int) -> None:
        directory.mkdir(exist_ok=True)
        if self._objects:
            states = [_capture(item) for item in self._objects]
            dump = sys.modules["torch"].save if "torch" in sys.modules else pickle.dump
            with _objects_file(directory, rank).open("wb") as file:
                dump(states, file)
        if self._save:
            self._save(str(directory))

    def load(self, directory: Path, rank: int, replicated: bool) -> None:
        """If the state is replicated, a rank that did not save it gets rank 0's."""
        if self._objects:
            if replicated and not _objects_file(directory, rank).exists():
                rank = 0
            states = _read_objects(_objects_file(directory, rank))
            if len(states) != len(self._objects):
                raise ValueError(
                    f"state lists {len(self._objects)} objects, but {directory} holds {len(states)}"
                )
            for item, state in zip(self._objects, states):
                _restore(item, state)
        if self._load:
            self._load(str(directory))


def _is_stateful(item: object) -> bool:
    has_methods = hasattr(item, "state_dict") and hasattr(item, "load_state_dict")
    return has_methods and not isinstance(item, type)


def _named_by(function: Any) -> list[Any]:
    """Returns the variables from outside that a function uses."""
    with suppress(TypeError, ValueError):  # It may be no Python function, or have an empty cell.
        found = inspect.getclosurevars(function)
        return [*found.nonlocals.values(), *found.globals.values()]
    return []


def _capture(item: Any) -> Any:
    if _is_stateful(item):
        return item.state_dict()
    return {key: _capture_value(value) for key, value in item.items()}


def _capture_value(value: Any) -> tuple[Any, bool]:
    """Returns what to store of a dict's value, and whether that is a tensor on a GPU."""
    if _is_stateful(value):
        return value.state_dict(), False
    return value, getattr(value, "is_cuda", False) is True


def _restore(item: Any, state: Any) -> None:
    if _is_stateful(item):
        item.load_state_dict(state)
        return
    for key in item.keys() - state.keys():
        del item[key]
    for key, (value, on_gpu) in state.items():
        present = item.get(key)
        if _is_stateful(present):
            present.load_state_dict(value)
        elif isinstance(present, list) and isinstance(value, list):
            present[:] = value  # The program may have another name for it.
        else:
            item[key] = value.cuda() if on_gpu else value


def _objects_file(directory: Path, rank: int) -> Path:
    return directory / f"state-{rank}.pt"


def _read_objects(path: Path) -> Any:
    with path.open("rb") as file:
        is_torch_archive = file.read(2) == b"PK"
        file.seek(0)
        if not is_torch_archive:
            return pickle.load(file)
        # A model's tensors pass through the CPU, since its GPU has no room for a second copy.
        return sys.modules["torch"].load(file, map_location="cpu", weights_only=False)
