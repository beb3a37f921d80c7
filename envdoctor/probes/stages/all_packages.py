"""Run the probes of all distributions: their requirements, their imports and their files.

They need nothing of torch's probes, so a second core can run them meanwhile.
"""

from __future__ import annotations

import contextlib
from typing import Iterator, Optional

import packaging.specifiers  # noqa: F401 (Both processes need it, so it comes before the fork.)

from envdoctor.host.processes import Children
from envdoctor.knowledge import matrix
from envdoctor.model.fact import Fact, failed, known
from envdoctor.model.imports import Imports
from envdoctor.model.named_tuple import NamedTuple
from envdoctor.model.snapshot import Snapshot
from envdoctor.probes.python import discovery, inventory
from envdoctor.probes.python.distributions import ITS_PATH, InstalledDistributions
from envdoctor.probes.stages.os_errors import adding, fact_from


class Found(NamedTuple):
    """What these probes have found so far."""

    snapshot: Snapshot
    compiled: Optional[discovery.Discovered] = None
    """The packages with libraries, in the first result, unless their search met an error."""


def read(
    known_so_far: Snapshot,
    installed: InstalledDistributions,
    timeout: float,
    folder: str | None,
    code: str | None,
    deep: bool,
) -> Iterator[Found]:
    """Yield the compiled packages, then a result for `with_inventory`, and one for `with_faults`.

    `known_so_far` has the Python and torch's packages. `folder`, `code` and `deep` are as for
    `collect`.
    """
    compiled = None
    with contextlib.suppress(OSError):  # Each probe that needs them then reports the error.
        compiled = discovery.search(installed)
    yield Found(known_so_far, compiled)
    snapshot = _with_distributions(known_so_far._replace(unread=()), installed)
    yield Found(snapshot)
    with Children(timeout) as children:
        snapshot = _with_imports(snapshot, installed, children, code, deep)
    yield Found(_with_file_faults(snapshot, installed, folder))


def with_inventory(snapshot: Snapshot, found: Snapshot) -> Snapshot:
    """Add the distributions that `read` has found."""
    return snapshot._replace(
        distributions=found.distributions, ml_stack=found.ml_stack, unrecorded=found.unrecorded
    )


def with_faults(snapshot: Snapshot, found: Snapshot) -> Snapshot:
    """Add the faults that `read` has found to a snapshot that has torch and its extensions."""
    from envdoctor.probes.python.files import python_builds

    return snapshot._replace(
        imports=found.imports,
        file_faults=tuple(python_builds.without_repeats(found.file_faults, snapshot)),
        unread=(*snapshot.unread, *found.unread),
    )


def _with_distributions(snapshot: Snapshot, installed: InstalledDistributions) -> Snapshot:
    """Add every distribution, and which of them are of the ML stack."""
    distributions = fact_from("the packages", lambda: known(inventory.read(installed), ITS_PATH))
    names = {each.name for each in distributions.get() or ()}
    return snapshot._replace(
        distributions=distributions,
        ml_stack=tuple(name for name in matrix.load().stack.names if name in names),
        unrecorded=inventory.unrecorded(installed, distributions.get() or ()),
    )


def _with_imports(
    snapshot: Snapshot,
    installed: InstalledDistributions,
    children: Children,
    code: str | None,
    deep: bool,
) -> Snapshot:
    """Add the imports that will fail, in the installed packages and in the `code` at a path."""
    from envdoctor.probes.python.imports import environment

    def follow() -> Fact[Imports]:
        """Follow them through the files."""
        distributions = snapshot.distributions.get() or ()
        try:
            found = environment.read(installed, distributions, matrix.load(), children, code, deep)
        except (ValueError, RecursionError) as error:  # A damaged table, or endless star imports.
            return failed(f"the imports could not be followed: {error}")
        return known(found, "the installed files")

    return snapshot._replace(imports=fact_from("the imports", follow))


def _with_file_faults(
    snapshot: Snapshot, installed: InstalledDistributions, folder: str | None
) -> Snapshot:
    """Add what is wrong with the files of the other distributions."""
    from envdoctor.probes.python.files import faults

    if not snapshot.distributions.known:
        return snapshot
    return adding(
        snapshot,
        "whether the other packages are whole",
        file_faults=lambda: tuple(faults.read(installed, snapshot, matrix.load().stack, folder)),
    )
