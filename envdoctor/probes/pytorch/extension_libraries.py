"""One library of an extension: its GPU code, its CUDA, and whether it loads after torch."""

from __future__ import annotations

import contextlib
import os
from collections import Counter
from itertools import islice
from typing import Any, Iterator, Optional

from envdoctor.host.files import describe_error, raise_unless_missing
from envdoctor.knowledge import matrix
from envdoctor.model.binaries import (
    Code,
    Fault,
    FaultKind,
    Library,
    is_cuda_library,
    is_torch_library,
    is_torch_symbol,
)
from envdoctor.model.fact import Fact, absent, failed, known, unknown
from envdoctor.model.named_tuple import NamedTuple
from envdoctor.model.patterns import Pattern
from envdoctor.parse import fatbin
from envdoctor.parse.binary import Binary
from envdoctor.probes.libraries.binaries import ElfFile
from envdoctor.probes.libraries.loader import REPLAYED, LoadedFile, Opened
from envdoctor.probes.python.discovery import CompiledPackage
from envdoctor.probes.pytorch.torch_import import TorchImport

PYTHON_TAG = Pattern(
    r"\.(?:cpython-|cp)(\d)(\d+)[^.]*\.(?:so|pyd)$",
    matches={
        "_C.cpython-310-x86_64-linux-gnu.so": ("3", "10"),
        "_C.cp39-win_amd64.pyd": ("3", "9"),
    },
    misses=["_C.abi3.so"],
)
_CUDA_RUNTIME = Pattern(
    r"libcudart[\w-]*\.so\.(\d+)(?:\.(\d))?",
    matches={"libcudart-80664282.so.10.2": ("10", "2"), "libcudart.so.12": ("12", None)},
    misses=["libcudart.so"],
    tested_with="match",
)
_CUDA_RUNTIME_DLL = Pattern(
    r"(?i)cudart64_(1\d|\d)(\d)?\b",
    matches={
        "cudart64_102.dll": ("10", "2"),
        "cudart64_12.dll": ("12", None),
        "cudart64_92.dll": ("9", "2"),
    },
    tested_with="match",
)
_CUDA_OPTION_MESSAGE = Pattern(
    rb"ompiled with(?:out)? (?:GPU|CUDA|cuda)",
    matches=[b"Not compiled with GPU support", b"Compiled without CUDA"],
    misses=[b"compiled with OpenMP"],
)
_LIKELIEST_PROVIDERS = ("libtorch_cpu", "libc10", "libcudart", "libtorch")
_TORCHS_GPU_LIBRARIES = ("libc10_cuda", "libc10_hip", "c10_cuda", "c10_hip")
_CXX_SYMBOL = "_Z"
MOST_FAULTS = 3


class LibraryReading(NamedTuple):
    """A library, with what it contributes to the facts of its whole extension."""

    library: Library
    cuda: Fact[str]
    ptx: Optional[str] = None
    stable_abi: bool = False
    has_cuda_option: bool = False
    lacks_system_library: bool = False

    @classmethod
    def of_unreadable(cls, file: str, error: Exception) -> LibraryReading:
        """Return the reading of a file of which nothing can be read."""
        unread = cannot_be_read(file, error)
        return cls(Library(file, code=unread, faults=unread), cuda=unread)

    @property
    def loads(self) -> bool:
        """Whether the library is known to load."""
        return self.library.faults.get() == ()


