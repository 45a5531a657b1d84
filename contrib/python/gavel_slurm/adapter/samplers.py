"""Notes which DistributedSamplers have been asked for their length.

Until Gavel has the loader, that follows the number of ranks. So would a schedule made from it.
"""

from __future__ import annotations

from types import ModuleType
from typing import Any

from .. import _sizes
from .._shares import MEASURED
from .patching import around


def adapt(module: ModuleType) -> None:
    if _sizes.listed():
        around(module.DistributedSampler, "__len__", _length)


def _length(original: Any, sampler: Any) -> Any:
    setattr(sampler, MEASURED, True)
    return original(sampler)
