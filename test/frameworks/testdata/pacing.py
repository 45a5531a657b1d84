"""Keeps a script from finishing before the test has moved it, and shows how it ended."""

import hashlib
import os
import time
from typing import Any

_SECONDS = {"k80": 1.5, "p100": 0.9, "v100": 0.6}
_SLOWDOWN = float(os.environ.get("SLOWDOWN", "1"))
_steps = 0


def pace() -> None:
    """Is called in each step. While the file hurry-JOB-RUN is absent, steps are slow."""
    global _steps
    _steps += 1
    job, run = os.environ["SLURM_JOB_ID"], os.environ.get("GAVEL_RESTART_COUNT")
    if _steps == 4:
        print(f"run {run} is under way", flush=True)
    if run is not None and not os.path.exists(
        f"{os.environ['HOME']}/hurry-{job}-{run}"
    ):
        time.sleep(_SECONDS[os.environ["GAVEL_GPU_TYPE"]] * _SLOWDOWN)


def show(model: Any, steps: int) -> None:
    weights = repr([parameter.tolist() for parameter in model.parameters()])
    print(
        f"\nresult: {steps} steps, {hashlib.sha256(weights.encode()).hexdigest()}",
        flush=True,
    )
