"""Which imports will fail, from what the files showed and from the versions."""

from __future__ import annotations

from envdoctor.knowledge.matrix import Matrix
from envdoctor.knowledge.names import PYTHON, Clash
from envdoctor.model import sources
from envdoctor.model.imports import FailedImport, Imports, Pair
from envdoctor.model.snapshot import Snapshot
from envdoctor.model.versions import meets, normal_name, public


def failing_imports(snapshot: Snapshot, matrix: Matrix) -> list[FailedImport]:
    """Return the imports that will fail with the versions that a Snapshot has now.

    What the files showed holds as long as both sides keep their versions. For any other pair of
    releases the history of names answers, so this serves a pasted list and a plan's result too.
    """
    versions = installed_versions(snapshot)
    seen = snapshot.imports.get() or Imports()
    failures = [each for each in seen.failures if _still_holds(each, versions, matrix)]
    settled = {_releases(pair) for pair in (*seen.refuted, *(each.pair for each in failures))}
    for clash in matrix.names.clashes(versions):
        pair = Pair(clash.importer, clash.importer_version, clash.provider, clash.provider_version)
        if _releases(pair) not in settled:
            failures += _predicted(clash, pair, snapshot, matrix)
    return failures


def installed_versions(snapshot: Snapshot) -> dict[str, str]:
    """Return the version of each known distribution by its name, and Python's under PYTHON."""
    versions = {each.name: each.version for each in snapshot.distributions.get() or ()}
    versions.update((each.name, each.version) for each in snapshot.packages.get() or ())
    if snapshot.torch.known:
        versions.setdefault("torch", snapshot.torch.value.version)
    if snapshot.python.known and not sources.is_assumed(snapshot.python):
        versions[PYTHON] = snapshot.python.value.version
    return versions


def _releases(pair: Pair) -> Pair:
    """Return a pair without +variant tags, which only some of a Snapshot's fields keep."""
    return pair._replace(
        importer_version=public(pair.importer_version or ""),
        provider_version=public(pair.provider_version or ""),
    )


def _still_holds(failure: FailedImport, versions: dict[str, str], matrix: Matrix) -> bool:
    """Whether both sides are as they were recorded, and nothing has come to supply the module."""
    pair = failure.pair
    now = pair._replace(
        importer_version=versions.get(pair.importer or ""),
        provider_version=versions.get(pair.provider or ""),
    )
    if _releases(now) != _releases(pair):
        return False
    if failure.despite:
        return failure.despite in versions
    return versions.keys().isdisjoint(_possible_suppliers(failure, matrix))


def suppliers(failure: FailedImport, matrix: Matrix) -> tuple[str, ...]:
    """Return the distributions that are known to install a missing module, the usual one first."""
    if failure.pair.provider is None:
        return matrix.names.distributions(failure.module)
    is_of_python = failure.pair.provider == PYTHON
    removal = matrix.names.removal(failure.module, failure.name) if is_of_python else None
    return removal.restored_by if removal else ()


def _possible_suppliers(failure: FailedImport, matrix: Matrix) -> tuple[str, ...]:
    """Return the known suppliers of a missing module, or else the distribution of its name."""
    known = suppliers(failure, matrix)
    return known if known or failure.pair.provider else (normal_name(failure.module),)


def stated_supplier(failure: FailedImport, snapshot: Snapshot, matrix: Matrix) -> str | None:
    """Return the missing distribution that the importer requires and that has the module."""
    importer = snapshot.distribution(failure.pair.importer or "")
    if importer is None or failure.pair.provider or failure.despite:
        return None
    possible = _possible_suppliers(failure, matrix)
    return next((each.name for each in importer.dependencies if each.name in possible), None)


def unmet_requirement(failure: FailedImport, snapshot: Snapshot, matrix: Matrix) -> str | None:
    """Return the package that the importer requires in vain, if that is why the import fails."""
    pair = failure.pair
    importer = snapshot.distribution(pair.importer or "")
    provider, version = pair.provider, pair.provider_version
    without_it = snapshot.distribution(failure.despite) if failure.despite else None
    if without_it:
        provider, version = without_it.name, without_it.version
    if importer is None or provider is None:
        return stated_supplier(failure, snapshot, matrix)
    if provider == "torch" or provider in matrix.companions:
        return None  # The planner's search for a torch judges those.
    bounds = (each.specifier for each in importer.dependencies if each.name == provider)
    return None if all(meets(version or "", each) for each in bounds) else provider


def _predicted(clash: Clash, pair: Pair, snapshot: Snapshot, matrix: Matrix) -> list[FailedImport]:
    """Return the failures of a clash that only the versions show."""
    failures = [
        FailedImport(pair, need.module, need.name, need.needed_in.partition(".")[0], need.needed_in)
        for need in clash.needs
    ]
    if snapshot.imports.known:
        return failures
    # A list may leave out what brings a module back, as `pip freeze` does with setuptools.
    return [failure for failure in failures if not suppliers(failure, matrix)]
