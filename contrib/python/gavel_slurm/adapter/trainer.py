"""Hugging Face's Trainer: stops between two steps, with a whole checkpoint of Trainer's own."""

from __future__ import annotations

import inspect
import os
import sys
from collections.abc import Iterator, Sized
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from .. import _randomness, _replay, _sizes
from . import trainer_sizes
from .fits import Fit, program
from .patching import around, changed_numbers, in_charge, numbers, unknown

_FIRST, _LAST = (4, 57), (5, 17)

# The arguments that make a training another one.
_SETTINGS = (
    "learning_rate",
    "weight_decay",
    "per_device_train_batch_size",
    "gradient_accumulation_steps",
    "seed",
    "data_seed",
)
# Trainer's running sums of the loss, which its checkpoint lacks.
_SUMS = "_total_loss_scalar", "_globalstep_last_logged"


def adapt(module: ModuleType) -> None:
    if in_charge():
        around(module.Trainer, "train", _train)
        trainer_sizes.adapt(module)
        if hasattr(module, "skip_first_batches"):
            around(module, "skip_first_batches", _skip_in_same_epoch)
        # With several ranks on CPUs, Trainer loads onto "cpu:0", which PyTorch does not know.
        sys.modules["torch.serialization"].register_package(
            99, lambda _: None, lambda storage, place: storage if place == "cpu:0" else None
        )
    elif _sizes.listed():
        around(module.Trainer, "train", program.refuse_sizes)


def _skip_in_same_epoch(original: Any, loader: Any, *args: Any, **kwargs: Any) -> Any:
    """Earlier versions of Trainer go on in the order of epoch 0, and so repeat some samples."""
    rest = original(loader, *args, **kwargs)
    if hasattr(loader, "iteration") and hasattr(rest, "set_epoch"):
        rest.set_epoch(loader.iteration)
    return rest


def _train(original: Any, trainer: Any, *args: Any, **kwargs: Any) -> Any:
    call = inspect.signature(original).bind(trainer, *args, **kwargs)
    version, fit = sys.modules["transformers"].__version__, None
    if reason := unknown("Transformers", version, _FIRST, _LAST) or _obstacle(trainer, call):
        program.decline(reason)
    else:
        settings = {name: getattr(trainer.args, name) for name in _SETTINGS}
        settings["the model"] = type(trainer.model).__name__
        fit = program.begin((trainer.args.process_index, trainer.args.world_size), settings)
    if fit is None:
        return original(trainer, *args, **kwargs)

    training, handler = Training(fit, trainer), trainer.callback_handler
    if fit.is_over:
        return training.recall()
    if fit.source:
        call.arguments["resume_from_checkpoint"] = str(fit.source / fit.detail["folder"])
    original_event = handler.call_event

    def call_event(event: str, *event_args: Any, **event_kwargs: Any) -> Any:
        training.before(event)
        return original_event(event, *event_args, **event_kwargs)

    # A callback would do, but for the user's own, which must not hear of a step that is not taken.
    with _setting(handler, call_event=call_event), training.arguments(), training.attributes():
        output = original(*call.args, **call.kwargs)
    in_full = trainer.state.global_step >= trainer.state.max_steps
    fit.finish(lambda directory: training.save(directory) | {"output": output}, in_full)
    return output


def _obstacle(trainer: Any, call: inspect.BoundArguments) -> str | None:
    if call.arguments.get("trial") is not None:
        return "a later run of hyperparameter_search would make other trials"
    if trainer.args.auto_find_batch_size:
        return "auto_find_batch_size may choose otherwise on another GPU"
    return None


@contextmanager
def _setting(owner: object, **values: Any) -> Iterator[None]:
    """Gives an object other attributes for a while."""
    attributes = vars(owner)
    before = {name: attributes[name] for name in values if name in attributes}
    attributes.update(values)
    try:
        yield
    finally:
        for name in values:
            del attributes[name]
        attributes.update(before)


