"""Lightning: stops between two batches, and goes on with the very next one.

Lightning's own resume starts an epoch's data again, skips the hooks at its start, and forgets the
random generators. So a resumed run begins its epoch as any other, and is then wound forward.
"""

from __future__ import annotations

import inspect
import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from .. import _loaders, _randomness, _replay, _sizes
from .._store import CheckpointError
from .._updates import Updates
from . import lightning_sizes
from .fits import Fit, program
from .lightning_sizes import Division
from .patching import around, changed_numbers, in_charge, numbers, unknown

_FIRST, _LAST = (2, 2), (2, 6)
_FILE = "lightning.ckpt"

# The fit that is under way.
_current: list[Training] = []


def adapt(module: ModuleType) -> None:
    if not in_charge():
        if _sizes.listed():
            around(module.Trainer, "fit", program.refuse_sizes)
        return
    package = module.__name__.removesuffix(".trainer.trainer")
    around(module.Trainer, "_run", lambda *args, **kwargs: _run(package, *args, **kwargs))
    loops = f"{package}.loops"
    for path, owner, name, method in [
        (f"{loops}.fit_loop", "_FitLoop", "run", Training.run),
        (f"{loops}.training_epoch_loop", "_TrainingEpochLoop", "advance", Training.advance),
        (f"{loops}.fetchers", "_PrefetchDataFetcher", "__iter__", Training.open),
        (f"{loops}.fetchers", "_PrefetchDataFetcher", "__next__", Training.fetch),
        (
            f"{package}.trainer.connectors.checkpoint_connector",
            "_CheckpointConnector",
            "restore_callbacks",
            Training.restore_callbacks,
        ),
    ]:
        # A version that lacks any of these is unknown, and so never has a Training.
        if hasattr(found := getattr(sys.modules.get(path), owner, None), name):
            around(found, name, _while_training(method))
    lightning_sizes.adapt(package)


def _while_training(method: Callable[..., Any]) -> Callable[..., Any]:
    def call(original: Any, part: Any, *args: Any) -> Any:
        if _current and _current[0].owns(part):
            return method(_current[0], lambda: original(part, *args))
        return original(part, *args)

    return call


def _run(package: str, original: Any, trainer: Any, model: Any, *args: Any, **kwargs: Any) -> Any:
    fit = None
    if trainer.state.fn == "fit" and not _current:
        version = sys.modules[package].__version__
        if reason := unknown("Lightning", version, _FIRST, _LAST) or _obstacle(trainer, model):
            program.decline(reason)
        else:
            fit = program.begin((trainer.global_rank, trainer.world_size), _settings(model))
    if fit is None:
        return original(trainer, model, *args, **kwargs)
    if fit.source:
        args, kwargs = (), {"ckpt_path": str(fit.source / _FILE), **_trusting(original)}
    elif "hpc_ckpt_" in str(kwargs.get("ckpt_path")):
        fit.mover.tell(f"Lightning resumes from {kwargs['ckpt_path']}, which may be another job's")
    sizes = fit.mover.sizes
    division = Division(trainer, model, sizes) if sizes.active else None
    _current.append(Training(fit, trainer, model, division))
    lightning_sizes.current[:] = [division] if division else []
    try:
        return original(trainer, model, *args, **kwargs)
    finally:
        _current.clear()
        lightning_sizes.current.clear()


def _obstacle(trainer: Any, model: Any) -> str | None:
    parts = [trainer.strategy.launcher, trainer.strategy.checkpoint_io, *trainer.callbacks]
    classes = {base.__name__ for part in parts for base in type(part).__mro__}
    if classes & {"_MultiProcessingLauncher", "_XLALauncher"}:
        return "the adapter does not follow spawned ranks; use strategy='ddp'"
    if classes & {"LearningRateFinder", "BatchSizeFinder"}:
        return "Lightning's tuner may choose otherwise on another GPU"
    if "AsyncCheckpointIO" in classes:
        return "with AsyncCheckpointIO, the adapter cannot tell when a checkpoint is whole"
    if "dataloader_iter" in inspect.signature(model.training_step).parameters:
        return "a training_step that takes dataloader_iter cannot be replayed"
    return None


