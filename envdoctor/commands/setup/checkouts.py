"""The checkouts for `-e git+URL` lines. uv links only folders, so git has to make them."""

from __future__ import annotations

import os
from typing import NamedTuple, Optional
from urllib.parse import parse_qs, unquote, urlsplit

from envdoctor.model.wants import Want

WHOLE_FOLDER = "--config-settings=editable_mode=compat"
"""Has setuptools link the whole checkout, and so also a package that has no `__init__.py`."""
_GITS_OWN_SCHEME = "git+git"
"""uv refuses it."""
_SCHEMES = ("git+https", "git+http", "git+ssh", "git+file", _GITS_OWN_SCHEME)


class Checkout(NamedTuple):
    """A repository that is cloned into the environment's `src`, where pip would put it."""

    name: str
    repository: str
    revision: Optional[str]
    subdirectory: str
    folder: str

    @property
    def package_folder(self) -> str:
        """The folder that is installed."""
        return os.path.normpath(os.path.join(self.folder, self.subdirectory))

    def git_commands(self) -> list[tuple[str, tuple[str, ...]]]:
        """Return each command that makes it, after the sentence that says what it does."""
        inside = ("git", "-C", self.folder)
        clone = ("git", "clone", "--", self.repository, self.folder)
        commands: list[tuple[str, tuple[str, ...]]] = [(f"Clone {self.name}.", clone)]
        if self.revision:
            switch = (*inside, "checkout", self.revision, "--")
            commands.append((f"Check out its revision {self.revision}.", switch))
        submodules = (*inside, "submodule", "update", "--init", "--recursive")
        return [*commands, ("Fetch its submodules, if it has any.", submodules)]

    def requirement(self, commit: str) -> str:
        """Return the line of a requirements file that installs one commit of it."""
        inner = f"&subdirectory={self.subdirectory}" if self.subdirectory else ""
        return f"-e git+{self.repository}@{commit}#egg={self.name}{inner} {WHOLE_FOLDER}"


def checkout_for(want: Want, environment: str) -> Checkout | None:
    """Return the checkout for a want, if it has a git address that uv cannot install from."""
    is_refused = (want.url or "").startswith(f"{_GITS_OWN_SCHEME}://")
    return of_git_address(want, environment) if want.editable or is_refused else None


def of_git_address(want: Want, environment: str) -> Checkout | None:
    """Return the checkout that a want's address describes; None if that is no git address."""
    if not (want.url and want.url.partition("://")[0] in _SCHEMES):
        return None
    parts = urlsplit(want.url[len("git+") :])
    path, _, revision = parts.path.partition("@")
    revision = unquote(revision)
    if revision.startswith("-"):  # git would take it for an option.
        return None
    return Checkout(
        want.name,
        f"{parts.scheme}://{parts.netloc}{path}",
        revision or None,
        parse_qs(parts.fragment).get("subdirectory", [""])[0],
        os.path.join(environment, "src", want.name),
    )
