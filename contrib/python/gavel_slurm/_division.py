"""Keeps the global batch of one GavelIterator, whatever the number of ranks."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from . import _losses, _ranks, _replicas, _shares
from ._shares import CollateParts, Shares
from ._sizes import Sizes
from ._state import State
from ._updates import Updates


class Division:
    """Divides a DataLoader anew, in place, and weights the gradients of its items."""

    def __init__(self, loader: Any, state: State, sizes: Sizes, in_parts: bool) -> None:
        self._loader, self._state, self._sizes, self._in_parts = loader, state, sizes, in_parts
        self._shares: Shares | None = None
        self._checked = self._has_seen_a_loss = self._weighted = False
        if isinstance(earlier := getattr(loader, "batch_sampler", None), Shares):
            self._shares, self._obstacle = earlier, None  # Another iterator has had this loader.
            if isinstance(loader.collate_fn, CollateParts) != in_parts:
                raise ValueError("all iterators over one loader must have the same accumulate=")
            return
        self._obstacle = _shares.obstacle(loader) or _shares.sampler_obstacle(
            loader.batch_sampler.sampler, sizes.size or _ranks.identify()[1]
        )
        if not self._obstacle:
            sampler = loader.batch_sampler.sampler
            batch = sizes.batch_as_asked(loader.batch_sampler.batch_size, sampler.num_replicas)
            batching = _shares.strided(loader, sampler, sizes.asked, batch)
            self._shares = Shares(
                sampler, batching, sampler.rank, sampler.num_replicas, not in_parts
            )
            _shares.install(loader, self._shares, in_parts)

    def check(self) -> None:
        """Rules out the sizes that cannot work. It comes before the first item, and any loading."""
        if self._checked:
            return
        self._checked = True
        if sharded := _replicas.sharded(self._state.parts):
            self._sizes.keep_saved(sharded)
        elif not self._shares:
            self._sizes.keep_asked(self._obstacle or "")
        elif not self._parameters():
            self._sizes.keep_asked("its model is not in state=, so gradients cannot be weighted")
        else:
            self._sizes.adopt(self._shares.batching.global_batch)

    def identity(self) -> dict[str, Any]:
        return self._shares.identity(self._loader.dataset) if self._shares else {}

    @contextmanager
    def step(self, item: Any, index: int, updates: Updates) -> Iterator[Any]:
        """Stands around the program's work on an item, and gives what the program is to see."""
        if not self._shares:
            yield [item] if self._in_parts else item
            return
        weights, self._weighted = self._shares.weights(index), False
        with ExitStack() as stack:
            if not self._has_seen_a_loss:
                stack.enter_context(
                    _losses.watching(lambda: self._sizes.keep_asked(_losses.IS_SUM))
                )
            if self._in_parts:
                yield Parts(self, item, weights)
            else:
                stack.enter_context(self.part(weights[0], is_last=True))
                yield item
        self._has_seen_a_loss = self._has_seen_a_loss or updates.stepped
        if updates.stepped and not self._weighted and set(weights) != {1}:
            self._sizes.keep_asked("it must call backward() for each part, on the model in state=")

    @contextmanager
    def part(self, weight: float, is_last: bool) -> Iterator[None]:
        """Stands around one forward and backward pass."""

        def scale(gradient: Any) -> Any:
            self._weighted = True
            return None if gradient is None else gradient * weight

        with ExitStack() as stack:
            for parameter in self._parameters() if weight != 1 else ():
                if parameter.requires_grad:
                    stack.enter_context(parameter.register_hook(scale))
            for model in () if is_last else self._state.parts:
                # A static graph must be reduced in its first pass.
                if hasattr(model, "no_sync") and not getattr(model, "static_graph", False):
                    stack.enter_context(model.no_sync())
            yield

    def _parameters(self) -> list[Any]:
        found = {}
        for part in self._state.parts:
            groups = [group["params"] for group in getattr(part, "param_groups", ())]
            for group in [part.parameters()] if _replicas.is_module(part) else groups:
                found.update({id(parameter): parameter for parameter in group})
        return list(found.values())


class Parts:
    """One step's batches, whose gradients add up to that of this rank's share."""

    def __init__(self, division: Division, batches: list[Any], weights: list[float]) -> None:
        self._division, self._batches, self._weights = division, batches, weights

    def __len__(self) -> int:
        return len(self._batches)

    def __iter__(self) -> Iterator[Any]:
        for number, (batch, weight) in enumerate(zip(self._batches, self._weights), 1):
            with self._division.part(weight, is_last=number == len(self)):
                yield batch
