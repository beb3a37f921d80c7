"""A first look at each library on a Python's path: does it link to torch, and does it use CUDA?"""

from __future__ import annotations

import contextlib
import os
from functools import lru_cache
from typing import Iterator

from envdoctor.host.files import raise_if_obstacle
from envdoctor.model.binaries import is_cuda_library, is_torch_library
from envdoctor.model.named_tuple import NamedTuple
from envdoctor.parse import dist_info
from envdoctor.parse.binary import Binary
from envdoctor.probes.libraries.binaries import open_library
from envdoctor.probes.python.discovery import CompiledPackage, Discovered, search
from envdoctor.probes.python.distributions import InstalledDistributions

# A file with GPU code that does not link to CUDA's runtime holds a copy of it, which is larger.
_LEAST_WITH_CUDA_INSIDE = 400_000


class Links(NamedTuple):
    """What one library is tied to."""

    to_torch: bool
    to_cuda: bool


class Survey:
    """The compiled packages of one Python. Each of their libraries is opened at most once."""

    def __init__(self, installed: InstalledDistributions, discovered: Discovered | None) -> None:
        self._discovered = discovered
        self._installed = installed
        self._links: dict[str, Links | None] = {}

    def discovered(self) -> Discovered:
        """Return the packages, searching for them if that has not been done. Raises OSError."""
        if self._discovered is None:
            self._discovered = search(self._installed)
        return self._discovered

    def links_of(self, package: CompiledPackage, file: str) -> Links | None:
        """Return what a library is tied to; None if it is gone or damaged. Raises OSError."""
        path = f"{package.root}/{file}"
        if path not in self._links:
            try:
                with open_library(path) as library:
                    links = _links_among(tuple(library.needed()))
                    if not links.to_cuda and _holds_gpu_code(library):
                        links = links._replace(to_cuda=True)
                self._links[path] = links
            except (OSError, ValueError) as error:
                raise_if_obstacle(error)
                self._links[path] = None
        return self._links[path]

    def is_hidden(self, package: CompiledPackage, file: str) -> bool:
        """Whether the file's package or module has a namesake earlier on the path."""
        top, is_in_package, _ = file.partition("/")
        namesake = f"{top}/__init__.py" if is_in_package else top
        for folder in map(os.path.normpath, self._installed.interpreter.path):
            if folder == package.root:
                break
            if os.path.isfile(f"{folder}/{namesake}"):
                return True
        return False

    def cuda_users(self, except_for: set[str]) -> Iterator[CompiledPackage]:
        """Yield the packages that use CUDA without torch, each with the files that do."""
        for package in self.discovered().packages:
            if package.name in except_for:
                continue
            files = [*package.files, *self._large_numbered_libraries(package)]
            links = [(file, self.links_of(package, file)) for file in files]
            users = [file for file, each in links if each and each.to_cuda]
            users = [file for file in users if not is_cuda_library(os.path.basename(file))]
            users = [file for file in users if not self.is_hidden(package, file)]
            if users and not any(each and each.to_torch for _, each in links):
                yield package._replace(files=users)

    def _large_numbered_libraries(self, package: CompiledPackage) -> list[str]:
        """Return a package's large files such as a.libs/libb.so.1, less its copies of NVIDIA's."""
        record = self._installed.find(package.name)
        if record is None or record.path != package.record:
            return []
        listing = self._installed.file_list(record)
        if b".so." not in listing and b".libs/" not in listing:  # Most, and much quicker to tell.
            return []
        return [
            file
            for file, size in dist_info.library_sizes(listing).items()
            if size >= _LEAST_WITH_CUDA_INSIDE
            and file not in package.files
            and not is_cuda_library(os.path.basename(file))
        ]


@lru_cache(maxsize=256)  # Most libraries link to the same few of the system.
def _links_among(needed: tuple[str, ...]) -> Links:
    """Return what a file is tied to by the libraries that it links to."""
    names = list(map(os.path.basename, needed))
    return Links(any(map(is_torch_library, names)), any(map(is_cuda_library, names)))


def _holds_gpu_code(library: Binary) -> bool:
    """Whether a file that does not link to CUDA has GPU code all the same."""
    if library.size >= _LEAST_WITH_CUDA_INSIDE:
        with contextlib.suppress(ValueError):  # A file loads without its table of sections.
            return library.section(library.gpu_section) is not None
    return False
