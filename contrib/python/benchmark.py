"""Measures what GavelIterator and the adapter cost on one rank, as run by gavel-srun."""

import atexit
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from statistics import median

from gavel_slurm import GavelIterator

TARGET_MICROSECONDS = 5
STEPS = range(2_000_000)
REPEATS = 7
HERE = Path(__file__).parent

# The steps are as short as can be, so that what is added to them stands out. The time is the
# mean over the best stretch of 1,000 steps, which is long enough to include polls and reports.
TIMED_MODEL = """
import atexit, time, torch
torch.set_num_threads(1)
times, data = [], [{"x": torch.ones(1)}] * 8000
atexit.register(lambda: print(min(b - a for a, b in zip(times, times[1000:])) / 1000))
class Model(torch.nn.Linear):
    def forward(self, x):
        times.append(time.process_time())
        return {"loss": super().forward(x).sum()}
"""
FRAMEWORKS = {
    "pytorch_lightning": """
import pytorch_lightning as pl
class Module(pl.LightningModule):
    def training_step(self, batch): return self.model(**batch)
    def configure_optimizers(self): return torch.optim.SGD(self.parameters())
module = Module()
module.model = Model(1, 1)
pl.Trainer(max_epochs=1, barebones=True).fit(module, torch.utils.data.DataLoader(data))
""",
    "transformers": """
from transformers import Trainer, TrainingArguments
arguments = TrainingArguments(
    num_train_epochs=1, per_device_train_batch_size=1, save_strategy="no", disable_tqdm=True)
Trainer(Model(1, 1), arguments, train_dataset=data).train()
""",
}


def microseconds_per_step(items: Iterable[int]) -> float:
    start = time.process_time()
    for _ in items:
        pass
    return (time.process_time() - start) / len(STEPS) * 1e6


def new_run() -> dict[str, str]:
    """Returns the wrapper's variables for a run with the adapter."""
    directory = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, directory)  # Runs after the iterator's last report.
    shutil.copytree(HERE / "gavel_slurm", f"{directory}/python/_gavel")
    shutil.copy(HERE / "gavel_slurm/adapter/sitecustomize.py", f"{directory}/python")
    return {
        "GAVEL_CHECKPOINT_DIR": directory,
        "GAVEL_CONTROL_DIR": directory,
        "GAVEL_PROGRESS_FILE": f"{directory}/progress",
        "_GAVEL_ADAPTER_SAVES": "1",
        "PYTHONPATH": f"{directory}/python",
    }


def added_by_adapter(measure: Callable[[dict[str, str]], float], turns: int) -> float:
    """Takes turns with and without it, and compares the least of each."""
    pairs = [(measure({}), measure(new_run())) for _ in range(turns)]
    return min(adapted for _, adapted in pairs) - min(bare for bare, _ in pairs)


def start_seconds(variables: dict[str, str]) -> float:
    began = time.monotonic()
    subprocess.run([sys.executable, "-c", "pass"], env=os.environ | variables, check=True)
    return time.monotonic() - began


def step_seconds(script: str, variables: dict[str, str]) -> float:
    command = [sys.executable, "-c", TIMED_MODEL + script]
    with tempfile.TemporaryDirectory() as scratch:
        ran = subprocess.run(
            command, env=os.environ | variables, cwd=scratch, check=True, capture_output=True
        )
    return float(ran.stdout.split()[-1])


def measure_adapter() -> bool:
    start = added_by_adapter(start_seconds, 20)
    print(f"adapter, added to Python's start  {start * 1e3:.1f} ms (target: under 50)")
    met = start < 0.050
    for module, script in FRAMEWORKS.items():
        if not find_spec(module):
            print(f"{module} is not installed")
            continue
        share = added_by_adapter(partial(step_seconds, script), 3) / 0.010
        print(f"adapter, added to a step of 10 ms under {module}  {share:.2%} (target: under 1%)")
        met = met and share < 0.01
    return met


def main() -> int:
    adapter_is_cheap = measure_adapter()
    os.environ.update(new_run())
    iterator = GavelIterator(STEPS, state={})
    bare, wrapped = [], []
    for _ in iterator.epochs(REPEATS):
        bare.append(microseconds_per_step(STEPS))
        wrapped.append(microseconds_per_step(iterator))

    added = median(wrapped) - median(bare)
    print(f"bare loop      {median(bare):.3f} microseconds a step")
    print(f"GavelIterator  {median(wrapped):.3f}")
    print(f"added          {added:.3f} (target: under {TARGET_MICROSECONDS})")
    return 0 if adapter_is_cheap and added < TARGET_MICROSECONDS else 1


if __name__ == "__main__":
    sys.exit(main())
