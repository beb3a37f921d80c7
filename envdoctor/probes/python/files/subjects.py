"""The distributions whose files are examined, and what their records say of those files."""

from __future__ import annotations

import os
from collections import Counter
from typing import Iterable

from envdoctor.model.distributions import Installed
from envdoctor.model.file_faults import FileFault, FileFaultKind
from envdoctor.model.named_tuple import NamedTuple
from envdoctor.model.snapshot import Snapshot
from envdoctor.parse import dist_info
from envdoctor.probes.python.distributions import Distribution, InstalledDistributions


class Subject(NamedTuple):
    """A distribution with its record."""

    distribution: Installed
    record: Distribution
    site: str
    """The folder that holds the record, and that the files of `file_list` are relative to."""
    file_list: bytes
    top_level: set[str]
    """The files and folders that it puts directly into `site`."""
    compiled_modules: list[str]
    """Its .so and .pyd files, less auditwheel's copies."""
    is_of_the_stack: bool
    is_important: bool
    """It is of the ML stack, or is required by torch or a package that is."""
    shares_a_module: bool

    def path(self, file: str) -> str:
        """Return where a file of its RECORD lies."""
        return f"{self.site}/{file}"

    def entry_files(self) -> dict[str, int]:
        """Return the source file that importing each main module runs, with its recorded size."""
        sizes = {}
        for module in self.distribution.main_modules:
            for file in (f"{module}/__init__.py", f"{module}.py"):
                if file.partition("/")[0] not in self.top_level:
                    continue
                size = dist_info.size_of(self.file_list, file)
                if size is not None:
                    sizes[file] = size
                    break
        return sizes

    def fault(
        self, kind: FileFaultKind, paths: Iterable[str], other: str | None = None
    ) -> FileFault:
        """Return a fault in this distribution's files."""
        name, version = self.distribution.name, self.distribution.version
        installer = "conda" if self.record.read("INSTALLER").strip() == "conda" else None
        return FileFault(kind, name, version, tuple(map(os.path.normpath, paths)), other, installer)


def subjects_of(installed: InstalledDistributions, snapshot: Snapshot) -> list[Subject]:
    """Return the distributions, less those that the probes of torch examine."""
    distributions = snapshot.distributions.value
    of_torch = {package.name for package in snapshot.packages.get() or ()} - {"numpy"}
    stack = {"torch", "numpy", *snapshot.ml_stack}
    important = stack.union(
        dependency.name
        for each in distributions
        if each.name in stack
        for dependency in each.dependencies
    )
    owners = Counter(module for each in distributions for module in each.main_modules)
    subjects = []
    for each in distributions:
        record = installed.find(each.name)
        if record and not record.is_egg and each.name not in of_torch:
            shares = any(owners[module] > 1 for module in each.main_modules)
            subjects.append(
                Subject(
                    each,
                    record,
                    record.site,
                    installed.file_list(record),
                    installed.top_level_of(record),
                    [file for file in installed.compiled_files_of(record) if ".libs/" not in file],
                    is_of_the_stack=each.name in stack,
                    is_important=each.name in important,
                    shares_a_module=shares,
                )
            )
    return subjects
