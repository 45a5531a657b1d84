"""The files through which the program and gavel-srun talk; see docs/wrapper.md."""

from __future__ import annotations

import os
import sys
import time
from contextlib import suppress
from pathlib import Path

# Markers: empty files in GAVEL_CONTROL_DIR. The wrapper writes STOP, and we write the rest.
READY, STOP, SAVING, SAVED, DONE = "ready", "stop", "saving", "saved", "done"
# These hold a line of text.
NOTE, FIXED, TOTAL, SIZES = "note", "fixed", "total", "sizes"
# These are for the wrapper of the same release, and an earlier one ignores them.
ADAPTER, COMPLETE, SEVERAL = "gavel-adapter", "gavel-complete", "gavel-several"
SAVE, UNSAFE, UPDATES = "gavel-save", "gavel-unsafe", "gavel-updates"
# The wrapper of a step's first task has this one, if another gives the orders.
FOLLOWER = "gavel-task-0"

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
        # torchrun may start its ranks again within one run.
        self.attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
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
        self._replace(self._progress, steps)

    def write(self, marker: str, text: object) -> None:
        self._replace(str(self.control / marker), text)

    def tell(self, news: str) -> None:
        """Says something in the log and in gavel-srun --status."""
        say(news)
        self.write(NOTE, news)

    def fix(self, reason: str) -> None:
        """Keeps the job from being moved in this run."""
        if not self.has(FIXED):
            say(f"this job will not be moved: {reason}")
            self.write(FIXED, reason)

    def claim(self, rank: int) -> bool:
        """Tells whether this is the only program of the call, and so may use its checkpoints."""
        while self.has(SAVED):  # What has started us does not know that the run is over.
            time.sleep(POLL_SECONDS)
        try:
            (self.control / f"program-{self.attempt}-{rank}").touch(exist_ok=False)
        except FileExistsError:
            self.mark(SEVERAL)
        except OSError as error:
            self.complain(error)
        if not self.has(SEVERAL):
            return True
        self.fix("several training programs share one call; give each its own gavel-srun")
        return False

    def complain(self, error: OSError) -> None:
        """Logs the first fault of the control directory."""
        if not self._complained:
            say(f"cannot reach gavel-srun: {error}")
        self._complained = True

    def _replace(self, path: str, text: object) -> None:
        draft = f"{path}.new-{os.getpid()}"
        try:
            with open(draft, "w", encoding="utf-8", errors="replace") as file:
                file.write(f"{text}\n")
            os.replace(draft, path)
        except OSError as error:
            self.complain(error)
