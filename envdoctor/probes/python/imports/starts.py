"""Decide which modules users import, and which of them deserve a replay.

A replay of every package would take many seconds. So it is kept for those that are out of step with
what they require. The others are skimmed, and the most files go to those that somebody chose.
"""

from __future__ import annotations

from enum import Enum
from typing import Collection, Iterator

from envdoctor.knowledge.matrix import Matrix
from envdoctor.knowledge.names import PYTHON
from envdoctor.model.distributions import Installed, as_dependency
from envdoctor.model.named_tuple import NamedTuple
from envdoctor.model.versions import lower_bound, meets, normal_name
from envdoctor.probes import TORCH_AND_COMPANIONS
from envdoctor.probes.python.imports.modules import top_of
from envdoctor.probes.python.imports.providers import Lack, Providers


class Budget(NamedTuple):
    """How many files may be read. Unlike a time, that gives the same result under any load."""

    for_each: int
    in_all: int


FOR_A_SKIM = Budget(for_each=150, in_all=600)
FOR_PARTS = Budget(for_each=80, in_all=200)
FOR_DEPENDENCIES = Budget(for_each=80, in_all=150)
FOR_A_GLANCE = Budget(for_each=2, in_all=80)

_NO_LIBRARIES = ("test", "tests", "docs", "examples", "scripts", "benchmarks", "tools", "setup")
_BASES_OF_MODELS = ("torch", "torchvision", "torchaudio", "transformers", "huggingface-hub")
_OLD_METADATA = (2, 3)
"""The last version of the metadata's format that tools wrote before 2025."""
_DAYS_IN_STEP, _DAYS_OF_A_YEAR = 120, 365
_RECENT_RELEASES = 100
_LONG_AGO = "2000-01-01"
_MOST_FILES_OF_A_THIN_TOP = 3


class Look(Enum):
    """How closely a distribution's imports are looked at."""

    GLANCE = 1
    SKIM = 2
    REPLAY = 3


class Start(NamedTuple):
    """An installed module that users import."""

    module: str
    needs_packages: bool
    """Whether it counts as a failure if it imports a missing package that nothing requires."""
    is_a_guess: bool = False
    """Whether it is only one of a package's modules, which may well serve an optional feature."""
    is_a_tool: bool = False
    """Whether its package has requirements and none requires it, so that somebody imports it."""

    def minds(self, lack: Lack, importer: Installed | None, providers: Providers) -> bool:
        """Whether a lack is a failure, and not something that the module does without on purpose.

        Few think to require setuptools, or what their own requirements used to bring along.
        """
        if self.needs_packages or (lack.provider and not self.is_a_guess):
            return True
        stated = {each.name for each in importer.dependencies} if importer else set()
        known = providers.names.distributions(lack.module)
        needed = [lack.provider] if lack.provider else known or [normal_name(lack.module)]
        if not {*stated, "setuptools", PYTHON}.isdisjoint(needed):
            return True
        if lack.provider or not known or importer is None:
            return False
        if self.is_a_guess:
            return known[0] in _once_brought(stated, providers)
        is_its_host = normal_name(lack.module) in importer.name  # As in matplotlib-inline.
        return self.is_a_tool and not is_its_host


class Candidate(NamedTuple):
    """A distribution with the modules that users import from it."""

    distribution: Installed
    starts: tuple[Start, ...]
    is_chosen: bool
    """Whether no other requires it, or it builds on torch or Hugging Face."""
    look: Look


def candidates(providers: Providers, matrix: Matrix) -> Iterator[Candidate]:
    """Yield every distribution, those of the ML stack first."""
    distributions, stack = providers.distributions.values(), set(matrix.stack.names)
    required = {needed.name for each in distributions for needed in each.dependencies}
    lazy = {row.name: row.builds_on for row in matrix.stack.lazy_parts()}
    for each in sorted(distributions, key=lambda d: (d.name not in stack, not d.requires)):
        bases = [needed.name for needed in each.dependencies if needed.name in _BASES_OF_MODELS]
        is_chosen = bool(bases) or each.name not in required
        needs_packages = each.name in stack or bool(bases)
        is_a_tool = is_chosen and bool(each.requires) and each.name not in stack
        starts = tuple(
            Start(
                _part_of_a_namespace(module, each, providers), needs_packages, is_a_tool=is_a_tool
            )
            for module in main_modules(each, matrix)
        )
        days = _DAYS_IN_STEP if each.name in lazy else _DAYS_OF_A_YEAR
        if each.name in TORCH_AND_COMPANIONS:
            look = Look.GLANCE
        elif _has_an_unmet_bound(each, providers):
            look = Look.REPLAY
        elif _is_of_another_age(each, [*bases, *lazy.get(each.name, ())], days, providers):
            look = Look.REPLAY if is_chosen else Look.SKIM
        elif bases or is_a_tool:
            look = Look.SKIM
        else:
            is_used = is_chosen or each.name in stack
            is_untracked = each.name not in providers.names.packages
            is_old = is_used and is_untracked and _predates_2025(each.name, providers)
            look = Look.SKIM if is_old else Look.GLANCE
        yield Candidate(each, starts, is_chosen, look)


