"""A job that is resized takes the same steps as one that keeps the size that it asked for."""

import json
import unittest
from importlib import import_module
from importlib.util import find_spec

from gavel_slurm._shares import Batching

from .job import Job

# The samples do not fill the last batch, and on four ranks that leaves some without any.
COMMON = """
import importlib, logging, warnings, torch
import torch.distributed as dist
from torch.utils.data import *
import gavel_slurm._sizes
gavel_slurm._sizes._LEAVE_SECONDS = 0
warnings.simplefilter("ignore")
logging.disable(logging.WARNING)
ranks, home = int(os.environ["WORLD_SIZE"]), os.environ["HOME"]
os.chdir(home)
dist.init_process_group("gloo", f"file://{home}/store", rank=rank, world_size=ranks)
def adapt(name, module):
    if control:
        importlib.import_module(f"gavel_slurm.adapter.{name}").adapt(importlib.import_module(module))
torch.manual_seed(0)
points = torch.randn(int(os.environ.get("SAMPLES", 26)), 2)
network = torch.nn.Sequential(torch.nn.Linear(2, 4), torch.nn.Tanh(), torch.nn.Linear(4, 1))
def journal(number, indices):
    with open(f"{home}/../journal", "a") as file:
        print(json.dumps([number, indices.tolist()]), file=file)
def pace():
    step()
    if control and os.path.exists(f"{control}/stop"): time.sleep(0.1)
def result(*more):
    seen[:] = [*torch.nn.utils.parameters_to_vector(network.parameters()).tolist(), *more]
"""

ITERATOR = (
    COMMON
    + """
adapt("samplers", "torch.utils.data.distributed")
model = torch.nn.parallel.DistributedDataParallel(network)
optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
data = TensorDataset(points, torch.arange(len(points)))
loader = DataLoader(data, 4, sampler=DistributedSampler(data))
state = {"model": model, "optimizer": optimizer}
it = GavelIterator(loader, state=state, accumulate=True)
length = len(it)
state["schedule"] = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda n: 1 - n / 4 / length)
for parts in it.steps(3 * length):
    optimizer.zero_grad()
    for x, indices in parts:
        assert len(x) <= 4
        journal(it.step, indices)
        (model(x) - x[:, :1]).square().mean().backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 2)
    optimizer.step()
    state["schedule"].step()
    pace()
result(it.step)
"""
)

UNPORTED = (
    ITERATOR.replace(", accumulate=True", "")
    .replace("in parts:", "in [parts]:")
    .replace("assert len(x) <= 4", "")
)

LIGHTNING = (
    COMMON
    + """
import pytorch_lightning as pl
from lightning_fabric.plugins.environments import TorchElasticEnvironment
adapt("lightning", "pytorch_lightning.trainer.trainer")

class Model(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.network, self.validations = network, 0
    def training_step(self, batch):
        assert len(batch[0]) <= 4
        journal(self.global_step, batch[1])
        return (self.network(batch[0]) - batch[0][:, :1]).square().mean()
    def on_train_batch_end(self, *_): pace()
    def validation_step(self, batch): pass
    def on_validation_end(self): self.validations += 1
    def configure_optimizers(self):
        optimizer = torch.optim.SGD(self.parameters(), 0.1, momentum=0.9)
        steps = self.trainer.estimated_stepping_batches
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda n: 1 - n / steps)
        return [optimizer], [{"scheduler": schedule, "interval": "step"}]

data, model = TensorDataset(points, torch.arange(len(points))), Model()
trainer = pl.Trainer(
    max_epochs=3, devices=int(os.environ["GAVEL_ASKED_GPUS"]),
    accumulate_grad_batches=1, gradient_clip_val=2, logger=False,
    val_check_interval=3, num_sanity_val_steps=0, enable_progress_bar=False,
    enable_model_summary=False, enable_checkpointing=False,
    plugins=[TorchElasticEnvironment()] if ranks > 1 else [])
trainer.fit(model, DataLoader(data, 4, shuffle=True), DataLoader(data, 26))
result(trainer.global_step, model.validations)
"""
)

TRAINER = (
    COMMON
    + """
from transformers import Trainer, TrainerCallback, TrainingArguments
from transformers.trainer_callback import PrinterCallback
adapt("trainer", "transformers.trainer")

class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.network = network
    def forward(self, x, labels, index):
        if self.training: journal(trainer.state.global_step, index)
        errors = (self.network(x) - x[:, :1]).square() * (labels != -100)
        return {"loss": errors.mean()}

class Pace(TrainerCallback):
    def on_step_end(self, *args, **kwargs): pace()

data = [{"x": x, "labels": [0, 0, -100 * (n % 2)], "index": n} for n, x in enumerate(points)]
arguments = TrainingArguments(
    "out", per_device_train_batch_size=2, gradient_accumulation_steps=2, num_train_epochs=3,
    optim="sgd", learning_rate=0.1, max_grad_norm=0, warmup_steps=2, logging_steps=5,
    eval_strategy="steps", save_strategy="no", use_cpu=True, report_to=[], disable_tqdm=True,
    ddp_find_unused_parameters=False)
trainer = Trainer(Model(), arguments, train_dataset=data, eval_dataset=data, callbacks=[Pace()])
trainer.remove_callback(PrinterCallback)
trainer.train()
logged = [entry for entry in trainer.state.log_history if "loss" in entry]
result(trainer.state.global_step, *(e[key] for e in logged for key in ("step", "learning_rate")))
"""
)

