"""Several models, periodic saves, and the warnings about loops that a move would change."""

import json
import unittest

from .job import Job
from .test_ranks import COLLECTIVE

FOLDS = """
    class Model:
        total = 0
        def state_dict(self): return self.total
        def load_state_dict(self, total): self.total = total

    for fold in range(3):
        model = Model()
        def keep(directory): open(f"{{directory}}/total", "w").write(str(model.total))
        def fetch(directory): model.total = float(open(f"{{directory}}/total").read())
        it = GavelIterator(random.sample(range(100), 2), {state})
        for epoch in {epochs}:
            for item in it:
                model.total += item + random.random()
                step()
            {last}
        results = [*results[:fold], model.total] if fold else [model.total]
    seen[:] = results
"""

OBJECTS, FUNCTIONS = "state=[model]", "fetch, keep"


class TestSeveralModels(unittest.TestCase):
    def test_each_fold_has_its_true_result(self):
        for state, epochs, last in [
            (OBJECTS, "it.epochs(2)", ""),
            (FUNCTIONS, "it.epochs(2)", ""),
            (OBJECTS, "it.epochs(9)", "if epoch == 1: break"),
            (OBJECTS, "range(2)", ""),
        ]:
            for stride in 1, 5:
                with self.subTest(state=state, epochs=epochs, stride=stride):
                    program = FOLDS.format(state=state, epochs=epochs, last=last)
                    Job(self, program).check_moves(stride)

    def test_a_fold_that_could_not_be_restored_ends_the_moves(self):
        job = Job(self, FOLDS.format(state=FUNCTIONS, epochs="range(2)", last=""))
        got = job.run(STOP_AT=6)
        self.assertIn("could not be restored", (job.control / "fixed").read_text())
        self.assertEqual((job.markers(), got), (set(), job.run_plain()))

    def test_a_fold_that_the_script_skips_gives_no_other_its_model(self):
        program = FOLDS.format(state=OBJECTS, epochs="it.epochs(2)", last="")
        job = Job(self, program.replace("range(3)", "range(int(os.environ['FIRST']), 3)"))
        job.run(STOP_AT=6, FIRST=0)
        self.assertEqual(job.run(1, FIRST=1), "")
        self.assertIn("fold was 0, and is 1", job.log)

    def test_a_program_that_was_never_moved_leaves_no_file(self):
        job = Job(self, FOLDS.format(state=OBJECTS, epochs="it.epochs(2)", last=""))
        job.run()
        self.assertEqual(list(job.checkpoints.iterdir()), [])

    def test_a_second_program_in_the_call_loads_nothing(self):
        job = Job(self, "for item in GavelIterator(range(5), load, save): step(item)")
        job.run(STOP_AT=2)
        same_run = job.next_run()
        job.finish(job.start(**same_run))
        job.finish(job.start(**same_run))
        self.assertNotIn("resumed", job.log)
        self.assertIn("give each its own gavel-srun", job.log)


class TestPeriodicSaves(unittest.TestCase):
    def test_a_lost_run_resumes_from_the_last_one(self):
        program = """
            it = GavelIterator(range(4), load, save, save_every=1e-9)
            for item in it.steps(9):
                if it.step == int(os.environ.get("LOST_AT", -1)): os.kill(os.getpid(), 9)
                step(item)
        """
        job = Job(self, program)
        job.run(-9, LOST_AT=6)
        self.assertEqual(job.markers(), {"ready"})
        got = job.run()
        self.assertIn("resumed after step 6 ", job.log)
        self.assertEqual(got, job.run_plain())

    def test_they_are_on_by_default(self):
        program = """
            gavel_slurm._mover.monotonic = lambda: now
            now = 0
            for item in GavelIterator(range(7), load, save, **json.loads(os.environ["OPTIONS"])):
                now += 200
        """
        for options, want in ("{}", ["ckpt-5"]), ('{"save_every": 0}', []):
            job = Job(self, program)
            job.run(OPTIONS=options)
            self.assertEqual(job.published(), want)

    def test_ranks_save_again_and_again_and_then_stop(self):
        program = """
    it = GavelIterator(range(7), load, save, save_every=0.01)
    for item in it.steps(10**6):
        step(item)
        all_reduce(it.step)
        if len(os.listdir(os.environ["GAVEL_CHECKPOINT_DIR"])) > 4: order_stop()
        """
        job = Job(self, COLLECTIVE + program)
        self.assertEqual(job.run_ranks(3), ["", "", ""])
        self.assertGreater(len(job.published()), 4)
        for name in job.published():
            counts = {len(json.loads(p.read_text())) for p in job.checkpoints.glob(f"{name}/0/*")}
            self.assertEqual(counts, {int(name.removeprefix("ckpt-"))})


class TestAdvice(unittest.TestCase):
    def advice(self, loop):
        job = Job(self, "values = {'best': 9}\nit = GavelIterator('abc', state=values)\n" + loop)
        job.run()
        return job.log

    def test_a_variable_that_is_not_saved_is_named(self):
        log = self.advice(
            "best, rate, history = 9, 0.1, []\n"
            "for epoch in it.epochs(3):\n"
            "    for item in it: loss = 1\n"
            "    best = values['best'] = epoch; history.append(loss)\n"
        )
        self.assertIn("a move will lose best, history;", log)

    def test_a_loop_that_counts_its_own_steps(self):
        log = self.advice("data = iter(it)\nfor number in range(3): next(data)")
        self.assertIn("iterator.steps(n)", log)

    def test_sound_loops_get_none(self):
        for loop in (
            "next(iter(it))\nfor item in it.steps(7): values['best'] -= 1",
            "for epoch in it.epochs(2):\n    for i, item in enumerate(it, it.start): pass",
        ):
            self.assertEqual(self.advice(loop), "")

    def test_steps_gives_the_items_itself(self):
        job = Job(self, "it = GavelIterator('abc', load, save)\nfor _ in it.steps(3): iter(it)")
        job.run(1)
        self.assertIn("yields the items itself", job.log)
