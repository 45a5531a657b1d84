"""One rank's dealings with the wrapper, the other ranks and the checkpoint directory."""

from __future__ import annotations

import atexit
import math
import os
import shutil
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from time import monotonic, sleep
from typing import Any

from . import _ranks, _replicas
from ._ranks import TO_SAVE, TO_STOP, Point
from ._sizes import Sizes
from ._store import CheckpointError, Store, sync_tree
from ._wrapper import (
    COMPLETE,
    DONE,
    FOLLOWER,
    POLL_SECONDS,
    READY,
    SAVE,
    SAVED,
    SAVING,
    STOP,
    TOTAL,
    Wrapper,
    say,
)

_REPORT_SECONDS = 1.0
# Unless the owner has chosen a period, saves take a twentieth of the time at most.
_SAVE_SECONDS, _SAVE_RATIO = 900.0, 20


class Mover:
    """Reports progress, saves from time to time, and carries out a stop.

    A place is what its caller stores beside the program's state, in order to go on from there.
    """

    def __init__(self, identity: tuple[int, int], sizes: Sizes) -> None:
        self._wrapper, self.sizes = Wrapper(), sizes
        self.ranks = _ranks.find(self._wrapper, identity, self._wanted)
        self._store = Store(self._wrapper.checkpoints, *identity)
        # A program that shares its call neither loads, saves nor reports.
        self._alone = self._may_save = self._wrapper.claim(self.ranks.rank)
        sizes.arrive(*identity)
        # The checkpoint that is still to be loaded, and this rank's place in it.
        self.checkpoint = self._store.newest() if self._alone else None
        self.place: Any = self.checkpoint and self._store.read_place(self.checkpoint, sizes.resized)
        self.steps = 0  # over all runs
        self.complete = False  # Set while the program has no loop that is known to be unfinished.
        self.save_every = _chosen_period()
        self.poll_due = 0.0  # by time.monotonic
        self._saved_at, self._save_took = monotonic(), 0.0
        self._reported, self._report_due = 0, 0.0
        self._joined = self._resting = self._went_on = False
        self._said: set[str] = set()
        self._unnamed: list[Path] = []  # the ends of loops that no checkpoint names yet
        self._lost_end = False
        atexit.register(self._at_exit, os.getpid())

    def say(self, message: str) -> None:
        """Writes a line to the log once for the whole job."""
        if self.ranks.rank == 0:
            say(message)

    def tell(self, news: str) -> None:
        """Warns the owner once, in the log and in --status."""
        if self.ranks.rank == 0 and news not in self._said:
            self._said.add(news)
            self._wrapper.tell(news)

    def fix(self, reason: str) -> None:
        """Ends all saving, and so all moves. Every rank must call it at the same point."""
        self._may_save = False
        if self.ranks.rank == 0:
            self._wrapper.fix(reason)
            self._wrapper.unmark(READY)

    def expect(self, steps: float) -> None:
        """Tells the wrapper how many more steps there will be."""
        if self.ranks.rank == 0 and self._alone and 0 < steps < 1e15:
            self._wrapper.write(TOTAL, self.steps + int(steps))

    def begin(self) -> None:
        """Notes that the program is about to take a step, with its state loaded."""
        self.complete = False
        if self._resting and self._may_save:
            self._mark(READY)
        self._resting = False
        if self._joined:
            return
        if self.checkpoint:
            self.say(f"resumed after step {self.steps} from {self.checkpoint}")
        elif self._wrapper.restarts != "0" and self._alone:
            self.say(f"no checkpoint in {self._wrapper.checkpoints}: starting from step 0")
        self.checkpoint = self.place = None
        self._joined, self._reported, self._saved_at = True, self.steps, monotonic()
        if self._may_save:
            self.ranks.join()

    def rest(self) -> None:
        """Notes that there will be no point to stop at until the next begin."""
        self._resting = self._joined
        self._unmark(READY)

    def poll(self, now: float) -> None:
        self.ranks.poll()
        if now >= self._report_due and self._report():
            self._report_due = now + _REPORT_SECONDS
        # The first report ends the wrapper's measure of start-up, so it must not wait.
        self.poll_due = now + POLL_SECONDS if self._report_due else now

    def meet(
        self,
        point: Point,
        write: Callable[[Path], Any],
        goes_on: Callable[[Any], bool] = lambda _: True,
        contents: Callable[[], list[Any]] | None = None,
    ) -> None:
        """Saves if the ranks agree to, and exits if that was for a stop.

        write saves the program's state in a directory, and returns this rank's place. goes_on may
        then add to that. If it is false, the loop is at its end, and the next point is tried.
        contents gives the state that all ranks must have alike, if another number is to load it.
        """
        if not self._may_save or not self.ranks.agree(point):
            return
        began, stopping = monotonic(), self.ranks.alert == TO_STOP
        self._report()
        if stopping:
            self._went_on = True
            self._mark(SAVING)
        name = f"{self._wrapper.restarts}-{point[0]}-{point[1]}"
        saved = self._save(name, write, goes_on, contents)
        if saved and stopping:
            self._mark(SAVED)
            self.say(f"saved after step {self.steps}; the job will resume from there")
            self._went_on = False
            # Each task's wrapper must see the stop before a script goes on.
            if self.ranks.count > 1 or self._wrapper.has(FOLLOWER):
                sleep(3 * POLL_SECONDS)
            raise SystemExit(0)
        if stopping:
            if saved is False:
                self.fix("its checkpoint failed, so this run goes on")
            self._unmark(SAVING)
        elif saved is not None:
            if not saved:
                self.tell("a periodic checkpoint failed; the training goes on")
            self._saved_at, self._save_took = monotonic(), monotonic() - began
            self._unmark(SAVE)
            self.ranks.part()

    def keep_end(self, number: int, write: Callable[[Path], object]) -> str | None:
        """Stores the state at the end of a loop, for later runs that skip it. Returns its name."""
        if not self._may_save:
            return None
        name = f"{self._wrapper.restarts}-{number}"
        directory = self._store.finished(name)
        self._unnamed.append(directory)
        try:
            directory.mkdir(exist_ok=True)
            write(directory)
        except Exception as error:  # It is needed only if another loop follows, and is moved.
            self.say(f"could not store the state at the end of the loop: {error}")
            self._lost_end = True
        return name

    def end_of(self, name: str) -> Path:
        directory = self._store.finished(name)
        if not directory.is_dir():
            raise CheckpointError(f"cannot resume from {self.checkpoint}: {directory} is gone")
        return directory

    def _wanted(self) -> str:
        if not self._may_save:
            return ""
        if self._wrapper.has(STOP):
            return TO_STOP
        if self._wrapper.has(SAVE):
            return TO_SAVE
        period = self.save_every
        if period is None:
            period = max(_SAVE_SECONDS, _SAVE_RATIO * self._save_took)
        return TO_SAVE if 0 < period <= monotonic() - self._saved_at else ""

    def _save(
        self,
        name: str,
        write: Callable[[Path], Any],
        goes_on: Callable[[Any], bool],
        contents: Callable[[], list[Any]] | None,
    ) -> bool | None:
        """Tells whether every rank's part is published; None if the loop has turned out to end."""
        draft, places = self._store.draft(name), []

        def write_state() -> None:
            if self._lost_end:
                raise OSError("the state at the end of an earlier loop was not stored")
            draft.mkdir(exist_ok=True)
            places.append(write(draft))

        def publish() -> None:
            if self.ranks.rank == 0:
                for directory in self._unnamed:
                    sync_tree(directory)
                self._store.publish(draft, self.steps, self.sizes.record())

        def all_did(stage: str, task: Callable[[], object]) -> bool:
            outcome = "ok"
            try:
                task()
            except Exception:  # The work is still in memory, and to raise would lose it.
                traceback.print_exc()
                outcome = "failed"
                shutil.rmtree(draft, ignore_errors=True)  # Under a full quota not even a note fits.
            return self.ranks.gather(f"{stage}-{name}", outcome) == {"ok"}

        saved: bool | None = all_did("wrote", write_state)
        if saved and self.ranks.gather(f"next-{name}", str(goes_on(places[0]))) != {"True"}:
            saved = None
        if saved and contents and self.sizes.active and self.ranks.count > 1:
            self._compare_ranks(name, contents)
        saved = saved and all_did("placed", lambda: self._store.write_place(draft, places[0]))
        saved = saved and all_did("published", publish)
        if saved:
            self._unnamed.clear()
        else:
            shutil.rmtree(draft, ignore_errors=True)
        return saved

    def _compare_ranks(self, name: str, contents: Callable[[], list[Any]]) -> None:
        file_each = _replicas.has_file_for_each(self._store.draft(name), self.ranks.count)
        try:
            digest = _replicas.digest(contents())
        except Exception:  # What cannot be compared may differ.
            digest = str(self.ranks.rank)
        if len(self.ranks.gather(f"state-{name}", digest)) > 1:
            self.sizes.keep_present(_replicas.DIFFERS)
        elif file_each:
            self.sizes.keep_present(_replicas.FILE_EACH)

    def _report(self) -> bool:
        if self.steps == self._reported:
            return False
        if self.ranks.rank == 0 and self._alone:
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
        if os.getpid() != pid or not self._alone:
            return
        if self.checkpoint:
            # Status 0 would pass off an untrained model as the result.
            say(f"the program ended before it had resumed from {self.checkpoint}")
            sys.stdout.flush()
            os._exit(1)
        self.ranks.leave()
        self._report()
        for directory in self._unnamed:
            shutil.rmtree(directory, ignore_errors=True)
        if self._went_on:
            self._mark(DONE)
        if self.complete:
            self._mark(COMPLETE)


def _chosen_period() -> float | None:
    if not (text := os.environ.get("GAVEL_SAVE_EVERY")):
        return None
    with suppress(ValueError):
        if 0 <= (seconds := float(text)) < math.inf:
            return seconds
    raise ValueError(f"GAVEL_SAVE_EVERY must be a number of seconds, or 0 for never, not {text!r}")
