"""Submits a function that saves in submitit's way, and prints the job's id."""

import os
import time

import submitit
import torch


class Training(submitit.helpers.Checkpointable):
    def __init__(self) -> None:
        self.runs = 0

    def __call__(self) -> None:
        self.runs += 1
        print(f"run {self.runs} of the function", flush=True)
        optimizer = torch.optim.SGD(torch.nn.Linear(1, 1).parameters())
        while self.runs < 3:
            optimizer.step()
            time.sleep(
                {"k80": 0.9, "p100": 0.3, "v100": 0.1}[os.environ["GAVEL_GPU_TYPE"]]
            )


# With so short a limit, submitit takes every signal for a time-out, and here it allows only one.
# The limit also holds for all runs together, so the function ends as soon as it has been moved twice.
executor = submitit.AutoExecutor(
    "logs", cluster="slurm", slurm_python="gavel-srun python", slurm_max_num_timeout=1
)
executor.update_parameters(
    timeout_min=10, slurm_signal_delay_s=10, slurm_gres="gpu:1", slurm_mem="2G"
)
print(executor.submit(Training()).job_id)
