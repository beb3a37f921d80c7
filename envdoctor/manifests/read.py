"""Any dependency file, by its name or else by its content."""

from __future__ import annotations

import os
from importlib import import_module
from typing import Mapping, NamedTuple

from envdoctor.manifests import requirements
from envdoctor.model.patterns import Pattern
from envdoctor.model.wants import Manifest
from envdoctor.parse.text import Unreadable, read_file


class _Format(NamedTuple):
    """A kind of file, and its reader's module, which is imported only when it is needed."""

    module: str
    in_name: Pattern[str]
    in_text: Pattern[str]


_FORMATS = (
    _Format(
        "dockerfile",
        Pattern(r"(?i)(docker|container)file", matches=["Dockerfile.gpu"]),
        Pattern(
            r"(?m)^[ \t]*(?:FROM\s+\S|from\s+\S+:\S)",
            matches=["FROM ubuntu", "from python:3.11"],
            misses=["# FROM ubuntu", "from torch import nn"],
        ),
    ),
    _Format(
        "pipfile",
        Pattern(r"^Pipfile$", matches=["Pipfile"], misses=["Pipfile.lock"]),
        Pattern(r"(?m)^\[packages\]", matches=["[packages]"], misses=["[dev-packages]"]),
    ),
    _Format(
        "pyproject",
        Pattern(r"\.toml$", matches=["pyproject.toml"]),
        Pattern(r"(?m)^\[(project|tool\.\w+)", matches=["[tool.uv]"], misses=["torch[project]"]),
    ),
    _Format(
        "environment_yml",
        Pattern(r"\.ya?ml$", matches=["env.yml", "env.yaml"]),
        Pattern(r"(?m)^dependencies:", matches=["dependencies:"]),
    ),
)
_NAME_OF_ANOTHER_KIND = Pattern(
    r"(?i)\.(\w*sh|bat|cmd|ps1|py|ipynb|cfg|ini|md|rst|json|html?)$"
    r"|^(Makefile|(Pipfile|uv|poetry|pdm|pixi)\.lock)$",
    matches=["setup.sh", "setup.py", "README.md", "uv.lock"],
    misses=["requirements.lock", "requirements.in", "deps"],
)
_OF_ANOTHER_KIND = (
    "is not a requirements.txt, a pyproject.toml, an environment.yml or a Dockerfile. "
    "Name the project's folder instead, to have its setup.py, README and scripts read too"
)
_MOST_FAULTS_OF_ANY_FILE = 10


def read(path: str, markers: Mapping[str, str], shown_as: str | None = None) -> Manifest:
    """Return what a dependency file asks for on the machine that PEP 508 `markers` describe.

    A file of no other format is read as requirements.txt, unless it is plainly something else.
    Its lines are cited under `shown_as`, or else under its name. Raises OSError or Unreadable.
    """
    text, manifest = read_file(path), Manifest()
    folder, name = os.path.split(os.path.abspath(path))
    by_name = (each.module for each in _FORMATS if each.in_name.search(name))
    by_text = (each.module for each in _FORMATS if each.in_text.search(text))
    module = next(by_name, None)
    if module is None and (_NAME_OF_ANOTHER_KIND.search(name) or text.startswith("#!")):
        raise Unreadable(_OF_ANOTHER_KIND)
    module = module or next(by_text, None)
    try:
        if module:
            reader = import_module(f"envdoctor.manifests.{module}")
            reader.read(text, shown_as or name, folder, manifest, markers)
        else:
            lines = requirements.numbered(text, shown_as or name)
            manifest.wants.extend(
                requirements.InstallReader(manifest, markers).install(lines, [folder])
            )
            if _is_mostly_not_understood(manifest):
                raise Unreadable(_OF_ANOTHER_KIND)
    except RecursionError as error:
        raise Unreadable("is nested too deeply") from error
    return manifest


def _is_mostly_not_understood(manifest: Manifest) -> bool:
    """Whether a file has many faulty lines, and more of them than requirements."""
    return len(manifest.problems) > max(len(manifest.wants), _MOST_FAULTS_OF_ANY_FILE)
