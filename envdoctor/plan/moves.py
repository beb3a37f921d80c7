"""Choose the fewest changes of version after which pairs of packages fit again.

This is no general resolver. It weighs the releases in the history of names against all that is
installed, and leaves the packages without a history to the installer, within their bounds.
"""

from __future__ import annotations

from datetime import date
from typing import AbstractSet, Iterator

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from envdoctor.knowledge.names import PYTHON, Release
from envdoctor.model.named_tuple import NamedTuple
from envdoctor.model.versions import is_satisfiable, numbers, public, satisfies
from envdoctor.plan.package_set import Member, PackageSet, Pair

_MOST_MOVES = 4
"""For one pair. A longer chain is a new environment rather than a repair."""
_DAYS_OF_A_YEAR = 365


class Move(NamedTuple):
    """A package that gets another version."""

    name: str
    specifier: str
    member: Member
    """The package afterwards."""
    distance: int = 0
    """How many minor releases it is moved by, where that is known."""
    is_sure: bool = True
    """False where it is only likely that a fitting release exists."""
    is_far_back: bool = False
    """Whether a user goes back by over a year, and so loses much that nothing here knows of."""


class Solution(NamedTuple):
    """Some moves, and the packages after them."""

    moves: tuple[Move, ...]
    packages: PackageSet


def solve(packages: PackageSet, wanted: AbstractSet[Pair], fixed: AbstractSet[str]) -> Solution:
    """Return moves that make as many of the wanted pairs fit as can be, and break no other pair.

    The packages in `fixed` keep their versions.
    """
    solution = Solution((), packages)
    for pair in sorted(wanted):
        if solution.packages.fits(pair):
            continue
        unmovable = {PYTHON, *fixed, *(move.name for move in solution.moves)}
        search = _Search(solution.packages.misfits(), wanted)
        ways = list(search.ways([pair], solution.packages, unmovable, _MOST_MOVES))
        if ways:
            best = min(ways, key=search.cost)
            solution = Solution((*solution.moves, *best.moves), best.packages)
    return solution


class _Search:
    """Looks for the ways to mend one pair."""

    def __init__(self, tolerated: AbstractSet[Pair], wanted: AbstractSet[Pair]) -> None:
        """`tolerated` are the pairs that do not fit already, and `wanted` those to be mended."""
        self._tolerated, self._wanted = tolerated, wanted

    def cost(self, way: Solution) -> tuple[int, ...]:
        """Return a way's sort key: what it leaves, what it risks, and how much it changes."""
        left = sum(not way.packages.fits(pair) for pair in self._wanted)
        unsure = sum(not move.is_sure for move in way.moves)
        far_back = sum(move.is_far_back for move in way.moves)
        return left, len(way.moves), unsure, far_back, sum(move.distance for move in way.moves)

    def ways(
        self, broken: list[Pair], packages: PackageSet, unmovable: set[str], most: int
    ) -> Iterator[Solution]:
        """Yield each way to mend these pairs with at most `most` moves, and what those break."""
        broken = [pair for pair in broken if not packages.fits(pair)]
        if not broken:
            yield Solution((), packages)
            return
        pair = broken[0]
        for name in (pair.provider, pair.user):
            move = self._move(name, pair, packages) if most and name not in unmovable else None
            if move is None:
                continue
            after = packages.with_member(name, move.member)
            newly = sorted(after.misfits_of(name) - self._tolerated)
            for rest in self.ways([*broken, *newly], after, {*unmovable, name}, most - 1):
                yield Solution((move, *rest.moves), rest.packages)

    def _move(self, name: str, pair: Pair, packages: PackageSet) -> Move | None:
        """Return the best move of one side of a pair that makes the pair fit, if there is one."""
        if name in packages.names.packages:
            return self._to_a_release(name, pair, packages)
        if name == pair.provider:
            return _within_its_bounds(name, packages)
        return _to_suit_its_provider(pair, packages)

    def _to_a_release(self, name: str, pair: Pair, packages: PackageSet) -> Move | None:
        """Return the move to the most preferred release that fits the pair and breaks the least."""
        best, fewest = None, 0
        for release in _preferred(name, pair, packages):
            member = packages.member_for(release)
            after = packages.with_member(name, member)
            if not after.fits(pair):
                continue
            misfits = len(after.misfits_of(name) - (self._tolerated - self._wanted))
            if best is None or misfits < fewest:
                distance = _minors_between(name, release.version, packages)
                is_far_back = (
                    name == pair.user and _days_back(name, release, packages) > _DAYS_OF_A_YEAR
                )
                best = Move(name, f"=={release.version}", member, distance, is_far_back=is_far_back)
                fewest = misfits
            if not misfits:
                break
        return best