def ml_stack(providers: Providers, matrix: Matrix) -> set[str]:
    """Return the names of the ML stack and of what it requires, which are trusted while in step."""
    stack = [*TORCH_AND_COMPANIONS, *matrix.stack.names, *providers.names.packages]
    installed = filter(None, map(providers.distributions.get, stack))
    return {*stack, *(needed.name for each in installed for needed in each.dependencies)}


def main_modules(distribution: Installed, matrix: Matrix) -> list[str]:
    """Return the top modules that people install a distribution for, without its extras."""
    public = [m for m in distribution.modules if m[0] != "_" and m not in _NO_LIBRARIES]
    if not distribution.modules:  # An editable install lists none.
        return [distribution.name.replace("-", "_")]
    if len(public) == 1:
        return public
    named = [module for module in public if normal_name(module) == distribution.name]
    known = named or [m for m in public if distribution.name in matrix.names.distributions(m)]
    return known or [module for module in public if normal_name(module) in distribution.name]


def parts_of(start: Start, imported: Collection[str], providers: Providers) -> Iterator[Start]:
    """Yield the modules of a package that users may import by themselves.

    Those are all its public ones if few of them are `imported` with it, else those that it names,
    or that its extras are named after.
    """
    modules = providers.modules
    top = modules.find(start.module)
    if top is None or not top.folders:
        return
    is_thin = sum(each.startswith(f"{top.name}.") for each in imported) <= _MOST_FILES_OF_A_THIN_TOP
    text, extras = modules.text(top), providers.extras_of(top.name)
    for part in sorted(modules.submodules(top.name)):
        is_public = part.isidentifier() and part[0] != "_" and "test" not in part
        is_named = part in ("api", *extras) or f'"{part}"' in text or f"'{part}'" in text
        if is_public and part not in _NO_LIBRARIES and (is_thin or is_named):
            yield Start(f"{top.name}.{part}", needs_packages=False, is_a_guess=part not in extras)


def _once_brought(packages: Collection[str], providers: Providers) -> set[str]:
    """Return what some release of these packages always required, and the newest does not."""
    dropped: set[str] = set()
    for package in packages:
        required = [
            {normal_name(as_dependency(line).name) for line in each.requires if ";" not in line}
            for each in providers.names.releases(package)
        ]
        dropped.update(*(each - required[-1] for each in required[-_RECENT_RELEASES:]))
    return dropped - set(_BASES_OF_MODELS)


def _part_of_a_namespace(module: str, distribution: Installed, providers: Providers) -> str:
    """Return a.b.c for the distribution a-b-c in shared folders, else the module itself."""
    first, *rest = distribution.name.split("-")
    while rest and first == top_of(module):
        folder = providers.modules.find(module)
        whole, part = f"{module}.{'_'.join(rest)}", f"{module}.{rest.pop(0)}"
        if folder is None or folder.file:
            break
        module = next(filter(providers.modules.find, (whole, part)), module)
    return module


def _has_an_unmet_bound(package: Installed, providers: Providers) -> bool:
    """Whether something that a package requires is missing, or in a version that it excludes."""
    for name, specifier in package.dependencies:
        needed = providers.distributions.get(name)
        if needed is None or not meets(needed.version, specifier):
            return True
    return False


def _predates_2025(name: str, providers: Providers) -> bool:
    """Whether a package's metadata has the format of before 2025. meson still writes that one."""
    is_of_old_format = () < providers.metadata_version(name) <= _OLD_METADATA
    return is_of_old_format and providers.builder_of(name)[0] != "meson"


def _is_of_another_age(
    package: Installed, bases: list[str], days: int, providers: Providers
) -> bool:
    """Whether a package may have been released far from the packages that it builds on.

    The history of names has the dates of some. Nothing that is installed records one, so of the
    others it is only known that they are no older than the tools that made their metadata.
    """
    if package.name in providers.names.packages:
        dates = _dates([package.name, *bases], providers) if bases else [providers.names.date]
        return _days(min(dates), max(dates)) > days
    own = providers.metadata_version(package.name) if package.requires else ()
    needed = [each.name for each in package.dependencies]
    if () < own <= _OLD_METADATA < max(map(providers.metadata_version, needed), default=()):
        return _predates_2025(package.name, providers)
    if all(base == "huggingface-hub" for base in bases):
        return False
    dates = _dates(bases, providers)
    return bool(dates) and _days(_earliest_date(package, providers), max(dates)) > days


def _earliest_date(package: Installed, providers: Providers) -> str:
    """Return the last day of release among a package's setuptools and the versions it asks for."""
    floors = [(name, lower_bound(specifier)) for name, specifier in package.dependencies]
    releases = [providers.builder_of(package.name), *floors]
    dates = (providers.names.date_of(name, version) for name, version in releases if version)
    return max(filter(None, dates), default=_LONG_AGO)


def _dates(packages: list[str], providers: Providers) -> list[str]:
    """Return when the installed ones of some packages were released.

    A release that the history lacks counts as being as new as the history.
    """
    names = providers.names
    installed = filter(None, map(providers.distributions.get, packages))
    return [names.date_of(each.name, each.version) or names.date for each in installed]


def _days(first: str, last: str) -> int:
    """Return the days from one date to another."""
    from datetime import date

    return (date.fromisoformat(last) - date.fromisoformat(first)).days
