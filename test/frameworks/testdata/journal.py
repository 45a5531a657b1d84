"""Shows which samples a script has trained on, and how it ended."""

import json
import os
from typing import Any

_NAME = f"{os.environ['HOME']}/samples-{os.environ['SLURM_JOB_ID']}"


def note(step: int, samples: Any) -> None:
    with open(_NAME, "a") as file:
        print(json.dumps({"step": step, "samples": samples.tolist()}), file=file)


def show(model: Any) -> None:
    weights = [
        weight for part in model.parameters() for weight in part.flatten().tolist()
    ]
    print(f"\nresult: {json.dumps(weights)}", flush=True)
