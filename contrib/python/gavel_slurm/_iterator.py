"""The public face of the package."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, Sized
from typing import Any, Generic, TypeVar, cast

from . import _run, _state
from ._cursor import Cursor

T = TypeVar("T")


class GavelIterator(Generic[T]):
    """An iterable that saves when Gavel asks for the GPUs, and resumes later.

    Each loop over it is one epoch. When the job must move, it saves between
    two items and raises SystemExit. In the next run it loads just before the
    first item that is still to do. Outside Gavel it only iterates.

    Attributes that it lacks, such as ``dataset``, are the loader's.

    Args:
        loader: Any iterable.
        load_checkpoint: Restores the program from the directory it is given.
        save_checkpoint: Writes the program's state into the directory it is
            given. In a distributed job all ranks are given the same one.
        state: Objects with ``state_dict`` and ``load_state_dict`` to save and
            load, instead of the two functions or beside them.
        stop_every: Stop only after a multiple of this many items of an epoch,
            as a loop that accumulates gradients must.
    """

    def __init__(
        self,
        loader: Iterable[T],
        load_checkpoint: Callable[[str], object] | None = None,
        save_checkpoint: Callable[[str], object] | None = None,
        *,
        state: Iterable[_state.Stateful] = (),
        stop_every: int = 1,
    ) -> None:
        if not (hasattr(loader, "__iter__") or hasattr(loader, "__getitem__")):
            raise TypeError(f"loader must be iterable, and {type(loader).__name__} is not")
        if not isinstance(stop_every, int) or stop_every < 1:
            raise ValueError(f"stop_every must be a whole number from 1 up, not {stop_every!r}")
        program_state = _state.State(load_checkpoint, save_checkpoint, state)
        self._loader = loader
        self._run = _run.current()
        if self._run:
            caller = sys._getframe(1)
            origin = (caller.f_code.co_filename, caller.f_lineno)
            self._member = self._run.add(self, origin, Cursor(loader, stop_every), program_state)

    def __iter__(self) -> Iterator[T]:
        if self._run:
            yield from self._run.serve(self._member)
        else:
            yield from self._loader

    def epochs(self, *bounds: int) -> Iterator[int]:
        """Counts like ``range(*bounds)``, leaving out epochs that earlier runs finished.

        With ``range`` itself those epochs yield no items, but the code between
        them runs again.
        """
        numbers = range(*bounds)
        return self._run.epochs(self._member, numbers) if self._run else iter(numbers)

    @property
    def start(self) -> int:
        """The index of the next loop's first item, for ``enumerate(it, it.start)``.

        It is 0 except in the epoch that is resumed.
        """
        return self._run.start(self._member) if self._run else 0

    def __len__(self) -> int:
        return len(cast(Sized, self._loader))

    def __bool__(self) -> bool:
        return bool(self._loader)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._loader, name)
