"""One rank's dealings with the wrapper, the other ranks and the checkpoint directory."""

from __future__ import annotations

import atexit
import os
import shutil
import sys
import traceback
from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from . import _ranks
from ._store import Store
from ._wrapper import DONE, POLL_SECONDS, READY, SAVED, SAVING, Wrapper, say

_REPORT_SECONDS = 1.0


class Mover:
    """Reports progress, and carries out a stop."""

    def __init__(self) -> None:
        self._wrapper = Wrapper()
        self.ranks = _ranks.find(self._wrapper)
        self._store = Store(self._wrapper.checkpoints, self.ranks.rank, self.ranks.count)
        # The checkpoint that is still to be loaded, and this rank's place in it.
        self.checkpoint = self._store.newest()
        self.place = self.checkpoint and self._store.read_place(self.checkpoint)
        self.steps = 0  # over all runs
        self.poll_due = 0.0  # by time.monotonic
        self._reported, self._report_due = 0, 0.0
        self._joined = self._failed = self._went_on = False
        atexit.register(self._at_exit, os.getpid())

    def say(self, message: str) -> None:
        """Writes a line to the log once for the whole job."""
        if self.ranks.rank == 0:
            say(message)

    def begin(self) -> None:
        """Notes that the program is about to take a step, with its state loaded."""
        if self._joined:
            return
        if self.checkpoint:
            self.say(f"resumed after step {self.steps} from {self.checkpoint}")
        elif self._wrapper.restarts != "0":
            self.say(f"no checkpoint in {self._wrapper.checkpoints}: starting from step 0")
        self.checkpoint = self.place = None
        self._joined, self._reported = True, self.steps
        self.ranks.join()

    def poll(self, now: float) -> None:
        self.ranks.poll()
        if now >= self._report_due and self._report():
            self._report_due = now + _REPORT_SECONDS
        # The first report ends the wrapper's measure of start-up, so it must not wait.
        self.poll_due = now + POLL_SECONDS if self._report_due else now

    def stop(
        self, point: _ranks.Point, write: Callable[[Path], object], items: Iterator[Any]
    ) -> Iterator[Any]:
        """Saves and exits if the ranks agree to. Otherwise it returns the items still to come.

        write saves the program's state in a directory, and returns this rank's place.
        """
        if self._failed or not self.ranks.agree(point):
            return items
        self._report()
        self._mark(SAVING)
        name = f"{self._wrapper.restarts}-{point[0]}-{point[1]}"
        if self._save(name, write):
            # A loader without a length shows only now whether its epoch is over.
            following = list(islice(items, 1))
            if self.ranks.gather(f"next-{name}", "some" if following else "none") == {"some"}:
                self._mark(SAVED)
                self.say(f"saved after step {self.steps}; the job will resume from there")
                self._went_on = False
                raise SystemExit(0)
            items = chain(following, items)
        else:
            self.say("the checkpoint failed, so this run goes on and will not be moved")
            self._failed = True
            self._unmark(READY)
        self._went_on = True
        self._unmark(SAVING)
        return items

    def _save(self, name: str, write: Callable[[Path], object]) -> bool:
        """Tells whether every rank's part is written, and the whole is published."""
        draft = self._store.draft(name)

        def write_part() -> None:
            draft.mkdir(exist_ok=True)
            self._store.write_place(draft, write(draft))

        def publish() -> None:
            if self.ranks.rank == 0:
                self._store.publish(draft, self.steps)

        for stage, task in ("wrote", write_part), ("published", publish):
            outcome = "ok"
            try:
                task()
            except Exception:  # The work is still in memory, and to raise would lose it.
                traceback.print_exc()
                outcome = "failed"
                shutil.rmtree(draft, ignore_errors=True)  # Under a full quota not even a note fits.
            if self.ranks.gather(f"{stage}-{name}", outcome) != {"ok"}:
                shutil.rmtree(draft, ignore_errors=True)
                return False
        return True

    def _report(self) -> bool:
        if self.steps == self._reported:
            return False
        if self.ranks.rank == 0:
            self._wrapper.report(self.steps)
        self._reported = self.steps
        return True

    def _mark(self, marker: str) -> None:
        if self.ranks.rank == 0:
            self._wrapper.mark(marker)

    def _unmark(self, marker: str) -> None:
        if self.ranks.rank == 0:
            self._wrapper.unmark(marker)

    def _at_exit(self, pid: int) -> None:
        if os.getpid() != pid:
            return
        if self.checkpoint:
            # Status 0 would pass off an untrained model as the result.
            say(f"the program ended before it had resumed from {self.checkpoint}")
            sys.stdout.flush()
            os._exit(1)
        self.ranks.leave()
        self._report()
        if self._went_on:
            self._mark(DONE)
