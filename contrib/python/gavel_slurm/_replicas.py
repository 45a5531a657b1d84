"""Whether each rank has all of the program's state, so that any number of ranks can load it."""

from __future__ import annotations

import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from hashlib import blake2b
from pathlib import Path
from typing import Any

from . import _replay

_SHARDED = {
    "DTensor",
    "DeepSpeedEngine",
    "FSDPModule",
    "FullyShardedDataParallel",
    "PostLocalSGDOptimizer",
    "ShardedTensor",
    "ZeroRedundancyOptimizer",
}

DIFFERS = "its ranks do not all have the same state"
FILE_EACH = "its save function writes a file for each rank"


def sharded(parts: Iterable[Any]) -> str | None:
    """Says why some models and optimizers are tied to their number of ranks, if they are."""
    for part in parts:
        inside = [*part.modules(), *part.parameters()] if is_module(part) else [part]
        for kind in {type(item) for item in inside}:
            if names := _SHARDED & {base.__name__ for base in kind.__mro__}:
                return f"the state of a {min(names)} cannot be divided anew"
    return None


def digest(items: Iterable[Any]) -> str:
    """Leaves out a model's buffers: DistributedDataParallel gives all ranks those of rank 0."""
    total = blake2b(digest_size=12)
    for leaf in _leaves(list(items)):
        total.update(b"".join(_replay.fingerprint(leaf)))
    return total.hexdigest()


def has_file_for_each(directory: Path, ranks: int) -> bool:
    """Looks for names that differ only in a number, which goes through all ranks."""
    numbers = defaultdict(set)
    for path in directory.glob("*/**/*"):
        name = str(path.relative_to(directory))
        if not re.fullmatch(r"\d+/state-\d+\.pt", name):
            for number in list(re.finditer(r"\d+", name))[1:]:
                numbers[name[: number.start()], name[number.end() :]].add(int(number[0]))
    return ranks > 1 and set(range(ranks)) in numbers.values()


def is_module(item: object) -> bool:
    nn = sys.modules.get("torch.nn")
    return nn is not None and isinstance(item, nn.Module)


def _leaves(item: Any) -> Iterator[Any]:
    if is_module(item):
        yield from item.parameters()
    elif hasattr(item, "state_dict"):
        yield from _leaves(item.state_dict())
    elif isinstance(item, Mapping):
        yield from _leaves([item[key] for key in sorted(item, key=str)])
    elif isinstance(item, (list, tuple)):
        for inner in item:
            yield from _leaves(inner)
    else:
        yield item
