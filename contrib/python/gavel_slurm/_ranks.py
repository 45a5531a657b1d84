"""How the processes of a job choose one step to stop at.

They talk through file names in the control directory, so any framework will do
and a step costs no message. A rank cannot just wait for the others once it
hears of a stop: one of them may already be in the next step's all-reduce,
waiting for it. So a thread in each rank votes, wherever the rank is, for the
first point that the rank has not passed. Every rank goes on to the highest vote
and waits there for the rest. The end of an epoch raises a rank's vote, so
ranks whose epochs differ in length meet at the start of the next.

Rank 0 calls each such meeting, for a stop or for a save after which all go on.
"""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from ._wrapper import POLL_SECONDS, READY, Wrapper

# A point between two steps: the number of finished loops, and of items in this one.
Point = tuple[int, int]

# Why the ranks meet.
TO_STOP, TO_SAVE = "stop", "save"

_NEVER: Point = (sys.maxsize, 0)
_VOTING = "voting"  # Rank 0's marker for a stop that it has seen, and that now stands.
_ALWAYS = "all"  # In place of a meeting's number.
_WAIT_SECONDS = 0.02

_RANK_VARIABLES = [
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
]


def find(
    wrapper: Wrapper, identity: tuple[int, int], wanted: Callable[[], str]
) -> Alone | Together:
    """Returns this process's part in the job. wanted gives the purpose of a meeting that is due."""
    rank, count = identity
    return Together(wrapper, rank, count, wanted) if count > 1 else Alone(wrapper, wanted)


def identify() -> tuple[int, int]:
    """Returns this process's rank, and the number of ranks."""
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

    def __init__(self, wrapper: Wrapper, wanted: Callable[[], str]) -> None:
        self.ahead: Point = (0, 0)  # The first point that this rank has not passed.
        self.alert = ""  # The purpose of a meeting, while agree must be asked at each point.
        self._wrapper, self._wanted = wrapper, wanted

    def join(self) -> None:
        """Tells the wrapper that a stop will be honoured from now on."""
        self._wrapper.mark(READY)

    def poll(self) -> None:
        """Looks whether a meeting is due."""
        self.alert = self._wanted()

    def end_pass(self, ahead: Point) -> None:
        self.ahead = ahead

    def agree(self, point: Point) -> bool:
        """Tells whether all ranks meet at this point."""
        self.poll()
        return bool(self.alert)

    def gather(self, topic: str, word: str) -> set[str]:
        """Waits for every rank's word on a topic."""
        return {word}

    def part(self) -> None:
        """Ends a meeting after which the training goes on."""
        self.alert = ""

    def leave(self) -> None:
        """Tells the others that this rank will reach no more points."""


class Together:
    """One of several processes. Its notes are empty files named MEETING.TOPIC.WORD.RANK."""

    def __init__(self, wrapper: Wrapper, rank: int, count: int, wanted: Callable[[], str]) -> None:
        self.rank, self.count = rank, count
        self.ahead: Point = (0, 0)
        self.alert = ""
        self._wrapper, self._wanted = wrapper, wanted
        self._notes = wrapper.control / f"ranks-{wrapper.attempt}"
        self._meeting = 0
        self._target: Point = (0, 0)
        self._first_vote = threading.Lock()
        self._parted = threading.Semaphore(0)

    def join(self) -> None:
        self._write("joined", "", _ALWAYS)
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

    def part(self) -> None:
        # Another rank may still be reading the notes of this meeting, but not those of the last.
        for note in self._notes.glob(f"{self._meeting - 1}.*.{self.rank}"):
            with suppress(OSError):
                note.unlink()
        self._meeting += 1
        self.alert = ""
        self._parted.release()

    def leave(self) -> None:
        with suppress(OSError):
            self._touch("vote", _word(_NEVER), _ALWAYS)

    def _watch(self) -> None:
        if self.rank == 0:
            # A job in which some rank never iterates could not stop, so it is never ready.
            while len(_on("joined", self._read())) < self.count:
                time.sleep(POLL_SECONDS)
            self._wrapper.mark(READY)
        while True:
            while not (purpose := self._call() if self.rank == 0 else self._hear()):
                time.sleep(POLL_SECONDS)
            with self._first_vote:
                # The loop sets ahead before it reads alert, and we do the reverse:
                # so it has passed no point at or beyond our vote without asking.
                self.alert = purpose
                self._vote(self.ahead)
            self._parted.acquire()

    def _call(self) -> str:
        purpose = self._wanted()
        if purpose:
            self._write("call", purpose)
        if purpose == TO_STOP:
            self._wrapper.mark(_VOTING)
        return purpose

    def _hear(self) -> str:
        return next((purpose for purpose, _ in _on("call", self._read())), "")

    def _vote(self, point: Point) -> None:
        self._write("vote", _word(point))

    def _write(self, topic: str, word: str, meeting: str = "") -> None:
        # The others wait for this note, and to raise would lose the work of all.
        while True:
            try:
                return self._touch(topic, word, meeting or str(self._meeting))
            except OSError as error:
                self._wrapper.complain(error)
                time.sleep(POLL_SECONDS)

    def _touch(self, topic: str, word: str, meeting: str) -> None:
        self._notes.mkdir(exist_ok=True)
        (self._notes / f"{meeting}.{topic}.{word}.{self.rank}").touch()

    def _read(self) -> list[list[str]]:
        with suppress(OSError):
            notes = [name.split(".") for name in os.listdir(self._notes)]
            return [note[1:] for note in notes if note[0] in (_ALWAYS, str(self._meeting))]
        return []


def _on(topic: str, notes: list[list[str]]) -> set[tuple[str, str]]:
    return {(note[1], note[2]) for note in notes if note[0] == topic}


def _word(point: Point) -> str:
    return f"{point[0]}-{point[1]}"


def _point(word: str) -> Point:
    passes, index = word.split("-")
    return int(passes), int(index)
