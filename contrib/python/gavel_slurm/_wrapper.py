"""The files through which the program and gavel-srun talk; see docs/wrapper.md."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from pathlib import Path

# Markers: empty files in GAVEL_CONTROL_DIR. The wrapper writes STOP, and we write the rest.
READY, STOP, SAVING, SAVED, DONE = "ready", "stop", "saving", "saved", "done"

POLL_SECONDS = 0.2


def say(message: str) -> None:
    """Writes a line to the job's log."""
    print(f"gavel: {message}", file=sys.stderr, flush=True)


def is_present() -> bool:
    """Tells whether gavel-srun runs this program.

    A job that a wrapped program submits inherits the variables, but must not
    take over its parent's checkpoints.
    """
    job = os.environ.get("SLURM_JOB_ID")
    wrapped_job = os.environ.get("_GAVEL_JOB", "").partition(".")[0]
    inherited = job and wrapped_job and job != wrapped_job
    return bool(os.environ.get("GAVEL_CONTROL_DIR")) and not inherited


class Wrapper:
    """The gavel-srun above this program. A file system's hiccup never ends the training."""

    def __init__(self) -> None:
        for name in "GAVEL_CHECKPOINT_DIR", "GAVEL_PROGRESS_FILE":
            if not os.environ.get(name):
                raise RuntimeError(f"GAVEL_CONTROL_DIR is set, but {name} is not")
        self.control = Path(os.environ["GAVEL_CONTROL_DIR"]).absolute()
        self.checkpoints = Path(os.environ["GAVEL_CHECKPOINT_DIR"]).absolute()
        self.restarts = os.environ.get("GAVEL_RESTART_COUNT", "0")
        self._progress = os.path.abspath(os.environ["GAVEL_PROGRESS_FILE"])
        self._complained = False

    def has(self, marker: str) -> bool:
        # NFS caches a failed stat for up to a minute, but checks anew when a directory is opened.
        with suppress(OSError):
            return marker in os.listdir(self.control)
        return False

    def mark(self, marker: str) -> None:
        try:
            (self.control / marker).touch()
        except OSError as error:
            self.complain(error)

    def unmark(self, marker: str) -> None:
        with suppress(OSError):
            (self.control / marker).unlink()

    def report(self, steps: int) -> None:
        try:
            with open(self._progress + ".new", "w") as file:
                file.write(f"{steps}\n")
            os.replace(self._progress + ".new", self._progress)
        except OSError as error:
            self.complain(error)

    def complain(self, error: OSError) -> None:
        """Logs the first fault of the control directory."""
        if not self._complained:
            say(f"cannot reach gavel-srun: {error}")
        self._complained = True
