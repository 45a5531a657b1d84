"""Lets Gavel move a training loop between GPUs without losing its place."""

from ._iterator import GavelIterator
from ._store import CheckpointError

__all__ = ["CheckpointError", "GavelIterator"]