class LibraryReader:
    """Reads the given libraries of one package."""

    def __init__(
        self, package: CompiledPackage, files: list[str], suffixes: list[str], torch: TorchImport
    ) -> None:
        """`suffixes` are those of the extension modules that the examined Python imports."""
        self._package = package
        self._files = files
        self._suffixes = suffixes
        self._torch = torch

    def read_all(self) -> list[LibraryReading]:
        """Return a reading of each library. What cannot be read of one is a failed fact."""
        readings = []
        for file in self._files:
            with contextlib.ExitStack() as open_files:
                readings.append(self._read(file, open_files))
        return readings

    def _read(self, file: str, open_files: contextlib.ExitStack) -> LibraryReading:
        """Return the GPU code of one library, and what would stop it from loading."""
        path = os.path.join(self._package.root, file)
        try:
            elf = open_files.enter_context(ElfFile(path))
            needed = elf.needed()
        except (OSError, ValueError) as error:
            return LibraryReading.of_unreadable(file, error)
        reading = read_gpu_code(elf, needed, file)
        try:
            from_torch_or_cuda, other_cxx = _imported_symbols(elf)
            faults = self._load_faults(path, from_torch_or_cuda, other_cxx, open_files)
            stable_abi = not any(
                name.startswith((_CXX_SYMBOL, "TH")) for name in from_torch_or_cuda
            )
        except (OSError, ValueError) as error:
            faults = cannot_be_read(file, error)
            stable_abi = False
        return reading._replace(
            library=reading.library._replace(faults=faults),
            stable_abi=stable_abi,
            has_cuda_option=reading.cuda.absent and mentions_cuda_option(elf),
            lacks_system_library=any(map(self._is_of_the_system, faults.get() or ())),
        )

    def _load_faults(
        self,
        path: str,
        from_torch_or_cuda: list[str],
        other_cxx: list[str],
        open_files: contextlib.ExitStack,
    ) -> Fact[tuple[Fault, ...]]:
        """Return what surely stops a library from loading after torch; unknown if in doubt.

        A package can load its own libraries, other wheels' and the driver's before this file. So
        only what torch, CUDA or the system should provide is a fault when it is missing.
        """
        if self._torch.process is None:
            linkage = self._torch.linkage
            return unknown("torch does not load") if linkage.known else linkage.without_value()
        opened = self._torch.process.branch(open_files).open(path, "import")
        tag = PYTHON_TAG.search(path)
        if tag and tag[0] not in self._suffixes:
            return known((Fault(FaultKind.PYTHON, f"Python {tag[1]}.{tag[2]}", path),), "its name")

        missing = [fault for fault in opened.faults if not self._comes_by_itself(fault.name)]
        fatal = [fault for fault in missing if self._cannot_be_preloaded(fault.name)]
        if fatal:
            return first_few(fatal)
        doubtful = [fault for fault in missing if not self._is_of_the_system(fault)]
        if doubtful:
            return unknown(f"{doubtful[0]}, which its package may load by itself")

        faults = missing[:1] + [fault for file in opened.new for fault in file.version_faults()]
        undefined = self._undefined_symbols(path, from_torch_or_cuda, opened, open_files)
        faults += islice(undefined, MOST_FAULTS)
        if not faults:
            doubt = next(self._undefined_symbols(path, other_cxx, opened, open_files), None)
            if doubt:
                return unknown(f"{doubt}, which nothing that is loaded defines")
        return first_few(faults)

    def _comes_by_itself(self, library: str) -> bool:
        """Whether a library is the package's own or the driver's, so its absence is no fault."""
        if library.startswith(("libcuda.so", "libnvidia-")):
            return True
        return any(os.path.basename(file) == library for file in self._package.files)

    def _is_of_the_system(self, fault: Fault) -> bool:
        """Whether what is lacking is a library that this package takes from the system."""
        return matrix.load().runtimes.system_library(self._package.name, fault) is not None

    def _cannot_be_preloaded(self, library: str) -> bool:
        """Whether a missing library is torch's, CUDA's runtime, or CUDA's and in no wheel."""
        if is_cuda_library(library):
            return library.startswith("libcudart") or not self._torch.wheel_copy(library)
        return is_torch_library(library)

    def _undefined_symbols(
        self, path: str, symbols: list[str], opened: Opened, open_files: contextlib.ExitStack
    ) -> Iterator[Fault]:
        """Yield a fault for each symbol that no loaded file and no sibling library defines."""
        scope = sorted(opened.scope, key=_search_order)
        in_scope = set(scope)
        siblings = None
        for symbol in symbols:
            if self._torch.providers.get(symbol) in in_scope:
                continue
            provider = next((file for file in scope if file.exports(symbol)), None)
            if provider:
                self._torch.providers[symbol] = provider
                continue
            if siblings is None:
                siblings = self._open_siblings(open_files)
            if not any(sibling.exports(symbol) for sibling in siblings):
                yield Fault(FaultKind.SYMBOL, symbol, path)

    def _open_siblings(self, open_files: contextlib.ExitStack) -> list[ElfFile]:
        """Open the package's libraries, but for those that are gone or damaged."""
        siblings = []
        for file in self._files:
            path = os.path.join(self._package.root, file)
            try:
                siblings.append(open_files.enter_context(ElfFile(path)))
            except (OSError, ValueError) as error:
                raise_unless_missing(error)
        return siblings


