"""A trainer that prints what happens to it, and finishes at once if it finds a checkpoint.

Its argument says what makes it save: "markers", or the name of a signal.
With "greedy" after that, its save takes all the memory there is, and with "crashing" it aborts.
"""

import os
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path

CHECKPOINT = Path(os.environ["GAVEL_CHECKPOINT_DIR"]) / "ckpt-1"
CONTROL = Path(os.environ["GAVEL_CONTROL_DIR"])


def note(event: str) -> None:
    os.write(1, f"event: {event}\n".encode())


def until(condition: Callable[[], bool]) -> None:
    while not condition():
        time.sleep(0.05)


def save() -> None:
    # A second signal would be noted meanwhile, and the container's end would cut the save short.
    time.sleep(1)
    if "crashing" in sys.argv:
        os.abort()
    hoard = []
    while "greedy" in sys.argv:
        hoard.append(b"x" * 2**24)
    os.listdir("/.singularity.d/env" if "APPTAINER_NAME" in os.environ else "/")
    CHECKPOINT.mkdir()
    note("saved")


def on_markers() -> None:
    (CONTROL / "ready").touch()
    note("ready")
    until((CONTROL / "stop").exists)
    (CONTROL / "saving").touch()
    save()
    (CONTROL / "saved").touch()


def on_signal(name: str) -> None:
    heard = []

    def handle(*_: object) -> None:
        note(name)
        heard.append(name)

    signal.signal(signal.Signals["SIG" + name], handle)
    time.sleep(1.1)  # the wrapper takes a younger process to be still starting
    note("ready")
    until(lambda: bool(heard))
    save()


if CHECKPOINT.exists():
    note("resumed on " + os.environ["GAVEL_GPU_TYPE"])
elif sys.argv[1] == "markers":
    on_markers()
else:
    on_signal(sys.argv[1])
