"""Keeps Trainer's global batch on another number of ranks.

Each rank takes its parts of a step in place of its own batches, and accumulates over them.
Trainer counts in optimizer steps, so its schedule, intervals and place in an epoch need no change.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator
from functools import partial
from types import ModuleType
from typing import Any

from .. import _losses, _replicas, _shares
from .._shares import Batching, Shares
from .._sizes import Sizes
from .patching import around

# The division whose Trainer is inside its training_step.
_stepping: list[Division] = []

_ARITHMETIC = "div", "mul", "reciprocal", "item", "__int__", "__float__", "__index__", "tolist"


def adapt(module: ModuleType) -> None:
    """These stand around Trainer's own methods, to tell whether a subclass calls them."""
    around(module.Trainer, "training_step", _training_step)
    around(module.Trainer, "compute_loss", _compute_loss)


def _training_step(original: Any, trainer: Any, *args: Any, **kwargs: Any) -> Any:
    _stepping[:] = filter(None, [vars(trainer).get("_gavel_division")])
    try:
        return original(trainer, *args, **kwargs)
    finally:
        _stepping.clear()


def _compute_loss(original: Any, trainer: Any, *args: Any, **kwargs: Any) -> Any:
    for division in _stepping:
        division.has_trainers_loss = True
    return original(trainer, *args, **kwargs)


class EachPart(Shares):
    """Gives each part as a batch of its own."""

    def __len__(self) -> int:
        last = self.batching.steps - 1
        return last * len(self.parts(0)) + len(self.parts(last))

    def __iter__(self) -> Iterator[list[int]]:
        for parts in self._indices():
            yield from parts