def _settings(model: Any) -> dict[str, Any]:
    """Returns the hyperparameters that are numbers. A text may be a path named by the time."""

    def flatten(values: Any, prefix: str) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key in values:
            try:
                value = values[key]
            except Exception:  # OmegaConf resolves a value only now, and may fail to.
                continue
            if isinstance(value, Mapping):
                found.update(flatten(value, f"{prefix}{key}."))
            elif type(value) in (int, float) and value == value and not _of_the_node(str(key)):
                found[f"{prefix}{key}"] = value
        return found

    return {"the model": type(model).__name__, **flatten(model.hparams, "")}


def _of_the_node(key: str) -> bool:
    words = {"workers", "threads", "cpus", "port", "rank"}
    if _sizes.listed() or program.sizes.active:
        words |= {"gpus", "devices", "nodes", "world"}
    return bool(words & set(key.lower().split("_")))


def _trusting(load: Callable[..., Any]) -> dict[str, bool]:
    """The file is the job's own, and may hold any object of the program's."""
    return {"weights_only": False} if "weights_only" in inspect.signature(load).parameters else {}


class Training:
    """One fit. Each public method stands around one of Lightning's, which is its argument."""

    def __init__(self, fit: Fit, trainer: Any, model: Any, division: Division | None) -> None:
        self._fit, self._trainer, self._model, self._division = fit, trainer, model, division
        self._loop = trainer.fit_loop
        self._updates = Updates()
        self._first_numbers = numbers(model)
        self._pending: dict[str, Any] | None = fit.detail  # until this run is where the last was
        self._begun = False
        self._carriers: dict[int, _loaders.Carrier] = {}
        # What it takes to replay the open epoch.
        self._epoch: dict[str, Any] = {}

    def owns(self, part: Any) -> bool:
        return part is self._loop._data_fetcher or getattr(part, "trainer", None) is self._trainer

    def restore_callbacks(self, original: Callable[[], None]) -> None:
        # ModelCheckpoint forgets its best score in another directory, as each run's logger has.
        directories = self._pending["directories"] if self._pending else {}
        for callback in self._trainer.checkpoint_callbacks:
            if callback.state_key in directories:
                callback.dirpath = directories[callback.state_key]
        original()

    def run(self, original: Callable[[], None]) -> None:
        if self._pending:
            self._forget_restart()
            self._restore_rest(self._pending)
        if self._fit.is_over:
            return
        if self._pending:
            for tracker in self._loop.epoch_progress.total, self._loop.epoch_progress.current:
                tracker.ready -= 1
                tracker.started -= 1
        original()
        self._fit.finish(self._save, in_full=not self._trainer.should_stop)

    def open(self, original: Callable[[], Any]) -> Any:
        loaders = self._loaders()
        carriers = [self._carriers.setdefault(id(x), _loaders.Carrier(x)) for x in loaders]
        if self._pending:
            then = self._pending["epoch"]
            for carrier, carried in zip(carriers, then["carried"]):
                carrier.restore(carried, only_epochs=bool(self._pending["loaders"]))
            _randomness.restore(then["opening"])
        carried = [carrier.capture() for carrier in carriers]
        self._epoch = {"opening": _randomness.capture(), "carried": carried, "batches": []}
        return original()

    def fetch(self, original: Callable[[], Any]) -> Any:
        batches = self._epoch["batches"]
        if len(batches) == 2:
            return original()
        # The generators are noted because a loader may draw from them, as the steps do.
        randomness, fetched = _randomness.capture(), original()
        batches.append((randomness, _replay.fingerprint(fetched[0])))
        return fetched

    def advance(self, original: Callable[[], None]) -> None:
        mover = self._fit.mover
        if self._division and not self._begun:
            self._division.check()
        if self._pending:
            self._wind_forward(self._pending)
            self._pending = None
        if not self._begun:
            self._begun = True
            mover.begin()
            mover.expect(self._batches_left())
        self._fit.reach(self._may_stop, self._save)
        self._updates.stepped = False
        original()
        mover.steps += 1

    def _may_stop(self) -> bool:
        index = self._loop.epoch_loop.batch_progress.current.ready
        # Before its first batch, a sampler may still give the state of the last epoch's end.
        stale = index == 0 and self._is_stateful()
        accumulating = index % self._trainer.accumulate_grad_batches or self._updates.accumulating(
            self._trainer.optimizers
        )
        return not (stale or accumulating or self._trainer.should_stop)

    def _save(self, directory: Path) -> dict[str, Any]:
        trainer, fetcher = self._trainer, self._loop._data_fetcher
        stateful = fetcher is not None and self._is_stateful()
        detail: dict[str, Any] = {
            "randomness": _randomness.capture(),
            "epoch": self._epoch,
            "division": self._division.identity() if self._division else {},
            "loaders": [loader.state_dict() for loader in self._loaders()] if stateful else [],
            "prefetched": list(fetcher.batches) if stateful else [],
            "metrics": {name: value.cpu() for name, value in trainer.callback_metrics.items()},
            "numbers": changed_numbers(self._model, self._first_numbers),
            "directories": {
                callback.state_key: os.fspath(callback.dirpath)
                for callback in trainer.checkpoint_callbacks
                if getattr(callback, "dirpath", None)
            },
        }
        # Trainer.save_checkpoint ends in a barrier, which a rank that has failed would never reach.
        try:
            checkpoint = trainer._checkpoint_connector.dump_checkpoint(False)
            trainer.strategy.save_checkpoint(checkpoint, directory / _FILE)
            for logger in trainer.loggers:
                logger.save()
        finally:
            _randomness.restore(detail["randomness"])
        return detail

    def _wind_forward(self, detail: dict[str, Any]) -> None:
        connector, fetcher = self._trainer._checkpoint_connector, self._loop._data_fetcher
        # The hooks at the start of the fit and the epoch have run twice now; this undoes them.
        assert self._fit.source
        connector.restore(str(self._fit.source / _FILE), **_trusting(connector.restore))
        self._forget_restart()
        index = self._loop.epoch_loop.batch_progress.current.ready
        if detail["loaders"]:
            for loader, state in zip(self._loaders(), detail["loaders"]):
                loader.load_state_dict(state)
            fetcher.iterator = iter(fetcher.combined_loader)
            fetcher.batches = detail["prefetched"]
            fetcher.fetched, fetcher.done = index + len(fetcher.batches), False
            self._epoch["batches"] = detail["epoch"]["batches"]
        elif self._division and self._fit.mover.sizes.resized:
            _replay.compare(detail["division"], self._division.identity(), self._fit.mover.tell)
            self._replay(index, [])
        else:
            self._replay(index, detail["epoch"]["batches"])
        self._restore_rest(detail)

    def _replay(self, count: int, first: list[Any]) -> None:
        for index in range(count):
            if index < len(first):
                _randomness.restore(first[index][0])
            if next(self._loop._data_fetcher, None) is None:
                raise CheckpointError(
                    f"the checkpoint was saved after {count} batches, but there are now {index}"
                )
        then, now = ([seen for _, seen in batches] for batches in (first, self._epoch["batches"]))
        _replay.verify(then, now[: len(then)], self._loaders(), self._fit.mover.tell)

    def _forget_restart(self) -> None:
        for loop in self._loop, self._loop.epoch_loop, self._loop.epoch_loop.val_loop:
            loop._restarting = loop._loaded_from_state_dict = False
            loop._resuming_from_checkpoint = False
        self._loop._combined_loader_states_to_load = []

    def _restore_rest(self, detail: dict[str, Any]) -> None:
        device = self._model.device
        metrics = {name: value.to(device) for name, value in detail["metrics"].items()}
        self._trainer._logger_connector._callback_metrics.update(metrics)
        vars(self._model).update(detail["numbers"])
        _randomness.restore(self._fit.mover.sizes.own(detail["randomness"]))

    def _loaders(self) -> list[Any]:
        return list(self._loop._combined_loader.flattened)

    def _is_stateful(self) -> bool:
        # Several loaders of unlike lengths are cycled, which their states do not show.
        loaders = self._loaders()
        return len(loaders) == 1 and hasattr(loaders[0], "load_state_dict")

    def _batches_left(self) -> float:
        trainer, left = self._trainer, float("inf")
        if trainer.max_epochs and trainer.max_epochs > 0:
            left = (trainer.max_epochs - trainer.current_epoch) * trainer.num_training_batches
            left -= self._loop.epoch_loop.batch_progress.current.ready
        if trainer.max_steps > 0:
            steps = trainer.max_steps - trainer.global_step
            left = min(left, steps * trainer.accumulate_grad_batches)
        return left
