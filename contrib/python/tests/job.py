"""Runs a program in new processes, playing the part of gavel-srun."""

import os
import shutil
import subprocess
import sys
import tempfile
import textwrap
import unittest
from pathlib import Path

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

    def start(self, **variables: object) -> "subprocess.Popen[str]":
        environment = {"PYTHONPATH": str(Path(__file__).parents[1]), "PATH": os.defpath}
        process = subprocess.Popen(
            [sys.executable, "-S", "-c", self.source],
            env=environment | {name: str(value) for name, value in variables.items()},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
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

    def finish(self, process: "subprocess.Popen[str]", status: int = 0) -> str:
        output, self.log = process.communicate(timeout=60)
        self.test.assertEqual(process.returncode, status, self.log)
        return output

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
