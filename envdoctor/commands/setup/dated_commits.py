"""The commit that a git address meant at the project's date. A branch drifts like an open bound."""

from __future__ import annotations

import tempfile
from urllib.parse import urlsplit

from envdoctor.commands.setup import checkouts
from envdoctor.commands.setup.project import Project
from envdoctor.host.processes import Children
from envdoctor.model.wants import Want

_SECONDS_FOR_THE_HISTORY = 300


def address_of_the_date(want: Want, project: Project) -> str | None:
    """Return a want's address with the last commit of the project's date.

    Returns None if that is the commit which the address means today, or if git cannot tell.
    It fetches the repository's history, so the user must have agreed to the address.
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
        last = ("--git-dir", folder, "rev-list", "-1", checkout.revision or "HEAD")
        dated = git(*last, "--first-parent", f"--before={project.date.day} 23:59:59 +0000", "--")
        if not dated or dated == git(*last, "--"):
            return None
    fragment = urlsplit(want.url or "").fragment
    return f"git+{checkout.repository}@{dated}" + (f"#{fragment}" if fragment else "")
