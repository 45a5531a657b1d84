"""Has each Python of the tests wait at its exit until Gloo's workers are idle.

A worker that gets no CPU may still hold the last collective when the interpreter
shuts down. To free that it takes the GIL, and the process aborts with "terminate
called without an active exception". That needs no Gavel, and destroy_process_group
does not prevent it.
"""

import atexit
import os
import sys
import time


def _is_at_work(thread: str) -> bool:
    try:
        with open(f"/proc/self/task/{thread}/stat") as stat:
            return "(pt_gloo_runloop) R" in stat.read()
    except OSError:  # The thread has ended.
        return False


@atexit.register
def _await_workers() -> None:
    # One look could miss a worker that waits for the GIL, which the sleep hands over.
    idle = 0
    while "torch.distributed" in sys.modules and idle < 3:
        time.sleep(0.001)
        idle = 0 if any(map(_is_at_work, os.listdir("/proc/self/task"))) else idle + 1
