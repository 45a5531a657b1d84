"""The iterator outside Gavel."""

import os
import unittest
from collections import deque

from gavel_slurm import GavelIterator


def never(directory: str) -> None:
    raise AssertionError(f"called with {directory}")


@unittest.skipIf("GAVEL_CONTROL_DIR" in os.environ, "running under gavel-srun")
class TestPlain(unittest.TestCase):
    def test_stands_in_for_the_loader(self) -> None:
        it = GavelIterator(deque("ab", maxlen=5), never, never)
        got = [(epoch, *pair) for epoch in it.epochs(2) for pair in enumerate(it, it.start)]
        self.assertEqual(got, [(0, 0, "a"), (0, 1, "b"), (1, 0, "a"), (1, 1, "b")])
        self.assertEqual((len(it), it.maxlen), (2, 5))

    def test_has_no_length_if_the_loader_has_none(self) -> None:
        it = GavelIterator(iter("ab"), never, never)
        self.assertRaises(TypeError, len, it)
        self.assertTrue(it)
        self.assertEqual(list(it), ["a", "b"])

    def test_wrong_arguments_are_refused_before_training(self) -> None:
        cases = {
            "must be iterable": lambda: GavelIterator(3, never, never),
            "both load_checkpoint and save_checkpoint": lambda: GavelIterator([], never),
            "give functions": lambda: GavelIterator([], "dir", "dir"),
            "or state": lambda: GavelIterator([]),
            "int lacks state_dict": lambda: GavelIterator([], state=[3]),
            "from 1 up, not 0": lambda: GavelIterator([], never, never, stop_every=0),
        }
        for message, call in cases.items():
            with self.subTest(message), self.assertRaisesRegex((TypeError, ValueError), message):
                call()