def cannot_be_read(file: str, error: Exception) -> Fact[Any]:
    """Return the fact of a library whose reading has met this error."""
    return failed(f"{file} cannot be read: {describe_error(error)}")


def first_few(faults: list[Fault]) -> Fact[tuple[Fault, ...]]:
    """Return the first few different faults as a fact of the replayed loader."""
    return known(tuple(dict.fromkeys(faults))[:MOST_FAULTS], REPLAYED)


def _search_order(file: LoadedFile) -> int:
    """Return a rank that is lowest for the libraries that define most of an extension's symbols."""
    for rank, name_start in enumerate(_LIKELIEST_PROVIDERS):
        if file.name.startswith(name_start):
            return rank
    return len(_LIKELIEST_PROVIDERS)


def _imported_symbols(elf: ElfFile) -> tuple[list[str], list[str]]:
    """Return the symbols that a library needs of torch or CUDA, and other C++ of unknown origin."""
    from_torch_or_cuda, other_cxx = [], []
    for symbol, library in elf.imports():
        if library:
            if is_cuda_library(library):
                from_torch_or_cuda.append(symbol)
        elif is_torch_symbol(symbol):
            from_torch_or_cuda.append(symbol)
        elif symbol.startswith(_CXX_SYMBOL):
            other_cxx.append(symbol)
    return from_torch_or_cuda, other_cxx


def read_gpu_code(library: Binary, needed: list[str], file: str) -> LibraryReading:
    """Return a reading with a library's GPU code, the CUDA that built it, and its PTX version."""
    try:
        found = fatbin.read(library)
    except (OSError, ValueError) as error:
        unread = failed(f"the GPU code of {file} cannot be read: {describe_error(error)}")
        cuda = _linked_cuda_version(needed, file, otherwise=unread)
        return LibraryReading(Library(file, code=unread), cuda)
    files_by_archs = Counter(tuple(dict.fromkeys(archs)) for archs in found.containers)
    code = tuple(Code(archs, files) for archs, files in files_by_archs.items())
    if found.cuda:
        cuda = known(found.cuda, f"{file}: its GPU code")
    elif code or any(map(_is_gpu_library, needed)):
        cuda = _linked_cuda_version(needed, file, otherwise=unknown(f"{file} names no CUDA"))
    else:
        cuda = absent("built without CUDA")
    return LibraryReading(Library(file, code=known(code, file)), cuda, found.ptx)


def _is_gpu_library(name: str) -> bool:
    """Whether only a build for GPUs links to the library of this name."""
    return is_cuda_library(name) or name.startswith(_TORCHS_GPU_LIBRARIES)


def _linked_cuda_version(needed: list[str], file: str, otherwise: Fact[str]) -> Fact[str]:
    """Return the version in the name of the CUDA runtime that a library links to, if it does."""
    for name in needed:
        match = _CUDA_RUNTIME.match(name) or _CUDA_RUNTIME_DLL.match(name)
        if match:
            version, minor = match.groups()
            # Later names hold only the major: 11.0 stands for every 11.x.
            if minor and int(version) < 11:
                version += f".{minor}"
            return known(version, f"{file}: {name}")
    return otherwise


def mentions_cuda_option(library: Binary) -> bool:
    """Whether a library's own messages say that it could have been compiled with CUDA."""
    try:
        return _CUDA_OPTION_MESSAGE.search(library.content(library.constants_section)) is not None
    except (OSError, ValueError):
        return False
