"""Values in an installed wheel's RECORD and METADATA."""

from __future__ import annotations

import os
import re

from envdoctor.model.patterns import Pattern

_TORCH_REQUIREMENT = Pattern(
    r"(?m)^Requires-Dist: *torch *\(?([<>=!~][^;)\n]*)\)? *$",
    matches={"Requires-Dist: torch (==2.1.0)": "==2.1.0", "Requires-Dist: torch>=2": ">=2"},
    misses=["Requires-Dist: torchvision==0.16", "Requires-Dist: torch>=2; extra == 'gpu'"],
)
_REQUIREMENT = Pattern(
    r"(?m)^Requires-Dist: *([\w.-]+)([^\n]*)",
    matches={"Requires-Dist: sympy>=1.13.3": ("sympy", ">=1.13.3")},
)
_CUDA_WHEEL_REQUIREMENT = Pattern(
    r"(?m)^Requires-Dist: *(nvidia-|cuda-toolkit)",
    matches=["Requires-Dist: nvidia-cublas-cu12==12.1.3.1", "Requires-Dist: cuda-toolkit[cufft]"],
    misses=["Requires-Dist: cuda-bindings"],
)
_VARIANT_TAG = Pattern(r"\+[\w.]+", matches={"==2.1.0+cu118,<3": "+cu118"})
_ESSENTIAL_FILE = Pattern(
    r"torch(?:gen)?/(?!include/)[^,]+\.(?:pyd?|dll|dylib|so[.\d]*)|torch/bin/torch_shm_manager",
    matches=["torch/nn/init.py", "torch/lib/libgomp.so.1", "torch/bin/torch_shm_manager"],
    misses=["torch/include/ATen/gen.py", "torch/_C/__init__.pyi", "functorch/_C.so"],
    tested_with="fullmatch",
)
_END_OF_DLL = Pattern(
    rb"\.(?:dll|pyd)(?=,)", matches=[b"a/b.dll,sha256=x,1", b"a.pyd,,"], misses=[b"a/b.dll.a,,"]
)
_END_OF_COMPILED_MODULE = Pattern(
    rb"\.(?:so|pyd)(?=,)", matches=[b"a/_C.so,sha256=x,1", b"a.pyd,,"], misses=[b"a/libz.so.1,,"]
)
_CODE_FILE = Pattern(
    r"[^,]*\.(?:py|pyd|so[.\d]*)",
    matches=["a/b.py", "a/libz.so.1"],
    misses=["a/b.pyi"],
    tested_with="fullmatch",
)
_LINE_BREAK = ord("\n")
_LONGEST_JUMP = 1 << 16
_LIBRARY_WITH_SIZE = Pattern(
    rb"\.(?:so[.\d]*|dll|pyd)(?=,[^,\n]*,(\d{0,15}))",
    matches={b"a/libz.so.1,sha256=x,7": b"7", b"a/b.dll,,": b""},
    misses=[b"a/b.so.txt,sha256=x,10"],
)
# Parts of the names of the libraries that only torch's own tests load.
_TEST_LIBRARIES = ("test", "backend_with_compiler", "aoti_custom_ops", "nnapi_backend")


def torch_requirement(metadata: str) -> str | None:
    """Return the specifier of an unconditional requirement on torch, without +variant tags."""
    match = _TORCH_REQUIREMENT.search(metadata)
    if match is None:
        return None
    return "".join(without_variant_tags(match[1]).split())


def without_variant_tags(specifier: str) -> str:
    """Return a specifier that any build meets: `==2.1.0` for `==2.1.0+cu118`."""
    return _VARIANT_TAG.sub("", specifier)


def requirements(metadata: str) -> dict[str, bool]:
    """Map each name that a package requires without an extra to whether it does on every system."""
    headers, _, _ = metadata.partition("\n\n")
    lines = _REQUIREMENT.findall(headers)
    return {name.lower(): ";" not in rest for name, rest in lines if "extra" not in rest}


def names_required_by_any_extra(metadata: str) -> list[str]:
    """Return each name that a package requires, always or with one of its extras."""
    headers, _, _ = metadata.partition("\n\n")
    return [name for name, _ in _REQUIREMENT.findall(headers)]


def requires_cuda_wheels(metadata: str) -> bool:
    """Whether a package gets its CUDA libraries from NVIDIA's wheels."""
    return _CUDA_WHEEL_REQUIREMENT.search(metadata) is not None


def file_sizes(record: bytes, path_pattern: str) -> dict[str, int]:
    """Return the files in a RECORD whose whole paths match a pattern, with their sizes or 0."""
    return {os.fsdecode(path): int(size or 0) for path, size in _entries(record, path_pattern)}


