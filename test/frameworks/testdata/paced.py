"""Runs an unchanged script, and keeps it from finishing before the test has moved it.

    paced.py STEPS,STEPS,... SCRIPT [ARGUMENT]...

Run N waits after the Nth number of optimizer steps. Later runs go to the end.
"""

import os
import runpy
import sys
import time

from torch.optim.optimizer import register_optimizer_step_post_hook

run = int(os.environ.get("GAVEL_RESTART_COUNT", "0"))
limits = [int(word) for word in sys.argv[1].split(",")]
steps = 0


def pace(*_: object) -> None:
    global steps
    steps += 1
    if steps == limits[run]:
        print(f"run {run} waits on {os.environ['GAVEL_GPU_TYPE']}", flush=True)
        # A program that is stopped by a signal gets no such file, and waits in here.
        while not os.path.exists(os.path.join(os.environ["GAVEL_CONTROL_DIR"], "stop")):
            time.sleep(0.05)
    if steps >= limits[run]:
        time.sleep(0.25)


if run < len(limits):
    register_optimizer_step_post_hook(pace)
sys.argv = sys.argv[2:]
runpy.run_path(sys.argv[0], run_name="__main__")
