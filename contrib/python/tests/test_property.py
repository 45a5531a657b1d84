"""Any loader, in any loop, stopped anywhere: the items and updates are the same, or it raises."""

import random
import unittest
from importlib import import_module
from importlib.util import find_spec
from itertools import product

from .job import Job

SEED = 14

# Each has N items an epoch.
LOADERS = {
    "plain": "loader = list(range(N))",
    "shuffled in place": """
loader = list(range(N))
between = lambda: random.shuffle(loader)
""",
    "shuffled by the global generator": """
class Shuffled:
    def __iter__(self): return iter(random.sample(range(1000), N))
    def __len__(self): return N
loader = Shuffled()
""",
    "counts its epochs at their ends": """
class Counting:
    def __init__(self): self.turn = 0
    def __iter__(self):
        yield from random.Random(self.turn).sample(range(1000), N)
        self.turn += 1
loader = Counting()
""",
    "streams from a generator of its own": """
class Stream:
    def __init__(self): self.source = random.Random(1)
    def __iter__(self): return (self.source.random() for _ in range(N))
loader = Stream()
""",
    "stateful": """
class Stateful:
    at = 0
    def __iter__(self):
        while True:
            self.at += 1
            if self.at % (N + 1) == 0: return
            yield self.at
    def state_dict(self): return self.at
    def load_state_dict(self, at): self.at = at
loader = Stateful()
""",
}

TORCH_LOADERS = {
    "DataLoader": "loader = DataLoader(range(N), None, shuffle=True)",
    "StatefulDistributedSampler": """
from torchdata.stateful_dataloader import StatefulDataLoader, sampler
order = sampler.StatefulDistributedSampler(range(N), 1, 0)
loader = StatefulDataLoader(range(N), 1, sampler=order)
between = lambda: order.set_epoch(epoch)
""",
    "Accelerate's": """
from accelerate.data_loader import prepare_data_loader
loader = DataLoader(range(N), 1, shuffle=True)
loader = prepare_data_loader(loader, num_processes=1, process_index=0, use_seedable_sampler=True)
""",
}

# No later run could give these items again.
UNREPEATABLE = {
    "seeded by the process": """
class Unseeded:
    def __iter__(self): return (random.SystemRandom().random() for _ in range(N))
loader = Unseeded()
""",
    "counts its epochs out of sight": """
def make(turns=[]):
    class Hidden:
        def __iter__(self):
            yield from range(100 * len(turns), 100 * len(turns) + N)
            turns.append(0)
    return Hidden()
loader = make()
""",
}

LOOPS = {
    "epochs": """
for epoch in it.epochs(3):
    between()
    for item in it:
        train(item)
        update()
""",
    "steps": """
for item in it.steps(2 * N + 2):
    train(item, it.step)
    update()
seen.append(it.step)
""",
    "early stopping": """
for epoch in it.epochs(99):
    between()
    for index, item in enumerate(it, it.start):
        train(item, index)
        update()
    values["patience"] += 1
    if values["patience"] == 3: break
""",
    "two phases": """
for item in it.steps(N + 1):
    train(item)
    update()
seen.append(["between the phases", values["updates"]])
for item in it.steps(N):
    train(item)
""",
}

ACCUMULATION = """
for item in it.steps(3 * N):
    (weight * float(item)).sum().backward()
    step(float(item))
    if it.step % 3 == 2:
        optimizer.step()
        optimizer.zero_grad()
        seen.append(weight.item())
"""

PLAIN = """
N, epoch, between = {count}, 0, lambda: None
values = {{"seen": seen, "updates": 0, "patience": 0}}
state = [values]
{prepare}
{loader}
it = GavelIterator(loader, state=state)
def train(item, *more): step(float(item), *more)
def update(): values["updates"] += 1
{loop}
seen.append(values["updates"])
"""

TORCH = """
import torch
from torch.utils.data import DataLoader
torch.manual_seed(0)
model = torch.nn.Linear(1, 1, bias=False)
weight, optimizer = model.weight, torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
state += [model, optimizer]
"""


class TestProperty(unittest.TestCase):
    def check(self, loaders, loops, prepare=""):
        chance = random.Random(SEED)
        for (kind, loader), (form, loop) in product(loaders.items(), loops.items()):
            count = chance.randint(3, 5)
            program = PLAIN.format(count=count, prepare=prepare, loader=loader, loop=loop)
            with self.subTest(loader=kind, loop=form, items=count):
                want = Job(self, program).run_plain()
                # The first stops at every point. The others have runs that span epochs.
                for strides in [1], *([chance.randint(1, 2 * count) for _ in "ab"] for _ in "ab"):
                    job = Job(self, program)
                    while not (got := job.run(STOP_AT=strides[job.runs % len(strides)])):
                        self.assertLess(job.runs, 30, "the job makes no progress")
                    self.assertGreater(job.runs, 1)
                    self.assertEqual(got, want, f"with stops after {strides} steps")

    def test_plain_loaders(self):
        self.check(LOADERS, LOOPS)

    @unittest.skipUnless(find_spec("torchdata") and find_spec("accelerate"), "needs Accelerate")
    def test_torch_loaders(self):
        import_module("torch").set_num_threads(1)  # A thread pool does not survive a fork.
        for name in "torchdata.stateful_dataloader", "accelerate", "torch._dynamo":
            import_module(name)
        loops = {"epochs": LOOPS["epochs"], "accumulation": ACCUMULATION}
        self.check(TORCH_LOADERS, loops, TORCH)

    def test_a_replay_that_differs_raises(self):
        for (kind, loader), stop in product(UNREPEATABLE.items(), range(4, 12)):
            with self.subTest(loader=kind, stop=stop):
                program = PLAIN.format(count=4, prepare="", loader=loader, loop=LOOPS["epochs"])
                job = Job(self, program)
                job.run(STOP_AT=stop)
                self.assertEqual(job.run(1), "")
                self.assertIn("other items than before", job.log)
                self.assertIn("not resumed", (job.control / "note").read_text())
                self.assertTrue(job.run(GAVEL_RESUME="anyway"))
