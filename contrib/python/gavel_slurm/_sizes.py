"""The numbers of GPUs on which the job may run, and those that turn out not to work."""

from __future__ import annotations

import os
import time
from typing import TypedDict

from . import _randomness
from ._randomness import Randomness
from ._store import CheckpointError, newest_manifest
from ._wrapper import SIZES, Wrapper, say

# The wrapper ends a program at a wrong size. To exit first would let a script go on.
_LEAVE_SECONDS = 60.0


class Resizing(TypedDict):
    """What a checkpoint needs in order to be resumed by another number of ranks."""

    asked: int  # the ranks whose batches make up the global one
    batches: list[int]  # the global batches of the program's loaders
    seeds: dict[str, str]  # digests of rank 0's generators as the program had seeded them
    bound: str  # why only as many ranks as saved it can resume it, or ""


class Sizes:
    """This run's size, and how it stands to the one that the owner asked for."""

    def __init__(self) -> None:
        self._wrapper = Wrapper()
        self._listed = listed()
        # Without --sizes it is the number of ranks, and 0 until those have arrived.
        self.size = int(os.environ["GAVEL_GPUS"]) if self._listed else 0
        manifest = newest_manifest(self._wrapper.checkpoints)
        self._saved_by: int = manifest.get("ranks", 0)
        self._stored: Resizing | None = manifest.get("resizing")
        self.asked = int(os.environ.get("GAVEL_ASKED_GPUS") or self.size)
        # Set if the global batch is kept. That lasts into a later job, with --sizes or without.
        self.active = bool(self._stored or (self._listed and not manifest))
        self.resized = False  # since the checkpoint
        self._rank = 0
        self._batches: set[int] = set()
        self._bound = ""
        self._divides_itself = False
        self._seeds = _randomness.digests() if self.active else {}
        if self._stored:
            self.asked, self._batches = self._stored["asked"], set(self._stored["batches"])

    def arrive(self, rank: int, ranks: int) -> None:
        """Returns only if so many ranks can go on."""
        self._rank = rank
        if not self._listed:
            self.size = ranks
        elif not self.active:
            self.keep_asked("its checkpoint was made without --sizes")
        elif ranks != self.size:
            self.active = bool(self._stored)
            self.keep_saved(
                f"the program has {ranks} rank(s) on {self.size} GPU(s); start one for each, "
                "as torchrun --nproc-per-node $SLURM_GPUS_ON_NODE does"
            )
        if self._stored and self._stored["bound"]:
            self.keep_saved(self._stored["bound"])
        self.resized = bool(self._stored) and ranks != self._saved_by

    def keep_asked(self, reason: str) -> None:
        """Is for a program whose global batch cannot be kept at any other size."""
        if self._listed or (self._stored and self.size):
            self._narrow([self.asked], reason)

    def keep_saved(self, reason: str) -> None:
        """Is for a program that has yet to load its state, and cannot divide it anew."""
        self._narrow([self._saved_by if self._stored else self.asked], reason)
        self._bound = reason

    def keep_present(self, reason: str) -> None:
        """Is for a program that is saving a state which cannot be divided anew."""
        self._narrow([self.size], reason)
        self._bound = reason

    def batch_as_asked(self, batch: int, ranks: int) -> int:
        """Returns one rank's batch at the size that was asked for, given a loader's in this run."""
        # A script that divides a global batch by its ranks shows that only after a resize.
        if batch * self.asked not in self._batches and batch * ranks in self._batches:
            self._divides_itself = True
        return batch * ranks // self.asked if self._divides_itself else batch

    def adopt(self, global_batch: int) -> None:
        """Notes a global batch to keep, and rules out the sizes that do not divide it."""
        if global_batch not in self._batches and self.size != self.asked and self._rank == 0:
            say(
                f"the global batch is {global_batch}, which is what the script's batch size gives "
                f"on the {self.asked} GPU(s) that were asked for; this run has {self.size}"
            )
        self._batches.add(global_batch)
        if self._listed:
            sizes = [size for size in self._listed if global_batch % size == 0] or [self.asked]
            self._narrow(sizes, f"no other divides the global batch of {global_batch}")

    def own(self, saved: Randomness) -> Randomness:
        """Returns this rank's generators, given those in the place that it has read.

        A new rank shares those that the program seeds alike on all ranks. The rest are its own.
        """
        if not self._stored or self._rank < self._saved_by:
            return saved
        apart = {kind for kind in saved if self._seeds.get(kind) != self._stored["seeds"].get(kind)}
        return _randomness.fork(saved, apart, self._rank)

    def record(self) -> Resizing | None:
        if not self.active:
            return None
        batches = sorted(self._batches)
        return Resizing(asked=self.asked, batches=batches, seeds=self._seeds, bound=self._bound)

    def _narrow(self, sizes: list[int], reason: str) -> None:
        has_choice = len(self._listed) > 1
        if has_choice and sizes != self._listed:
            self._wrapper.write(SIZES, f"{','.join(map(str, sizes))}\n{reason}")
            self._listed = sizes
        if self.size in sizes:
            return
        if has_choice:
            time.sleep(_LEAVE_SECONDS)
        raise CheckpointError(
            f"this job cannot go on with {self.size} GPU(s), since {reason}. Submit it with "
            f"{sizes[0]} and gavel-srun --checkpoint-dir {self._wrapper.checkpoints}"
        )


def listed() -> list[int]:
    """Returns what is left of --sizes."""
    return [int(size) for size in os.environ.get("GAVEL_SIZES", "").split(",") if size]
