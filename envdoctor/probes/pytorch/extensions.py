"""Find the compiled packages that link to torch, and sum up what their libraries hold."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from envdoctor.host.files import read_bytes
from envdoctor.model import archs
from envdoctor.model.binaries import Extension, Library, Source, SourceKind
from envdoctor.model.fact import Fact, absent, known, unknown
from envdoctor.model.patterns import Pattern
from envdoctor.model.versions import numbers, variant_cuda
from envdoctor.probes.libraries.survey import Survey
from envdoctor.probes.python import sources
from envdoctor.probes.python.discovery import CompiledPackage
from envdoctor.probes.python.distributions import InstalledDistributions
from envdoctor.probes.pytorch.extension_libraries import PYTHON_TAG, LibraryReader, LibraryReading
from envdoctor.probes.pytorch.torch_import import TorchImport

if TYPE_CHECKING:
    from envdoctor.probes.pytorch.windows_import import WindowsTorchImport

_FOR_ONE_CUDA = Pattern(
    r"_cuda(\d{3})\.(?:so|dll)$",
    matches={"libbitsandbytes_cuda121.so": "121", "libbitsandbytes_cuda130.dll": "130"},
    misses=["libbitsandbytes_cuda121_nocublaslt.so"],
)
_FOR_ONE_TORCH = Pattern(
    r"torch\d\d[^/]*$",
    matches=["tvm_ffi/libtorch_c_dlpack_addon_torch28-cuda.so"],
    misses=["torch28/_C.so", "pytorch3d/_C.so"],
)
_EXTENSION_NAME = Pattern(
    r"_(C|ext)\b|.*cuda",
    matches=["_C.so", "_ext.abi3.so", "flash_attn_2_cuda.so"],
    misses=["_Core.so"],
    tested_with="match",
)
_NUMBER = Pattern(r"\d+", matches={"libtorio_ffmpeg6.so": "6"})
_MOST_LIBRARIES = 100
_BYTES_SEARCHED = 1 << 20


def read(
    installed: InstalledDistributions,
    survey: Survey,
    torch: TorchImport | WindowsTorchImport,
    cuda: str | None,
) -> tuple[Fact[tuple[Extension, ...]], tuple[str, ...]]:
    """Return the extensions, and what could not be searched.

    `cuda` decides which library is read of a package that has one for each CUDA.
    """
    if installed.interpreter.program is None and not installed.interpreter.on_windows:
        return unknown("compiled files are read on Linux and Windows only"), ()
    suffixes = installed.interpreter.suffixes
    discovered = survey.discovered()
    gaps = list(discovered.gaps)
    extensions = {}
    for package in discovered.packages:
        choices = _libraries_by_cuda(package)
        if choices:
            files = _chosen_for_cuda(choices, _cuda_chosen_for(package) or cuda)
        else:
            files = _linked_to_torch(package, survey, suffixes)
        files = [file for file in files if not survey.is_hidden(package, file)]
        if not (files or choices) or (package.name, package.root) in extensions:
            continue
        if len(files) > _MOST_LIBRARIES:
            gaps.append(f"only {_MOST_LIBRARIES} libraries of {package.name} are read")
        readings = _read_libraries(package, files[:_MOST_LIBRARIES], installed, torch)
        extensions[package.name, package.root] = _extension(
            package, _without_spare_variants(readings), cuda_choices=sorted(choices, key=numbers)
        )
    found = tuple(sorted(extensions.values(), key=lambda extension: extension.name))
    return known(found, "this Python's path"), tuple(gaps)


def _read_libraries(
    package: CompiledPackage,
    files: list[str],
    installed: InstalledDistributions,
    torch: TorchImport | WindowsTorchImport,
) -> list[LibraryReading]:
    """Return a reading of each of these files, by the reader for the Python's system."""
    if isinstance(torch, TorchImport):
        return LibraryReader(package, files, installed.interpreter.suffixes, torch).read_all()
    from envdoctor.probes.pytorch.windows_libraries import DllReader

    reader = DllReader(package, installed.interpreter, torch)
    return [reader.read(file) for file in files]


def _libraries_by_cuda(package: CompiledPackage) -> dict[str, str]:
    """Return a package's libraries by CUDA version, if it has one each for several CUDAs."""
    libraries = {}
    for file in package.files:
        match = _FOR_ONE_CUDA.search(file)
        if match:
            libraries[variant_cuda(f"cu{match[1]}") or ""] = file
    return libraries if len(libraries) > 1 else {}


def _cuda_chosen_for(package: CompiledPackage) -> str | None:
    """Return the CUDA whose library a variable tells this package to load instead of torch's."""
    override = os.environ.get("BNB_CUDA_VERSION") if package.name == "bitsandbytes" else None
    return variant_cuda(f"cu{override}") if override else None


