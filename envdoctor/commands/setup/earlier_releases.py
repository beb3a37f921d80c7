"""Find the release of a package that has what a project imports, where no history tells.

Each wheel is unpacked into a scratch folder and read. None of its code runs.
"""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Iterator, Sequence

from envdoctor.commands.setup import dates
from envdoctor.commands.setup.environment import Installer
from envdoctor.commands.setup.resolver import Release
from envdoctor.commands.setup.solving import Solution
from envdoctor.commands.setup.steps import Steps
from envdoctor.model.needs import ThirdPartyImport
from envdoctor.model.wants import Want
from envdoctor.parse.python_exports import ExportFinder
from envdoctor.probes.python.imports.modules import Modules

_DAYS_OF_A_STEP = 45
_MOST_RELEASES = 16
_MOST_BYTES = 1 << 30


def newest_with(
    want: Want, imports: Sequence[ThirdPartyImport], solution: Solution, installer: Installer
) -> Release | None:
    """Return the first release, going back from the chosen one, that may serve these imports."""
    unpacked = 0
    for release in _going_back(want, solution):
        with tempfile.TemporaryDirectory(prefix="envdoctor-") as folder:
            if installer.run(Steps(solution).unpacking(release.pin, folder)).problem:
                return None
            if _may_serve(folder, imports):
                return release
            unpacked += sum(file.lstat().st_size for file in Path(folder).rglob("*"))
        if unpacked > _MOST_BYTES:
            break
    return None


def _going_back(want: Want, solution: Solution) -> Iterator[Release]:
    """Yield ever earlier releases that meet a want and that have a wheel."""
    terms, release = solution.terms, solution.releases.get(want.name)
    for _ in range(_MOST_RELEASES):
        if release is None or release.uploaded is None:
            return
        day = dates.later(release.uploaded, -_DAYS_OF_A_STEP)
        release = terms.release_as_of(day, want.name, want.specifier)
        if release and release.has_wheel:
            yield release


def _may_serve(folder: str, imports: Sequence[ThirdPartyImport]) -> bool:
    """Whether the files in a folder lack nothing that these imports take."""
    modules = Modules([folder], suffixes=(), editables={})
    finder = ExportFinder(modules.source, modules.submodules)

    def has(each: ThirdPartyImport) -> bool:
        """Whether a module is there, or may be compiled, and may have the name."""
        parent, _, last = each.module.rpartition(".")
        if modules.find(each.module) is None:
            return last in modules.submodules(parent)
        if each.name is None:
            return True
        name, exports = each.name.partition(".")[0], finder.exports(each.module)
        return exports.is_open or name in exports.names.union(
            exports.uncertain, modules.submodules(each.module)
        )

    return all(map(has, imports))
