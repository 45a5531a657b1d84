"""PyTorch's loaders give the same batches after a move."""

import unittest
from importlib import import_module
from importlib.util import find_spec

from .job import Job

PROGRAM = """
    import numpy, torch
    from torch.utils.data import *
    torch.manual_seed(0)
    numpy.random.seed(0)

    class Noisy(Dataset):
        def __len__(self):
            return 6
        def __getitem__(self, index):
            return index + torch.rand(()) + random.random() + numpy.random.rand()

    class Stream(IterableDataset):
        def __iter__(self):
            return iter(torch.rand(3))

    class Rotating(Sampler):
        turn = 0
        def __iter__(self):
            self.turn += 1
            return ((index + self.turn) % 6 for index in range(6))

    model = torch.nn.Linear(1, 1)
    it = GavelIterator({loader}, load, save, state=[model])
    for epoch in it.epochs(3):
        for batch in it:
            model.bias.data += torch.rand(1) + numpy.random.rand()
            step(batch.tolist(), model.bias.item())
"""

LOADERS = {
    "shuffled, augmented in the trainer": "DataLoader(Noisy(), 2, shuffle=True)",
    "shuffled, augmented in workers": "DataLoader(Noisy(), 2, shuffle=True, num_workers=2)",
    "a generator of its own": "DataLoader(Noisy(), 2, True, generator=torch.Generator())",
    "a sampler with a generator": "DataLoader(range(6), 2,"
    " sampler=RandomSampler(range(6), generator=torch.Generator()))",
    "a sampler that counts epochs": "DataLoader(range(6), 2, sampler=Rotating())",
    "persistent workers": "DataLoader(range(6), 2, True, num_workers=1, persistent_workers=True)",
    "a stream": "DataLoader(Stream(), None, num_workers=1)",
}

STATEFUL = "sys.modules['torchdata.stateful_dataloader'].StatefulDataLoader"


@unittest.skipUnless(find_spec("torch"), "PyTorch is not installed")
class TestTorch(unittest.TestCase):
    @classmethod
    def setUpClass(cls) -> None:
        import_module("torch").set_num_threads(1)  # A thread pool does not survive a fork.

    def check(self, loader: str) -> None:
        for stride in 2, 3:
            with self.subTest(loader, stride=stride):
                Job(self, PROGRAM.format(loader=loader)).check_moves(stride)

    def test_data_loaders(self) -> None:
        for name, loader in LOADERS.items():
            with self.subTest(name):
                self.check(loader)

    @unittest.skipUnless(find_spec("torchdata"), "torchdata is not installed")
    def test_stateful_data_loaders(self) -> None:
        import_module("torchdata.stateful_dataloader")
        for workers in 0, 2:
            self.check(f"{STATEFUL}(range(6), 2, shuffle=True, num_workers={workers})")
