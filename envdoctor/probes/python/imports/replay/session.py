"""Replay the imports of the packages under suspicion, and keep the failures that are certain."""

from __future__ import annotations

from typing import Collection, Iterator

from envdoctor.knowledge.matrix import Matrix
from envdoctor.knowledge.names import PYTHON
from envdoctor.model.distributions import Installed
from envdoctor.model.imports import FailedImport
from envdoctor.probes import TORCH_AND_COMPANIONS
from envdoctor.probes.python.imports.modules import Module, top_of
from envdoctor.probes.python.imports.providers import Lack, Providers
from envdoctor.probes.python.imports.replay.importer import Importer, OutOfFiles
from envdoctor.probes.python.imports.replay.values import Failure
from envdoctor.probes.python.imports.starts import NO_LIBRARIES, Budget, Start

_MOST_FILES_OF_A_THIN_TOP = 3
_MOST_FAILURES_OF_A_START = 12


class Session:
    """One replay of several starts, within a budget of files."""

    def __init__(
        self, providers: Providers, matrix: Matrix, suspects: Collection[str], budget: Budget
    ) -> None:
        """`suspects` names the distributions whose imports will be replayed."""
        self._providers, self._matrix, self._budget = providers, matrix, budget
        self._files_left = budget.in_all
        stack = [*TORCH_AND_COMPANIONS, *matrix.stack.names, *providers.names.packages]
        installed = list(filter(None, map(providers.distributions.get, stack)))
        below = (needed.name for each in installed for needed in each.dependencies)
        self._trusted = {*stack, *below}.difference(suspects)
        self._importer = Importer(providers, self._enters, self._counts)
        self._start, self._is_a_guess = Start("", needs_packages=False), False
        self.failures: list[FailedImport] = []
        self.unfinished: list[str] = []
        """The starts that still had files to read when the budget was spent."""

    def replay(self, start: Start, is_a_guess: bool = False) -> None:
        """Replay one import. `is_a_guess` if it is not known that users make it."""
        module, importer = self._providers.modules.find(start.module), self._importer
        if module is None:
            return
        self._start, self._is_a_guess = start, is_a_guess
        importer.files_left = granted = min(self._budget.for_each, self._files_left)
        try:
            importer.import_module(start.module, module, line=0)
        except Failure:
            pass  # It has been counted, or does not count.
        except (OutOfFiles, RecursionError):
            self.unfinished.append(start.module)
        self._files_left -= granted - importer.files_left

    def replay_parts(self, package: Installed, start: Start, is_chosen: bool) -> None:
        """Replay the modules that users import because the top module does not import them."""
        if any(top_of(each.entry or "") == top_of(start.module) for each in self.failures):
            return
        listed = [
            row.modules for row in self._matrix.stack.lazy_parts() if row.name == package.name
        ]
        for module in listed[0] if listed else ():
            self.replay(Start(module, needs_packages=False))
        if is_chosen and not listed:
            for module in list(self._parts_of(start.module)):
                self.replay(Start(module, needs_packages=False), is_a_guess=True)

    def _parts_of(self, name: str) -> Iterator[str]:
        """Yield a package's public modules: all if it imports few, else those that it names."""
        modules = self._providers.modules
        top = modules.find(name)
        if top is None or not top.folders:
            return
        entered = [each for each in self._importer.entered if each.startswith(f"{name}.")]
        is_thin, text = len(entered) <= _MOST_FILES_OF_A_THIN_TOP, modules.text(top)
        for part in sorted(modules.submodules(name)):
            is_public = part.isidentifier() and part[0] != "_" and "test" not in part
            is_named = part == "api" or f'"{part}"' in text or f"'{part}'" in text
            if is_public and part not in NO_LIBRARIES and (is_thin or is_named):
                yield f"{name}.{part}"

    def _enters(self, module: str) -> bool:
        """Whether a module's imports are followed. The ML stack is trusted unless suspected."""
        owner = self._providers.owner(module)
        return owner is not None and owner.name not in self._trusted

    def _counts(self, failure: Failure) -> bool:
        """Record a failure that nothing catches if it is a fault, and return whether to go on."""
        lack, providers = failure.lack, self._providers
        importer = providers.owner(failure.module.name)
        if lack is None or importer is None or importer.name == lack.provider:
            return False
        if not self._start.minds(lack, importer, providers) or self._is_made_up_for(lack, failure):
            return False
        if self._is_a_guess and not _is_required(lack, importer):
            return False
        file = failure.module.relative_file
        self.failures.append(lack.as_failure(importer, self._start.module, file, failure.line))
        own = [each for each in self.failures if each.entry == self._start.module]
        return len(own) < _MOST_FAILURES_OF_A_START

    def _is_made_up_for(self, lack: Lack, failure: Failure) -> bool:
        """Whether the packages on the way may supply what is lacking, by a patch or by sys.path."""
        providers = self._providers
        if lack.error:
            return False
        way: list[Module] = list(filter(None, map(providers.modules.find, failure.way)))
        if lack.provider is None and any("sys.path" in providers.modules.text(m) for m in way):
            return True
        packages = sorted({top_of(module) for module in failure.way})
        if any(providers.may_bundle(package, lack.module) for package in packages):
            return True
        return providers.is_patched_in(lack, packages)


def _is_required(lack: Lack, importer: Installed) -> bool:
    """Whether what is lacking is of a package that the importer always requires, or of Python."""
    return lack.provider in (PYTHON, "setuptools", *(each.name for each in importer.dependencies))
