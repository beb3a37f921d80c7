"""What `setup` has resolved for a project."""

from __future__ import annotations

from typing import Mapping, Optional, Tuple

from envdoctor.model.named_tuple import NamedTuple

LOCK_STEM = "envdoctor-lock"
"""How the name of the lock file begins that `setup` leaves in a project."""


class Reason(NamedTuple):
    """A requirement or an address, and the place or the fact that it comes from."""

    what: str
    why: str


class Resolved(NamedTuple):
    """The Python and the packages of a project's environment, and how they were arrived at."""

    python: str
    as_of: str
    packages: Mapping[str, str]
    """Each version by its package's canonical name."""
    dated_by: str = ""
    needs: Tuple[Reason, ...] = ()
    """What the project asks for, and where."""
    bounds: Tuple[Reason, ...] = ()
    """The versions that were chosen for another reason than the project's word or its date."""
    addresses: Tuple[Reason, ...] = ()
    """The URLs and indexes that the project names."""
    lock: Optional[str] = None
    """The lock file, once the packages are installed."""