def _entries(record: bytes, path_pattern: str) -> list[tuple[bytes, bytes]]:
    """Return the path and the size on each whole line of a RECORD whose path matches a pattern."""
    # `[^,]` is three times as fast as `[^,\n]`, but runs on where a line lacks its commas.
    found = re.findall(rf"\n({path_pattern}),[^,]*,(\d{{0,15}})".encode(), b"\n" + record)
    return [entry for entry in found if _LINE_BREAK not in entry[0]]


def essential_torch_files(record: bytes) -> dict[str, int]:
    """Return the modules and libraries in torch's RECORD with their sizes, less its tests."""
    files = file_sizes(record, _ESSENTIAL_FILE.source)
    return {path: size for path, size in files.items() if not _is_for_tests(path)}


def _is_for_tests(path: str) -> bool:
    """Whether only torch's own tests use this file. torch.testing itself is public."""
    if path.endswith(".py"):
        if "test" not in path:  # Most paths, and the quickest way to tell.
            return False
        return "/testing/_internal/" in path or "/test" in path.replace("/testing/", "/")
    if any(part in path for part in _TEST_LIBRARIES):
        return True
    return path.startswith("torch/bin/") and "shm" not in path


def top_level_names(record: bytes) -> set[str]:
    """Return the files and folders that a RECORD puts directly into its site folder."""
    names = set()
    start = 0
    while start < len(record):
        end = _end_of_line(record, start)
        path, _, _ = record[start:end].strip().partition(b",")
        name, is_folder, _ = path.partition(b"/")
        if path:
            names.add(os.fsdecode(name))
        if is_folder:  # Jump to a later line of it: splitting every line would be slow.
            later = record.rfind(b"\n" + name + b"/", end, end + _LONGEST_JUMP)
            end = _end_of_line(record, later + 1) if later > 0 else end
        start = end + 1
    return names


def _end_of_line(record: bytes, start: int) -> int:
    """Return the position of the next line break, or the end of the text."""
    end = record.find(b"\n", start)
    return len(record) if end < 0 else end


def _path_ending_at(record: bytes, end: int) -> str:
    """Return the text of a line from its start to this position."""
    return os.fsdecode(record[record.rfind(b"\n", 0, end) + 1 : end])


def windows_libraries(record: bytes) -> list[str]:
    """Return the .dll and .pyd files that a RECORD lists within its site folder."""
    return _files_ending_in(_END_OF_DLL, record)


def compiled_files(record: bytes) -> list[str]:
    """Return the .so and .pyd files that a RECORD lists within its site folder."""
    return _files_ending_in(_END_OF_COMPILED_MODULE, record)


def _files_ending_in(ending: Pattern[bytes], record: bytes) -> list[str]:
    """Return the files with this ending that a RECORD lists within its site folder."""
    files = []
    for match in ending.finditer(record):
        file = _path_ending_at(record, match.end())
        if not file.startswith(("/", "../")):
            files.append(file)
    return files


def size_of(record: bytes, file: str) -> int | None:
    """Return the size that a RECORD states for a file: 0 if none, and None if it lacks the file."""
    start_of_line = os.fsencode(file) + b","
    start = 0 if record.startswith(start_of_line) else record.find(b"\n" + start_of_line)
    if start < 0:
        return None
    end = record.find(b"\n", start + 1)
    size = record[start : end if end > 0 else None].rpartition(b",")[2].strip()
    return int(size[:15]) if size.isdigit() else 0


def library_sizes(record: bytes) -> dict[str, int]:
    """Return each library that a RECORD lists, numbered ones too, with its size or 0."""
    matches = _LIBRARY_WITH_SIZE.finditer(record)
    return {_path_ending_at(record, match.end()): int(match[1] or 0) for match in matches}


def file_named(record: bytes, name: str) -> str | None:
    """Return the first file of this name that a RECORD lists in any folder."""
    ending = b"/" + os.fsencode(name)
    start = record.find(ending + b",")
    if start < 0:
        return None
    return _path_ending_at(record, start + len(ending))


def code_near_the_top(record: bytes, depth: int) -> dict[str, int]:
    """Return the size of each module and library at most so many folders deep, less tests.

    A deeper folder is represented by its __init__.py.
    """
    return {
        os.fsdecode(file): int(size)
        for file, size in _entries(record, _CODE_FILE.source)
        if file.count(b"/") <= depth or file.endswith(b"/__init__.py")
        if size and b"test" not in file and not file.startswith((b"../", b'"'))
    }
