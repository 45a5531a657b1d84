"""The adapter's checkpoints of each release still resume. Never edit a sample, or its program.

Each was made by one run of its program, which was stopped in the fifth step of its second fit.
"""

import shutil
import unittest
from importlib import import_module
from importlib.util import find_spec

from .job import UNDER_LIGHTNING, UNDER_TRAINER, Job
from .test_samples import SAMPLES

# The weight depends on the order of the samples, the random generator and the momentum.
# Every number is exact in binary, so that it is the same on any CPU.
COMMON = """
torch.manual_seed(0)
points = torch.arange(6.0)
def loss(model, batch):
    step()
    return model.weight.sum() * (batch.sum() + torch.randint(100, ()))
def optimizer(model):
    return torch.optim.SGD(model.parameters(), lr=0.5, momentum=0.5)
weights = []
"""

END = """
    weights.append(model.weight.item())
seen[:] = weights
print(steps, "steps in this run", file=sys.stderr)
"""

LIGHTNING = (
    UNDER_LIGHTNING
    + COMMON
    + """
import pytorch_lightning as pl
class Model(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(1))
    def training_step(self, batch):
        return loss(self, batch)
    def configure_optimizers(self):
        return optimizer(self)
for fold in range(2):
    model = Model()
    trainer = pl.Trainer(max_epochs=3, accelerator="cpu", logger=False, enable_checkpointing=False,
                         enable_progress_bar=False, enable_model_summary=False)
    trainer.fit(model, torch.utils.data.DataLoader(points, 2, shuffle=True))"""
    + END
)

TRAINER = (
    UNDER_TRAINER
    + COMMON
    + """
from transformers import Trainer, TrainingArguments
from transformers.trainer_callback import PrinterCallback
class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(1))
    def forward(self, x):
        return {"loss": loss(self, x)}
for fold in range(2):
    model = Model()
    arguments = TrainingArguments(
        "out", num_train_epochs=3, per_device_train_batch_size=2, lr_scheduler_type="constant",
        max_grad_norm=0, save_strategy="no", use_cpu=True, report_to=[], disable_tqdm=True,
        seed=fold)
    trainer = Trainer(model, arguments, train_dataset=[{"x": x} for x in points],
                      optimizers=(optimizer(model), None))
    trainer.remove_callback(PrinterCallback)
    trainer.train()"""
    + END
)


@unittest.skipUnless(
    all(map(find_spec, ["pytorch_lightning", "transformers"])), "needs the frameworks"
)
class TestRelease020(unittest.TestCase):
    release = "0.2.0"

    @classmethod
    def setUpClass(cls):
        import_module("torch").set_num_threads(1)  # A thread pool does not survive a fork.
        for name in "pytorch_lightning", "transformers.trainer":
            import_module(name)

    def check(self, sample, program):
        job = Job(self, program)
        shutil.copytree(SAMPLES / self.release / sample, job.checkpoints, dirs_exist_ok=True)
        resumed = job.run()
        self.assertIn("4 steps in this run", job.log.splitlines())
        self.assertEqual(job.progress(), 18)
        self.assertEqual(resumed, job.run_plain())

    def test_lightning(self):
        self.check("lightning", LIGHTNING)

    def test_trainer(self):
        self.check("trainer", TRAINER)
