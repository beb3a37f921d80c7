"""The date as of which a project is resolved."""

from __future__ import annotations

import datetime
import os
from typing import Iterable, NamedTuple

from envdoctor.commands.errors import UsageError
from envdoctor.host.processes import Children
from envdoctor.host.programs import find_program
from envdoctor.knowledge.matrix import Matrix
from envdoctor.knowledge.names import Names
from envdoctor.model.needs import Needs, ThirdPartyImport
from envdoctor.model.versions import major_number, numbers
from envdoctor.model.wants import Want

DAYS_TO_SETTLE = 90
"""How long other packages take to catch up with a major release."""
_SECONDS_FOR_GIT = 20


class ProjectDate(NamedTuple):
    """A day, as YYYY-MM-DD, and the words that say how it was found."""

    day: str
    source: str


def given(text: str) -> ProjectDate:
    """Return the date of --as-of, or raise UsageError."""
    try:
        day = datetime.datetime.strptime(text, "%Y-%m-%d").date()
    except ValueError:
        raise UsageError(f"--as-of takes a date such as 2023-12-20, not {text!r}") from None
    return ProjectDate(day.isoformat(), "given with --as-of")


def of_project(needs: Needs, names: Names, children: Children) -> ProjectDate:
    """Return the day of the last commit to the dependency file or to one that it includes.

    Without git it is the best that there is.
    """
    log = ("log", "-1", "--format=%cd", "--date=short", "--")
    days = {
        file: _git(children, needs.folder, *log, file or os.curdir)
        for file in (needs.main_file, *needs.included_files)
    }
    file, day = max(days.items(), key=lambda entry: entry[1])
    if day and _git(children, needs.folder, "rev-parse", "--is-shallow-repository") == "true":
        return ProjectDate(day, "the last commit of a shallow clone; --as-of gives another")
    if day:
        return ProjectDate(day, f"the last commit of {file or 'the project'}")
    pinned = _newest_pin(needs.wants, names)
    if pinned:
        day = min(later(pinned.day, DAYS_TO_SETTLE), today())
        source = f"soon after {pinned.source}, as git gives no date; --as-of gives another"
        return ProjectDate(day, source)
    return ProjectDate(today(), "today, as git gives no date; --as-of gives another")


def of_import(imported: ThirdPartyImport, folder: str) -> str | None:
    """Return the day on which an import's line was last changed; None if git does not know."""
    lines = f"-L{imported.line},{imported.line}"
    with Children(_SECONDS_FOR_GIT) as children:
        words = ("blame", "--no-textconv", "--porcelain", lines, "--", imported.file)
        commit = _git(children, folder, *words).partition(" ")[0]
        words = ("log", "-1", "--format=%cd", "--date=short", commit, "--")
        return (commit and _git(children, folder, *words)) or None


def today() -> str:
    """Return the present day."""
    return datetime.date.today().isoformat()


def later(day: str, days: int) -> str:
    """Return the day that is so many days after another."""
    return (datetime.date.fromisoformat(day) + datetime.timedelta(days)).isoformat()


def before_new_majors(day: str, names: Names) -> dict[str, str]:
    """Return the day before its major release for each package that had one just before a day."""
    earliest = later(day, -DAYS_TO_SETTLE)
    dates: dict[str, str] = {}
    for package in names.packages:
        releases = names.releases(package)
        for previous, release in zip(releases, releases[1:]):
            is_major = major_number(release.version) > major_number(previous.version)
            if is_major and earliest < release.date <= day:
                dates.setdefault(package, later(release.date, -1))
    return dates


def end_of_torch(version: str, matrix: Matrix) -> str:
    """Return the last day on which a release of torch was of the newest minor version."""
    newer = (
        release.date
        for release in matrix.releases.values()
        if numbers(release.torch)[:2] > numbers(version)[:2]
    )
    return later(min(newer, default=later(today(), 1)), -1)


def of_python(version: str) -> str:
    """Return about when a minor version of Python came out. Since 3.8 that is each October."""
    minor = numbers(version)[1]
    return f"{2011 + minor}-10-15" if minor >= 8 else "2018-06-27"


def _newest_pin(wants: Iterable[Want], names: Names) -> ProjectDate | None:
    """Return the date and the name of the newest pinned release that the history of names has."""
    pinned = [
        ProjectDate(release.date, f"{want.name} {release.version}")
        for want in wants
        if want.pin
        for release in names.releases(want.name)
        if release.version == want.pin
    ]
    return max(pinned, default=None)


def _git(children: Children, folder: str, *words: str) -> str:
    """Return git's answer, or nothing. The repository's own settings can start no program."""
    git = find_program("git")
    if git is None:
        return ""
    quiet = ("-c", "log.showSignature=false", "-c", "core.fsmonitor=false")
    variables = {"GIT_ALLOW_PROTOCOL": "none", "GIT_LITERAL_PATHSPECS": "1"}
    outcome = children.start(git, "-C", folder, *quiet, *words, variables=variables).wait()
    return "" if outcome.problem else outcome.stdout.strip()
