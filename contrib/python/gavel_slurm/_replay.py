"""Whether a loader gives the same items in this run as it did in the last."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from hashlib import blake2b
from itertools import islice
from typing import Any

from . import _randomness
from ._store import CheckpointError

# A digest for each of the first tensors, numbers and texts in an item.
Fingerprint = list[bytes]

_LEAVES, _ELEMENTS = 32, 4096

_OTHER_DRAWS = (
    "the loader's random augmentation cannot be repeated, so the rest of this epoch has other "
    "draws than it would have had"
)
_DIFFERS = "the loader gives other items than before the restart"
OTHER_SAMPLES = f"{_DIFFERS}; seed whatever splits or shuffles the data"


def fingerprint(item: Any) -> Fingerprint:
    return [blake2b(leaf, digest_size=8).digest() for leaf in islice(_leaves(item, 6), _LEAVES)]


def verify(
    then: Sequence[Fingerprint],
    now: Sequence[Fingerprint],
    loaders: Sequence[Any],
    tell: Callable[[str], None],
) -> None:
    """Compares one or two items with the last run's, and raises if they are other samples."""
    if then == now:
        return
    if _same_samples(then, now):
        tell(_OTHER_DRAWS)
    elif any(is_random(getattr(loader, "dataset", None)) for loader in loaders):
        tell(f"{_DIFFERS}: its dataset is random, and so may be its order")
    else:
        refuse(OTHER_SAMPLES, tell)


def compare(then: dict[str, Any], now: dict[str, Any], tell: Callable[[str], None]) -> None:
    """Raises if the settings by which some work is known have changed."""
    if changed := [key for key in {**then, **now} if then.get(key) != now.get(key)]:
        said = (f"{key} was {then.get(key)}, and is {now.get(key)}" for key in changed)
        refuse(f"the checkpoint is of other settings: {'; '.join(said)}", tell)


def refuse(doubt: str, tell: Callable[[str], None]) -> None:
    """Stops the program over a doubt that this is the same work, unless its owner has none."""
    if os.environ.get("GAVEL_RESUME") == "anyway":
        tell(doubt)
        return
    tell(f"not resumed: {doubt}")
    raise CheckpointError(
        f"{doubt}. To go on all the same, submit it with GAVEL_RESUME=anyway and "
        f"gavel-srun --checkpoint-dir {os.environ['GAVEL_CHECKPOINT_DIR']}"
    )


def is_random(dataset: Any) -> bool:
    """Tells whether a dataset's first sample changes from one reading to the next."""
    return first_sample(dataset, 2) is None and first_sample(dataset, 1) is not None


def first_sample(dataset: Any, readings: int) -> Fingerprint | None:
    """Returns None if the dataset cannot be indexed, or if the readings differ."""
    data = sys.modules.get("torch.utils.data")
    if data is None or isinstance(dataset, data.IterableDataset):
        return None
    randomness = _randomness.capture()
    try:
        first, *others = (fingerprint(dataset[0]) for _ in range(readings))
    except Exception:  # It may take other keys than numbers.
        return None
    finally:
        _randomness.restore(randomness)
    return first if all(other == first for other in others) else None


def _same_samples(then: Sequence[Fingerprint], now: Sequence[Fingerprint]) -> bool:
    """Looks for a part, such as the labels, that tells the items apart and has not changed."""
    return any(old == new and len(set(old)) == len(old) for old, new in zip(zip(*then), zip(*now)))


def _leaves(item: Any, depth: int) -> Iterator[bytes]:
    if isinstance(item, (str, bytes, int, float)):
        yield repr(item).encode(errors="replace")
    elif (torch := sys.modules.get("torch")) and isinstance(item, torch.Tensor):
        if item.layout == torch.strided and not item.is_nested:
            yield _sample(item.detach().reshape(-1))
    elif (numpy := sys.modules.get("numpy")) and isinstance(item, (numpy.ndarray, numpy.generic)):
        if item.dtype != object:
            yield _sample(numpy.ravel(item))
    elif depth:
        for part in islice(_inside(item), _LEAVES):
            yield from _leaves(part, depth - 1)


def _inside(item: Any) -> Iterator[Any]:
    fields = item if isinstance(item, Mapping) else getattr(item, "__dict__", None)
    if isinstance(item, (list, tuple)):
        return iter(item)
    # The order of a dict may come from that of a set, which differs between processes.
    return (fields[key] for key in sorted(fields, key=str)) if fields else iter(())


def _sample(flat: Any) -> bytes:
    return repr(flat[:: len(flat) // _ELEMENTS + 1].tolist()).encode()
