"""The program's calls of fit() or train(), which are the same in every run."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from time import monotonic
from typing import Any, TypedDict

from .. import _frames, _replay
from .._mover import Mover
from .._sizes import Sizes
from .._store import CheckpointError
from .._wrapper import ADAPTER, READY, Wrapper


class Record(TypedDict):
    """One fit as it is stored, beside the framework's own checkpoint."""

    settings: dict[str, Any]  # by which it is known
    detail: Any  # what that checkpoint lacks


class Place(TypedDict):
    """What one rank stores about where it stopped."""

    steps: int
    fit: Record
    finished: list[tuple[str, Record]]  # the fits before it, with the names of their ends


class Program:
    """Hands out the fits of this process."""

    def __init__(self) -> None:
        self._mover: Mover | None = None
        self._finished: list[tuple[str, Record]] = []
        self._declined = False

    @cached_property
    def sizes(self) -> Sizes:
        return Sizes()

    def begin(self, identity: tuple[int, int], settings: dict[str, Any]) -> Fit | None:
        """Returns the next fit, or None if the adapter has no part in it."""
        if self._declined or _uses_iterator():
            return None
        if self._mover is None:
            Wrapper().mark(ADAPTER)  # From here on, the framework's own handler gets no signal.
            self._mover = Mover(identity, self.sizes)
            if self._mover.place and "fit" not in self._mover.place:
                raise CheckpointError(f"{self._mover.checkpoint} is an iterator's checkpoint")
        return Fit(self._mover, self._finished, settings | _frames.enclosing())

    def decline(self, reason: str) -> None:
        """Leaves the job unmoved, since it has a fit that a later run could not restore."""
        if _uses_iterator():
            return
        self.sizes.keep_asked(reason)
        self._declined = True
        (self._mover or Wrapper()).fix(reason)
        if self._mover:
            self._mover.checkpoint = None  # It trains from the start, which is no wrong result.

    def refuse_sizes(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        """Stands around a fit that the adapter is not in charge of."""
        if not _uses_iterator():
            self.sizes.keep_asked("with --signal or --restartable, its global batch is not kept")
        return original(*args, **kwargs)

    def check_batch_is_kept(self) -> None:
        """Is called when a program trains. One that sets the markers itself sees to its batch."""
        if _uses_iterator():
            if "gavel_slurm._sizes" not in sys.modules:
                self.sizes.keep_asked("its gavel_slurm is too old to keep the global batch")
        elif not self._mover and not Wrapper().has(READY):
            self.sizes.keep_asked(
                "nothing keeps its global batch; use GavelIterator, Lightning or Trainer, "
                "or keep it yourself and give --signal"
            )


class Fit:
    """One call of fit() or train(). An earlier run may have begun it, or finished it."""

    def __init__(
        self, mover: Mover, finished: list[tuple[str, Record]], settings: dict[str, Any]
    ) -> None:
        self.mover = mover
        self._finished, self._settings = finished, settings
        self._number, self._points = len(finished), 0
        # Where an earlier run left this fit, and what it noted there.
        self.source: Path | None = None
        self.detail: Any = None
        self.is_over = False

        place: Place | None = mover.place
        if not place:
            return
        # A script may skip the models whose results it finds.
        records = [*(record for _, record in place["finished"]), place["fit"]]
        alike = (n for n in range(self._number, len(records)) if records[n]["settings"] == settings)
        self._number = next(alike, self._number)
        finished[:] = place["finished"][: self._number + 1]
        if self._number < len(finished):
            self.source, self.is_over = mover.end_of(finished[-1][0]), True
        else:
            self.source, mover.steps = mover.checkpoint, place["steps"]
        self.detail = records[self._number]["detail"]
        _replay.compare(records[self._number]["settings"], settings, mover.tell)

    def reach(self, may_stop: Callable[[], bool], write: Callable[[Path], Any]) -> None:
        """Is called between two steps, at the same points on every rank.

        write saves the framework's checkpoint in a directory, and returns the detail.
        """
        mover, ranks = self.mover, self.mover.ranks
        self._points += 1
        ranks.ahead = self._number, self._points + 1
        if (now := monotonic()) >= mover.poll_due:
            mover.poll(now)
        if ranks.alert and may_stop():
            mover.meet((self._number, self._points), lambda draft: self._place(write(draft)))

    def finish(self, write: Callable[[Path], Any], in_full: bool) -> None:
        """Keeps the result, in case a later fit is moved. in_full is unset after an early stop."""
        record = Record(settings=self._settings, detail=None)

        def write_end(directory: Path) -> None:
            record["detail"] = write(directory)

        self.mover.rest()
        self.mover.ranks.end_pass((self._number + 1, 0))
        self._finished.append((self.mover.keep_end(self._number, write_end) or "", record))
        self.mover.complete = in_full

    def _place(self, detail: Any) -> Place:
        fit = Record(settings=self._settings, detail=detail)
        return Place(steps=self.mover.steps, fit=fit, finished=self._finished)


def _uses_iterator() -> bool:
    """Tells whether the program has made a GavelIterator, which then does the saving."""
    run = sys.modules.get("gavel_slurm._run")
    return bool(run and run.current.cache_info().currsize)


program = Program()
