"""Shows which samples a script has trained on, and how it ended."""

import json
import os
from typing import Any


def _path(name: str) -> str:
    return f"{os.environ['HOME']}/{name}-{os.environ['SLURM_JOB_ID']}"


def note(step: int, samples: Any) -> None:
    with open(_path("samples"), "a") as file:
        print(json.dumps({"step": step, "samples": samples.tolist()}), file=file)


def show(model: Any) -> None:
    weights = [
        weight for part in model.parameters() for weight in part.flatten().tolist()
    ]
    # srun cuts a long line of output into pieces, and puts other tasks' lines between them.
    with open(_path("weights"), "a") as file:
        json.dump(weights, file)
