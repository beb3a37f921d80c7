"""Run a probe so that an error of the operating system costs only its own facts."""

from __future__ import annotations

from typing import Any, Callable, TypeVar

from envdoctor.host.files import describe_error_with_path
from envdoctor.model.fact import Fact, failed
from envdoctor.model.snapshot import Snapshot

T = TypeVar("T")


def unreadable(what: str, error: OSError) -> Fact[Any]:
    """Return the fact of something that an error of the operating system kept from being read."""
    return failed(f"{what} could not be read: {describe_error_with_path(error)}")


def fact_from(what: str, probe: Callable[[], Fact[T]]) -> Fact[T]:
    """Return the fact that a probe gives, or a failed one if it meets an OSError."""
    try:
        return probe()
    except OSError as error:
        return unreadable(what, error)


def adding(snapshot: Snapshot, what: str, **probes: Callable[[], Any]) -> Snapshot:
    """Set fields that are no facts to what their probes give; on an OSError, list `what` unread."""
    try:
        return snapshot._replace(**{field: probe() for field, probe in probes.items()})
    except OSError as error:
        gap = f"{what}: {describe_error_with_path(error)}"
        return snapshot._replace(unread=(*snapshot.unread, gap))
