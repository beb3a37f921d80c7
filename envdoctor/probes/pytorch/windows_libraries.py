"""A DLL or .pyd file of an extension: its GPU code, its CUDA, and whether it loads."""

from __future__ import annotations

import contextlib
import os
from itertools import islice

from envdoctor.model.binaries import (
    Fault,
    FaultKind,
    is_cuda_library,
    is_torch_library,
    is_visual_cxx_runtime,
)
from envdoctor.model.fact import Fact, known, unknown
from envdoctor.model.patterns import Pattern
from envdoctor.probes.libraries import windows_python
from envdoctor.probes.libraries.windows_loader import PeFile, WindowsProcess, folders_on_path
from envdoctor.probes.python.discovery import CompiledPackage
from envdoctor.probes.python.interpreter import Interpreter
from envdoctor.probes.pytorch.extension_libraries import (
    MOST_FAULTS,
    PYTHON_TAG,
    LibraryReading,
    cannot_be_read,
    first_few,
    mentions_cuda_option,
    read_gpu_code,
)
from envdoctor.probes.pytorch.windows_import import WindowsTorchImport

_PYTHON_DLL = Pattern(
    r"(?i)python(\d)(\d+)t?\.dll",
    matches={"python310.dll": ("3", "10"), "PYTHON313t.DLL": ("3", "13")},
    misses=["python3.dll", "torch_python.dll"],
    tested_with="fullmatch",
)
_UNSTABLE_SYMBOLS = ("?", "TH")  # C++, as MSVC spells it, and the old tensor library.
_DRIVERS_DLLS = ("nvcuda.dll", "nvml.dll")


class DllReader:
    """Reads the DLLs and .pyd files of one package."""

    def __init__(
        self, package: CompiledPackage, interpreter: Interpreter, torch: WindowsTorchImport
    ) -> None:
        self._package = package
        self._interpreter = interpreter
        self._torch = torch

    def read(self, file: str) -> LibraryReading:
        """Return the GPU code of one file, and what would stop it from loading."""
        path = os.path.normpath(os.path.join(self._package.root, file))
        with contextlib.ExitStack() as open_files:
            try:
                pe = open_files.enter_context(PeFile(path))
                used = pe.needed() + pe.delayed()
            except (OSError, ValueError) as error:
                return LibraryReading.of_unreadable(file, error)
            reading = read_gpu_code(pe, used, file)
            try:
                faults = self._load_faults(path, open_files)
                from_torch = [symbol for symbol, _ in pe.imports(is_torch_library)]
                stable_abi = not any(name.startswith(_UNSTABLE_SYMBOLS) for name in from_torch)
            except (OSError, ValueError) as error:
                faults = cannot_be_read(file, error)
                stable_abi = False
            return reading._replace(
                library=reading.library._replace(faults=faults),
                stable_abi=stable_abi,
                has_cuda_option=reading.cuda.absent and mentions_cuda_option(pe),
            )

    def _load_faults(self, path: str, open_files: contextlib.ExitStack) -> Fact[tuple[Fault, ...]]:
        """Return what surely stops a file from loading after torch; unknown if in doubt.

        A package can add folders to the search before it loads this file. So only what torch,
        Python or CUDA should provide is a fault when it is missing.
        """
        if self._torch.process is None:
            linkage = self._torch.linkage
            return unknown("torch does not load") if linkage.known else linkage.without_value()
        tag = PYTHON_TAG.search(path)
        if tag and tag[0] not in self._interpreter.suffixes:
            return known((Fault(FaultKind.PYTHON, f"Python {tag[1]}.{tag[2]}", path),), "its name")
        process = self._torch.process.branch(open_files)
        opened = process.open(path, "import", windows_python.searched_by_python(self._interpreter))

        missing = [fault for fault in opened.faults if not self._comes_by_itself(fault)]
        fatal = [_as_fault_of_python(each) for each in missing if self._is_fatal(each, process)]
        # Each import names its DLL, so a DLL that is in doubt hides no symbol of the others.
        for file in opened.new:
            fatal += islice(process.missing_symbols(file, _is_torch_or_cuda), MOST_FAULTS)
        if fatal:
            return first_few(fatal)
        if missing:
            return unknown(f"{missing[0]}, which its package may load by itself")
        for file in opened.new:
            doubt = next(process.missing_symbols(file, is_visual_cxx_runtime), None)
            if doubt:
                return unknown(f"{doubt}; the Visual C++ runtime may be too old")
        return first_few([])

    def _comes_by_itself(self, fault: Fault) -> bool:
        """Whether a DLL is the package's own or the driver's, so its absence is no fault."""
        name = fault.name.lower()
        own_names = (os.path.basename(file).lower() for file in self._package.files)
        return fault.provider is None and (name in _DRIVERS_DLLS or name in own_names)

    def _is_fatal(self, fault: Fault, process: WindowsProcess) -> bool:
        """Whether a missing DLL is torch's, another Python's, or CUDA's and nowhere to be found."""
        if not is_cuda_library(fault.name):
            return is_torch_library(fault.name) or _PYTHON_DLL.fullmatch(fault.name) is not None
        folders_that_packages_add = [
            *windows_python.wheel_folders(self._interpreter),
            *windows_python.toolkit_folders(),
            *folders_on_path(),
        ]
        return process.find(fault.name, folders_that_packages_add) is None


def _is_torch_or_cuda(name: str) -> bool:
    """Whether this is the name of one of torch's or CUDA's DLLs."""
    return is_torch_library(name) or is_cuda_library(name)


def _as_fault_of_python(fault: Fault) -> Fault:
    """Return the lack of a Python's DLL as a build for that Python, and any other as it is."""
    python = _PYTHON_DLL.fullmatch(fault.name)
    if python is None:
        return fault
    return Fault(FaultKind.PYTHON, f"Python {python[1]}.{python[2]}", fault.needed_by)
