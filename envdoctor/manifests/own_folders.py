"""The folders of a project that it installs as packages, such as its fork of transformers."""

from __future__ import annotations

import os
import posixpath
from typing import Iterator, NamedTuple, Sequence

from envdoctor.manifests import setup_script
from envdoctor.manifests.requirements import valid_name
from envdoctor.manifests.toml import Document
from envdoctor.model.versions import is_satisfiable, joined, lower_bound
from envdoctor.model.wants import Want
from envdoctor.parse.text import Unreadable, read_file


class _Stated(NamedTuple):
    """What one file of packaging says of its distribution. Either may be empty."""

    name: str
    requires_python: str


def holds_a_package(folder: str) -> bool:
    """Whether pip can install a folder."""
    files = (os.path.join(folder, name) for name in ("setup.py", "pyproject.toml"))
    return any(map(os.path.isfile, files))


def with_its_own_name(want: Want, project: str) -> Want:
    """Return the want of a folder under the name that its packaging states, and any other as is."""
    names = (valid_name(each.name) for each in _stated_for(want, project))
    return want._replace(name=next(filter(None, names), want.name))


def with_their_oldest_python(allowed: str, wants: Sequence[Want], project: str) -> str:
    """Return the Pythons that a project allows, less those that are too old for its folders.

    `||` parts the alternatives in `allowed`. A folder's floor holds even against all of them, as
    uv would refuse the folder. Its ceiling does not count, since uv ignores that.
    """
    stated = (each.requires_python for want in wants for each in _stated_for(want, project))
    oldest = lower_bound(joined(*stated))
    if oldest is None:
        return allowed
    alternatives = (joined(each, f">={oldest}") for each in allowed.split("||"))
    return "||".join(filter(is_satisfiable, alternatives)) or f">={oldest}"


def packages_in(folder: str, files: Sequence[str]) -> set[str]:
    """Return the paths of the packages and modules that a folder's install is likely to bring.

    `files` and `folder` are relative to the project, with forward slashes. A package may also lie
    one level down, as in `src` or `python`.
    """
    inside = [file for file in files if file.startswith(f"{folder}/") and file.endswith(".py")]
    packages = {posixpath.dirname(file) for file in inside if file.endswith("/__init__.py")}
    modules = {file[: -len(".py")] for file in inside} - {f"{folder}/setup"}
    found = {path for path in modules if posixpath.dirname(path) in (folder, f"{folder}/src")}
    for path in packages:
        parent = posixpath.dirname(path)
        if parent == folder or (parent not in packages and posixpath.dirname(parent) == folder):
            found.add(path)
    return found


def name_in(pyproject: Document) -> str:
    """Return the name that a pyproject.toml gives its distribution; empty if it gives none."""
    return str(pyproject.get("project.name", pyproject.get("tool.poetry.name", "")))


def _stated_for(want: Want, project: str) -> Iterator[_Stated]:
    """Yield what each readable file of packaging says, if a want is for a folder."""
    for file in ("pyproject.toml", "setup.py", "setup.cfg") if want.path else ():
        try:
            yield _stated_in(read_file(os.path.join(project, want.path or "", file)), file)
        except (OSError, Unreadable):
            continue


def _stated_in(text: str, file: str) -> _Stated:
    """Return what a file of packaging says. Raises Unreadable."""
    if file == "pyproject.toml":
        document = Document(text, file)
        return _Stated(name_in(document), document.get("project.requires-python", ""))
    reader = setup_script.read_script if file == "setup.py" else setup_script.read_config
    packaging = reader(text, file)
    return _Stated(packaging.name or "", packaging.requires_python)
