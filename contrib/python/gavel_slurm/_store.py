"""Checkpoints on disk, in this form:

    ckpt-N/gavel.json      the format's version, the number of ranks, and what a resize needs
    ckpt-N/place-R.pickle  where rank R stood, as plain data
    ckpt-N/I/              the state of the program's I-th GavelIterator
    gavel-finished-X/      the state at the end of an earlier loop, which a checkpoint names

A checkpoint is written under a name that starts with ".tmp-" and then renamed.
gavel-srun removes unfinished and old ones.
"""

from __future__ import annotations

import json
import os
import pickle
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

_VERSION = 1
_MANIFEST = "gavel.json"


class CheckpointError(RuntimeError):
    """The newest checkpoint cannot be resumed by this program."""


class Store:
    """One rank's view of GAVEL_CHECKPOINT_DIR."""

    def __init__(self, root: Path, rank: int, ranks: int) -> None:
        self._root, self._rank, self._ranks = root, rank, ranks

    def newest(self) -> Path | None:
        number = self._newest_number()
        return None if number < 0 else self._root / f"ckpt-{number}"

    def read_place(self, checkpoint: Path, resized: bool) -> Any:
        """After a resize, a new rank reads the place of an old one."""
        try:
            manifest = json.loads((checkpoint / _MANIFEST).read_bytes())
            if manifest["version"] != _VERSION:
                raise ValueError(f"its format is {manifest['version']}, and ours is {_VERSION}")
            if manifest["ranks"] != self._ranks and not resized:
                raise ValueError(f"{manifest['ranks']} ranks saved it, and {self._ranks} run now")
            return pickle.loads(
                _place_file(checkpoint, self._rank % manifest["ranks"]).read_bytes()
            )
        except Exception as error:  # Unpickling damaged data can raise anything.
            raise CheckpointError(
                f"cannot resume from {checkpoint}: {error}. "
                "Move it away to use the checkpoint before it, or to start afresh."
            ) from error

    def draft(self, name: str) -> Path:
        """Returns the directory in which all ranks write the next checkpoint."""
        return self._root / f".tmp-{name}"

    def finished(self, name: str) -> Path:
        """Returns the directory for the state at the end of a loop."""
        return self._root / f"gavel-finished-{name}"

    def write_place(self, draft: Path, place: object) -> None:
        _place_file(draft, self._rank).write_bytes(pickle.dumps(place, protocol=4))

    def publish(self, draft: Path, steps: int, resizing: object) -> None:
        """Makes the draft the newest checkpoint, whole even after a power cut."""
        manifest: dict[str, object] = {"version": _VERSION, "ranks": self._ranks}
        if resizing:
            manifest["resizing"] = resizing
        (draft / _MANIFEST).write_text(json.dumps(manifest) + "\n")
        sync_tree(draft)
        # Two saves can fall on one step, and a rename cannot replace a directory.
        number = max(steps, self._newest_number() + 1)
        draft.rename(self._root / f"ckpt-{number}")
        _sync(self._root)

    def _newest_number(self) -> int:
        names = (entry.name for entry in os.scandir(self._root) if entry.is_dir())
        matches = (re.fullmatch(r"ckpt-(0|[1-9][0-9]*)", name) for name in names)
        return max((int(match[1]) for match in matches if match), default=-1)


def _place_file(checkpoint: Path, rank: int) -> Path:
    return checkpoint / f"place-{rank}.pickle"


def newest_manifest(root: Path) -> dict[str, Any]:
    """Is empty if there is no checkpoint, or one whose fault read_place will name."""
    with suppress(OSError, ValueError, TypeError):
        if checkpoint := Store(root, 0, 1).newest():
            return dict(json.loads((checkpoint / _MANIFEST).read_bytes()))
    return {}


def sync_tree(directory: Path) -> None:
    for path in [*directory.rglob("*"), directory]:
        if not path.is_symlink():
            _sync(path)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError:
        if not path.is_dir():  # Some network file systems cannot sync a directory.
            raise
    finally:
        os.close(descriptor)
