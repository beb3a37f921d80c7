"""Every package on a Python's path that holds shared libraries.

An installer's RECORD lists them, which spares walking its package. Only what no RECORD lists is
walked: eggs, editable installs and the folders of PYTHONPATH.
"""

from __future__ import annotations

import contextlib
import os
from itertools import islice
from typing import Collection, Iterator, Optional

from envdoctor.host.files import describe_error_with_path, list_folder
from envdoctor.knowledge import matrix
from envdoctor.model.named_tuple import NamedTuple
from envdoctor.parse import dist_info
from envdoctor.probes.python.distributions import Distribution, InstalledDistributions

_NOT_WALKED = ("__pycache__", "node_modules", "include", "build")
_DEEPEST = 6
_FULLEST_FOLDER = 3000
_MOST_ENTRIES = 60_000


class CompiledPackage(NamedTuple):
    """A package that holds shared libraries."""

    name: str
    version: Optional[str]
    root: str
    """The folder that `files` are relative to."""
    files: list[str]
    record: Optional[str] = None
    """The path of its dist-info or egg-info."""


class Discovered(NamedTuple):
    """What a search of a Python's path has found."""

    packages: list[CompiledPackage]
    gaps: list[str]
    """What could not be searched, and why."""


def search(installed: InstalledDistributions) -> Discovered:
    """Return the compiled packages that may use torch or CUDA. Raises OSError."""
    discovery = _Discovery(installed, skipped=matrix.load().unrelated_packages)
    return Discovered(list(discovery.packages()), discovery.gaps)


class _Discovery:
    """One search of a Python's path for compiled packages, with a limit on the files it visits."""

    def __init__(self, installed: InstalledDistributions, skipped: Collection[str]) -> None:
        """`skipped` names the packages and modules that are not worth searching."""
        self._installed = installed
        self._on_windows = installed.interpreter.on_windows
        self._skipped = frozenset(skipped)
        self._entries_left = _MOST_ENTRIES
        self._has_given_up = False
        self.gaps: list[str] = []

    def packages(self) -> Iterator[CompiledPackage]:
        """Yield the compiled packages in the order of the path, then the editable ones."""
        interpreter = self._installed.interpreter
        for folder in dict.fromkeys(map(os.path.normpath, interpreter.path)):
            if folder.endswith(".egg") and os.path.isfile(folder):
                self._note_zipped_egg(folder)
            elif folder != interpreter.stdlib and os.path.basename(folder) != "lib-dynload":
                yield from self._packages_in(folder)
        for module, target in interpreter.editables.items():
            root, top = os.path.split(target)
            files = self._walk(root, top, _DEEPEST) if os.path.isdir(target) else []
            for name in list_folder(root):
                if name.startswith(f"{top}.") and self._is_library(name):
                    files.append(name)
            if files and module not in self._skipped:
                yield self._unrecorded_package(module, root, files)

    def _note_zipped_egg(self, egg: str) -> None:
        """Add a zipped egg to the gaps if it holds libraries."""
        import zipfile

        with contextlib.suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(egg) as archive:
            if any(map(self._is_library, archive.namelist())):
                self.gaps.append(f"{egg} is zipped, so its libraries are not read")

    def _packages_in(self, folder: str) -> Iterator[CompiledPackage]:
        """Yield the compiled packages in one folder: those with a RECORD, then the others."""
        owned_names = set(self._skipped)
        owned_files: set[str] = set()
        for name, record in self._installed.records_in(folder):
            is_egg = record.path.endswith(".egg-info")
            if is_egg or name in self._skipped or name.startswith("nvidia-"):
                continue
            owned_names.update(self._installed.top_level_of(record))
            files = [
                file
                for file in self._listed_libraries(record)
                if file not in owned_files and ".libs/" not in file  # auditwheel's copies
            ]
            owned_files.update(files)
            if files:
                yield CompiledPackage(name, record.version, folder, files, record.path)
        for top in list_folder(folder):
            if top in owned_names:
                continue
            files = [file for file in self._libraries_of(folder, top) if file not in owned_files]
            if files:
                module, _, _ = top.partition(".")
                yield self._unrecorded_package(module, folder, files)

    def _libraries_of(self, folder: str, top: str) -> list[str]:
        """Return the libraries that one entry of a folder on the path is or holds."""
        if self._is_library(top):
            return [top]
        if not top.isidentifier() or top in _NOT_WALKED:
            return []
        is_site = folder.endswith(("-packages", ".egg"))
        if is_site or os.path.exists(f"{folder}/{top}/__init__.py"):
            return self._walk(folder, top, _DEEPEST)
        return self._walk(folder, top, depth=0)  # Beside a project's packages lie its data sets.

    def _unrecorded_package(self, module: str, root: str, files: list[str]) -> CompiledPackage:
        """Return the package for libraries that no RECORD lists, with its version if known."""
        name, record = self._installed.owner(module, root)
        if record is None:
            return CompiledPackage(name, version=None, root=root, files=files)
        return CompiledPackage(name, record.version, root, files, record.path)

    @contextlib.contextmanager
    def _noting_errors(self) -> Iterator[None]:
        """Pass over a folder that is not there, and add one that cannot be read to the gaps."""
        try:
            yield
        except (FileNotFoundError, NotADirectoryError):
            pass
        except OSError as error:
            self.gaps.append(describe_error_with_path(error))

    def _walk(self, root: str, folder: str, depth: int) -> list[str]:
        """Return the libraries in a folder and `depth` levels below it, relative to the root."""
        if self._entries_left <= 0:
            if not self._has_given_up:
                self._has_given_up = True
                self.gaps.append(f"the path holds too many files; the search ended at {root}")
            return []
        files, folders = [], []
        with self._noting_errors(), os.scandir(os.path.join(root, folder)) as entries:
            for entry in islice(entries, _FULLEST_FOLDER):
                self._entries_left -= 1
                if self._is_library(entry.name):
                    files.append(f"{folder}/{entry.name}")
                elif depth and entry.name.isidentifier() and entry.is_dir(follow_symlinks=False):
                    folders.append(entry.name)
        for name in folders:
            if name not in _NOT_WALKED:
                files += self._walk(root, f"{folder}/{name}", depth - 1)
        return sorted(files)

    def _is_library(self, name: str) -> bool:
        """Whether this is the name of a shared library that a package might load."""
        return name.endswith((".dll", ".pyd") if self._on_windows else ".so")

    def _listed_libraries(self, record: Distribution) -> list[str]:
        """Return the shared libraries in a RECORD that are for this Python's system."""
        if self._on_windows:
            return dist_info.windows_libraries(self._installed.file_list(record))
        return list(filter(self._is_library, self._installed.compiled_files_of(record)))
