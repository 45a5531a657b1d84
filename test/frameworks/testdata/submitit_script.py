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
        while not os.path.exists(f"finish-{os.environ['SLURM_JOB_ID']}"):
            optimizer.step()
            time.sleep(
                {"k80": 0.9, "p100": 0.3, "v100": 0.1}[os.environ["GAVEL_GPU_TYPE"]]
            )


# With so short a limit, submitit takes every signal for a time-out, and here it allows only one.
executor = submitit.AutoExecutor(
    "logs", cluster="slurm", slurm_python="gavel-srun python", slurm_max_num_timeout=1
)
executor.update_parameters(timeout_min=9, slurm_gres="gpu:1", slurm_mem="2G")
print(executor.submit(Training()).job_id)
