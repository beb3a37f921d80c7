"""Repair the pairs of packages that do not fit: by other versions, or else by other means."""

from __future__ import annotations

from typing import Iterable, Iterator, Sequence

from envdoctor.findings.base import Blame
from envdoctor.findings.catalogue import type_of
from envdoctor.findings.dependencies import PACKAGE_MISSING
from envdoctor.findings.requirements import REQUIREMENT_CONFLICT
from envdoctor.installers.install import Action, Install
from envdoctor.knowledge.matrix import Matrix
from envdoctor.knowledge.names import PYTHON
from envdoctor.knowledge.numpy_releases import NUMPY_1
from envdoctor.model.diagnosis import NOTE, Finding
from envdoctor.model.distributions import as_dependency
from envdoctor.model.imports import FailedImport
from envdoctor.model.snapshot import Snapshot
from envdoctor.model.versions import public
from envdoctor.plan import renamed_modules
from envdoctor.plan.dependencies import DependencyRepair, names_a_pair
from envdoctor.plan.moves import Move, Solution, solve
from envdoctor.plan.package_set import Member, NeededName, PackageSet, Pair, by_name
from envdoctor.queries.dependencies import severity_of, unmet
from envdoctor.queries.imports import (
    failing_imports,
    installed_versions,
    suppliers,
    unmet_requirement,
)
from envdoctor.queries.markers import markers

_OWN_CODE = "your code"
"""Stands among the packages for the code that --imports names."""


def repair(
    findings: Sequence[Finding],
    replaced: Sequence[str],
    before: Snapshot,
    after: Snapshot,
    matrix: Matrix,
) -> DependencyRepair:
    """Return what `repair_dependencies` does, where something may have to be repaired."""
    named = list(filter(names_a_pair, findings))
    failures = failing_imports(after, matrix)
    packages = _package_set(after, failures, matrix)
    misfits = packages.misfits()
    newly: set[Pair] = set()
    if installed_versions(before) != installed_versions(after):
        newly = misfits - _package_set(before, failing_imports(before, matrix), matrix).misfits()
    wanted = _pairs_of(named, misfits, _harmless(packages, after, matrix)) | newly
    fixed = _fixed(before, after, matrix)
    solution = solve(packages, wanted, fixed)
    left = {pair for pair in wanted if not solution.packages.fits(pair)}
    by_other_means = _other_means(left, failures, after, matrix)
    for pair in sorted(left - newly - set(by_other_means)):
        if pair.user not in fixed and _may_be_upgraded(pair, solution.packages):
            by_other_means[pair] = [_upgrade(_to_upgrade(pair, packages, fixed), after, matrix)]
    left -= set(by_other_means)

    mended_users = {pair.user for pair in wanted} - {pair.user for pair in left}
    about_versions = [f for f in findings if names_a_pair(f) or REQUIREMENT_CONFLICT.matches(f)]
    moved = [move.name for move in solution.moves]
    return DependencyRepair(
        actions=[*_installs(solution.moves, after, matrix), *_distinct(by_other_means.values())],
        changes=[_described(move, packages) for move in solution.moves],
        notes=list(_notes(solution, left & newly, failures)),
        cleared=[
            *(each for each in about_versions if _user_of(each) in mended_users),
            *_missing_for_old_releases(findings, [*moved, *replaced], after, matrix),
        ],
        moved=moved,
    )


def _missing_for_old_releases(
    findings: Sequence[Finding], moved: Sequence[str], snapshot: Snapshot, matrix: Matrix
) -> list[Finding]:
    """Return the findings of packages that only the replaced releases miss.

    The installer brings what the new releases require.
    """
    missing = [each for each in unmet(snapshot, matrix) if each.installed is None]
    still_missed = {each.dependency.name for each in missing if each.by.name not in moved}
    sharing = {each.by.name for each in missing if each.dependency.name in still_missed}
    replaced = set(moved) - sharing
    return [each for each in findings if PACKAGE_MISSING.matches(each) and each.package in replaced]


