"""Whether a fault of a package concerns a project's programs, or is only worth a note."""

from __future__ import annotations

import os
import re
from typing import Iterable

from envdoctor.commands.setup import imported
from envdoctor.commands.setup.solving import Solution
from envdoctor.host import project_files
from envdoctor.host.files import read_bytes
from envdoctor.knowledge.stack import Stack
from envdoctor.model.diagnosis import NOTE, Finding
from envdoctor.model.needs import Needs, Origin
from envdoctor.model.snapshot import Snapshot

_LONGEST_FILE = 16 << 20
_CODE_AND_CONFIGURATION = (
    *(".py", ".pyx", ".ipynb", ".sh"),
    *(".yaml", ".yml", ".json", ".toml", ".cfg", ".ini", ".gin"),
)
_PACKAGING = ("setup.py", "setup.cfg", "pyproject.toml")


def beside_the_main_code(finding: Finding) -> Finding:
    """Return a finding as a note, for files that the project's programs are not seen to load.

    Only its commands stay steps. A single piece of advice becomes a detail.
    """
    commands = tuple(step for step in finding.remedy if step.command)
    advice = [step.text for step in finding.remedy if not (step.command or step.snippet)]
    details = ["The project's main code is not seen to need this as it loads.", *finding.details]
    if len(finding.remedy) == 1:
        details += advice
    return finding._replace(severity=NOTE, details=tuple(details), remedy=commands)


def is_added(name: str | None, solution: Solution) -> bool:
    """Whether setup has asked for a package that the project does not declare."""
    need = solution.terms.needs.get(name or "")
    return need is not None and need.origin is None


def is_for_other_files(name: str | None, solution: Solution) -> bool:
    """Whether a package was added only for files outside the main code."""
    need = solution.terms.needs.get(name or "")
    if need is None or need.origin not in (None, Origin.INSTRUCTIONS):
        return False
    uses = imported.uses_of(need.want.name, solution.terms.project)
    return bool(uses) and not any(each.is_main for each in uses)


def as_it_concerns_the_project(finding: Finding, solution: Solution, snapshot: Snapshot) -> Finding:
    """Return a problem of the new environment, as a note if the main code can do without."""
    name = finding.package
    if not (name and finding.is_problem) or _is_needed_by_others(name, solution, snapshot):
        return finding
    if is_for_other_files(name, solution):
        return beside_the_main_code(finding)
    if _is_never_named(name, solution, snapshot):
        detail = f"The project asks for {name}. Its code never names it, but a package may load it."
        return finding._replace(severity=NOTE, details=(detail, *finding.details))
    return finding


def _is_needed_by_others(name: str, solution: Solution, snapshot: Snapshot) -> bool:
    """Whether a package is torch's, or an installed one requires it."""
    installed = snapshot.distributions.get() or ()
    required = {needed.name for each in installed for needed in each.dependencies}
    return name in required or solution.terms.project.is_of_torch(name)


def _is_never_named(name: str, solution: Solution, snapshot: Snapshot) -> bool:
    """Whether the project asks for a package whose modules are known, and is not seen to use it."""
    project, need = solution.terms.project, solution.terms.needs.get(name)
    stack, installed = project.matrix.stack, snapshot.distribution(name)
    if need is None or need.origin is None or _is_a_backend(name, stack):
        return False
    modules = installed.main_modules if installed else []
    if name in solution.terms.left_out and project.matrix.names.is_distribution(name):
        modules = [stack.module_of(name)]
    if not modules or imported.uses_of(name, project):
        return False
    return not _is_any_in_the_files([name, *modules], project.needs)


def _is_a_backend(name: str, stack: Stack) -> bool:
    """Whether other packages load a package by themselves, as transformers does bitsandbytes."""
    if stack.follows_torch(name):
        return not stack.needs_an_older_torch(name)
    is_built_on = any(name in row.builds_on for row in stack.lazy_parts())
    return is_built_on or stack.module_of(name) in stack.runtime_modules


def _is_any_in_the_files(words: Iterable[str], needs: Needs) -> bool:
    """Whether a word stands in the project's code or configuration, other than in its packaging."""
    wanted = re.compile(rf"\b(?:{'|'.join(map(re.escape, words))})\b".encode())
    main_file = os.path.normpath(os.path.join(needs.folder, needs.main_file or ""))
    return any(
        wanted.search(read_bytes(path, _LONGEST_FILE))
        for path in project_files.walk(needs.folder, lambda error: None)
        if path.endswith(_CODE_AND_CONFIGURATION) and os.path.isfile(path)
        if os.path.basename(path) not in _PACKAGING and path != main_file
    )
