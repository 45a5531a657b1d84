"""Runs a program in new processes, playing the part of gavel-srun."""

import atexit
import multiprocessing
import os
import shutil
import sys
import tempfile
import textwrap
import traceback
import unittest
from pathlib import Path

import gavel_slurm._run

# What every test program starts with. step() stands for a training step: it
# records its item with a random number, and asks for a stop if this is step $STOP_AT.
PRELUDE = """
import json, os, random, sys, time
import gavel_slurm._mover, gavel_slurm._ranks
from gavel_slurm import GavelIterator

gavel_slurm._mover.POLL_SECONDS = 0
gavel_slurm._ranks.POLL_SECONDS = gavel_slurm._ranks._WAIT_SECONDS = 0.002
control = os.environ.get("GAVEL_CONTROL_DIR")
rank = int(os.environ.get("RANK", 0))
random.seed(rank)
seen, steps = [], 0

def save(directory):
    with open(f"{directory}/seen-{rank}", "w") as file:
        json.dump(seen, file)

def load(directory):
    with open(f"{directory}/seen-{rank}") as file:
        seen[:] = json.load(file)

def order_stop():
    open(f"{control}/stop", "w").close()

def step(*item):
    global steps
    seen.append([*item, random.random()])
    steps += 1
    if steps == int(os.environ.get("STOP_AT", 0)):
        order_stop()
"""

# What follows it in a framework's program. Each run works in a new directory, as under Hydra.
_ADAPTED = """
import importlib, logging, tempfile, warnings, torch
warnings.simplefilter("ignore")
logging.disable(logging.WARNING)
os.chdir(tempfile.mkdtemp(dir=os.path.dirname(sys.stdout.name)))
os.environ.update(_GAVEL_ADAPTER_SAVES="1", TORCHINDUCTOR_CACHE_DIR=os.getcwd(), USER="test")
if control:
    importlib.import_module("gavel_slurm.adapter.{adapter}").adapt(sys.modules["{module}"])
"""
UNDER_LIGHTNING = _ADAPTED.format(adapter="lightning", module="pytorch_lightning.trainer.trainer")
UNDER_TRAINER = _ADAPTED.format(adapter="trainer", module="transformers.trainer")


class Process(multiprocessing.get_context("fork").Process):
    """A program in a fork, which starts far sooner than a new interpreter with PyTorch."""

    def __init__(self, source: str, variables: dict[str, object], logs: Path) -> None:
        super().__init__()
        self.source, self.variables, self.logs = source, variables, logs

    def run(self) -> None:
        os.environ.clear()
        os.environ.update({name: str(value) for name, value in self.variables.items()})
        sys.stdout = (self.logs / "stdout").open("w", buffering=1)
        sys.stderr = (self.logs / "stderr").open("w", buffering=1)
        gavel_slurm._run.current.cache_clear()
        atexit._clear()
        try:
            exec(self.source, {"__name__": "__main__"})
        except Exception:
            traceback.print_exc()
            sys.exit(1)
        finally:
            atexit._run_exitfuncs()


class Job:
    """A program with a checkpoint directory. If it gets to its end, it prints what it has seen."""

    def __init__(self, test: unittest.TestCase, program: str) -> None:
        self.root = Path(tempfile.mkdtemp())
        test.addCleanup(shutil.rmtree, self.root)
        self.test = test
        self.checkpoints = self.root / "checkpoints"
        self.checkpoints.mkdir()
        self.control = self.root / "control"
        self.source = PRELUDE + textwrap.dedent(program) + "\nprint(json.dumps(seen))\n"
        self.runs = 0

    def start(self, **variables: object) -> Process:
        process = Process(self.source, variables, Path(tempfile.mkdtemp(dir=self.root)))
        process.start()
        self.test.addCleanup(process.kill)
        return process

    def next_run(self) -> dict[str, object]:
        """Returns the environment of a new run."""
        shutil.rmtree(self.control, ignore_errors=True)
        self.control.mkdir()
        self.runs += 1
        return {
            "GAVEL_CHECKPOINT_DIR": self.checkpoints,
            "GAVEL_CONTROL_DIR": self.control,
            "GAVEL_PROGRESS_FILE": self.control / "progress",
            "GAVEL_RESTART_COUNT": self.runs - 1,
        }

    def finish(self, process: Process, status: int = 0) -> str:
        process.join(timeout=120)
        self.log = (process.logs / "stderr").read_text()
        self.test.assertEqual(process.exitcode, status, self.log)
        return (process.logs / "stdout").read_text()

    def run_plain(self) -> str:
        return self.finish(self.start())

    def run(self, status: int = 0, **variables: object) -> str:
        return self.finish(self.start(**self.next_run(), **variables), status)

    def run_ranks(self, count: int, **variables: object) -> list[str]:
        shared = self.next_run() | variables
        processes = [self.start(**shared, RANK=rank, WORLD_SIZE=count) for rank in range(count)]
        return [self.finish(process) for process in processes]

    def markers(self) -> set[str]:
        return set(os.listdir(self.control)) & {"ready", "saving", "saved", "done"}

    def progress(self) -> int:
        return int((self.control / "progress").read_text())

    def published(self) -> list[str]:
        return sorted(path.name for path in self.checkpoints.glob("ckpt-*"))

    def check_moves(self, stride: int) -> None:
        """Stops the program every few steps, and compares its end with a plain run's."""
        while not (got := self.run(STOP_AT=stride)):
            self.test.assertEqual(self.markers(), {"ready", "saving", "saved"})
            self.test.assertLess(self.runs, 15, "the job makes no progress")
        self.test.assertGreater(self.runs, 1)
        self.test.assertEqual(got, self.run_plain())