def _chosen_for_cuda(libraries: dict[str, str], cuda: str | None) -> list[str]:
    """Return the library for this CUDA, else the nearest of its major (older first), or none."""
    wanted = numbers(cuda or "")
    same_major = [version for version in libraries if numbers(version)[:1] == wanted[:1]]
    not_newer = [version for version in same_major if numbers(version) <= wanted]
    if not_newer:
        return [libraries[max(not_newer, key=numbers)]]
    if same_major:
        return [libraries[min(same_major, key=numbers)]]
    return []


def _linked_to_torch(package: CompiledPackage, survey: Survey, suffixes: list[str]) -> list[str]:
    """Return a package's files that link to torch, with the unreadable ones that are likely to."""
    linked, unreadable = [], []
    for file in package.files:
        links = survey.links_of(package, file)
        if links is None:
            unreadable.append(file)
        elif links.to_torch:
            linked.append(file)
    linked += [file for file in unreadable if linked or _looks_like_extension(package.root, file)]
    return [file for file in linked if not _is_spare(file, package, own_suffix=suffixes[0])]


def _is_spare(file: str, package: CompiledPackage, own_suffix: str) -> bool:
    """Whether a file is one of a set, for several Pythons or torches, that need not load here."""
    for_this_python = PYTHON_TAG.sub(lambda _: own_suffix, file)
    if for_this_python != file and for_this_python in package.files:
        return True
    return _FOR_ONE_TORCH.search(file) is not None


def _looks_like_extension(root: str, file: str) -> bool:
    """Whether an unreadable file is named like an extension, or it or its package names torch."""
    if _EXTENSION_NAME.match(os.path.basename(file)):
        return True
    top, _, _ = file.partition("/")
    paths = (os.path.join(root, file), os.path.join(root, top, "__init__.py"))
    return any(b"torch" in read_bytes(path, _BYTES_SEARCHED) for path in paths)


def _without_spare_variants(readings: list[LibraryReading]) -> list[LibraryReading]:
    """Drop each library that may not load while one that differs only in a number does.

    A package may bring one for each FFmpeg, say, and needs only one of them. If none loads, those
    for an FFmpeg that is there still show the fault better than the others.
    """

    def family(reading: LibraryReading) -> str:
        """Return the library's path with every number in it made the same."""
        return _NUMBER.sub("0", reading.library.file)

    served = {family(each) for each in readings if each.loads}
    kept = [each for each in readings if each.loads or family(each) not in served]
    supplied = {family(each) for each in kept if not each.lacks_system_library}
    return [each for each in kept if not each.lacks_system_library or family(each) not in supplied]


def _extension(
    package: CompiledPackage, readings: list[LibraryReading], cuda_choices: list[str]
) -> Extension:
    """Return the extension that a package and the readings of its libraries make up."""
    libraries = tuple(reading.library for reading in readings)
    return Extension(
        name=package.name,
        version=package.version,
        location=package.root,
        source=_source_of(package),
        archs=_all_archs(libraries),
        cuda=_best_known_cuda([reading.cuda for reading in readings]),
        ptx=next((reading.ptx for reading in readings if reading.ptx), None),
        libraries=libraries,
        stable_abi=all(reading.stable_abi for reading in readings),
        has_cuda_option=any(reading.has_cuda_option for reading in readings),
        cuda_choices=tuple(cuda_choices),
    )


def _source_of(package: CompiledPackage) -> Source | None:
    """Return where a package was built from, if its record or its folder shows that."""
    if package.record and package.record.endswith(".dist-info"):
        return sources.recorded(package.record)
    return sources.project(package.root, SourceKind.IN_PLACE)


def _all_archs(libraries: tuple[Library, ...]) -> Fact[tuple[str, ...]]:
    """Return the archs of all these libraries together, machine code before PTX."""
    held: set[str] = set()
    for library in libraries:
        for code in library.code.get() or ():
            held.update(code.archs)
    if held:
        in_order = sorted(held, key=lambda arch: (archs.is_ptx(arch), archs.target(arch), arch))
        return known(tuple(in_order), "its fatbins")
    for library in libraries:
        if library.code.failed:
            return library.code.without_value()
    return absent("it holds no GPU code")


def _best_known_cuda(cudas: list[Fact[str]]) -> Fact[str]:
    """Return the most telling CUDA: a full version, then a major, then unknown, then absent."""
    if not cudas:
        return absent("none of its libraries is for this torch")
    return min(cudas, key=lambda cuda: (not cuda.known, cuda.absent, "." not in (cuda.get() or "")))
