"""What this process may do."""

from __future__ import annotations

import os

_is_ours = False


def claim() -> None:
    """Note that this process runs envdoctor's command line, and no code of the user's."""
    global _is_ours
    _is_ours = True


def is_ours() -> bool:
    """Whether `claim` has been called."""
    return _is_ours


def usable_cores() -> int:
    """Return how many cores this process may be scheduled on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