def _user_of(finding: Finding) -> str | None:
    """Return the package whose needs a finding is about."""
    if finding.package is None and type_of(finding).blames == Blame.DEPENDENCY:
        return _OWN_CODE
    return finding.package


def _pairs_of(findings: Sequence[Finding], misfits: set[Pair], harmless: set[Pair]) -> set[Pair]:
    """Return the misfits behind the findings, and all others with the same providers."""
    users = set(map(_user_of, findings))
    providers = {pair.provider for pair in misfits - harmless if pair.user in users}
    return {pair for pair in misfits if pair.provider in providers}


def _harmless(packages: PackageSet, snapshot: Snapshot, matrix: Matrix) -> set[Pair]:
    """Return the pairs that only miss a stated requirement which is worth no more than a note."""
    pairs = set()
    for each in unmet(snapshot, matrix):
        user, provider = packages.members[each.by.name], each.dependency.name
        needs_more = any(needed.provider == provider for needed in user.imports)
        if severity_of(each, snapshot, matrix) == NOTE and not needs_more:
            pairs.add(Pair(each.by.name, provider))
    return pairs


def _package_set(
    snapshot: Snapshot, failures: Sequence[FailedImport], matrix: Matrix
) -> PackageSet:
    """Return the packages of a Snapshot, with what each is known to need."""
    versions = installed_versions(snapshot)
    members = {name: Member(version) for name, version in versions.items()}
    members.setdefault(PYTHON, Member(None))
    for each in snapshot.distributions.value:
        # The installer itself meets the requirements of a release that the plan brings.
        if public(each.version) == public(versions[each.name]):
            members[each.name] = Member(versions[each.name], by_name(each.dependencies))
    for failure in failures:
        user, provider = failure.pair.importer or _OWN_CODE, failure.pair.provider
        has_history = provider in matrix.names.packages and not failure.error
        # Where no history tells which versions would do, the stated requirement has to.
        if provider and (has_history or not unmet_requirement(failure, snapshot, matrix)):
            member = members.get(user, Member(_OWN_CODE))
            needed = NeededName(provider, failure.module, failure.name, bool(failure.error))
            members[user] = member._replace(imports=(*member.imports, needed))
    if _torch_needs_numpy_1(snapshot):
        requires = {**members["torch"].requires, "numpy": as_dependency(NUMPY_1).specifier}
        members["torch"] = members["torch"]._replace(requires=requires)
    return PackageSet(members, markers(snapshot), matrix.names, matrix.extensions.numpy)


def _torch_needs_numpy_1(snapshot: Snapshot) -> bool:
    """Whether torch is known to have been built for NumPy 1."""
    torch = snapshot.torch.get()
    return torch is not None and torch.numpy2.get() is False


def _fixed(before: Snapshot, after: Snapshot, matrix: Matrix) -> set[str]:
    """Return the packages whose versions are not this repair's to choose.

    Those are torch, all that is built for it or that the plan has just chosen, and what did not
    come from an index.
    """
    was, now = installed_versions(before), installed_versions(after)
    return {
        _OWN_CODE,
        "torch",
        *matrix.companions,
        *(name for name, version in now.items() if was.get(name) != version),
        *(name for name in now if matrix.extensions[name].known),
        *(extension.name for extension in after.extensions.get() or ()),
        *(each.name for each in after.distributions.value if not each.from_index),
    }


def _other_means(
    pairs: set[Pair], failures: Sequence[FailedImport], snapshot: Snapshot, matrix: Matrix
) -> dict[Pair, list[Action]]:
    """Return the actions for each pair whose every failing import can be mended without a move."""
    actions: dict[Pair, list[Action]] = {}
    for pair in sorted(pairs):
        own = [each for each in failures if (each.pair.importer or _OWN_CODE) == pair.user]
        mends = [
            _mend(each, snapshot, matrix) for each in own if each.pair.provider == pair.provider
        ]
        if mends and all(mends):
            actions[pair] = [mend for mend in mends if mend]
    return actions


