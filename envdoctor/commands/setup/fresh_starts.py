"""When an installed solution calls for a new start: with another torch, Python or commit."""

from __future__ import annotations

from typing import NamedTuple, Sequence

from envdoctor.commands.errors import UsageError
from envdoctor.commands.setup import command, dated_commits, imported, pythons
from envdoctor.commands.setup.project import Project
from envdoctor.commands.setup.solving import Solution
from envdoctor.commands.setup.terms import NoSolution
from envdoctor.commands.setup.trial import Failure
from envdoctor.model.versions import numbers
from envdoctor.model.wants import Want
from envdoctor.output.progress import status

_MOST_LATER_PYTHONS = 3


class FreshStart(NamedTuple):
    """A solution with another torch, Python or commit, and why it is worth a try."""

    solution: Solution
    why: str


def for_failures(
    old: Solution,
    failures: Sequence[Failure],
    unbuilt: Sequence[str],
    failing_addresses: Sequence[Want],
) -> FreshStart | None:
    """Return the new start that the failures in the main code call for, if there is one.

    `unbuilt` names the index's packages whose builds have failed.
    """
    main, project = [each for each in failures if each.imported.is_main], old.terms.project
    missed = [
        name
        for name in unbuilt
        if any(imported.brings(name, each.imported, project) for each in main)
    ]
    return (
        _on_an_older_python(old, main)
        or _with_another_torch(old, main)
        or _on_a_python_with_wheels(old, missed)
        or _with_commits_of_the_date(old, failing_addresses)
    )


def _with_commits_of_the_date(old: Solution, failing: Sequence[Want]) -> FreshStart | None:
    """Return the start in which the failing packages from git are as of the project's date."""
    project = old.terms.project
    found = {want.url: dated_commits.address_of_the_date(want, project) for want in failing}
    dated = {url: other for url, other in found.items() if url and other}
    new = _resolved(project._replace(dated_addresses=dated)) if dated else None
    why = f"A package from git fails, and it has changed since {project.date.day}."
    return FreshStart(new, why) if new else None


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


def _on_a_python_with_wheels(old: Solution, unbuilt: Sequence[str]) -> FreshStart | None:
    """Return the start on the next Python for which most of these packages have a wheel."""
    project, present = old.terms.project, old.terms.python
    if project.described.python or not unbuilt:
        return None

    def with_wheels(python: str) -> list[str]:
        """Return the packages whose failed release, or a later one, has a wheel for a Python."""
        floors = {name: f">={old.releases[name].version}" for name in unbuilt}
        oldest = project.resolver.oldest
        return [name for name, floor in floors.items() if oldest(name, floor, python, True)]

    allowed = pythons.allowed(project.needs, project.pythons, project.matrix)
    later = [each for each in allowed if numbers(each) > numbers(present)][:_MOST_LATER_PYTHONS]
    try:
        served = {python: with_wheels(python) for python in later}
    except UsageError:  # The index does not answer.
        return None
    best = max(served, key=lambda python: len(served[python]), default=None)
    if best is None or not served[best]:
        return None
    new = _resolved(project._replace(only_pythons=[best]))
    why = f"{served[best][0]} does not build here, and has a wheel for Python {best}."
    return FreshStart(new, why) if new else None


def _resolved(project: Project) -> Solution | None:
    """Return the solution for a project; None if it has none, or the index does not answer."""
    try:
        with status("Resolving") as show_step:
            return command.resolve(project._replace(show_step=show_step), dry_run=False)
    except (NoSolution, UsageError):
        return None
