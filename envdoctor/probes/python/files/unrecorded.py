"""Packages that an installer left half written, before it had made their record."""

from __future__ import annotations

import os
from typing import Iterator, Sequence

from envdoctor.host.files import list_folder
from envdoctor.knowledge import matrix
from envdoctor.model.distributions import Installed
from envdoctor.model.file_faults import FileFault, FileFaultKind
from envdoctor.probes import TORCH_AND_COMPANIONS
from envdoctor.probes.python.distributions import InstalledDistributions


def read(
    installed: InstalledDistributions, distributions: Sequence[Installed]
) -> Iterator[FileFault]:
    """Yield each well-known package in a venv that has no record, and lacks a module of its own.

    One that is whole may have been built or copied there on purpose.
    """
    python = installed.interpreter.python
    if python.environment != "venv":
        return
    claimed = {module for each in distributions for module in each.modules}
    claimed.update(TORCH_AND_COMPANIONS, ["__pycache__"])
    for site in installed.interpreter.path:
        is_own = site.startswith(python.prefix) and site.endswith("-packages")
        if is_own and site not in installed.put_aside:
            for entry in sorted(set(filter(str.isidentifier, list_folder(site))) - claimed):
                yield from _half_written(entry, site, installed)


def _half_written(module: str, site: str, installed: InstalledDistributions) -> Iterator[FileFault]:
    """Yield the fault of a folder that no record claims, if importing it will fail."""
    if not os.path.isfile(os.path.join(site, module, "__init__.py")):
        return
    names = matrix.load().names.distributions(module)
    if not names or any(map(installed.find, names)):
        return
    from envdoctor.probes.python.imports.modules import Modules
    from envdoctor.probes.python.imports.reached import first_missing

    missing = first_missing(module, Modules([site], installed.interpreter.suffixes, editables={}))
    if missing:
        paths = (os.path.join(site, module),)
        yield FileFault(FileFaultKind.HALF_WRITTEN, names[0], "", paths, other=missing)
