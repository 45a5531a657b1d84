"""Checkpoints that each release wrote still resume. Never edit a sample, or its program.

Each was made by one run of its program, which was stopped after five steps.
"""

import shutil
import unittest
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from .job import Job

SAMPLES = Path(__file__).parent / "samples"

# It has two iterators and both kinds of state.
PLAIN = """
    class Shuffled:
        def __iter__(self):
            return iter(random.sample(range(100), 3))
        def __len__(self):
            return 3
    class Total:
        value = 0
        def state_dict(self):
            return self.value
        def load_state_dict(self, value):
            self.value = value
    total = Total()
    left, right = GavelIterator(Shuffled(), load, save), GavelIterator("abc", state=[total])
    for epoch in left.epochs(3):
        for number, letter in zip(left, right):
            total.value += number
            step(epoch, number, letter, total.value)
"""

RANKS = """
    it = GavelIterator("abc", load, save)
    for epoch in it.epochs(3):
        for item in it:
            step(rank, epoch, item)
"""

TORCH = """
    import numpy, torch
    from torch.utils.data import DataLoader
    from torchdata.stateful_dataloader import StatefulDataLoader
    torch.manual_seed(0)
    numpy.random.seed(0)
    model = torch.nn.Linear(1, 1)
    it = GavelIterator({loader}, load, save, state=[model])
    for epoch in it.epochs(3):
        for batch in it:
            model.bias.data += torch.randint(100, ()) + numpy.random.randint(100)
            step(batch.tolist(), round(model.bias.item(), 2))
"""

LOADERS = {
    "data-loader": "DataLoader(range(6), 2, shuffle=True, generator=torch.Generator())",
    "stateful-data-loader": "StatefulDataLoader(range(6), 2, shuffle=True)",
}


class TestRelease010(unittest.TestCase):
    release = "0.1.0"

    def job(self, sample: str, program: str) -> Job:
        job = Job(self, program + "\n    print(steps, 'steps in this run', file=sys.stderr)")
        shutil.copytree(SAMPLES / self.release / sample, job.checkpoints, dirs_exist_ok=True)
        return job

    def check(self, sample: str, program: str) -> None:
        job = self.job(sample, program)
        resumed = job.run()
        self.assertIn("resumed after step 5 ", job.log)
        self.assertIn("4 steps in this run", job.log)
        self.assertEqual(job.progress(), 9)
        self.assertEqual(resumed, job.run_plain())

    def test_one_rank(self) -> None:
        self.check("one-rank", PLAIN)

    def test_two_ranks(self) -> None:
        job = self.job("two-ranks", RANKS)
        resumed = job.run_ranks(2)
        self.assertIn("4 steps in this run", job.log)
        self.assertEqual(job.progress(), 9)
        self.assertEqual(resumed, [job.finish(job.start(RANK=rank)) for rank in range(2)])

    @unittest.skipUnless(find_spec("torchdata"), "torchdata is not installed")
    def test_torch(self) -> None:
        import_module("torch").set_num_threads(1)  # A thread pool does not survive a fork.
        import_module("torchdata.stateful_dataloader")
        for sample, loader in LOADERS.items():
            with self.subTest(sample):
                self.check(sample, TORCH.format(loader=loader))


class TestRelease020(TestRelease010):
    release = "0.2.0"