class Training:
    """One call of train()."""

    def __init__(self, fit: Fit, trainer: Any) -> None:
        self._fit, self._trainer = fit, trainer
        self._callbacks = [(each, numbers(each)) for each in trainer.callback_handler.callbacks]
        self._epochs = 0  # begun in this run
        # The step at which the epoch began, or the run if that was later.
        self._began_at = -1
        self._sizes = fit.mover.sizes
        self._division = (
            trainer_sizes.Division(trainer, self._sizes) if self._sizes.active else None
        )

    def arguments(self) -> Any:
        """Returns a context in which a resumed run neither repeats data nor evaluates once more."""
        changes = {"ignore_data_skip": False, "eval_on_start": False} if self._fit.source else {}
        divided = self._division.arguments() if self._division else {}
        return _setting(self._trainer.args, **changes, **divided)

    def attributes(self) -> Any:
        """Returns a context in which Trainer keeps the global batch."""
        changes = self._division.attributes() if self._division else {}
        if self._fit.source and self._sizes.resized:  # Its own files are for the old ranks.
            randomness = self._sizes.own(self._fit.detail["randomness"])
            changes["_load_rng_state"] = lambda _: _randomness.restore(randomness)
        return _setting(self._trainer, **changes)

    def before(self, event: str) -> None:
        state = self._trainer.state
        if event == "on_step_begin":
            # Trainer restores the generators after a step's batches are fetched, as here, unless
            # that is an epoch's first.
            self._fit.reach(lambda: state.global_step != self._began_at, self.save)
        elif event == "on_step_end":
            self._fit.mover.steps += 1
            if self._division:
                self._division.end_step()
        elif event == "on_epoch_begin":
            self._begin_epoch()

    def _begin_epoch(self) -> None:
        trainer, mover = self._trainer, self._fit.mover
        self._epochs += 1
        self._began_at = trainer.state.global_step
        if self._division:
            self._division.begin_epoch(is_first=self._epochs == 1)
        if self._epochs == 1:
            if self._fit.source:
                self._restore_rest(self._fit.detail)
            mover.begin()
            mover.expect(trainer.state.max_steps - trainer.state.global_step)
        elif not isinstance(trainer.train_dataset, Sized):
            mover.fix("Trainer cannot find its place in a second pass over a stream")
        # Until a run's first step, the generators are not yet those of the checkpoint.
        self._fit.reach(lambda: self._epochs > 1, self.save)

    def save(self, directory: Path) -> dict[str, Any]:
        trainer, state = self._trainer, self._trainer.state
        detail: dict[str, Any] = {
            "folder": f"checkpoint-{state.global_step}",
            "randomness": _randomness.capture(),
            "sample": _replay.first_sample(trainer.train_dataset, 2),
            "sums": {name: getattr(trainer, name) for name in _SUMS},
            "loss": float(getattr(trainer, "_tr_loss", 0)),
            "callbacks": [changed_numbers(each, first) for each, first in self._callbacks],
        }
        best = state.best_model_checkpoint  # Hydra gives each run another working directory.
        whole = {"save_only_model": False, "save_total_limit": None, "push_to_hub": False}
        with (
            _setting(trainer, _get_output_dir=lambda trial: str(directory)),
            _setting(trainer.args, save_strategy=type(trainer.args.save_strategy).NO, **whole),
            _setting(state, best_model_checkpoint=best and os.path.abspath(best)),
        ):
            trainer._save_checkpoint(trainer.model_wrapped, None)
        _randomness.restore(detail["randomness"])
        return detail

    def recall(self) -> Any:
        """Restores the end of a train() that an earlier run finished, and returns its output."""
        trainer, detail = self._trainer, self._fit.detail
        assert self._fit.source
        folder = self._fit.source / detail["folder"]
        trainer._load_from_checkpoint(str(folder))
        trainer.state = type(trainer.state).load_from_json(str(folder / "trainer_state.json"))
        self._restore_rest(detail)
        _randomness.restore(detail["randomness"])
        return detail["output"]

    def _restore_rest(self, detail: dict[str, Any]) -> None:
        trainer = self._trainer
        sample = _replay.first_sample(trainer.train_dataset, 2)
        if sample and detail["sample"] and sample != detail["sample"]:
            _replay.refuse(_replay.OTHER_SAMPLES, self._fit.mover.tell)
        if hasattr(trainer, "_tr_loss"):
            vars(trainer).update(detail["sums"])
            trainer._tr_loss += detail["loss"]
        # Such as EarlyStoppingCallback's count, which Trainer restores only if asked to.
        for (callback, _), changed in zip(self._callbacks, detail["callbacks"]):
            vars(callback).update(changed)
