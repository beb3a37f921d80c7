"""The bounds that the history of names gives, for the project's imports and its packages'."""

from __future__ import annotations

from typing import Mapping, Sequence

from envdoctor.commands.setup.terms import Terms
from envdoctor.commands.setup.torch_choice import Used
from envdoctor.knowledge.names import PYTHON, Answer, Clash
from envdoctor.model.needs import ThirdPartyImport
from envdoctor.model.versions import numbers
from envdoctor.model.wants import Want


def add(terms: Terms, versions: Mapping[str, str]) -> bool:
    """Bound the packages that lack a name which is needed. Returns whether the terms changed."""
    before, names = terms.question(), terms.project.matrix.names
    every = terms.project.imports
    for imports in ([each for each in every if each.is_main], every):
        if terms.question() == before:  # No one release may serve the main code and all the rest.
            _for_imports(terms, versions, imports)
    if terms.question() == before:
        installed = {**versions, PYTHON: terms.python}
        for clash in names.clashes(installed):
            _end(clash, terms, installed)
            if terms.question() != before:
                break
    return terms.question() != before


def _for_imports(
    terms: Terms, versions: Mapping[str, str], imports: Sequence[ThirdPartyImport]
) -> None:
    """Bound each package that is free to move, and that lacks what some of these imports take."""
    by_provider: dict[str, list[Used]] = {}
    for each in imports:
        provider = terms.project.matrix.names.provider(each.module)
        if provider and provider in versions and not _is_fixed(provider, terms):
            by_provider.setdefault(provider, []).append(Used(each.module, each.name))
    for provider, used in by_provider.items():
        for_names(terms, provider, versions[provider], used, "the project")


def for_names(terms: Terms, provider: str, version: str, used: Sequence[Used], user: str) -> None:
    """Bound a package to its nearest release that has what a version lacks, and loses nothing."""
    names = terms.project.matrix.names
    lacking = [each for each in used if names.has(version, *each) is Answer.NO]
    lacking = [each for each in lacking if names.versions_with(*each)]
    if not lacking:
        return
    kept = [each for each in used if names.has(version, *each) is Answer.YES]
    having = set.intersection(*(set(names.versions_with(*each)) for each in (*lacking, *kept)))
    ordered = sorted(having, key=numbers)
    older = [each for each in ordered if numbers(each) < numbers(version)]
    newer = [each for each in ordered if numbers(each) > numbers(version)]
    why = f"{user} imports {'.'.join(filter(None, lacking[0]))}"
    if older:
        move(terms, provider, f"<={older[-1]}", why)
    elif newer:
        move(terms, provider, f">={newer[0]}", why)


def _is_fixed(name: str, terms: Terms) -> bool:
    """Whether a package is torch's, or is in the very release that the project pins."""
    need = terms.needs.get(name)
    is_pinned = need is not None and need.want.pin is not None and name not in terms.bounds
    return is_pinned or terms.project.is_of_torch(name)


def _end(clash: Clash, terms: Terms, installed: Mapping[str, str]) -> None:
    """Move one side of a clash: the provider, unless it is fixed and the importer can move."""
    names, need = terms.project.matrix.names, clash.needs[0]
    wanted = f"{need.module}.{need.name}" if need.name else need.module
    why = f"{clash.importer} {clash.importer_version} imports {wanted}"
    removal = names.removal(need.module, need.name) if clash.provider == PYTHON else None
    if removal and removal.restored_by:
        terms.add(Want(removal.restored_by[0], where=why))
        return
    sides = [name for name in (clash.provider, clash.importer) if name != PYTHON]
    sides = [name for name in sides if not terms.project.is_of_torch(name)]
    for name in sorted(sides, key=lambda name: _is_fixed(name, terms)):
        older, newer = names.mends(clash, name, installed)
        if name == clash.importer:
            why += f", which {clash.provider} {clash.provider_version} lacks"
        choices = [f"<={older}" if older else "", f">={newer}" if newer else ""]
        if name == clash.importer and newer:
            choices.reverse()
        if any(move(terms, name, each, why) for each in filter(None, choices)):
            return


def move(terms: Terms, name: str, specifier: str, why: str) -> bool:
    """Require a specifier, unless that was tried before. Returns whether it was new."""
    if (name, specifier) in terms.tried:
        return False
    terms.tried.add((name, specifier))
    terms.require(name, specifier, why)
    return True
