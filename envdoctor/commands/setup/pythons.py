"""The Pythons that are installed, and the one that suits a project best."""

from __future__ import annotations

import glob
import json
import os
import sys
from typing import Collection, Iterable, Mapping, NamedTuple, Sequence

from envdoctor.commands.errors import UsageError
from envdoctor.commands.setup import dates
from envdoctor.commands.setup.resolver import Question, Resolver, at_once
from envdoctor.host.processes import Child, Children
from envdoctor.knowledge.matrix import Matrix
from envdoctor.model.needs import Needs
from envdoctor.model.versions import minor, numbers, numeric_part, satisfies

_OLDEST_THAT_UV_USES = (3, 7)
_OLDEST_THAT_UV_FETCHES = (3, 8)
_DAYS_UNTIL_WHEELS_ARE_COMMON = 600
_MOST_COMPARED = 4


class InstalledPython(NamedTuple):
    """A CPython on this machine."""

    version: str
    path: str


class _Rank(NamedTuple):
    """How badly a Python suits a project, whatever its pins. Ranks compare field by field."""

    years_after_the_date: int
    is_not_installed: bool
    is_not_the_projects: bool
    wheels_are_common_from: str
    """The day from which most packages have wheels for it, or else the project's later date."""
    older: int


def start_listing(uv: str, children: Children) -> Child:
    """Have uv list the installed Pythons, with pyenv's own folders in place of its slow shims."""
    root = os.environ.get("PYENV_ROOT") or os.path.expanduser("~/.pyenv")
    folders = [each for each in os.get_exec_path() if os.path.basename(each) != "shims"]
    folders += sorted(glob.glob(os.path.join(glob.escape(root), "versions", "3.*", "bin")))
    folders.append(os.path.dirname(os.path.realpath(sys.executable)))
    path = os.pathsep.join(filter(os.path.isabs, folders))
    words = ("python", "list", "--only-installed", "--no-config", "--output-format", "json")
    return children.start(uv, *words, variables={"PATH": path})


def installed(listing: Child) -> dict[str, InstalledPython]:
    """Return the newest installed CPython of each minor version."""
    outcome = listing.wait()
    found: dict[str, InstalledPython] = {}
    for python in [] if outcome.problem else json.loads(outcome.stdout):
        if python["implementation"] == "cpython" and python["variant"] == "default":
            version, path = numeric_part(python["version"]), os.path.abspath(python["path"])
            found.setdefault(minor(version), InstalledPython(version, path))
    return found


def obtainable(versions: Iterable[str], present: Collection[str]) -> list[str]:
    """Return those Pythons that uv works with, and that are `present` or that it can fetch."""
    return [
        each
        for each in versions
        if numbers(each) >= (_OLDEST_THAT_UV_USES if each in present else _OLDEST_THAT_UV_FETCHES)
    ]


def allowed(needs: Needs, present: Collection[str], matrix: Matrix) -> list[str]:
    """Return the Pythons that can be had and that a project allows; all, if it allows none."""
    possible = obtainable(known(matrix), present)
    alternatives = needs.requires_python.split("||")
    fitting = [
        python
        for python in possible
        if any(satisfies(f"{python}.{patch}", each) for each in alternatives for patch in (0, 99))
    ]
    return fitting or possible


def known(matrix: Matrix) -> list[str]:
    """Return the Pythons for which some torch was released, oldest first."""
    versions = {python for release in matrix.releases.values() for python in release.python}
    return sorted(versions, key=numbers)


def refuse_unobtainable(version: str, present: Collection[str], matrix: Matrix) -> None:
    """Raise UsageError if no environment can be made with a Python."""
    possible = obtainable(sorted({*known(matrix), *present}, key=numbers), present)
    if minor(version) not in possible:
        raise UsageError(
            f"setup cannot make an environment with Python {version}; "
            f"give --python-version one of {', '.join(possible)}"
        )


def choose(
    candidates: Sequence[str],
    wanted: Mapping[str, str],
    day: str,
    named: str | None,
    present: Collection[str],
    resolver: Resolver,
) -> str:
    """Return the Python for which most of the wanted releases have wheels.

    Of those it prefers one of the project's time, then a `present` one, then the one that the
    project has `named`, and then the newest for which wheels were common by then.
    """

    def rank(python: str) -> _Rank:
        """Return how well a Python suits, without asking the index."""
        released = dates.of_python(python)
        return _Rank(
            years_after_the_date=int(released[:4]) - int(day[:4]) + 1 if released > day else 0,
            is_not_installed=python not in present,
            is_not_the_projects=python != named,
            wheels_are_common_from=max(day, dates.later(released, _DAYS_UNTIL_WHEELS_ARE_COMMON)),
            older=-numbers(python)[1],
        )

    def wheels(python: str) -> int:
        """Return how many of the wanted packages have a wheel for a Python."""
        date = None if dates.of_python(python) > day else day
        asked = {name: each for name, each in wanted.items() if date or each}
        releases = resolver.newest(asked, Question((), python, date))
        return sum(release.has_wheel for release in releases.values())

    best, *others = sorted(candidates, key=rank)
    if not others or wheels(best) == len(wanted):
        return best
    compared = [best, *others][:_MOST_COMPARED]
    counts = at_once(wheels, compared)
    return compared[counts.index(max(counts))]
