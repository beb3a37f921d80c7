"""What the dependency files and READMEs in a project's subfolders say of the code beside them."""

from __future__ import annotations

import os
import posixpath
from typing import Iterator, Mapping, Sequence

from envdoctor.knowledge.names import Names
from envdoctor.manifests import instructions
from envdoctor.manifests.project_sources import Source
from envdoctor.manifests.read import read
from envdoctor.model.needs import Declared, Origin, ThirdPartyImport, is_named_after
from envdoctor.model.patterns import Pattern
from envdoctor.parse.text import Unreadable, read_file

_MOST_FILES = 30
_FILE = Pattern(
    r"(?i).+/(?:[\w.-]*requirements[\w.-]*\.txt|pyproject\.toml|readme\.md"
    r"|(?:environment|conda)[\w.-]*\.ya?ml)",
    matches=["eval/requirements.txt", "tools/README.md", "atari/conda_env.yml"],
    misses=["requirements.txt", "tools/notes.md", "configs/env.yaml"],
    tested_with="fullmatch",
)


def wants_in(
    folder: str,
    files: Sequence[str],
    imports: Sequence[ThirdPartyImport],
    markers: Mapping[str, str],
    names: Names,
) -> Iterator[Declared]:
    """Yield what a subfolder asks for, if it is for a module that only its own code imports."""
    importers: dict[str, set[str]] = {}
    for each in (each for each in imports if not each.is_aside):
        importers.setdefault(each.module.partition(".")[0], set()).add(each.file)
    modules_by_file = {
        file: _imported_only_in(posixpath.dirname(file), importers)
        for file in filter(_FILE.compiled.fullmatch, files)
    }
    for file in [file for file, modules in modules_by_file.items() if modules][:_MOST_FILES]:
        for source in _sources_in(folder, file, markers):
            for want in (each for each in source.wants if not each.path):
                if any(_is_for(want.name, module, names) for module in modules_by_file[file]):
                    yield Declared(want, source.origin)


def _imported_only_in(subfolder: str, importers: Mapping[str, set[str]]) -> list[str]:
    """Return the modules that no file outside a subfolder imports."""
    inside = f"{subfolder}/"
    return [name for name, files in importers.items() if all(f.startswith(inside) for f in files)]


def _is_for(package: str, module: str, names: Names) -> bool:
    """Whether a package is known to have a module, or is named after it."""
    known = names.distributions(module) or names.surveyed(module)
    return package in known or is_named_after(package, module)


def _sources_in(folder: str, file: str, markers: Mapping[str, str]) -> list[Source]:
    """Return what a file asks for. The project does not depend on it, so it may be unreadable."""
    path = os.path.join(folder, file)
    beside, name = os.path.split(path)
    try:
        if name.lower() != "readme.md":
            return [Source(file, Origin.DEPENDENCY_FILE, read(path, markers, file))]
        lines = instructions.read(read_file(path), file, beside, markers).installs
    except (OSError, Unreadable):
        return []
    return [Source(file, Origin.INSTRUCTIONS, line.manifest) for line in lines]
