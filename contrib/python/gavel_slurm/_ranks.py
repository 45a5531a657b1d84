"""How the processes of a job choose one step to stop at.

They talk through file names in the control directory, so any framework will do
and a step costs no message. A rank cannot just wait for the others once it
hears of a stop: one of them may already be in the next step's all-reduce,
waiting for it. So a thread in each rank votes, wherever the rank is, for the
first point that the rank has not passed. Every rank goes on to the highest vote
and waits there for the rest. The end of an epoch raises a rank's vote, so
ranks whose epochs differ in length meet at the start of the next.
"""

from __future__ import annotations

import os
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from ._wrapper import POLL_SECONDS, READY, STOP, Wrapper

# A point between two steps: the number of finished loops, and of items in this one.
Point = tuple[int, int]

_NEVER: Point = (sys.maxsize, 0)
_VOTING = "voting"  # Rank 0's marker for a stop that it has seen, and that now stands.
_WAIT_SECONDS = 0.02

_RANK_VARIABLES = [
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
]


def find(wrapper: Wrapper) -> Alone | Together:
    """Returns this process's part in the job."""
    rank, count = _identity()
    return Together(wrapper, rank, count) if count > 1 else Alone(wrapper)


def _identity() -> tuple[int, int]:
    torch = sys.modules.get("torch.distributed")
    if torch and torch.is_available() and torch.is_initialized():
        return torch.get_rank(), torch.get_world_size()
    for rank, count in _RANK_VARIABLES:
        if rank in os.environ and count in os.environ:
            return int(os.environ[rank]), int(os.environ[count])
    return 0, 1


class Alone:
    """The only process of a job. Together's methods mean the same."""

    rank, count = 0, 1

    def __init__(self, wrapper: Wrapper) -> None:
        self.ahead: Point = (0, 0)  # The first point that this rank has not passed.
        self.alert = False  # Set while agree must be asked at each point.
        self._wrapper = wrapper

    def join(self) -> None:
        """Tells the wrapper that a stop will be honoured from now on."""
        self._wrapper.mark(READY)

    def poll(self) -> None:
        """Looks for the wrapper's order to stop."""
        self.alert = self._wrapper.has(STOP)

    def end_pass(self, ahead: Point) -> None:
        self.ahead = ahead

    def agree(self, point: Point) -> bool:
        """Tells whether all ranks stop at this point."""
        self.poll()
        return self.alert

    def gather(self, topic: str, word: str) -> set[str]:
        """Waits for every rank's word on a topic."""
        return {word}

    def leave(self) -> None:
        """Tells the others that this rank will reach no more points."""


class Together:
    """One of several processes. Its notes are empty files named TOPIC.WORD.RANK."""

    def __init__(self, wrapper: Wrapper, rank: int, count: int) -> None:
        self.rank, self.count = rank, count
        self.ahead: Point = (0, 0)
        self.alert = False
        self._wrapper = wrapper
        self._notes = wrapper.control / "ranks"
        self._target: Point = (0, 0)
        self._first_vote = threading.Lock()

    def join(self) -> None:
        self._notes.mkdir(exist_ok=True)
        for name in os.listdir(self._notes):  # A launcher may have restarted this rank.
            if name.endswith(f".{self.rank}"):
                (self._notes / name).unlink()
        self._write("joined", "")
        threading.Thread(target=self._watch, name="gavel", daemon=True).start()

    def poll(self) -> None:
        """Leaves it to the thread."""

    def end_pass(self, ahead: Point) -> None:
        self.ahead = ahead
        if self.alert and ahead > self._target:
            with self._first_vote:
                self._vote(ahead)

    def agree(self, point: Point) -> bool:
        with self._first_vote:
            waiting = False
            while point >= self._target:
                notes = self._read()
                votes = _on("vote", notes)
                self._target = max([self._target, *(_point(word) for word, _ in votes)])
                if len(_on(f"at-{_word(point)}", notes)) == self.count:
                    return True
                everyone_voted = len({rank for _, rank in votes}) == self.count
                if everyone_voted and point >= self._target and not waiting:
                    self._vote(point)
                    self._write(f"at-{_word(point)}", "")
                    waiting = True
                elif point >= self._target:
                    time.sleep(_WAIT_SECONDS)
            return False

    def gather(self, topic: str, word: str) -> set[str]:
        self._write(topic, word)
        while len(answers := _on(topic, self._read())) < self.count:
            time.sleep(_WAIT_SECONDS)
        return {answer for answer, _ in answers}

    def leave(self) -> None:
        with suppress(OSError):
            self._note("vote", _word(_NEVER)).touch()

    def _watch(self) -> None:
        if self.rank == 0:
            # A job in which some rank never iterates could not stop, so it is never ready.
            while len(_on("joined", self._read())) < self.count:
                time.sleep(POLL_SECONDS)
            self._wrapper.mark(READY)
        while not self._wrapper.has(STOP if self.rank == 0 else _VOTING):
            time.sleep(POLL_SECONDS)
        self._wrapper.mark(_VOTING)
        with self._first_vote:
            # The loop sets ahead before it reads alert, and we do the reverse:
            # so it has passed no point at or beyond our vote without asking.
            self.alert = True
            self._vote(self.ahead)

    def _vote(self, point: Point) -> None:
        self._write("vote", _word(point))

    def _write(self, topic: str, word: str) -> None:
        # The others wait for this note, and to raise would lose the work of all.
        while True:
            try:
                return self._note(topic, word).touch()
            except OSError as error:
                self._wrapper.complain(error)
                time.sleep(POLL_SECONDS)

    def _note(self, topic: str, word: str) -> Path:
        return self._notes / f"{topic}.{word}.{self.rank}"

    def _read(self) -> list[list[str]]:
        with suppress(OSError):
            return [name.split(".") for name in os.listdir(self._notes)]
        return []


def _on(topic: str, notes: list[list[str]]) -> set[tuple[str, str]]:
    return {(note[1], note[2]) for note in notes if note[0] == topic}


def _word(point: Point) -> str:
    return f"{point[0]}-{point[1]}"


def _point(word: str) -> Point:
    passes, index = word.split("-")
    return int(passes), int(index)
