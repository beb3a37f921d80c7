"""Values in the text files of torch and its companions. Nothing is executed."""

from __future__ import annotations

import re


def assignments(version_py: str) -> dict[str, str | None]:
    """The top-level `name = 'text'` and `name = None` lines of a version.py."""
    pattern = r"""(?m)^(\w+)(?: *:[^=\n]*)? *= *(?:None\b|['"]([^'"\n]*)['"])"""
    return {match.group(1): match.group(2) for match in re.finditer(pattern, version_py)}


def configured_archs(cuda_config_h: str) -> tuple[str, ...]:
    """The code that torch was built with, from NVCC_FLAGS_EXTRA in CUDAConfig.h."""
    flags = "".join(re.findall(r"#define NVCC_FLAGS_EXTRA (.*)", cuda_config_h))
    codes = " ".join(re.findall(r"code=([^; ]*)", flags))
    return tuple(dict.fromkeys(re.findall(r"(?:sm|compute)_\d{2,3}[af]?\b", codes)))


def embedded_archs(rodata: bytes) -> tuple[str, ...]:
    """The same list as libtorch_python holds it: the longest string made only of archs."""
    arch = rb"(?:sm|compute)_\d{2,3}[af]?"
    found = re.findall(rb"\0(" + arch + rb"(?: " + arch + rb")*)(?=\0)", rodata)
    return tuple(max(found, key=len, default=b"").decode().split())


def torch_requirement(metadata: str) -> str | None:
    """The specifier of an unconditional requirement on torch, without +variant tags."""
    match = re.search(r"(?m)^Requires-Dist: *torch *\(?([<>=!~][^;)\n]*)\)? *$", metadata)
    return re.sub(r"\+[\w.]+|\s", "", match.group(1)) if match else None


def essential_files(record: str) -> dict[str, int]:
    """The modules and libraries in torch's RECORD, with their sizes. Its tests are left out."""
    pattern = r"\n(torch(?:gen)?/[^,\n]+\.(?:pyd?|dll|dylib|so[.\d]*)),[^,\n]*,(\d*)"
    return {
        name: int(size or 0)
        for name, size in re.findall(pattern, "\n" + record)
        if "test" not in name and not name.startswith(("torch/include/", "torch/bin/"))
    }
