"""Unchanged scripts for Lightning and Trainer end as if they had never been stopped."""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from .job import UNDER_LIGHTNING, UNDER_TRAINER, Job

# step() asks for the stops.
COMMON = """
from torch.utils.data import DataLoader, IterableDataset, TensorDataset
torch.manual_seed(0)
points = torch.randn(10, 2) + float(os.environ.get("SHIFT", 0))
rate = float(os.environ.get("RATE", 0.1))
def network():
    return torch.nn.Sequential(torch.nn.Linear(2, 4), torch.nn.Dropout(0.3), torch.nn.Linear(4, 1))
def result(model, *more):
    results.append([*(p.tolist() for p in model.parameters()), *more])
results = []
"""

LIGHTNING = (
    UNDER_LIGHTNING
    + COMMON
    + """
import pytorch_lightning as pl
from pytorch_lightning.callbacks import EarlyStopping, ModelCheckpoint
from torchdata.stateful_dataloader import StatefulDataLoader

class Stream(IterableDataset):
    def __iter__(self): return iter(points[torch.randperm(10)].split(1))

class Model(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.save_hyperparameters({{"rate": rate}})
        self.network, self.temperature = network(), 1.0
    def on_train_epoch_start(self):
        self.temperature *= 0.9
        self.losses = []
    def training_step(self, batch):
        step()
        self.losses.append(self.network(batch[0]).square().mean() * self.temperature)
        return self.losses[-1]
    def validation_step(self, batch):
        self.log("score", abs(self.current_epoch - 1) + self.network(batch[0]).mean().abs() / 99)
    def configure_optimizers(self):
        optimizer = torch.optim.Adam(self.parameters(), rate)
        return [optimizer], [torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)]

data = TensorDataset(points)
for fold in range({folds}):
    model, best = Model(), ModelCheckpoint(monitor="score")
    options = dict(max_epochs=3, callbacks=[best], enable_progress_bar=False) | dict({options})
    trainer = pl.Trainer(enable_model_summary=False, **options)
    trainer.fit(model, {loader}, DataLoader(data, 5))
    result(model, trainer.global_step, float(trainer.callback_metrics["score"]),
           os.path.basename(best.best_model_path), os.path.exists(best.best_model_path))
seen[:] = results
"""
)

SHUFFLED = "DataLoader(data, 3, shuffle=True)"
LIGHTNING_CASES = {
    "shuffled": (SHUFFLED, "", 1),
    "accumulating up to a number of steps": (SHUFFLED, "accumulate_grad_batches=3, max_steps=5", 1),
    "validating within an epoch": (SHUFFLED, "val_check_interval=2", 1),
    "persistent workers": (
        "DataLoader(data, 3, True, num_workers=1, persistent_workers=True)",
        "",
        1,
    ),
    "a stream": ("DataLoader(Stream(), 3)", "", 1),
    "stateful": ("StatefulDataLoader(data, 3, shuffle=True)", "", 1),
    "folds that stop early": (
        "DataLoader(data, 5, shuffle=True)",
        "max_epochs=9, callbacks=[best, EarlyStopping('score', patience=1)]",
        2,
    ),
}

TRAINER = (
    UNDER_TRAINER
    + COMMON
    + """
from transformers import EarlyStoppingCallback, Trainer, TrainingArguments
from transformers.trainer_callback import PrinterCallback

class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.network = network()
    def forward(self, x, labels):
        if self.training: step()
        return {{"loss": self.network(x).square().mean(), "logits": labels}}

data = [{{"x": x, "labels": 0}} for x in points]
for fold in range({folds}):
    options = dict(num_train_epochs=3, save_strategy="no", logging_steps=5) | dict({options})
    arguments = TrainingArguments(
        "out", per_device_train_batch_size=3, learning_rate=rate, use_cpu=True, report_to=[],
        disable_tqdm=True, seed=fold, **options)
    trainer = Trainer(Model(), arguments, train_dataset=data, eval_dataset=data, {more})
    trainer.remove_callback(PrinterCallback)
    output = trainer.train()
    # Earlier versions keep the sum of the loss where it cannot be restored.
    loss = hasattr(Trainer, "_run_epoch") and round(output.training_loss, 5)
    result(trainer.model, output.global_step, loss)
seen[:] = results
"""
)

