"""Keeps Lightning's global batch on another number of ranks.

Lightning counts in batches, so there stay as many of those. On fewer ranks each is a list of parts:
Lightning sees the last, and the others go through training_step just before it.
"""

from __future__ import annotations

import copy
import os
import sys
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any

from .. import _losses, _replicas, _shares, _sizes
from .._shares import Shares
from .._sizes import Sizes
from .patching import around

# The division of the fit that is under way.
current: list[Division] = []


def adapt(package: str) -> None:
    hooks: list[tuple[str, str, str, Callable[..., Any]]] = [
        ("trainer.connectors.data_connector", "_DataConnector", "_prepare_dataloader", _prepare),
        ("loops.fetchers", "_PrefetchDataFetcher", "__next__", _fetch),
        ("loops.optimization.automatic", "_AutomaticOptimization", "_make_closure", _closure),
    ]
    for path, owner, name, method in hooks:
        # A version that lacks any of these is unknown, and so never has a Division.
        if hasattr(found := getattr(sys.modules.get(f"{package}.{path}"), owner, None), name):
            around(found, name, method)
    if _sizes.listed():
        around(sys.modules[f"{package}.trainer.trainer"].Trainer, "__init__", _with_all_gpus)
        # Lightning would take one task for one rank, and leave the other GPUs idle.
        if os.environ.get("SLURM_NTASKS") == "1" and os.environ["GAVEL_GPUS"] != "1":
            connector = sys.modules[f"{package}.trainer.connectors.accelerator_connector"]
            connector.SLURMEnvironment.detect = staticmethod(lambda: False)