def _preferred(name: str, pair: Pair, packages: PackageSet) -> list[Release]:
    """Return the other releases of one side of a pair that can be installed, the best first.

    A provider takes the newest, as an installer would. A user takes one of its provider's time:
    those were tested together, also in the parts that are imported only on use.
    """
    installed = public(packages.members[name].version or "")
    releases = [
        release
        for release in reversed(packages.names.releases(name))
        if release.version != installed and packages.can_install(name, release)
    ]
    provider = public(packages.members[pair.provider].version or "")
    dates = [r.date for r in packages.names.releases(pair.provider) if r.version == provider]
    if name == pair.provider or not dates:
        return releases
    then = date.fromisoformat(dates[0])
    return sorted(releases, key=lambda release: abs(date.fromisoformat(release.date) - then))


def _days_back(name: str, release: Release, packages: PackageSet) -> int:
    """Return by how many days a release precedes the installed one; 0 if that has no date."""
    installed = packages.names.date_of(name, public(packages.members[name].version or ""))
    return (date.fromisoformat(installed or release.date) - date.fromisoformat(release.date)).days


def _minors_between(name: str, version: str, packages: PackageSet) -> int:
    """Return by how many minor releases a version lies from a package's installed one."""
    first, last = sorted(
        numbers(each)[:2] for each in (version, packages.members[name].version or "")
    )
    minors = {numbers(each)[:2] for each in packages.names.versions(name)}
    return sum(first < minor <= last for minor in minors)


def _within_its_bounds(name: str, packages: PackageSet) -> Move | None:
    """Return the move of a provider without a history into the range that all its users allow."""
    if any(
        needed.provider == name for each in packages.members.values() for needed in each.imports
    ):
        return None  # Which of its releases has that name is not known.
    stated = (member.requires.get(name, "") for member in packages.members.values())
    try:
        allowed = SpecifierSet(",".join(filter(None, stated)))
    except InvalidSpecifier:
        return None
    if not is_satisfiable(str(allowed)):
        return None
    return Move(name, str(allowed), Member(None))


def _to_suit_its_provider(pair: Pair, packages: PackageSet) -> Move | None:
    """Return the move of a user without a history, where a fitting release is very likely.

    A package that wants a newer provider, or a newer Python, takes an earlier release of its own.
    Nothing says that any release lifts a cap or drops an import.
    """
    user, version = packages.members[pair.user], packages.members[pair.provider].version or ""
    earlier = Move(pair.user, f"<{public(user.version or '')}", Member(None), is_sure=False)
    lacking = [needed for needed in user.imports if needed.provider == pair.provider]
    if lacking:
        paths = (".".join(filter(None, (each.module, each.name))) for each in lacking)
        is_too_new = pair.provider == PYTHON and all(map(packages.names.addition, paths))
        return earlier if is_too_new else None
    clauses = SpecifierSet(user.requires.get(pair.provider, ""))
    floors = [str(clause) for clause in clauses if clause.operator in (">", ">=")]
    return earlier if satisfies(version, ",".join(floors)) is False else None
