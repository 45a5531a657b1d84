"""The public face of the package."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable, Generator, Iterable, Iterator, Sized
from contextlib import closing
from datetime import timedelta
from itertools import takewhile
from typing import Any, Generic, TypeVar, cast

from . import _frames, _loaders, _run, _state
from ._cursor import Cursor
from ._division import Division
from ._members import Member, Tally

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
        state: Objects with ``state_dict`` and ``load_state_dict``, and dicts of
            plain values, to save and load instead of the two functions or beside them.
        stop_every: Stop only after a multiple of this many items. A loop that
            accumulates gradients without PyTorch's optimizers needs it.
        save_every: The seconds between two checkpoints when there is no move, or 0
            for none. The default is 15 minutes, or longer if a save is slow.
        accumulate: Each item is then a sequence of batches, over which the loop adds up
            gradients. It has one, unless the job has fewer GPUs than it asked for.
    """

    def __init__(
        self,
        loader: Iterable[T],
        load_checkpoint: Callable[[str], object] | None = None,
        save_checkpoint: Callable[[str], object] | None = None,
        *,
        state: _state.Objects = (),
        stop_every: int = 1,
        save_every: float | timedelta | None = None,
        accumulate: bool = False,
    ) -> None:
        if not (hasattr(loader, "__iter__") or hasattr(loader, "__getitem__")):
            raise TypeError(f"loader must be iterable, and {type(loader).__name__} is not")
        if not isinstance(stop_every, int) or stop_every < 1:
            raise ValueError(f"stop_every must be a whole number from 1 up, not {stop_every!r}")
        if isinstance(save_every, timedelta):
            save_every = save_every.total_seconds()
        if not (save_every is None or (isinstance(save_every, (int, float)) and save_every >= 0)):
            raise ValueError(f"save_every must be a number of seconds, not {save_every!r}")
        program_state = _state.State(load_checkpoint, save_checkpoint, state)
        self._loader = loader
        self._tally, self._serving = Tally(), False
        self._run, self._accumulate, self._division = _run.current(), accumulate, None
        if self._run and self._run.sizes.active:
            self._division = Division(loader, program_state, self._run.sizes, accumulate)
        if self._run:
            caller = sys._getframe(1)
            self._member = Member(
                owner=weakref.ref(self),
                origin=(caller.f_code.co_filename, caller.f_lineno),
                within=_frames.enclosing(),
                cursor=Cursor(loader),
                state=program_state,
                tally=self._tally,
                stop_every=stop_every,
                save_every=save_every,
                division=self._division,
            )
            self._run.add(self._member)

    def __iter__(self) -> Iterator[T]:
        if self._tally.goal is not None:
            raise RuntimeError("steps() yields the items itself: write 'for batch in it.steps(n)'")
        return self._pass()

    def epochs(self, *bounds: int) -> Iterator[int]:
        """Counts like ``range(*bounds)``, leaving out epochs that earlier runs finished.

        With ``range`` itself those epochs yield no items, but the code between
        them runs again.
        """
        numbers = range(*bounds)
        return self._run.epochs(self._member, numbers) if self._run else iter(numbers)

    def steps(self, count: int) -> Iterator[T]:
        """Yields so many items over all runs, starting the loader again whenever it runs out.

        Before each epoch it calls ``set_epoch`` on the loader, sampler or dataset that has it.
        """
        tally = self._tally
        tally.goal = tally.served + len(range(count))  # A resumed run gets the first run's.

        def unfinished(_: int = 0) -> bool:
            return tally.served < (tally.goal or 0)

        epochs = self.epochs(sys.maxsize)
        try:
            for epoch in epochs if self._run else takewhile(unfinished, epochs):
                _loaders.set_epoch(self._loader, epoch)
                before = tally.served
                with closing(self._pass()) as items:
                    for item in items:
                        yield item
                        if not unfinished():
                            break
                if tally.served == before:
                    raise ValueError(f"the loader has run dry after {before} of {count} steps")
        finally:
            tally.goal = None

    @property
    def step(self) -> int:
        """The number of items before the present one, over all epochs and runs."""
        return self._tally.served - self._serving

    def _pass(self) -> Generator[T, None, None]:
        tally, self._serving = self._tally, False
        try:
            for item in self._run.serve(self._member) if self._run else self._loader:
                tally.served += 1
                self._serving = True
                if self._division and self._run:
                    index = self._member.cursor.index - 1
                    with self._division.step(item, index, self._run.updates) as divided:
                        yield divided
                else:
                    yield cast(T, [item]) if self._accumulate else item
                self._serving = False
        finally:
            self._serving = False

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
