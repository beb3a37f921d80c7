"""Compiled packages that were built for NumPy 1, by the texts in their binaries.

NumPy's headers compile the name of its core module into each extension. Those of NumPy 2 try
numpy._core first, and those of NumPy 1 know only numpy.core.
"""

from __future__ import annotations

import os
from typing import Iterable, Iterator

from envdoctor.host.files import raise_if_obstacle, read_bytes
from envdoctor.knowledge.numpy_releases import is_numpy_2
from envdoctor.model.file_faults import FileFault, FileFaultKind
from envdoctor.model.versions import lower_bound
from envdoctor.parse import dist_info
from envdoctor.probes.libraries.binaries import ElfFile
from envdoctor.probes.python.files.subjects import Subject

_ANY_USE = b"numpy.core."
_HEADERS_OF_2 = b"numpy._core._multiarray_umath"
_HEADERS_OF_ANY = b"compiled against ABI version"
_OLD_PYBIND11 = (b"numpy.core.multiarray\0", b"pybind11 numpy support")  # Up to 2.11.

_MOST_BYTES = 32 << 20
_LONG_TEXTS = 1 << 20
_LIBRARIES_OF_NUMPY_USERS, _LIBRARIES_OF_OTHERS = 40, 4
"""How many libraries of a package are read in search of one that uses NumPy."""


def read(subjects: Iterable[Subject]) -> Iterator[FileFault]:
    """Yield a fault for each distribution that was built for NumPy 1."""
    for subject in subjects:
        if subject.distribution.name != "numpy":
            yield from _built_for_numpy_1(subject)


def _built_for_numpy_1(subject: Subject) -> Iterator[FileFault]:
    """Yield a distribution's fault. Its first library with NumPy's headers speaks for all."""
    files = subject.compiled_modules
    if not files:
        return
    bounds = [each.specifier for each in subject.distribution.dependencies if each.name == "numpy"]
    if any(is_numpy_2(lower_bound(bound) or "") for bound in bounds):
        return  # It never ran with NumPy 1.
    uses_numpy = bool(bounds)
    most = _LIBRARIES_OF_NUMPY_USERS if uses_numpy else _LIBRARIES_OF_OTHERS
    with_old_pybind11 = []
    for file in files[:most]:
        path = subject.path(file)
        texts = _texts_in(path, spare_plain_libraries=not uses_numpy)
        if _ANY_USE not in texts or _is_another_owners(subject, file):
            continue
        if _HEADERS_OF_2 in texts:
            return
        if _HEADERS_OF_ANY in texts:
            yield subject.fault(FileFaultKind.NUMPY_1, [path])
            return
        if all(text in texts for text in _OLD_PYBIND11):
            with_old_pybind11.append(path)
    if with_old_pybind11:
        yield subject.fault(FileFaultKind.OLD_PYBIND11, with_old_pybind11[:1])


def _is_another_owners(subject: Subject, file: str) -> bool:
    """Whether a variant with the same files has written its own library over this one."""
    if not subject.shares_a_module:
        return False
    return os.path.getsize(subject.path(file)) != dist_info.size_of(subject.file_list, file)


def _texts_in(path: str, spare_plain_libraries: bool) -> bytes:
    """Return the part of a library that holds its texts; of a DLL or a dylib, its beginning.

    With `spare_plain_libraries`, long texts are read only of a module that Python imports.
    """
    try:
        with ElfFile(path) as elf:
            offset, size = elf.section(".rodata") or (0, 0)
            module, _, _ = os.path.basename(path).partition(".")
            if spare_plain_libraries and size > _LONG_TEXTS and not elf.exports(f"PyInit_{module}"):
                return b""
            return elf.read(offset, min(size, _MOST_BYTES))
    except (OSError, ValueError) as error:
        raise_if_obstacle(error)
    return read_bytes(path, _MOST_BYTES)
