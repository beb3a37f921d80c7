"""The installed packages as a plan sees them: their versions, and which pairs do not fit."""

from __future__ import annotations

from typing import Iterable, Mapping, Optional

from envdoctor.knowledge.names import PYTHON, Answer, Names, Release
from envdoctor.knowledge.numpy_releases import NumpyReleases
from envdoctor.knowledge.releases import dependencies_of
from envdoctor.model.named_tuple import NamedTuple
from envdoctor.model.versions import meets, satisfies
from envdoctor.model.wants import Want


class Pair(NamedTuple):
    """A package, and another that it depends on."""

    user: str
    provider: str


class NeededName(NamedTuple):
    """A module, or a name in it, that a package was seen to import from another."""

    provider: str
    module: str
    name: Optional[str]
    is_unfit: bool = False
    """It is there, but does not fit. No history tells in which release it would."""


class Member(NamedTuple):
    """One installed package."""

    version: Optional[str]
    """None where a plan leaves the choice of a release to the installer."""
    requires: Mapping[str, str] = {}
    """The specifier of each package that it requires here."""
    imports: tuple[NeededName, ...] = ()
    """What its files import and the installed provider lacks."""


class PackageSet(NamedTuple):
    """Packages by normalised name, with the interpreter among them under names.PYTHON."""

    members: Mapping[str, Member]
    markers: Mapping[str, str]
    """The values of environment markers on the machine."""
    names: Names
    numpy: NumpyReleases

    def with_member(self, name: str, member: Member) -> PackageSet:
        """Return the set with one package added or replaced."""
        return self._replace(members={**self.members, name: member})

    def member_for(self, release: Release) -> Member:
        """Return a published release as it would be installed here."""
        return Member(release.version, by_name(dependencies_of(release, self.markers)))

    def can_install(self, name: str, release: Release) -> bool:
        """Whether an installer would take a release for this Python, without having to build it."""
        python = self.markers["python_full_version"]
        if release.yanked or satisfies(python, release.requires_python) is False:
            return False
        want = Want(name, f"=={release.version}")
        return name != "numpy" or not self.numpy.lacks_wheel(want, python)

    def misfits(self) -> set[Pair]:
        """Return every pair that does not fit."""
        versions = self._versions()
        pairs = (Pair(user, other) for user in self.members for other in self._providers(user))
        return {pair for pair in pairs if not self._fits(pair, versions)}

    def misfits_of(self, name: str) -> set[Pair]:
        """Return the pairs that do not fit, and that have this package on either side."""
        versions = self._versions()
        pairs = {Pair(name, provider) for provider in self._providers(name)}
        pairs.update(Pair(user, name) for user in self.members)
        return {pair for pair in pairs if not self._fits(pair, versions)}

    def fits(self, pair: Pair) -> bool:
        """Whether nothing is known against a pair."""
        return self._fits(pair, self._versions())

    def _versions(self) -> dict[str, str]:
        """Return the versions that are known."""
        return {name: each.version for name, each in self.members.items() if each.version}

    def _providers(self, user: str) -> set[str]:
        """Return the packages that a package may depend on."""
        member = self.members[user]
        providers = {*member.requires, *(each.provider for each in member.imports)}
        if user in self.names.packages:
            providers.update((PYTHON, *self.names.packages))
        return providers

    def _fits(self, pair: Pair, versions: Mapping[str, str]) -> bool:
        """Whether the provider's version has all that the user is known to ask of it.

        A provider that is not installed fits: the installer brings it along.
        """
        user, version = self.members[pair.user], versions.get(pair.provider)
        if version is None or user.version is None or pair.user == pair.provider:
            return True
        if not meets(version, user.requires.get(pair.provider, "")):
            return False
        for needed in user.imports:
            if needed.provider != pair.provider:
                continue
            if (
                needed.is_unfit
                or self.names.has(version, needed.module, needed.name) is not Answer.YES
            ):
                return False
        return not self.names.is_clashing(pair.user, pair.provider, versions)


def by_name(requirements: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Return one specifier for each package, from pairs of a name and a specifier."""
    specifiers: dict[str, str] = {}
    for name, specifier in requirements:
        specifiers[name] = ",".join(filter(None, (specifiers.get(name), specifier)))
    return specifiers
