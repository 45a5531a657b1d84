"""The global batches of the size that was asked for, and each rank's share of them at any other.

A *batch* is what one rank's loader gives at the size that was asked for, and a step's loss is the
mean of its batches' losses. At another size they are cut into *parts*, as many for each rank.
"""

from __future__ import annotations

import copy
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

from . import _replay

# The attribute by which the adapter marks a DistributedSampler whose length has been asked for.
MEASURED = "_gavel_measured"


class Part(NamedTuple):
    """Samples that go through the model together."""

    positions: range  # in the epoch's order, which starts again where it is padded
    # Its mean loss counts for this fraction of the step's. A rank that is left without
    # a sample must still take part in the all-reduce, so it repeats one for nothing.
    fraction: float


@dataclass(frozen=True)
class Batching:
    """How an epoch is batched at the size that was asked for."""

    samples: int  # with any padding, so that all ranks have as many
    ranks: int
    batch: int
    strided: bool  # The ranks take samples in turn, and not batches.
    accumulated: int = 1  # batches of one rank in a step

    @property
    def global_batch(self) -> int:
        return self.ranks * self.batch * self.accumulated

    @property
    def steps(self) -> int:
        return -(-self.samples // self.global_batch)

    def batches(self, step: int) -> list[range]:
        of_step = range(self.samples)[step * self.global_batch :][: self.global_batch]
        width = self.ranks * self.batch
        rows = [of_step[start : start + width] for start in range(0, len(of_step), width)]
        if self.strided:
            return [row[rank :: self.ranks] for row in rows for rank in range(self.ranks)]
        return [batch for row in rows for batch in _cut(row, self.ranks)]

    def parts(self, step: int, ranks: int, merged: bool = False) -> list[Part]:
        """Returns the parts for all ranks, who take them in turn. None is larger than a batch,
        unless they are merged into one for each rank. That needs batches of one length."""
        batches = self.batches(step)
        if merged and ranks < len(batches):
            batches = [range(batches[0][0], batches[-1][-1] + 1)]
        count = -(-len(batches) // ranks) * ranks
        return [
            Part(positions or batch[:1], len(positions) / len(batch) / len(batches))
            for batch, share in zip(batches, _cut(range(count), len(batches)))
            for positions in _cut(batch, len(share))
        ]


def _cut(whole: range, count: int) -> list[range]:
    """Cuts as evenly as can be, with the longer pieces first."""
    ends = list(accumulate(len(whole[index::count]) for index in range(count)))
    return [whole[start:end] for start, end in zip([0, *ends], ends)]


def strided(loader: Any, sampler: Any, ranks: int, batch: int) -> Batching:
    """Returns the batching of a DataLoader with a DistributedSampler for so many ranks."""
    length = len(sampler.dataset)
    each = length // ranks if sampler.drop_last else -(-length // ranks)
    if loader.batch_sampler.drop_last:
        each -= each % batch
    return Batching(each * ranks, ranks, batch, strided=True)


class Shares:
    """A batch sampler that gives one rank's parts of each step, as one list of indices."""

    def __init__(
        self, sampler: Any, batching: Batching, rank: int, ranks: int, merged: bool = False
    ) -> None:
        self.sampler, self.batching = sampler, batching
        self.batch_size, self.drop_last = batching.batch, False
        self._rank, self._ranks, self._merged = rank, ranks, merged

    def parts(self, step: int) -> list[Part]:
        return self.batching.parts(step, self._ranks, self._merged)[self._rank :: self._ranks]

    def weights(self, step: int) -> list[float]:
        """Returns the factor for each part's gradient, given that the ranks' are averaged."""
        return [round(part.fraction * self._ranks, 12) for part in self.parts(step)]

    def identity(self, dataset: Any) -> dict[str, Any]:
        """Returns what must be the same after a resize, when no rank's items are."""
        sample = _replay.first_sample(dataset, 2)
        return {
            "the global batch": self.batching.global_batch,
            "the number of samples": self.batching.samples,
            "the sampler's seed": getattr(self.sampler, "seed", None),
            "the first sample's digest": sample and b"".join(sample).hex(),
        }

    def __len__(self) -> int:
        return self.batching.steps

    def __iter__(self) -> Iterator[list[int]]:
        for parts in self._indices():
            yield [index for part in parts for index in part]

    def _indices(self) -> Iterator[list[list[int]]]:
        whole = self.sampler
        if self.batching.strided:
            whole = copy.copy(whole)
            whole.num_replicas, whole.rank = 1, 0
            whole.num_samples = whole.total_size = len(whole.dataset)
        order = list(whole)
        for step in range(self.batching.steps):
            yield [[order[at % len(order)] for at in part.positions] for part in self.parts(step)]


class CollateParts:
    """Makes a list of collated parts from the samples that Shares has chosen for a step."""

    def __init__(self, collate: Callable[[Any], Any], shares: Shares) -> None:
        self._collate = collate
        steps = 0, max(0, len(shares) - 1)  # Only the last differs.
        lengths = ([len(part.positions) for part in shares.parts(step)] for step in steps)
        self._ends = {sum(each): list(accumulate(each)) for each in lengths}

    def __call__(self, samples: list[Any]) -> list[Any]:
        ends = self._ends[len(samples)]
        return [self._collate(samples[start:end]) for start, end in zip([0, *ends], ends)]


def install(loader: Any, shares: Shares, in_parts: bool = False) -> None:
    """Changes a DataLoader, which forbids that by assignment."""
    vars(loader).update(batch_sampler=shares, _iterator=None)
    if in_parts:
        loader.collate_fn = CollateParts(loader.collate_fn, shares)


def obstacle(loader: Any) -> str | None:
    """Says why a loader's batches could not be divided anew, whatever its sampler."""
    data = sys.modules.get("torch.utils.data")
    if data is None or not iterates_as(loader, data.DataLoader) or hasattr(loader, "state_dict"):
        return f"a {type(loader).__name__} cannot be divided anew; only a plain DataLoader can"
    if isinstance(loader.dataset, data.IterableDataset):
        return "an IterableDataset cannot be divided anew"
    if not iterates_as(loader.batch_sampler, data.BatchSampler):
        return "a loader without a batch_size cannot be divided anew"
    if not getattr(loader, "in_order", True) or not len(loader.dataset):
        return "the loader's batches have no fixed order"
    return None


def sampler_obstacle(sampler: Any, ranks: int) -> str | None:
    """Says why a sampler's order could not be divided anew."""
    if not iterates_as(sampler, sys.modules["torch.utils.data"].DistributedSampler):
        return "its loader needs a DistributedSampler, even on one GPU"
    if sampler.num_replicas != ranks:
        return "its DistributedSampler is not for all ranks"
    if hasattr(sampler, MEASURED):
        return "it takes len(loader) before Gavel has the loader, when that still follows the size"
    return None


def iterates_as(item: object, kind: type) -> bool:
    """Is false for a subclass that has an order of its own."""
    return getattr(type(item), "__iter__", None) is vars(kind)["__iter__"]
