"""Submits a function that needs three time limits, and prints the job's id."""

import time
from typing import Any

import submitit


class Waiting(submitit.helpers.Checkpointable):
    def __init__(self) -> None:
        self.timeouts = 0

    def __call__(self) -> None:
        while self.timeouts < 2:
            time.sleep(0.1)

    def checkpoint(self) -> Any:
        self.timeouts += 1
        return super().checkpoint()


executor = submitit.AutoExecutor(
    "logs", cluster="slurm", slurm_python="gavel-srun python"
)
executor.update_parameters(timeout_min=2, slurm_gres="gpu:1")
print(executor.submit(Waiting()).job_id)
