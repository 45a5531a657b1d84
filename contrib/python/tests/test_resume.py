"""However a loop is written and wherever it stops, it ends as if it had not."""

import unittest

from .job import Job

SHUFFLED = """
    class Shuffled:
        def __iter__(self):
            return iter(random.sample(range(100), 3))
        def __len__(self):
            return 3
"""

PROGRAMS = {
    "epochs": """
        it = GavelIterator("abc", load, save)
        for epoch in it.epochs(1, 4):
            for item in it:
                step(epoch, item)
            seen.append(item)  # A NameError, if a resumed epoch were empty.
    """,
    "range, with code between the epochs": """
        it = GavelIterator("abc", load_checkpoint=load, save_checkpoint=save)
        for epoch in range(3):
            seen.append("before")
            for item in it:
                step(epoch, item)
            seen.append(random.random())
    """,
    "shuffled by the global generator": SHUFFLED
    + """
    it = GavelIterator(Shuffled(), load, save)
    for epoch in it.epochs(3):
        for item in it:
            step(item)
    """,
    "shuffled before each epoch": """
        data = []
        it = GavelIterator(data, load, save)
        for epoch in it.epochs(3):
            data[:] = random.sample(range(100), 3)
            for item in it:
                step(item)
    """,
    "no length, and a generator of its own": """
        class Stream:
            random = random.Random(1)
            def __iter__(self):
                yield from self.random.sample(range(100), 3)
        it = GavelIterator(Stream(), load, save)
        for epoch in it.epochs(3):
            for item in it:
                step(item)
            seen.append(item)
    """,
    "a loader with a state_dict is not replayed": """
        class Stream:
            at, reads = 0, 0
            def __iter__(self):
                while self.at < 3:
                    self.at += 1
                    self.reads += 1
                    yield self.at
                self.at = 0
            def state_dict(self):
                return {"at": self.at}
            def load_state_dict(self, state):
                self.at = state["at"]
        it = GavelIterator(Stream(), load, save)
        for epoch in it.epochs(3):
            for item in it:
                step(item)
                assert it.reads == steps
    """,
    "an endless generator, with breaks": """
        import itertools
        it = GavelIterator(itertools.count(), load, save)
        for epoch in range(3):
            for index, item in enumerate(it, it.start):
                step(index, item)
                if index == 2:
                    break
    """,
    "until a number of steps": """
        it = GavelIterator("abc", load, save)
        while len(seen) < 8:
            for item in it:
                step(item)
                if len(seen) == 8:
                    break
    """,
    "a look at the first item, with the loop still held": """
        it = GavelIterator("abc", load, save)
        held = iter(it)
        assert next(held) == "a"
        for epoch in it.epochs(3):
            for item in it:
                step(item)
    """,
    "two phases, the first ending early": """
        it = GavelIterator("ab", load, save)
        for epoch in it.epochs(50):
            for item in it:
                step("warm", item)
            if len(seen) == 4:
                break
        for epoch in it.epochs(2):
            for item in it:
                step("main", item)
    """,
    "a new iterator in each epoch": """
        for epoch in range(3):
            for item in GavelIterator("abc", lambda d: load(d), lambda d: save(d)):
                step(epoch, item)
    """,
    "two iterators in turn, each with its own state": """
        class Total:
            value = 0
            def state_dict(self):
                return self.value
            def load_state_dict(self, value):
                self.value = value
        total = Total()
        for item in GavelIterator([1, 2, 3], state=[total]):
            total.value += item
            step()
        seen.clear()
        for item in GavelIterator("abcd", load, save):
            step(item, total.value)
    """,
    "training and validation": """
        train = GavelIterator("ab", load, save)
        for epoch in train.epochs(2):
            for item in train:
                step(epoch, item)
            for item in GavelIterator("xy", load, save):
                step(epoch, item)
    """,
    "zipped": SHUFFLED
    + """
    left, right = GavelIterator(Shuffled(), load, save), GavelIterator(Shuffled(), load, save)
    for epoch in range(3):
        for pair in zip(left, right):
            step(*pair)
    """,
    "nested": """
        outer, inner = GavelIterator("abcd", load, save), GavelIterator("xy", load, save)
        for a in outer:
            for b in inner:
                step(a, b)
    """,
    "accumulating between saves": """
        it = GavelIterator(range(6), load, save, stop_every=2)
        for epoch in it.epochs(2):
            for item in it:
                if item % 2 == 0:
                    unsaved = item
                else:
                    seen.append(unsaved)
                step()
    """,
}


class TestResume(unittest.TestCase):
    def test_same_result_as_outside_gavel(self) -> None:
        for name, program in PROGRAMS.items():
            for stride in 1, 3:
                with self.subTest(name, stride=stride):
                    Job(self, program).check_moves(stride)
