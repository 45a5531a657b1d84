"""Putting the adapter around a framework's methods."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable
from typing import Any


def in_charge() -> bool:
    """Tells whether the adapter is to save. If the owner has said how to, it only measures."""
    return os.environ.get("_GAVEL_ADAPTER_SAVES") == "1"


def around(owner: object, name: str, function: Callable[..., Any]) -> None:
    """Replaces a method by a function that gets the original, and then the arguments."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def method(*args: Any, **kwargs: Any) -> Any:
        return function(original, *args, **kwargs)

    setattr(owner, name, method)


def unknown(name: str, version: str, first: tuple[int, int], last: tuple[int, int]) -> str | None:
    """Says why a version of a framework cannot be adapted, if it cannot."""
    if first <= tuple(int(number) for number in re.findall(r"\d+", version)[:2]) <= last:
        return None
    known = f"{first[0]}.{first[1]} to {last[0]}.{last[1]}"
    return f"the adapter knows {name} {known}, and this is {version}"


def numbers(owner: object) -> dict[str, Any]:
    """Returns an object's plain numbers, such as a best score, which no state_dict has."""
    attributes = getattr(owner, "__dict__", {}).items()
    return {name: value for name, value in attributes if type(value) in (int, float)}


def changed_numbers(owner: object, first: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in numbers(owner).items() if first.get(name) != value}