TRAINER_CASES = {
    "plain": ("", "", 1),
    "accumulating, with checkpoints of its own that cannot be resumed": (
        "gradient_accumulation_steps=2, save_strategy='steps', save_steps=2, save_only_model=True",
        "",
        1,
    ),
    "folds that stop early and load the best": (
        "num_train_epochs=9, eval_strategy='epoch', save_strategy='epoch', "
        "load_best_model_at_end=True, metric_for_best_model='score'",
        "callbacks=[EarlyStoppingCallback(2)], "
        "compute_metrics=lambda _: {'score': -trainer.state.epoch}",
        2,
    ),
}


@unittest.skipUnless(
    all(map(find_spec, ["pytorch_lightning", "transformers", "torchdata"])), "needs the frameworks"
)
class TestFrameworks(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        import_module("torch").set_num_threads(1)  # A thread pool does not survive a fork.
        for name in "pytorch_lightning", "transformers.trainer", "torchdata.stateful_dataloader":
            import_module(name)

    def check(self, name, program):
        want = Job(self, program).run_plain()
        for stride in 2, 5:
            with self.subTest(name, stride=stride):
                job = Job(self, program)
                while not (got := job.run(STOP_AT=stride)):
                    self.assertEqual(job.markers(), {"ready", "saving", "saved"})
                    self.assertLess(job.runs, 20, "the job makes no progress")
                self.assertGreater(job.runs, 1)
                self.assertEqual(got, want)

    def test_lightning(self):
        for name, (loader, options, folds) in LIGHTNING_CASES.items():
            self.check(name, LIGHTNING.format(loader=loader, options=options, folds=folds))

    def test_trainer(self):
        for name, (options, more, folds) in TRAINER_CASES.items():
            self.check(name, TRAINER.format(options=options, more=more, folds=folds))

    def plain_scripts(self):
        yield LIGHTNING.format(loader=SHUFFLED, options="", folds=1)
        yield TRAINER.format(options="", more="", folds=1)

    def test_other_work_is_not_resumed(self):
        for program in self.plain_scripts():
            job = Job(self, program)
            job.run(STOP_AT=2)
            for change, message in ("RATE", "was 0.1, and is 0.5"), ("SHIFT", "other items"):
                self.assertEqual(job.run(1, **{change: 0.5}), "")
                self.assertIn(message, job.log)

    def test_a_fold_that_the_script_skips_gives_no_other_its_model(self):
        program = TRAINER.format(options="", more="", folds="int(os.environ.get('FIRST', 0)), 2")
        job = Job(self, program.replace("seed=fold", "seed=0"))
        want = json.loads(job.run_plain())
        job.run(STOP_AT=15)
        self.assertEqual(json.loads(job.run(FIRST=1)), want[1:])
        self.assertNotIn("ready", job.markers())

    def test_an_unknown_version_is_left_unmoved(self):
        newer = "import pytorch_lightning as pl, transformers\n"
        newer += "pl.__version__ = sys.modules['transformers'].__version__ = '9.0.0'\n"
        for program in self.plain_scripts():
            job = Job(self, newer + program)
            self.assertTrue(job.run(STOP_AT=2))
            self.assertIn("and this is 9.0.0", (job.control / "fixed").read_text())
            self.assertEqual(job.markers(), set())

    def test_a_checkpoint_that_the_script_names_is_only_its_start(self):
        program = LIGHTNING.format(loader=SHUFFLED, options="", folds=1)
        program = program.replace("DataLoader(data, 5))", "DataLoader(data, 5), ckpt_path='last')")
        self.check("ckpt_path", program)


class TestSiteCustomize(unittest.TestCase):
    def test_the_owners_still_runs_under_its_name(self):
        adapter = Path(__file__).parents[1] / "gavel_slurm" / "adapter"
        code = "import sitecustomize, sys; print(sitecustomize.WHOSE, sys.argv[1] in sys.path)"
        with tempfile.TemporaryDirectory() as owners:
            Path(owners, "sitecustomize.py").write_text("WHOSE = 'mine'; print('ran')")
            environment = os.environ | {"PYTHONPATH": f"{adapter}:{owners}"}
            command = [sys.executable, "-B", "-c", code, str(adapter)]
            printed = subprocess.check_output(command, env=environment, text=True)
        self.assertEqual(printed, "ran\nmine False\n")
