"""The folders of a project that it installs as packages, such as its fork of transformers."""

from __future__ import annotations

import os
import posixpath
from typing import Sequence

from envdoctor.manifests import setup_script
from envdoctor.manifests.toml import Document
from envdoctor.model.versions import normal_name
from envdoctor.model.wants import Want
from envdoctor.parse.text import Unreadable, read_file


def holds_a_package(folder: str) -> bool:
    """Whether pip can install a folder."""
    files = (os.path.join(folder, name) for name in ("setup.py", "pyproject.toml"))
    return any(map(os.path.isfile, files))


def with_its_own_name(want: Want, project: str) -> Want:
    """Return the want of a folder under the name that its packaging states, and any other as is."""
    if not want.url or "://" in want.url:
        return want
    paths = (
        os.path.join(project, want.url, f) for f in ("pyproject.toml", "setup.py", "setup.cfg")
    )
    name = next(filter(None, map(_name_stated_in, paths)), None)
    return want._replace(name=normal_name(name)) if name else want


def packages_in(folder: str, files: Sequence[str]) -> set[str]:
    """Return the paths of the packages and modules that a folder's install is likely to bring.

    `files` and `folder` are relative to the project, with forward slashes.
    """
    roots = (folder, f"{folder}/src")
    packages = {posixpath.dirname(file) for file in files if file.endswith("/__init__.py")}
    modules = {file[: -len(".py")] for file in files if file.endswith(".py")}
    modules.discard(f"{folder}/setup")
    return {path for path in packages | modules if posixpath.dirname(path) in roots}


def _name_stated_in(path: str) -> str | None:
    """Return the distribution's name in a file of packaging; None if it cannot be read there."""
    file = os.path.basename(path)
    try:
        text = read_file(path)
        if file == "pyproject.toml":
            return name_in(Document(text, file))
        reader = setup_script.read_script if file == "setup.py" else setup_script.read_config
        return reader(text, file).name
    except (OSError, Unreadable):
        return None


def name_in(pyproject: Document) -> str:
    """Return the name that a pyproject.toml gives its distribution; empty if it gives none."""
    return str(pyproject.get("project.name", pyproject.get("tool.poetry.name", "")))
