"""What the packages from folders, addresses and source archives turn out to require.

uv has not seen these requirements, as they are known only once such a package is installed.
"""

from __future__ import annotations

from enum import Enum, auto
from typing import Iterator, NamedTuple, Optional, Sequence

from envdoctor.commands.setup import imported, solving
from envdoctor.commands.setup.solving import Solution
from envdoctor.commands.setup.steps import Steps
from envdoctor.commands.setup.terms import NoSolution, Terms
from envdoctor.findings.dependencies import PACKAGE_MISSING
from envdoctor.findings.requirements import REQUIREMENT_CONFLICT
from envdoctor.model.diagnosis import Finding, Step
from envdoctor.model.distributions import Installed
from envdoctor.model.snapshot import Snapshot
from envdoctor.model.versions import is_satisfiable, joined, meets, pinned_version
from envdoctor.model.wants import Want
from envdoctor.model.wording import count


class Lack(Enum):
    """What a requirement misses in the environment, in the order in which setup supplies it."""

    PACKAGE = auto()
    ADDRESS = auto()
    """The index's package of that name is there instead."""
    VERSION = auto()


class Unmet(NamedTuple):
    """A requirement that the environment does not meet."""

    user: Installed
    want: Want
    lack: Lack
    present: Optional[str] = None
    """The version that is there instead."""

    def __str__(self) -> str:
        address = " from its own address" if self.want.url else ""
        return f"{self.user.label} requires {self.want}{address}"


def unmet(solution: Solution, snapshot: Snapshot) -> Iterator[Unmet]:
    """Yield the unmet requirements, but for the packages that are absent on purpose or unbuilt."""
    absent = solution.terms.absent
    for user, want in _requirements(solution, snapshot):
        installed, release = snapshot.distribution(want.name), solution.releases.get(want.name)
        present = installed or release
        if present is None:
            if want.name not in absent and not imported.is_no_package(want.name):
                yield Unmet(user, want, Lack.PACKAGE)
        elif want.url and release:
            yield Unmet(user, want, Lack.ADDRESS, present.version)
        elif not meets(present.version, want.specifier):
            yield Unmet(user, want, Lack.VERSION, present.version)


def solution_with(requirements: Sequence[Unmet], old: Solution) -> Solution:
    """Return the solution that meets as many of these as it can; `old` if it can meet none."""
    new = _settled(requirements, old)
    if new:
        return new
    if len(requirements) > 1:
        first, second = halves(requirements)
        return solution_with(second, solution_with(first, old))
    (only,) = requirements
    if only.lack is Lack.PACKAGE and only.want.specifier:  # Another version is better than none.
        return solution_with([only._replace(want=only.want._replace(specifier=""))], old)
    return old


def halves(requirements: Sequence[Unmet]) -> tuple[Sequence[Unmet], Sequence[Unmet]]:
    """Split some requirements in two, in search of the one that does harm."""
    middle = len(requirements) // 2
    return requirements[:middle], requirements[middle:]


def findings(solution: Solution, snapshot: Snapshot) -> Iterator[Finding]:
    """Yield a warning for each package or address that was not taken, and a note on the rest."""
    others = []
    for each in unmet(solution, snapshot):
        is_tied = _is_tied_to_torch(each.want, solution.terms)
        if each.lack is Lack.PACKAGE:
            title = f"{each}, which is not installed."
            remedy = [] if is_tied else [_install(each.want, solution)]
            yield PACKAGE_MISSING.warning(title, remedy=remedy, package=each.user.name)
        elif each.lack is Lack.ADDRESS and not is_tied:
            title = f"{each}, but the index's {each.present} is installed."
            remedy = [_install(each.want, solution)]
            yield REQUIREMENT_CONFLICT.warning(title, remedy=remedy, package=each.user.name)
        else:
            others.append(f"{each}; taken: {each.present}")
    if others:
        title = f"setup leaves {count(len(others), 'requirement')} of other packages unmet."
        yield REQUIREMENT_CONFLICT.note(title, evidence=others)


def _requirements(solution: Solution, snapshot: Snapshot) -> Iterator[tuple[Installed, Want]]:
    """Yield each requirement that uv may not have seen, with the package that states it.

    Those of the required packages count too, since they hold what an extra in use adds.
    """
    terms, project = solution.terms, solution.terms.project
    unread, bare = {*terms.apart, *terms.sources}, project.needs.without_requirements
    installed = [each for each in snapshot.distributions.get() or () if each.name not in bare]
    # What has come from an address may have another name than the project gave it.
    unseen = [each for each in installed if each.name in unread or not each.from_index]
    required = {needed.name for each in unseen for needed in each.dependencies}
    for user in installed:
        if user in unseen:
            settled = project.needs.overrides
        elif user.name in required and not project.is_of_torch(user.name):
            settled = terms.overridden
        else:
            continue
        for name, specifier in user.dependencies:
            if name not in settled or name not in solution.releases:
                where = f"{user.name} requires it"
                yield user, Want(name, specifier, where=where, url=user.address_of(name))


def _settled(requirements: Sequence[Unmet], old: Solution) -> Solution | None:
    """Return the solution with these requirements; None if there is none.

    It must lose no package, and must not force a version against what another package requires.
    """
    changed = old.to_change()
    for each in requirements:
        _ask_for(each, changed.terms)
    if changed.terms.question() == old.terms.question():
        return old
    try:
        new = solving.settle(changed)
    except NoSolution:
        return None
    names = {each.want.name for each in requirements}
    is_one_lost = not {*old.releases, *names}.isdisjoint(new.terms.left_out)
    is_one_forced = names & old.releases.keys() & (new.terms.overridden - old.terms.overridden)
    return None if is_one_lost or is_one_forced else new


def _ask_for(requirement: Unmet, terms: Terms) -> None:
    """Add a requirement to the terms, as far as the project's own words and torch allow it."""
    want = requirement.want
    if requirement.lack is Lack.PACKAGE:
        terms.add(want)
    elif requirement.lack is Lack.ADDRESS:
        if not (_is_pinned(want.name, terms) or _is_tied_to_torch(want, terms)):
            terms.take_from_address(want)
    else:
        is_free = want.name not in terms.absent and not terms.project.is_of_torch(want.name)
        if is_free and is_satisfiable(joined(terms.specifier(want.name), want.specifier)):
            terms.require(want.name, want.specifier, want.where)


def _is_pinned(name: str, terms: Terms) -> bool:
    """Whether the project names one release of a package, in a requirement or a constraint."""
    stated = (want.specifier for want in terms.project.needs.wants if want.name == name)
    return any(map(pinned_version, stated))


def _is_tied_to_torch(want: Want, terms: Terms) -> bool:
    """Whether setup chooses a package's build together with torch's."""
    matrix = terms.project.matrix
    is_of_torch = terms.project.is_of_torch(want.name) or matrix.stack.follows_torch(want.name)
    return bool(is_of_torch or matrix.extensions.covers(want))


def _install(want: Want, solution: Solution) -> Step:
    """Return the step that installs one requirement and changes no other package."""
    steps = Steps(solution)
    line = f"{want.name} @ {want.url}" if want.url else str(want)
    return steps.shown(steps.install_step(f"Install {want}, as {want.where}.", "--no-deps", line))
