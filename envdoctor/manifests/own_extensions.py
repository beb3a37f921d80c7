"""What a project's setup.py compiles, and where the project's code looks for the result."""

from __future__ import annotations

import os
import posixpath
import re
from typing import Sequence

from envdoctor.host.files import read_optional
from envdoctor.manifests.setup_script import Compiles
from envdoctor.model.needs import Extension


def describe(project: str, script: str, name: str | None, compiles: Compiles) -> Extension:
    """Return the extension that a script builds. `script` is relative to the project's folder."""
    folder, modules = posixpath.dirname(script), compiles.modules
    packages = _packages_around(project, folder)
    return Extension(
        folder or ".",
        f"{script} line {compiles.line}",
        compiles.uses_torch,
        compiles.uses_cuda,
        compiles.uses_cython,
        name,
        is_in_a_package=bool(packages),
        builds_submodules=not modules or any("." in module for module in modules),
        root_of_names=_root_of_names(project, folder, packages, modules),
    )


def _packages_around(project: str, folder: str) -> list[str]:
    """Return the parts of a folder's dotted name as a package; none if it is no package."""
    parts: list[str] = []
    while folder and os.path.isfile(os.path.join(project, folder, "__init__.py")):
        folder, last = posixpath.split(folder)
        parts.insert(0, last)
    return parts


def _root_of_names(project: str, folder: str, packages: list[str], modules: Sequence[str]) -> str:
    """Return the way from a script's folder to where its modules' dotted names begin.

    Where the script names none, Cython names them after the packages around it. Some projects build
    in the script's folder all the same, and import the repeated name: `from .align.core import`.
    """
    above = packages
    while above and modules and not modules[0].startswith(f"{'.'.join(above)}."):
        above = above[1:]
    if not above or _repeats_its_name(os.path.join(project, folder), above):
        return "."
    return "/".join([".."] * len(above))


def _repeats_its_name(package: str, parts: list[str]) -> bool:
    """Whether the package in a folder has, or imports, a subpackage of its own dotted name."""
    inner = os.path.join(package, *parts)
    if os.path.exists(inner) or os.path.exists(f"{inner}.py"):
        return os.path.isdir(inner)
    name, code = re.escape(".".join(parts)), read_optional(os.path.join(package, "__init__.py"))
    return bool(re.search(rf"(?:from|import) +(?:{name})?\.{name}\b", code))
