"""What the wrapper sees of a run, and what happens when a save or a load goes wrong."""

import signal
import unittest

from .job import Job

LOOP = """
    it = GavelIterator(range(int(os.environ.get("ITEMS", 5))), load, save)
    for epoch in it.epochs(int(os.environ.get("EPOCHS", 2))):
        for item in it:
            step(item)
"""


def with_fault(fault: str) -> str:
    """Returns LOOP with a save that does this, half way through, if $FAULT is set."""
    return f"""
    def save(directory, whole=save):
        if "FAULT" in os.environ:
            open(f"{{directory}}/seen-0", "w").write("[[")
            {fault}
        whole(directory)
    {LOOP}"""


class TestStop(unittest.TestCase):
    def test_progress_counts_all_runs(self) -> None:
        job = Job(self, LOOP)
        job.run(STOP_AT=3)
        self.assertEqual((job.progress(), job.published()), (3, ["ckpt-3"]))
        job.run(STOP_AT=4)
        self.assertEqual((job.progress(), job.published()), (7, ["ckpt-3", "ckpt-7"]))
        self.assertIn("resumed after step 3", job.log)
        job.run()
        self.assertEqual((job.progress(), job.markers()), (10, {"ready"}))

    def test_a_lone_task_gives_its_wrapper_time_to_see_the_stop(self) -> None:
        program = f"""
    gavel_slurm._mover.sleep = lambda _: print("waits", file=sys.stderr)
    if "FOLLOWS" in os.environ:
        open(f"{{control}}/gavel-task-0", "w").close()
    {LOOP}"""
        job = Job(self, program)
        job.run(STOP_AT=3)
        self.assertNotIn("waits", job.log)
        job.run(STOP_AT=3, FOLLOWS=1)
        self.assertIn("waits", job.log)

    def test_first_step_is_reported_at_once(self) -> None:
        program = """
            gavel_slurm._mover.POLL_SECONDS = 3600
            for item in GavelIterator(range(2), load, save):
                if item == 1:
                    seen.append(open(os.environ["GAVEL_PROGRESS_FILE"]).read())
        """
        self.assertEqual(Job(self, program).run(), '["1\\n"]\n')

    def test_stop_at_the_very_end_finishes_the_job(self) -> None:
        cases = {"[1, 2]": {"ready"}, "iter([1, 2])": {"ready", "done"}}
        for loader, markers in cases.items():
            with self.subTest(loader):
                job = Job(self, f"for item in GavelIterator({loader}, load, save): step(item)")
                self.assertEqual(job.run(STOP_AT=2), job.run_plain())
                self.assertEqual(job.markers(), markers)

    def test_withdrawn_order_is_ignored(self) -> None:
        program = """
            for item in GavelIterator(range(8), load, save, stop_every=4):
                step(item)
                if item == 2:
                    os.remove(f"{control}/stop")
        """
        job = Job(self, program)
        self.assertTrue(job.run(STOP_AT=1))
        self.assertEqual(job.published(), [])

    def test_kill_in_mid_save_leaves_the_last_checkpoint(self) -> None:
        job = Job(self, with_fault("os.kill(os.getpid(), 9)"))
        job.run(STOP_AT=3)
        job.run(-signal.SIGKILL, STOP_AT=3, FAULT=1)
        self.assertEqual((job.published(), job.markers()), (["ckpt-3"], {"ready", "saving"}))
        self.assertEqual(job.run(), job.run_plain())

    def test_failed_save_loses_no_work(self) -> None:
        job = Job(self, with_fault("raise OSError(28, 'No space left on device')"))
        got = job.run(STOP_AT=3, FAULT=1)
        self.assertEqual(job.log.count("OSError: [Errno 28] No space"), 1)
        self.assertIn("will not be moved", job.log)
        self.assertEqual((job.markers(), list(job.checkpoints.iterdir())), ({"done"}, []))
        self.assertEqual(got, job.run_plain())

    def test_lost_control_directory_does_not_end_the_training(self) -> None:
        job = Job(self, "\n    if control: os.rmdir(control)" + LOOP)
        got = job.run()
        self.assertEqual(job.log.count("cannot reach gavel-srun"), 1)
        self.assertEqual(got, job.run_plain())

    def test_restart_without_a_checkpoint_is_announced(self) -> None:
        job = Job(self, LOOP)
        job.run()
        self.assertEqual(job.log, "")
        job.run()
        self.assertIn("starting from step 0", job.log)

    def test_job_that_inherits_the_variables_is_left_alone(self) -> None:
        job = Job(self, LOOP)
        job.run(STOP_AT=3, SLURM_JOB_ID=7, _GAVEL_JOB="7.0")
        self.assertEqual(job.published(), ["ckpt-3"])
        job.run(SLURM_JOB_ID=8, _GAVEL_JOB="7.0")
        self.assertEqual((job.log, job.markers()), ("", set()))

    def test_range_earns_one_hint(self) -> None:
        job = Job(self, LOOP.replace("it.epochs", "range"))
        job.run(EPOCHS=4)
        self.assertEqual(job.log.count("iterator.epochs(n)"), 1)

    def test_damaged_checkpoint_is_refused(self) -> None:
        cases = {
            "newer format": ("gavel.json", '{"version": 2}', "its format is 2"),
            "other ranks": ("gavel.json", '{"version": 1, "ranks": 4}', "4 ranks saved it"),
            "empty manifest": ("gavel.json", "", "cannot resume from"),
            "garbled place": ("place-0.pickle", "junk", "cannot resume from"),
        }
        for name, (file, text, message) in cases.items():
            with self.subTest(name):
                job = Job(self, LOOP)
                job.run(STOP_AT=3)
                (job.checkpoints / "ckpt-3" / file).write_text(text)
                self.assertEqual(job.run(1), "")
                self.assertIn(message, job.log)
                self.assertEqual(job.published(), ["ckpt-3"])

    def test_changed_program_is_refused(self) -> None:
        cases = {
            "ITEMS": "after 3 items, but the loader now has only 1",
            "EPOCHS": "ended before it had resumed",
        }
        for variable, message in cases.items():
            with self.subTest(variable):
                job = Job(self, LOOP)
                job.run(STOP_AT=8)
                job.run(1, **{variable: 1})
                self.assertIn(message, job.log)
