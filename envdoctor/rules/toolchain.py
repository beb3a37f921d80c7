"""nvcc and the host compiler. Wheels use neither, so these findings are notes."""

from __future__ import annotations

import re
from typing import Iterator

from envdoctor.knowledge.matrix import Matrix
from envdoctor.model.diagnosis import NOTE, Finding
from envdoctor.model.snapshot import Snapshot
from envdoctor.model.versions import numbers
from envdoctor.rules import hardware
from envdoctor.rules.base import rule

_HARMLESS = "That matters only for building CUDA extensions."


def _could_build_for_cuda(snapshot: Snapshot) -> bool:
    return hardware.has_nvidia_gpu(snapshot) and snapshot.torch.value.backend == "cuda"


@rule("nvcc-missing", "nvcc")
def nvcc_missing(snapshot: Snapshot, matrix: Matrix) -> Iterator[Finding]:
    """The folder that torch takes for the CUDA toolkit holds no nvcc.

    torch takes CUDA_HOME, else CUDA_PATH, else the folder two levels above nvcc on PATH, else
    /usr/local/cuda, and checks none of them. Wheels bring their own CUDA libraries, so having no
    toolkit is fine until something is compiled.
    """
    home, nvcc = snapshot.toolchain.cuda_home, snapshot.toolchain.nvcc
    if home.source in ("CUDA_HOME", "CUDA_PATH") and nvcc.absent:
        yield Finding(NOTE, f"{home.source} holds no nvcc. {_HARMLESS}", evidence=(nvcc.source,))


@rule("nvcc-torch-mismatch", "nvcc")
def nvcc_mismatch(snapshot: Snapshot, matrix: Matrix) -> Iterator[Finding]:
    """The system's nvcc is of another CUDA major than torch.

    Running torch never uses nvcc. Building an extension does, and torch refuses an nvcc of another
    major. A different minor only draws a warning from torch, and is not reported.
    """
    if _could_build_for_cuda(snapshot):
        nvcc, cuda = snapshot.toolchain.nvcc.value, snapshot.torch.value.cuda_runtime.value
        if numbers(nvcc.version)[0] != numbers(cuda)[0]:
            yield Finding(NOTE, f"nvcc is {nvcc.version} and torch's CUDA is {cuda}. {_HARMLESS}")


@rule("host-compiler-unsupported", "the host compiler")
def compiler_unsupported(snapshot: Snapshot, matrix: Matrix) -> Iterator[Finding]:
    """The C++ compiler is newer than nvcc accepts.

    nvcc then stops with "unsupported GNU version". Set CC and CXX to an older compiler for the
    build. Running torch needs no compiler.
    """
    if _could_build_for_cuda(snapshot):
        nvcc, compiler = snapshot.toolchain.nvcc.value, snapshot.toolchain.compiler.value
        toolkit = matrix.toolkit(nvcc.version)
        limits = {"gcc": toolkit.gcc_max, "clang": toolkit.clang_max} if toolkit else {}
        limit = limits.get(compiler.name)
        if limit and numbers(compiler.version)[0] > limit:
            yield Finding(
                NOTE,
                f"nvcc {nvcc.version} accepts {compiler.name} up to {limit}, "
                f"not {compiler.version}. {_HARMLESS}",
            )


@rule("arch-list-rejected", "TORCH_CUDA_ARCH_LIST")
def arch_list_rejected(snapshot: Snapshot, matrix: Matrix) -> Iterator[Finding]:
    """TORCH_CUDA_ARCH_LIST holds an entry that this torch does not accept.

    An extension build then stops with "Unknown CUDA arch". Entries look like 8.6 or 8.6+PTX, are
    separated by a semicolon or one space, and must be known to this torch release. The variable
    never changes an installed wheel.
    """
    value = snapshot.variable("TORCH_CUDA_ARCH_LIST")
    if not value or snapshot.torch.value.backend != "cuda":
        return
    accepted = matrix.arch_tokens(snapshot.torch.value.version)
    rejected = [entry for entry in re.split("[; ]", value) if entry not in accepted]
    if accepted and rejected:
        yield Finding(
            NOTE,
            f"This torch rejects an entry of TORCH_CUDA_ARCH_LIST. {_HARMLESS}",
            evidence=(f'"{rejected[0]}" in "{value}"',),
        )
