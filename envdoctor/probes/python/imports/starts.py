"""Decide which modules users import, and which of them deserve a replay.

A replay of every package would take many seconds. So it is kept for those that are out of step with
what they require. The others are skimmed, and the most files go to those that somebody chose.
"""

from __future__ import annotations

from typing import Iterator

from envdoctor.knowledge.matrix import Matrix
from envdoctor.model.distributions import Installed
from envdoctor.model.named_tuple import NamedTuple
from envdoctor.model.versions import meets, normal_name
from envdoctor.probes import TORCH_AND_COMPANIONS
from envdoctor.probes.python.imports.modules import top_of
from envdoctor.probes.python.imports.providers import Lack, Providers


class Budget(NamedTuple):
    """How many files may be read. Unlike a time, that gives the same result under any load."""

    for_each: int
    in_all: int


FOR_CHOSEN = Budget(for_each=150, in_all=600)
FOR_OTHERS = Budget(for_each=4, in_all=120)

NO_LIBRARIES = ("test", "tests", "docs", "examples", "scripts", "benchmarks", "tools", "setup")
_BASES_OF_MODELS = ("torch", "torchvision", "torchaudio", "transformers", "huggingface-hub")
_OLD_METADATA = (2, 3)
"""The last version of the metadata's format that tools wrote before 2025."""
_DAYS_IN_STEP = 120


class Start(NamedTuple):
    """An installed module that users import."""

    module: str
    needs_packages: bool
    """Whether it counts as a failure if it imports a missing package that nothing requires."""

    def minds(self, lack: Lack, importer: Installed | None, providers: Providers) -> bool:
        """Whether a lack is a failure, and not a package that a plugin does without on purpose.

        Few think to require setuptools, so that always counts.
        """
        if lack.provider or self.needs_packages:
            return True
        stated = {each.name for each in importer.dependencies} if importer else set()
        known = providers.names.distributions(lack.module) or [normal_name(lack.module)]
        return not {*stated, "setuptools"}.isdisjoint(known)


class Candidate(NamedTuple):
    """A distribution, with what decides how closely its imports are looked at."""

    distribution: Installed
    starts: tuple[Start, ...]
    is_chosen: bool
    """Whether no other requires it, or it builds on torch or Hugging Face."""
    is_out_of_step: bool


def candidates(providers: Providers, matrix: Matrix) -> Iterator[Candidate]:
    """Yield every distribution, those of the ML stack first."""
    distributions, stack = providers.distributions.values(), set(matrix.stack.names)
    required = {needed.name for each in distributions for needed in each.dependencies}
    lazy = {row.name: row.builds_on for row in matrix.stack.lazy_parts()}
    for each in sorted(distributions, key=lambda d: (d.name not in stack, not d.requires)):
        bases = [needed.name for needed in each.dependencies if needed.name in _BASES_OF_MODELS]
        is_chosen = bool(bases) or each.name not in required
        needs_packages = each.name in stack or (is_chosen and bool(each.requires))
        starts = tuple(
            Start(_part_of_a_namespace(module, each, providers), needs_packages)
            for module in main_modules(each, matrix)
        )
        is_out_of_step = each.name not in TORCH_AND_COMPANIONS and (
            _has_an_unmet_bound(each, providers)
            or _is_of_another_age(each, [*bases, *lazy.get(each.name, ())], providers)
        )
        yield Candidate(each, starts, is_chosen, is_out_of_step)


def main_modules(distribution: Installed, matrix: Matrix) -> list[str]:
    """Return the top modules that people install a distribution for, without its extras."""
    public = [m for m in distribution.modules if m[0] != "_" and m not in NO_LIBRARIES]
    if not distribution.modules:  # An editable install lists none.
        return [distribution.name.replace("-", "_")]
    if len(public) == 1:
        return public
    named = [module for module in public if normal_name(module) == distribution.name]
    known = named or [m for m in public if distribution.name in matrix.names.distributions(m)]
    return known or [module for module in public if normal_name(module) in distribution.name]


def _part_of_a_namespace(module: str, distribution: Installed, providers: Providers) -> str:
    """Return a.b for the distribution a-b in a shared folder a, and otherwise the module itself."""
    part = distribution.name.replace("-", ".", 1).replace("-", "_")
    top = providers.modules.find(module) if top_of(part) == module != part else None
    return part if top and top.file is None and providers.modules.find(part) else module


def _has_an_unmet_bound(package: Installed, providers: Providers) -> bool:
    """Whether something that a package requires is missing, or in a version that it excludes."""
    for name, specifier in package.dependencies:
        needed = providers.distributions.get(name)
        if needed is None or not meets(needed.version, specifier):
            return True
    return False


def _is_of_another_age(package: Installed, bases: list[str], providers: Providers) -> bool:
    """Whether a package was released far from the packages that it builds on.

    The history of names has the dates of some. Nothing that is installed records one, so the others
    are told by the format of their metadata.
    """
    if package.name in providers.names.packages and bases:
        return _days_between([package.name, *bases], providers) > _DAYS_IN_STEP
    if not package.requires or package.name in providers.names.packages:
        return False
    if not () < providers.metadata_version(package.name) <= _OLD_METADATA:
        return False
    return any(
        providers.metadata_version(each.name) > _OLD_METADATA for each in package.dependencies
    )


def _days_between(packages: list[str], providers: Providers) -> int:
    """Return the days from the first to the last release of those packages that are installed.

    A release that the history lacks counts as being as new as the history.
    """
    from datetime import date

    names = providers.names
    installed = filter(None, map(providers.distributions.get, packages))
    dates = [names.date_of(each.name, each.version) or names.date for each in installed]
    return (date.fromisoformat(max(dates)) - date.fromisoformat(min(dates))).days
