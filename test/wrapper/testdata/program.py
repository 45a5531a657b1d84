"""Programs that take the signal to save in awkward ways. The first argument picks one.

Each appends what happens to it to events-JOB, and finishes at once in a run
after the first unless it says otherwise.
"""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

CHECKPOINTS = Path(os.environ["GAVEL_CHECKPOINT_DIR"])
CONTROL = Path(os.environ["GAVEL_CONTROL_DIR"])
JOB = os.environ["SLURM_JOB_ID"]


def note(event: str) -> None:
    with open(f"events-{JOB}", "a") as events:
        print(event, file=events)


def until(condition: Callable[[], bool]) -> None:
    while not condition():
        time.sleep(0.05)


def await_signal(number: int = signal.SIGUSR1) -> None:
    heard = []
    signal.signal(number, lambda *_: heard.append(number))
    note("ready")
    until(lambda: bool(heard))


def launcher() -> None:
    """Like torchrun: no handler for USR1, and ranks in sessions of their own."""
    command = [sys.executable, __file__, "slow_rank", JOB]
    ranks = [subprocess.Popen(command, start_new_session=True) for _ in range(2)]
    sys.exit(max(rank.wait() for rank in ranks))


def slow_rank() -> None:
    """Saves for longer than torchrun or Slurm would wait, and leaves a process behind."""
    subprocess.Popen(["sleep", f"9999.{JOB}"], start_new_session=True)
    await_signal()
    time.sleep(40)
    note("saved")


def loaders() -> None:
    """Forks two helpers that inherit the handler."""
    role = "trainer"
    heard = []

    def handle(*_: object) -> None:
        note(f"{role} signalled")
        heard.append(True)

    signal.signal(signal.SIGUSR1, handle)
    for _ in range(2):
        if os.fork() == 0:
            role = "loader"
            until(lambda: False)
    note("ready")
    until(lambda: bool(heard))
    time.sleep(0.5)  # a second signal would be noted


def listens() -> None:
    """Notes each signal, and ends a while after the first."""
    heard = []

    def handle(number: int, _: object) -> None:
        note(signal.Signals(number).name)
        heard.append(number)

    for number in (signal.SIGTERM, signal.SIGUSR1, signal.SIGALRM):
        signal.signal(number, handle)
    time.sleep(1.1)  # the wrapper takes a younger process to be still starting
    note("ready")
    until(lambda: bool(heard))
    time.sleep(2)  # a second signal would be noted
    note("saved")


def gated() -> None:
    """Saves for as long as the test wants."""
    await_signal()
    note("saving")
    until(Path(f"finish-{JOB}").exists)
    note("saved")


def hangs() -> None:
    (CHECKPOINTS / "ckpt-1").mkdir()
    await_signal()
    (CHECKPOINTS / ".tmp-2").mkdir()
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    until(lambda: False)


def dies_saving() -> None:
    """Ends as it would for lack of memory, and waits in its next run."""
    await_signal()
    os.kill(os.getpid(), signal.SIGKILL)


def late_handler() -> None:
    note("starting")
    until((CONTROL / "stop").exists)
    time.sleep(1.5)
    await_signal()
    note("saved")


def no_handler() -> None:
    note("ready")
    until(Path(f"finish-{JOB}").exists)


def requeues_itself() -> None:
    """Like Lightning: saves, requeues the job, and trains on."""
    await_signal()
    note("saved")
    subprocess.run(["scontrol", "requeue", JOB], check=True)
    until(lambda: False)


def iterator() -> None:
    """Speaks the marker protocol, and would die of any signal."""
    (CONTROL / "ready").touch()
    note("ready")
    until((CONTROL / "stop").exists)
    (CONTROL / "saving").touch()
    note("saved")
    (CONTROL / "saved").touch()


def forgets() -> None:
    """Starts from the first step in every run."""
    Path(os.environ["GAVEL_PROGRESS_FILE"]).write_text("7\n")
    await_signal()


def counts_aloud() -> None:
    """Prints its last step as it is signalled."""
    print("loss 0.9 at step 1")
    await_signal()
    print("loss 0.1 at step 50")


if __name__ == "__main__":
    if os.environ["GAVEL_RESTART_COUNT"] != "0" and sys.argv[1] not in (
        "forgets",
        "dies_saving",
    ):
        note(" ".join(["resumed", *sorted(os.listdir(CHECKPOINTS))]))
    else:
        globals()[sys.argv[1]]()