class Division:
    """One call of train(). At the size that was asked for, it only looks for obstacles."""

    def __init__(self, trainer: Any, sizes: Sizes) -> None:
        self._trainer, self._sizes, args = trainer, sizes, trainer.args
        self._accumulated = args.gradient_accumulation_steps
        self._global_batch = sizes.asked * args.train_batch_size * self._accumulated
        self._is_resized = args.world_size != sizes.asked
        self._shares: EachPart | None = None
        self._step = -1  # in the epoch
        self._fractions: list[float] = []  # of the step's parts that are still to come
        self._uses_count: bool | None = None  # The loss is divided by the step's number of labels.
        self.has_trainers_loss = False
        if sharded := _sharded(trainer):
            sizes.keep_saved(sharded)
        elif obstacle := _obstacle(trainer):
            sizes.keep_asked(obstacle)
        else:
            sizes.adopt(self._global_batch)

    def arguments(self) -> dict[str, int]:
        parts = math.ceil(self._sizes.asked * self._accumulated / self._trainer.args.world_size)
        return {"gradient_accumulation_steps": parts} if self._is_resized else {}

    def attributes(self) -> dict[str, Any]:
        """Returns what the Trainer is to have while it trains."""
        methods: dict[str, Any] = {
            "get_train_dataloader": self._loader,
            "compute_loss": self._loss,
        }
        if self._is_resized:
            methods["get_batch_samples"] = self._fetch
            methods["_get_num_items_in_batch"] = self._count
            methods["get_total_train_batch_size"] = lambda *_: self._global_batch
        bound = {name: partial(new, getattr(self._trainer, name)) for name, new in methods.items()}
        return bound | {"_gavel_division": self}

    def begin_epoch(self, is_first: bool) -> None:
        done = self._trainer.state.global_step if is_first else 0
        self._step = (done % self._shares.batching.steps if self._shares else 0) - 1

    def end_step(self) -> None:
        if self._uses_count is None or self._fractions:
            self._sizes.keep_asked("its Trainer has a training_step of its own")

    def _loader(self, original: Any) -> Any:
        loader, args = original(), self._trainer.args
        inner = getattr(loader, "base_dataloader", loader)
        batches: Any = getattr(inner, "batch_sampler", None)
        if args.world_size > 1:
            batches = getattr(batches, "batch_sampler", None)
        sampler: Any = getattr(batches, "sampler", None)
        if (
            type(loader).__name__ != "DataLoaderShard"
            or type(batches).__name__ != "BatchSampler"
            or type(sampler).__name__ not in ("SeedableRandomSampler", "SequentialSampler")
            or batches.batch_size != args.train_batch_size
        ):
            self._sizes.keep_asked("only Trainer's plain shuffled or sequential order is kept")
        elif self._is_resized:
            batching = self._batching(len(sampler), batches.drop_last)
            self._shares = EachPart(sampler, batching, args.process_index, args.world_size)
            _shares.install(inner, self._shares)
        return loader

    def _batching(self, samples: int, drop_last: bool) -> Batching:
        ranks, batch = self._sizes.asked, self._trainer.args.train_batch_size
        if drop_last:
            samples -= samples % (ranks * batch)
        elif ranks > 1:  # Accelerate fills the last batches up with the first samples.
            samples += -samples % (ranks * batch)
        return Batching(samples, ranks, batch, strided=False, accumulated=self._accumulated)

    def _fetch(self, original: Any, *args: Any) -> Any:
        assert self._shares
        self._step += 1
        self._fractions = [part.fraction for part in self._shares.parts(self._step)]
        return original(*args)

    def _count(self, original: Any, batches: list[Any], *args: Any) -> Any:
        """Leaves out the labels of a part that counts for nothing. Evaluation has no such parts."""
        if self._fractions:
            batches = [b if f else _unlabelled(b) for b, f in zip(batches, self._fractions)]
        return original(batches, *args)

    def _loss(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        if not _stepping:
            return original(*args, **kwargs)
        trainer, count = self._trainer, kwargs.get("num_items_in_batch")
        # Trainer takes such a loss to be divided by the count, though many a model ignores that.
        has_count = trainer.model_accepts_loss_kwargs and count is not None
        is_summed = has_count or trainer.compute_loss_func is not None
        if self._uses_count is None:
            loss = self._first_loss(original, args, kwargs)
        else:
            loss = original(*args, **kwargs)
        if not self._shares:
            return loss
        fraction, ranks = self._fractions.pop(0), trainer.args.world_size
        if not is_summed:
            return loss * (fraction * ranks * trainer.current_gradient_accumulation_steps)
        if self._uses_count:
            return loss * bool(fraction)
        weight = fraction * len(self._shares.batching.batches(self._step))
        # Only then has Trainer multiplied it by the ranks, to undo their averaging.
        return loss * (weight if self._is_scaled(count) else weight * ranks / self._sizes.asked)

    def _first_loss(self, original: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """Finds out what kind of loss it is."""
        count, uses = kwargs.get("num_items_in_batch"), list[str]()
        if count is not None:
            kwargs = kwargs | {"num_items_in_batch": _watched(count, uses)}
        loss = original(*args, **kwargs)
        self._uses_count = bool(uses)
        if uses and not self._is_scaled(count):
            self._sizes.keep_asked("its loss is not averaged over the tokens of all devices")
        elif not uses and _losses.is_sum(loss.grad_fn):
            self._sizes.keep_asked(_losses.IS_SUM)
        return loss

    def _is_scaled(self, count: Any) -> bool:
        averages = self._trainer.args.average_tokens_across_devices
        return bool(averages and self.has_trainers_loss and count is not None)


def _sharded(trainer: Any) -> str | None:
    if trainer.is_fsdp_enabled or trainer.is_deepspeed_enabled:
        return "the state of FSDP and DeepSpeed cannot be divided anew"
    return _replicas.sharded([trainer.model, trainer.optimizer])


def _obstacle(trainer: Any) -> str | None:
    accelerator = trainer.accelerator
    if not hasattr(trainer, "_get_num_items_in_batch") or accelerator.parallelism_config:
        return "only plain data parallelism can be resized"
    if accelerator.split_batches or not accelerator.even_batches:
        return "split_batches, and even_batches=False, cannot be divided anew"
    if not getattr(trainer.args, "dataloader_in_order", True):
        return "the loader's batches have no fixed order"
    return None


def _unlabelled(batch: Any) -> Any:
    labels = {key: batch[key] for key in ("labels", "shift_labels") if key in batch}
    return {key: each * 0 - 100 if hasattr(each, "ne") else each for key, each in labels.items()}


def _watched(count: Any, uses: list[str]) -> Any:
    """Returns the same number, which adds to uses when something is computed from it."""
    torch = sys.modules["torch"]

    class Watched(torch.Tensor):  # type: ignore[misc,name-defined]
        @classmethod
        def __torch_function__(
            cls, func: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            if not any(word in func.__name__ for word in _ARITHMETIC):
                return super().__torch_function__(func, types, args, kwargs)
            uses.append(func.__name__)
            return torch.Tensor.__torch_function__(func, (torch.Tensor,), args, kwargs)

    return torch.as_tensor(count).as_subclass(Watched)
