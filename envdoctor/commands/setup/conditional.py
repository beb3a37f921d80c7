"""The project's imports that stand under a condition which holds in the new environment.

Much code asks for torch's version, or for one of its names, before it imports something. The replay
of imports decides such a condition from the installed files, and runs nothing.
"""

from __future__ import annotations

import contextlib
import os
from collections import defaultdict
from typing import Any, Collection, Iterator

from envdoctor.commands.setup.project import Project
from envdoctor.commands.timeouts import DEFAULT_TIMEOUT
from envdoctor.manifests.code_imports import standard_modules
from envdoctor.model.needs import ThirdPartyImport
from envdoctor.parse.python_source import Need
from envdoctor.probes.python import interpreter, inventory
from envdoctor.probes.python.distributions import InstalledDistributions
from envdoctor.probes.python.imports.modules import Module, top_of
from envdoctor.probes.python.imports.providers import Providers
from envdoctor.probes.python.imports.replay.importer import Importer, OutOfBudget
from envdoctor.probes.python.imports.replay.values import UNKNOWN, Reference

_MOST_FILES_LOOKED_AT = 20_000


def with_reached_imports(project: Project, python: str) -> Project:
    """Return the project with each conditional import that will run in this Python.

    Those that were found for another environment are dropped.
    """
    plain = tuple(each for each in project.needs.imports if not each.is_conditional)
    project = project._replace(needs=project.needs._replace(imports=plain))
    providers = _providers_of(python, project)
    if providers is None:
        return project
    known = {(each.file, each.line) for each in plain}
    further = [each for each in _reached(project, providers) if (each.file, each.line) not in known]
    return project._replace(needs=project.needs._replace(imports=(*plain, *further)))


def _providers_of(python: str, project: Project) -> Providers | None:
    """Return what a Python has installed; None if it does not answer, which its check reports."""
    answer = interpreter.ask(python, DEFAULT_TIMEOUT).get()
    if answer is None:
        return None
    installed = InstalledDistributions(answer)
    return Providers(installed, inventory.read(installed), project.matrix.names)


def _reached(project: Project, providers: Providers) -> Iterator[ThirdPartyImport]:
    """Yield what the project's files are certain to take from a package as they are loaded."""
    needs, names, stack = project.needs, project.matrix.names, project.matrix.stack
    own = needs.own_modules - {top_of(each.module) for each in project.imports}
    of_python = {*standard_modules(), *names.removed_by(providers.python)}
    recorder = _Recorder(providers, own)
    from_packages: dict[str, set[str]] = defaultdict(set)
    for each in needs.imports:
        from_packages[each.file].add(top_of(each.module))
    for number, (file, is_main) in enumerate(needs.scripts.items()):
        script = Module(f"script_{number}", os.path.join(needs.folder, file))
        # One name can be a package's in one file, and the project's own module in another.
        not_third_party = of_python | (needs.own_modules - from_packages[file])
        reached = [
            ThirdPartyImport(module, name, file, line, None, is_attribute)
            for module, name, line, is_attribute in recorder.needs_of(script)
            if top_of(module) not in not_third_party
        ]
        if any(stack.is_hosted(each.wanted) for each in reached):
            continue  # The file is for another program's Python.
        for each in reached:
            usual = next(iter(names.distributions(each.wanted)), None)
            yield each._replace(distribution=usual, is_main=is_main, is_conditional=True)


class _Recorder(Importer):
    """A replay that enters no package, and notes what a script needs outside any `try`."""

    def __init__(self, providers: Providers, own_modules: Collection[str]) -> None:
        super().__init__(providers, enters=lambda module: False, counts=lambda failure: True)
        self.files_left = _MOST_FILES_LOOKED_AT
        self._own_modules = own_modules
        self._needs: list[tuple[Module, Need]] = []

    def needs_of(self, script: Module) -> list[Need]:
        """Return what a file needs, as if it were imported."""
        self._needs = []
        with contextlib.suppress(OutOfBudget, RecursionError):
            self._run_module(*self._open(script))
        return list(dict.fromkeys(need for by, need in self._needs if by == script))

    def import_module(self, name: str, by: Module, line: int) -> bool:
        """Note and replay `import name`. Whether one of the project's own loads is unknown."""
        if top_of(name) in self._own_modules:
            self.guesses += 1
            return False
        self._note(Need(name, None, line), by)
        return super().import_module(name, by, line)

    def import_name(self, module: str, name: str, by: Module, line: int) -> Any:
        """Note and replay `from module import name`."""
        self._note(Need(module, name, line), by)
        return super().import_name(module, name, by, line)

    def attribute(self, owner: Reference, name: str, by: Module, line: int) -> Any:
        """Note and replay `owner.name`, where the owner is a module that its name stands for."""
        if self.is_module(owner):
            value = self.resolve(owner)  # A compiled module's star import leaves it unknown.
            if value is UNKNOWN or getattr(value, "path", None) == owner.path:
                self._note(Need(owner.path, name, line, is_attribute=True), by)
        return super().attribute(owner, name, by, line)

    def _note(self, need: Need, by: Module) -> None:
        """Keep a need, unless a handler may excuse it or the code has supplied it."""
        if not (self.attempts or self._is_patched(need.module, need.name)):
            self._needs.append((by, need))