def _with_all_gpus(original: Any, trainer: Any, **options: Any) -> None:
    """Gives this run's GPUs and nodes to a Trainer that names those which were asked for."""
    size, asked = int(os.environ["GAVEL_GPUS"]), int(os.environ["GAVEL_ASKED_GPUS"])
    nodes = int(os.environ.get("SLURM_JOB_NUM_NODES", "1"))
    devices = str(options.get("devices", "auto"))
    named = int(devices) * options.get("num_nodes", 1) if devices.isdigit() else None
    if size != asked and devices in ("auto", "-1"):
        options["num_nodes"] = nodes
    elif size != asked and named == asked:
        options.update(devices=size // nodes, num_nodes=nodes)
    original(trainer, **options)


def _prepare(original: Any, connector: Any, loader: Any, shuffle: bool, mode: Any) -> Any:
    ours = current and connector.trainer is current[0].trainer and mode == "train"
    divided = current[0].divide(loader) if ours else None
    return original(connector, loader, shuffle, mode) if divided is None else divided


def _fetch(original: Any, fetcher: Any) -> Any:
    batch, *rest = original(fetcher)
    if current and fetcher is current[0].trainer.fit_loop._data_fetcher:
        batch = current[0].last_part(batch)
    return batch, *rest


def _closure(original: Any, loop: Any, kwargs: Any, optimizer: Any, batch_idx: int) -> Any:
    closure = original(loop, kwargs, optimizer, batch_idx)
    if current and loop.trainer is current[0].trainer:
        current[0].extend(
            closure, lambda part: loop._training_step(kwargs | {"batch": part}), batch_idx
        )
    return closure


class Division:
    """One fit."""

    def __init__(self, trainer: Any, model: Any, sizes: Sizes) -> None:
        self.trainer, self._model, self._sizes = trainer, model, sizes
        self._loader: Any = None
        self._shares: Shares | None = None
        self._earlier: list[Any] = []  # the parts before the present batch
        self._has_seen_a_loss = False
        # What may change a batch before its step must see all of it.
        self._in_parts = trainer.world_size < sizes.asked and not _looks_at_batches(trainer, model)
        if (name := type(trainer.strategy).__name__) not in ("DDPStrategy", "SingleDeviceStrategy"):
            sizes.keep_saved(f"the state of {name} cannot be divided anew")
        elif not model.automatic_optimization or trainer.overfit_batches:
            sizes.keep_asked("manual optimization, and overfit_batches, cannot be resized")

    def divide(self, loader: Any) -> Any:
        """Returns a loader of this rank's shares, or None if it is to be left to Lightning."""
        sizes, rank, ranks = self._sizes, self.trainer.global_rank, self.trainer.world_size
        self._shares = None
        if sharded := _replicas.sharded([self._model]):
            sizes.keep_saved(sharded)
        elif obstacle := _shares.obstacle(loader) or _shares.sampler_obstacle(
            sampler := self._sampler(loader), ranks
        ):
            sizes.keep_asked(obstacle)
        else:
            batch = sizes.batch_as_asked(loader.batch_sampler.batch_size, ranks)
            batching = _shares.strided(loader, sampler, sizes.asked, batch)
            sizes.adopt(batching.global_batch)
            self._shares = Shares(sampler, batching, rank, ranks, merged=not self._in_parts)
            self._loader = copy.copy(loader)
            _shares.install(self._loader, self._shares, self._in_parts)
            return self._loader
        return None

    def check(self) -> None:
        """Looks at what is there only once the loader and the optimizers are."""
        if sharded := _replicas.sharded(self.trainer.optimizers):
            self._sizes.keep_saved(sharded)
        elif self.trainer.fit_loop._combined_loader.iterables is not self._loader:
            self._sizes.keep_asked("only a single loader can be divided anew")
            self._shares = None

    def identity(self) -> dict[str, Any]:
        return self._shares.identity(self._loader.dataset) if self._shares else {}

    def last_part(self, batch: Any) -> Any:
        if self._in_parts:
            *self._earlier, batch = batch
        return batch

    def extend(self, closure: Any, step: Callable[[Any], Any], index: int) -> None:
        """Has Lightning's closure take the earlier parts too, and weight each."""
        if not self._shares:
            return
        *weights, last_weight = self._shares.weights(index)
        last_step, zero_grad = closure._step_fn, closure._zero_grad_fn

        def all_steps() -> Any:
            if weights and zero_grad:
                zero_grad()
            for part, weight in zip(self._earlier, weights):
                with getattr(self.trainer.strategy, "block_backward_sync", nullcontext)():
                    loss = self._weighted(partial(step, self._on_device(part)), weight).closure_loss
                    if loss is not None:
                        closure._backward_fn(loss)
            return self._weighted(last_step, last_weight)

        closure._step_fn, closure._zero_grad_fn = all_steps, None if weights else zero_grad

    def _weighted(self, step: Callable[[], Any], weight: float) -> Any:
        result = step()
        if (loss := result.closure_loss) is None or loss.grad_fn is None:
            return result
        # Lightning has divided it by accumulate_grad_batches.
        if not self._has_seen_a_loss and _losses.is_sum(loss.grad_fn.next_functions[0][0]):
            self._sizes.keep_asked(_losses.IS_SUM)
        self._has_seen_a_loss = True
        if weight != 1:
            result.closure_loss = loss * weight
        return result

    def _on_device(self, part: Any) -> Any:
        part = self.trainer.precision_plugin.convert_input(part)
        part = self.trainer.lightning_module._on_before_batch_transfer(part, dataloader_idx=0)
        return self.trainer.strategy.batch_to_device(part, dataloader_idx=0)

    def _sampler(self, loader: Any) -> Any:
        """Replaces a plain sampler as Lightning does on several ranks, but also on one."""
        data, sampler = sys.modules["torch.utils.data"], loader.batch_sampler.sampler
        is_random = type(sampler) is data.RandomSampler and not sampler.replacement
        is_plain = is_random or type(sampler) is data.SequentialSampler
        may_replace = self.trainer._accelerator_connector.use_distributed_sampler
        if not (is_plain and may_replace and len(sampler) == len(loader.dataset)):
            return sampler
        shuffle = is_random or self._sizes.asked > 1  # On several ranks, Lightning always does.
        seed = int(os.environ.get("PL_GLOBAL_SEED", "0"))
        return data.DistributedSampler(loader.dataset, self.trainer.world_size, 0, shuffle, seed)


def _looks_at_batches(trainer: Any, model: Any) -> bool:
    hooks = [each.on_train_batch_start for each in [model, *trainer.callbacks]]
    return any(
        not hook.__module__.startswith(("lightning.", "pytorch_lightning.")) for hook in hooks
    )
