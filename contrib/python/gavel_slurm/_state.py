"""The program's own part of a checkpoint."""

from __future__ import annotations

import pickle
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Protocol


class Stateful(Protocol):
    """A model, optimizer or the like, by PyTorch's convention."""

    def state_dict(self) -> Any: ...

    def load_state_dict(self, state: Any, /) -> object: ...


class State:
    """What one GavelIterator was told to save."""

    def __init__(
        self,
        load: Callable[[str], object] | None,
        save: Callable[[str], object] | None,
        objects: Iterable[Stateful],
    ) -> None:
        if hasattr(objects, "state_dict"):
            raise TypeError("state must be a list, such as [model, optimizer]")
        self._load, self._save, self._objects = load, save, list(objects)
        for item in self._objects:
            if not (hasattr(item, "state_dict") and hasattr(item, "load_state_dict")):
                raise TypeError(f"state: {type(item).__name__} lacks state_dict or load_state_dict")
        has_functions = callable(load) and callable(save)
        if not has_functions and (load or save or not self._objects):
            raise TypeError("give functions as both load_checkpoint and save_checkpoint, or state")

    def identity(self) -> object:
        """Is equal for two iterators that save the same things."""
        return self._load, self._save, [id(item) for item in self._objects]

    def save(self, directory: Path, rank: int) -> None:
        directory.mkdir(exist_ok=True)
        if self._objects:
            states = [item.state_dict() for item in self._objects]
            dump = sys.modules["torch"].save if "torch" in sys.modules else pickle.dump
            with _objects_file(directory, rank).open("wb") as file:
                dump(states, file)
        if self._save:
            self._save(str(directory))

    def load(self, directory: Path, rank: int) -> None:
        if self._objects:
            states = _read_objects(_objects_file(directory, rank))
            if len(states) != len(self._objects):
                raise ValueError(
                    f"state lists {len(self._objects)} objects, but {directory} holds {len(states)}"
                )
            for item, state in zip(self._objects, states):
                item.load_state_dict(state)
        if self._load:
            self._load(str(directory))


def _objects_file(directory: Path, rank: int) -> Path:
    return directory / f"state-{rank}.pt"


def _read_objects(path: Path) -> Any:
    with path.open("rb") as file:
        is_torch_archive = file.read(2) == b"PK"
        file.seek(0)
        if not is_torch_archive:
            return pickle.load(file)
        # The GPU that a tensor came from may have another index in this run.
        return sys.modules["torch"].load(file, map_location="cpu", weights_only=False)
