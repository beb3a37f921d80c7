"""When an installed solution calls for another torch or another Python, and so for a new start."""

from __future__ import annotations

from typing import NamedTuple, Sequence

from envdoctor.commands.errors import UsageError
from envdoctor.commands.setup import command, pythons
from envdoctor.commands.setup.project import Project
from envdoctor.commands.setup.solving import Solution
from envdoctor.commands.setup.terms import NoSolution
from envdoctor.commands.setup.trial import Failure
from envdoctor.model.versions import numbers
from envdoctor.output.progress import status


class FreshStart(NamedTuple):
    """A solution with another torch or another Python, and why it is worth a try."""

    solution: Solution
    why: str


def for_failures(old: Solution, failures: Sequence[Failure]) -> FreshStart | None:
    """Return the new start that the failures in the main code call for, if there is one."""
    main = [each for each in failures if each.imported.is_main]
    return _on_an_older_python(old, main) or _with_another_torch(old, main)


def _on_an_older_python(old: Solution, failures: Sequence[Failure]) -> FreshStart | None:
    """Return the start on a Python that still has what a package seeks in the standard library."""
    project = old.terms.project
    for failure in failures:
        removal = project.matrix.names.removal(*failure.lacking) if failure.lacking else None
        if removal and not project.described.python:
            allowed = pythons.allowed(project.needs, project.pythons, project.matrix)
            older = [each for each in allowed if numbers(each) < numbers(removal.python)]
            new = _resolved(project._replace(only_pythons=older)) if older else None
            why = f"Importing {failure.imported.module} fails on Python {old.terms.python}."
            return FreshStart(new, why) if new and new.terms.python != old.terms.python else None
    return None


def _with_another_torch(old: Solution, failures: Sequence[Failure]) -> FreshStart | None:
    """Return the start with a torch that has a name which only the install showed to be needed."""
    project = old.terms.project
    lacking = [
        each.imported
        for each in failures
        if each.imported.is_conditional and project.is_of_torch(each.imported.distribution)
    ]
    new = _resolved(project) if lacking else None
    if new is None or new.versions.get("torch") == old.versions.get("torch"):
        return None
    return FreshStart(new, f"{lacking[0].place} uses {lacking[0].wanted}, which is not there.")


def _resolved(project: Project) -> Solution | None:
    """Return the solution for a project; None if it has none, or the index does not answer."""
    try:
        with status("Resolving") as show_step:
            return command.resolve(project._replace(show_step=show_step), dry_run=False)
    except (NoSolution, UsageError):
        return None
