"""Replay the imports of the packages under suspicion, and keep the failures that are certain."""

from __future__ import annotations

from typing import Collection

from envdoctor.knowledge.matrix import Matrix
from envdoctor.model.distributions import Installed
from envdoctor.model.imports import FailedImport
from envdoctor.parse.python_imports import edits_the_path
from envdoctor.probes.python.imports.modules import top_of
from envdoctor.probes.python.imports.providers import Lack, Providers, may_patch_in
from envdoctor.probes.python.imports.replay.importer import Importer, OutOfBudget
from envdoctor.probes.python.imports.replay.values import Failure
from envdoctor.probes.python.imports.starts import Budget, Start, ml_stack, parts_of

_MOST_FAILURES_OF_A_START = 12


class Session:
    """One replay of several starts, within a budget of files."""

    def __init__(
        self, providers: Providers, matrix: Matrix, suspects: Collection[str], budget: Budget
    ) -> None:
        """`suspects` names the distributions whose imports will be replayed."""
        self._providers, self._matrix, self._budget = providers, matrix, budget
        self._files_left = budget.in_all
        self._trusted = ml_stack(providers, matrix).difference(suspects)
        self._importer = Importer(providers, self._enters, self._counts)
        self._start = Start("", needs_packages=False)
        self.failures: list[FailedImport] = []
        self.unfinished: list[str] = []
        """The starts that still had files to read when the budget was spent."""

    def replay(self, start: Start) -> None:
        """Replay one import."""
        module, importer = self._providers.modules.find(start.module), self._importer
        if module is None:
            return
        self._start = start
        importer.files_left = granted = min(self._budget.for_each, self._files_left)
        try:
            importer.import_module(start.module, module, line=0)
        except Failure:
            pass  # It has been counted, or does not count.
        except (OutOfBudget, RecursionError):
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
            for part in parts_of(start, self._importer.entered, self._providers):
                self.replay(part)
                if not any(each.startswith(f"{part.module}.") for each in self._importer.entered):
                    for inner in parts_of(part, (), self._providers):
                        self.replay(inner)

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
        if not self._start.minds(lack, importer, providers):
            return not self._start.is_a_guess and self._may_be_on_an_edited_path(lack, failure)
        if self._is_made_up_for(lack, failure):
            return lack.provider is not None or not self._start.is_a_guess
        file = failure.module.relative_file
        self.failures.append(lack.as_failure(importer, self._start.module, file, failure.line))
        own = [each for each in self.failures if each.entry == self._start.module]
        return len(own) < _MOST_FAILURES_OF_A_START

    def _is_supplied(self, lack: Lack) -> bool:
        """Whether the code so far may supply a well-known package, by a stand-in or by a copy."""
        modules = self._providers.modules
        for module in filter(None, map(modules.find, self._importer.entered)):
            text, top = modules.text(module), top_of(module.name)
            if "sys.modules" in text and may_patch_in(lack, text.encode("latin-1")):
                return True
            if edits_the_path(text) and self._providers.may_bundle(top, lack.module):
                return True
        return False

    def _may_be_on_an_edited_path(self, lack: Lack, failure: Failure) -> bool:
        """Whether a whole package is missing, and a module on the way touches sys.path."""
        modules = self._providers.modules
        way = filter(None, map(modules.find, failure.way))
        return lack.provider is None and any("sys.path" in modules.text(each) for each in way)

    def _is_made_up_for(self, lack: Lack, failure: Failure) -> bool:
        """Whether the packages on the way may supply what is lacking, by a patch or by sys.path."""
        providers = self._providers
        if lack.error:
            return False
        if lack.provider is None and providers.names.distributions(lack.module):
            return self._is_supplied(lack)
        if self._may_be_on_an_edited_path(lack, failure):
            return True
        packages = sorted({top_of(module) for module in failure.way})
        if any(providers.may_bundle(package, lack.module) for package in packages):
            return True
        return providers.is_patched_in(lack, packages)
