"""Several processes stop at one step, and never deadlock."""

import json
import unittest

from .job import Job

# all_reduce blocks as a collective does. Ranks take random times over a step and hear of
# the stop at different moments, so that some are in the next step when others hear.
COLLECTIVE = """
    pace = random.Random()
    gavel_slurm._ranks.POLL_SECONDS = pace.uniform(0.001, 0.01)

    def all_reduce(name):
        meeting = f"{control}/meet-{name}"
        os.makedirs(f"{meeting}/{rank}")
        while len(os.listdir(meeting)) < int(os.environ["WORLD_SIZE"]):
            time.sleep(0.001)
        time.sleep(pace.uniform(0, 0.003))

    def train(epoch, item):
        step(epoch, item)
        if steps == 3 and "STOP" in os.environ:
            while "ready" not in os.listdir(control):
                time.sleep(0.001)
            order_stop()
            while "voting" not in os.listdir(control):
                time.sleep(0.001)
"""

IN_STEP = (
    COLLECTIVE
    + """
    it = GavelIterator(range(7), load, save)
    for epoch in it.epochs(int(os.environ.get("EPOCHS", 10**6))):
        for item in it:
            train(epoch, item)
            all_reduce(f"{epoch}-{item}")
"""
)


def saved(job: Job, rank: int) -> list[list[int]]:
    """Returns the epochs and items that a rank had seen at the newest checkpoint."""
    path = job.checkpoints / f"ckpt-{job.progress()}" / "0" / f"seen-{rank}"
    return [entry[:2] for entry in json.loads(path.read_text())]


class TestRanks(unittest.TestCase):
    def test_ranks_stop_at_the_same_step(self) -> None:
        job = Job(self, IN_STEP)
        for _ in range(6):
            self.assertEqual(job.run_ranks(3, STOP=1), ["", "", ""])
            self.assertEqual(job.markers(), {"ready", "saving", "saved"})
            for rank in range(3):
                want = [list(divmod(step, 7)) for step in range(job.progress())]
                self.assertEqual(saved(job, rank), want)
        epochs = job.progress() // 7 + 2
        want_outputs = Job(self, IN_STEP).run_ranks(3, EPOCHS=epochs)
        self.assertEqual(job.run_ranks(3, EPOCHS=epochs), want_outputs)

    def test_uneven_epochs_stop_at_a_point_that_both_have(self) -> None:
        program = """
    it = GavelIterator(range(2 + 4 * rank), load, save)
    for epoch in it.epochs(10**6):
        for item in it:
            train(epoch, item)
        all_reduce(epoch)
        """
        job = Job(self, COLLECTIVE + program)
        self.assertEqual(job.run_ranks(2, STOP=1), ["", ""])
        epochs, items = divmod(len(saved(job, 0)), 2)
        self.assertEqual(len(saved(job, 1)), 6 * epochs + items)

    def test_a_rank_that_has_finished_frees_the_others(self) -> None:
        program = """
    for item in GavelIterator(range(1 if rank else 50), load, save):
        train(0, item)
        time.sleep(0.001)
        """
        job = Job(self, COLLECTIVE + program)
        outputs = job.run_ranks(2, STOP=1)
        self.assertEqual([len(json.loads(output)) for output in outputs], [50, 1])
        self.assertEqual(job.published(), [])

    def test_one_failed_save_lets_all_go_on(self) -> None:
        program = """
    if rank == 1:
        save = lambda directory: 1 / 0
    for item in GavelIterator(range(10**6), load, save):
        train(0, item)
        all_reduce(item)
        if item > 3 and "ready" not in os.listdir(control):
            break
        all_reduce(f"{item}-again")
        """
        job = Job(self, COLLECTIVE + program)
        first, second = (len(json.loads(output)) for output in job.run_ranks(2, STOP=1))
        self.assertEqual(first, second)
        self.assertIn("ZeroDivisionError", job.log)
        self.assertEqual((job.markers(), list(job.checkpoints.iterdir())), ({"done"}, []))

    def test_not_ready_while_a_rank_is_missing(self) -> None:
        job = Job(self, "for item in GavelIterator(range(20), load, save): time.sleep(0.001)")
        job.run(RANK=0, WORLD_SIZE=2)
        self.assertEqual(job.markers(), set())