# Trainer takes a model with **kwargs to divide its loss by the number of labels.
IGNORES_COUNT = TRAINER.replace("labels, index)", "labels, index, **kwargs)")
USES_COUNT = IGNORES_COUNT.replace("errors.mean()", 'errors.sum() / kwargs["num_items_in_batch"]')

LANGUAGE_MODEL = TRAINER.replace(
    "arguments = ",
    """from transformers import LlamaConfig, LlamaForCausalLM
network = LlamaForCausalLM(LlamaConfig(
    vocab_size=32, hidden_size=4, intermediate_size=4, num_hidden_layers=1, num_attention_heads=1))
network.model.embed_tokens.register_forward_pre_hook(
    lambda layer, ids: journal(trainer.state.global_step, ids[0][:, 0]) if layer.training else None)
Model = lambda: network
data = [{"input_ids": [n, 1, 2], "labels": [n, n, -100 if n % 3 else 5]} for n in range(len(data))]
arguments = """,
)


class TestBatching(unittest.TestCase):
    def test_parts_make_up_the_batches(self):
        for batching in Batching(26, 2, 4, True), Batching(25, 1, 3, False, 4):
            for step in range(batching.steps):
                batches = batching.batches(step)
                want = {at: 1 / len(batch) / len(batches) for batch in batches for at in batch}
                for ranks in range(1, 13):
                    parts = batching.parts(step, ranks)
                    got = [(at, f / len(part)) for part, f in parts if f for at in part]
                    self.assertEqual(len(parts) % ranks, 0)
                    self.assertEqual(sorted(at for at, _ in got), sorted(want))
                    for at, weight in got:
                        self.assertAlmostEqual(weight, want[at])


