"""Measures the CPU time that GavelIterator adds to a step on one rank, as run by gavel-srun."""

import atexit
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Iterable
from statistics import median

from gavel_slurm import GavelIterator

TARGET_MICROSECONDS = 5
STEPS = range(2_000_000)
REPEATS = 7


def microseconds_per_step(items: Iterable[int]) -> float:
    start = time.process_time()
    for _ in items:
        pass
    return (time.process_time() - start) / len(STEPS) * 1e6


def main() -> int:
    directory = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, directory)  # Runs after the iterator's last report.
    os.environ["GAVEL_CHECKPOINT_DIR"] = os.environ["GAVEL_CONTROL_DIR"] = directory
    os.environ["GAVEL_PROGRESS_FILE"] = f"{directory}/progress"

    iterator = GavelIterator(STEPS, load_checkpoint=print, save_checkpoint=print)
    bare, wrapped = [], []
    for _ in iterator.epochs(REPEATS):
        bare.append(microseconds_per_step(STEPS))
        wrapped.append(microseconds_per_step(iterator))

    added = median(wrapped) - median(bare)
    print(f"bare loop      {median(bare):.3f} microseconds a step")
    print(f"GavelIterator  {median(wrapped):.3f}")
    print(f"added          {added:.3f} (target: under {TARGET_MICROSECONDS})")
    return 0 if added < TARGET_MICROSECONDS else 1


if __name__ == "__main__":
    sys.exit(main())
