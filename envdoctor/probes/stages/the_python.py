"""Run the probes of the examined Python itself."""

from __future__ import annotations

from envdoctor.host.processes import Child
from envdoctor.model.fact import Fact, known
from envdoctor.model.snapshot import Snapshot
from envdoctor.probes.python import imported_packages, interpreter
from envdoctor.probes.python.distributions import ITS_PATH, InstalledDistributions
from envdoctor.probes.python.interpreter import Interpreter
from envdoctor.probes.python.target import Target
from envdoctor.probes.stages.os_errors import adding, fact_from


def answer_of(child: Child, target: Target) -> Fact[Interpreter]:
    """Wait for the Python that was started, and return what it says of itself."""
    return fact_from("that Python", lambda: interpreter.read(child, target))


def installed_in(examined: Fact[Interpreter]) -> Fact[InstalledDistributions]:
    """Return the installers' records on the examined Python's path."""
    if not examined.known:
        return examined.without_value()
    return fact_from(
        "the packages", lambda: known(InstalledDistributions(examined.value), ITS_PATH)
    )


def with_python(snapshot: Snapshot, records: Fact[InstalledDistributions], source: str) -> Snapshot:
    """Add the examined Python, with the version of its pip, or else why it could not be asked."""
    if not records.known:
        return _without_python(snapshot, records)
    pip = records.value.find("pip")
    python = records.value.interpreter.python._replace(pip=pip.version if pip else None)
    return snapshot._replace(python=known(python, source))


def _without_python(snapshot: Snapshot, failure: Fact[object]) -> Snapshot:
    """Give the reason why the Python could not be asked to each fact that depends on it."""
    unread = failure.without_value()
    return snapshot._replace(
        python=unread,
        torch=unread,
        packages=unread,
        distributions=unread,
        linkage=unread,
        extensions=unread,
    )


def with_imported_packages(snapshot: Snapshot) -> Snapshot:
    """Add the packages that were replaced on disk after this process had imported them."""
    return adding(
        snapshot, "imported packages", replaced=lambda: tuple(imported_packages.replaced())
    )
