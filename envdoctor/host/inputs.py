"""The files that a command was given or has read, so that its report never replaces one."""

from __future__ import annotations

import contextlib
import os
from typing import Iterable, Iterator

_recordings: list[set[str | int]] = []


@contextlib.contextmanager
def recording(given: Iterable[str | int]) -> Iterator[set[str | int]]:
    """Within the block, remember these paths and descriptors, and each one that is noted."""
    _recordings.append(set(given))
    try:
        yield _recordings[-1]
    finally:
        _recordings.pop()


def note(file: str | int) -> None:
    """Remember a path or a descriptor as an input, if a recording is under way."""
    for files in _recordings:
        files.add(file)


def includes(path: str) -> bool:
    """Whether a path leads to a regular file that is an input, under this or any other name."""
    if not os.path.isfile(path):
        return False
    wanted = os.stat(path)
    for file in set().union(*_recordings):
        with contextlib.suppress(OSError, ValueError):
            if os.path.samestat(os.stat(file), wanted):
                return True
    return False