class ResizedJob(Job):
    """A job with --sizes 1,2,3,4. It has no wrapper to remember which of them it rules out."""

    def __init__(self, test, program, asked, **variables):
        super().__init__(test, program)
        self.asked, self.variables = asked, variables

    def run_at(self, size, status=0, wrapped=True, **variables):
        home = self.root / f"run-{self.runs}"
        home.mkdir()
        shared = self.next_run() if wrapped else {}
        shared |= {"GAVEL_GPUS": size, "GAVEL_ASKED_GPUS": self.asked, "GAVEL_SIZES": "1,2,3,4"}
        shared |= {"HOME": home, "USER": "test", "TORCHINDUCTOR_CACHE_DIR": home}
        shared |= {"GLOO_SOCKET_IFNAME": "lo", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": 1}
        shared |= {"_GAVEL_ADAPTER_SAVES": 1, "OMP_NUM_THREADS": 1, "WORLD_SIZE": size}
        shared |= {"LOCAL_WORLD_SIZE": size} | self.variables | variables
        ranks = range(shared["WORLD_SIZE"])
        processes = [self.start(**shared, RANK=rank, LOCAL_RANK=rank) for rank in ranks]
        outputs = [self.finish(process, status) for process in reversed(processes)]
        return outputs[-1] and json.loads(outputs[-1].splitlines()[-1])

    def steps(self):
        """Returns the samples of each step."""
        steps = {}
        for line in (self.root / "journal").read_text().splitlines():
            number, indices = json.loads(line)
            steps.setdefault(number, set()).update(indices)
        return steps

    def sizes(self):
        return (self.control / "sizes").read_text()


@unittest.skipUnless(
    all(map(find_spec, ["pytorch_lightning", "transformers"])), "needs the frameworks"
)
class TestSizes(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        import_module("torch").set_num_threads(1)  # A thread pool does not survive a fork.
        for name in "pytorch_lightning", "transformers.trainer":
            import_module(name)

    def check(self, program, asked, sizes, wrapped=False, **variables):
        whole = ResizedJob(self, program, asked, **variables)
        want = whole.run_at(asked, wrapped=wrapped)
        job = ResizedJob(self, program, asked, **variables)
        for size in sizes[:-1]:
            self.assertFalse(job.run_at(size, STOP_AT=2))
            self.assertEqual(job.markers(), {"ready", "saving", "saved"})
        got = job.run_at(sizes[-1])
        self.assertEqual(job.steps(), whole.steps())
        self.assertEqual(len(got), len(want))
        for a, b in zip(got, want):
            self.assertAlmostEqual(a, b, delta=2e-6)
        return job

    def test_the_iterator_accumulates(self):
        job = self.check(ITERATOR, 2, [1, 4, 2, 1])
        self.assertEqual(job.progress(), 12)
        self.assertEqual(job.sizes(), "1,2,4\nno other divides the global batch of 8\n")

    def test_a_loop_that_does_not_accumulate_gets_larger_batches(self):
        self.check(UNPORTED, 3, [2, 1, 4], SAMPLES=31)

    def test_workers_collate_parts_and_a_last_batch_may_be_dropped(self):
        self.check(ITERATOR.replace("data, 4,", "data, 4, num_workers=1,"), 3, [2, 1], SAMPLES=31)
        self.check(ITERATOR.replace("data, 4,", "data, 4, drop_last=True,"), 2, [1, 4], SAMPLES=31)

    def test_a_script_may_divide_the_batch_itself(self):
        self.check(UNPORTED.replace("data, 4,", "data, 8 // ranks,"), 2, [2, 4, 1])

    def test_lightning(self):
        self.check(LIGHTNING, 2, [1, 4, 1])

    def test_lightning_that_accumulates(self):
        self.check(LIGHTNING.replace("batches=1", "batches=2"), 2, [2, 1])

    def test_lightning_that_asked_for_one_gpu(self):
        self.check(LIGHTNING, 1, [1, 2], wrapped=True)

    def test_trainer(self):
        self.check(TRAINER.replace("batch_size=2", "batch_size=4"), 1, [2, 1, 4], SAMPLES=27)

    def test_trainer_that_counts_labels(self):
        self.check(USES_COUNT, 1, [2, 4], SAMPLES=25)

    def test_trainer_with_a_language_model(self):
        self.check(LANGUAGE_MODEL, 2, [1, 4], SAMPLES=27)

    def test_trainer_whose_model_ignores_the_count(self):
        self.check(IGNORES_COUNT, 2, [1, 4, 1], SAMPLES=27)

    def test_what_cannot_be_divided_is_refused_before_any_step(self):
        zero = "importlib.import_module('torch.distributed.optim').ZeroRedundancyOptimizer("
        for program, old, new, reason in [
            (ITERATOR, "sampler=DistributedSampler(data)", "shuffle=True", "DistributedSampler"),
            (ITERATOR, "state = {", "len(loader)\nstate = {", "len(loader)"),
            (ITERATOR, "GavelIterator(loader", "GavelIterator(list(loader)", "a list cannot"),
            (ITERATOR, ".mean()", ".sum()", "must be a mean"),
            (
                ITERATOR,
                "torch.optim.SGD(model.parameters(), 0.1,",
                f"{zero}model.parameters(), torch.optim.SGD, lr=0.1,",
                "ZeroRedundancyOptimizer",
            ),
            (LIGHTNING, ".mean()", ".sum()", "must be a mean"),
            (
                TRAINER.replace("ters=False", "ters=True"),
                "errors.mean()",
                "errors.sum()",
                "must be a mean",
            ),
        ]:
            with self.subTest(new):
                job = ResizedJob(self, program.replace(old, new), 2)
                job.run_at(1, status=1)
                self.assertRegex(job.sizes(), "^2\n")
                self.assertIn(reason, job.sizes())
                self.assertEqual(job.published(), [])

    def test_a_refused_job_trains_as_if_it_had_no_sizes(self):
        job = self.check(ITERATOR, 1, [1, 1], WORLD_SIZE=2)
        self.assertRegex(job.sizes(), "^1\nits checkpoint was made without")
        job = ResizedJob(self, ITERATOR, 1)
        job.run_at(1, WORLD_SIZE=2)
        self.assertRegex(job.sizes(), "^1\nthe program has 2 rank")

    def test_state_that_differs_by_rank_keeps_the_size_that_saved_it(self):
        for old, new, reason in [
            ("state = {", "state = {'rank': rank, ", "not all have the same state"),
            ("loader, state", "loader, load, save, state", "a file for each rank"),
        ]:
            with self.subTest(reason):
                job = ResizedJob(self, ITERATOR.replace(old, new), 1)
                job.run_at(2, STOP_AT=2)
                self.assertRegex(job.sizes(), f"^2\n.*{reason}")
                job.run_at(1, status=1, GAVEL_SIZES="")
                self.assertIn("Submit it with 2 and", job.log)
                self.assertTrue(job.run_at(2, GAVEL_SIZES=""))

    def test_other_data_is_not_resumed_at_another_size(self):
        job = ResizedJob(self, ITERATOR, 2)
        job.run_at(2, STOP_AT=2)
        job.run_at(1, status=1, SAMPLES=30)
        self.assertIn("the number of samples was 26, and is 30", job.log)

    def test_new_ranks_draw_apart_only_if_they_were_seeded_apart(self):
        draws = "journal(-1, torch.tensor([random.randrange(10**9), torch.randint(10**9, ())]))"
        job = ResizedJob(self, ITERATOR + draws, 1)
        job.run_at(1, STOP_AT=2)
        job.run_at(4)
        self.assertEqual(len(job.steps()[-1]), 4 + 1)

    def test_a_program_that_nothing_saves_is_refused(self):
        program = COMMON + "adapt('optimizers', 'torch.optim.optimizer')\n"
        job = ResizedJob(self, program + "torch.optim.SGD(network.parameters(), 1).step()", 2)
        job.run_at(1, status=1)
        self.assertRegex(job.sizes(), "^2\nnothing keeps its global batch")
