"""The commit that a git address meant at the project's date. A branch drifts like an open bound."""

from __future__ import annotations

import tempfile
from typing import Iterator, Mapping, Sequence
from urllib.parse import urlsplit

from envdoctor.commands.setup import checkouts, imported, leftovers
from envdoctor.commands.setup.environment import has_run_a_build
from envdoctor.commands.setup.project import Project
from envdoctor.commands.setup.retries import Advisor
from envdoctor.commands.setup.solving import Solution
from envdoctor.commands.setup.steps import Steps
from envdoctor.commands.setup.trial import Failure
from envdoctor.host.processes import Children, Outcome
from envdoctor.model.snapshot import Snapshot
from envdoctor.model.wants import Want

_SECONDS_FOR_THE_HISTORY = 300
_BRANCHES = "refs/heads/"


def failing_addresses(
    solution: Solution,
    snapshot: Snapshot,
    failures: Sequence[Failure],
    builds: Mapping[str, Outcome],
) -> Iterator[Want]:
    """Yield the packages from addresses that may cause a failure in the main code.

    `builds` are those that failed. No commit helps a package that was not fetched or is left to
    `fix`, nor an import that waits for one.
    """
    terms, advisor = solution.terms, Advisor(solution, snapshot)
    main = [each for each in failures if each.imported.is_main]
    awaited = [leftovers.awaited_by(each, solution, builds) for each in main]
    others = [each for each, package in zip(main, awaited) if not package]
    installed = {each.name for each in snapshot.distributions.get() or () if not each.from_index}
    concerned = installed & {name for each in others for name in advisor.concerned(each)}
    lacks_an_unknown_module = any(
        each.lacking == (each.imported.module, None) and not each.imported.distribution
        for each in others
    )
    left_to_fix = Steps(solution).left_to_fix()
    for name, (want, _) in terms.needs.items():
        if name not in terms.apart or want in left_to_fix:
            continue
        if name in builds:
            is_missed = name in awaited or lacks_an_unknown_module
            may_fail = is_missed and has_run_a_build(builds[name])
        elif name in installed:
            may_fail = name in concerned
        else:  # It is installed under another name than its repository's.
            may_fail = bool(concerned - terms.apart)
        # A checkout need not record its modules.
        is_imported = any(imported.brings(name, each.imported, terms.project) for each in others)
        if may_fail or is_imported:
            yield want


def address_of_the_date(want: Want, project: Project) -> str | None:
    """Return a want's address with the last commit of the project's date.

    Returns None if that is the commit which the address means today, if the address pins a commit
    or a tag, or if git cannot tell. It fetches the repository's history, so the user must have
    agreed to the address.
    """
    checkout = checkouts.of_git_address(want, project.environment)
    if checkout is None:
        return None
    with tempfile.TemporaryDirectory() as folder, Children(_SECONDS_FOR_THE_HISTORY) as children:

        def git(*words: str) -> str:
            """Return git's answer, which is empty if it fails."""
            child = children.start("git", *words, variables=project.resolver.variables)
            outcome = child.wait()
            return "" if outcome.problem else outcome.stdout.strip()

        git("clone", "--bare", "--filter=tree:0", "--", checkout.repository, folder)
        tip = checkout.revision or "HEAD"
        if tip != "HEAD" and not tip.startswith(_BRANCHES):
            tip = _BRANCHES + tip  # git then finds no tag and no commit by that name.
        last = ("--git-dir", folder, "rev-list", "-1", tip)
        dated = git(*last, "--first-parent", f"--before={project.date.day} 23:59:59 +0000", "--")
        if not dated or dated == git(*last, "--"):
            return None
    fragment = urlsplit(want.url or "").fragment
    return f"git+{checkout.repository}@{dated}" + (f"#{fragment}" if fragment else "")