def _mend(failure: FailedImport, snapshot: Snapshot, matrix: Matrix) -> Action | None:
    """Return the install of a module that Python has dropped, or the edit for a renamed one."""
    bringing = suppliers(failure, matrix)
    if bringing:
        text = f"Install {bringing[0]}, which brings {failure.module} back."
        return Install(text, bringing[:1], held=_held(snapshot, matrix))
    return renamed_modules.step_for(failure, snapshot, matrix)


def _may_be_upgraded(pair: Pair, packages: PackageSet) -> bool:
    """Whether a package without a history has a failing import, and no other holds it back."""
    if pair.user in packages.names.packages:
        return False
    bounds = [member.requires.get(pair.user, "") for member in packages.members.values()]
    is_held_back = any("<" in each or "==" in each or "~=" in each for each in bounds)
    imports = packages.members[pair.user].imports
    return not is_held_back and any(needed.provider == pair.provider for needed in imports)


def _to_upgrade(pair: Pair, packages: PackageSet, fixed: set[str]) -> tuple[str, ...]:
    """Return the importer and, where it is not known which side is too old, the provider too.

    The provider's newest release has to fit all the other packages.
    """
    provider, imports = pair.provider, packages.members[pair.user].imports
    is_unfit = any(needed.is_unfit and needed.provider == provider for needed in imports)
    releases = [r for r in packages.names.releases(provider) if packages.can_install(provider, r)]
    if provider in fixed or not (is_unfit and releases):
        return (pair.user,)
    newest = packages.with_member(provider, packages.member_for(releases[-1]))
    return (pair.user,) if newest.misfits_of(provider) - {pair} else (pair.user, provider)


def _upgrade(names: tuple[str, ...], snapshot: Snapshot, matrix: Matrix) -> Install:
    """Return the last resort for a failing import: the newest releases."""
    text = (
        f"Upgrade {' and '.join(names)}. The newest release is the most likely to fit, but that is "
        "not known."
    )
    return Install(text, names, held=_held(snapshot, matrix), upgrade=True)


def _distinct(groups: Iterable[Sequence[Action]]) -> list[Action]:
    """Return the actions of all groups, each once."""
    actions: list[Action] = []
    for group in groups:
        for action in group:
            if action not in actions:
                actions.append(action)
    return actions


def _installs(moves: Sequence[Move], snapshot: Snapshot, matrix: Matrix) -> Iterator[Install]:
    """Yield one install for all moves, so that the installer weighs them together."""
    if not moves:
        return
    requirements = tuple(move.name + move.specifier for move in moves)
    names = " and ".join(move.name for move in moves)
    yield Install(
        f"Install {names} in a version that fits the other packages.",
        requirements,
        held=_held(snapshot, matrix),
    )


def _held(snapshot: Snapshot, matrix: Matrix) -> tuple[str, ...]:
    """Return the pins that keep an install from replacing torch, or the NumPy that it needs."""
    torch = snapshot.package("torch")
    pins = [f"torch=={torch.version}"] if torch else []
    if _torch_needs_numpy_1(snapshot):
        pins.append(NUMPY_1)
    return tuple(pins)


def _described(move: Move, packages: PackageSet) -> str:
    """Return `old -> new` for a move."""
    new = move.member.version or move.specifier.replace("==", "")
    return f"{move.name} {packages.members[move.name].version} -> {new}"


def _notes(
    solution: Solution, broken: set[Pair], failures: Sequence[FailedImport]
) -> Iterator[str]:
    """Yield a note for each import that the plan breaks, and for which no release is known."""
    failing = {Pair(each.pair.importer or "", each.pair.provider or "") for each in failures}
    for user, provider in sorted(broken & failing):
        version = solution.packages.members[provider].version
        yield f"After this, {user} cannot be imported: no release of it fits {provider} {version}."
