"""Which of the requirements that the installed distributions state are not met, and how badly."""

from __future__ import annotations

from functools import lru_cache
from typing import Optional

from envdoctor.knowledge.matrix import Matrix
from envdoctor.knowledge.numpy_releases import is_numpy_2
from envdoctor.model.diagnosis import ERROR, NOTE, WARNING, Severity
from envdoctor.model.distributions import Dependency, Installed
from envdoctor.model.file_faults import FileFaultKind
from envdoctor.model.imports import FailedImport
from envdoctor.model.named_tuple import NamedTuple
from envdoctor.model.snapshot import DamageKind, Snapshot
from envdoctor.model.versions import lower_bound, meets, public
from envdoctor.queries.imports import failing_imports, unmet_requirement

_CUDA_WHEELS = ("nvidia-", "cuda-")


class Unmet(NamedTuple):
    """A requirement of one distribution that the others do not meet."""

    by: Installed
    dependency: Dependency
    installed: Optional[str]
    """The version that is there instead; None if there is none."""

    def __str__(self) -> str:
        return f"{self.by.label} requires {self.dependency}"


def unmet(snapshot: Snapshot, matrix: Matrix) -> list[Unmet]:
    """Return the unmet requirements, but for those that the findings about torch already judge."""
    return [
        each
        for each in _unmet_among(snapshot.distributions.get() or ())
        if not _is_there_after_all(each, snapshot) and not _is_judged_apart(each, snapshot, matrix)
    ]


def severity_of(each: Unmet, snapshot: Snapshot, matrix: Matrix) -> Severity:
    """Return an error if an import is known to fail, a warning if one is likely to, else a note."""
    name, specifier = each.dependency
    if matrix.stack.checks_on_import(each.by, name, each.installed):
        return NOTE if snapshot.imported(each.by.name) else ERROR
    if import_that_needs(each, snapshot, matrix):
        return ERROR
    is_of_the_stack = each.by.name in ("torch", *matrix.companions, *matrix.stack.names)
    if not is_of_the_stack or name.startswith(_CUDA_WHEELS):
        return NOTE
    if each.installed is None:
        return WARNING
    floor = lower_bound(specifier)
    is_too_old = floor is not None and not meets(each.installed, f">={public(floor)}")
    return WARNING if is_too_old else NOTE


def import_that_needs(each: Unmet, snapshot: Snapshot, matrix: Matrix) -> FailedImport | None:
    """Return an import that fails because a requirement is unmet, unless --deep saw it work."""
    if not snapshot.imports.known:
        return None
    tried = each.by.modules if snapshot.imported(each.by.name) else ()
    for failure in failing_imports(snapshot, matrix):
        is_its_own = failure.pair.importer == each.by.name and failure.entry not in tried
        if is_its_own and unmet_requirement(failure, snapshot, matrix) == each.dependency.name:
            return failure
    return None


@lru_cache(maxsize=4)  # A plan judges the same distributions beside each torch that it tries.
def _unmet_among(distributions: tuple[Installed, ...]) -> tuple[Unmet, ...]:
    """Return each requirement of these distributions that none of them meets."""
    versions = {each.name: each.version for each in distributions}
    return tuple(
        Unmet(each, dependency, versions.get(dependency.name))
        for each in distributions
        for dependency in each.dependencies
        if dependency.name not in versions
        or not meets(versions[dependency.name], dependency.specifier)
    )


def _is_there_after_all(each: Unmet, snapshot: Snapshot) -> bool:
    """Whether a package without a record is there all the same, or a plan brings it."""
    name = each.dependency.name
    return each.installed is None and (name in snapshot.unrecorded or bool(snapshot.package(name)))


def _is_judged_apart(each: Unmet, snapshot: Snapshot, matrix: Matrix) -> bool:
    """Whether a requirement belongs to another finding, or to a package that a plan replaces."""
    name, by = each.dependency.name, each.by
    interrupted = [f.package for f in snapshot.file_faults if f.kind == FileFaultKind.INTERRUPTED]
    if name == "torch" or name in interrupted:
        return True
    if _is_to_be_replaced_for_numpy_2(by, snapshot):
        return True
    if name in matrix.companions:
        return each.installed is not None or not snapshot.torch.known
    package = snapshot.package(by.name)
    if package and public(package.version) != public(by.version):
        return True
    if by.name != "torch":
        return False
    lacking = [damage.paths for damage in snapshot.damage if damage.kind == DamageKind.LACKING]
    is_for_the_gpu = name.startswith(_CUDA_WHEELS) or "triton" in name
    return is_for_the_gpu or any(name in names for names in lacking)


def _is_to_be_replaced_for_numpy_2(package: Installed, snapshot: Snapshot) -> bool:
    """Whether a release cannot load beside this NumPy. Meeting its bounds would undo its remedy."""
    numpy = snapshot.package("numpy")
    is_old_build = any(
        fault.kind == FileFaultKind.NUMPY_1 and fault.label == package.label
        for fault in snapshot.file_faults
    )
    return is_old_build and numpy is not None and is_numpy_2(numpy.version)
