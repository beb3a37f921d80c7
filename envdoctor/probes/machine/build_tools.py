"""What a source build needs beyond the default nvcc and compiler, and what else could serve."""

from __future__ import annotations

import os
import sys
from typing import Iterator, Sequence

from envdoctor.host.files import list_folder, read_bytes
from envdoctor.host.processes import Children
from envdoctor.host.programs import find_program, own_folder
from envdoctor.knowledge import matrix
from envdoctor.model.fact import Fact, absent, known, unknown
from envdoctor.model.patterns import Pattern
from envdoctor.model.snapshot import (
    BuildTools,
    CudaToolkit,
    DatedCode,
    Package,
    Snapshot,
    Tool,
    Toolchain,
)
from envdoctor.model.versions import major_number, numeric_part, satisfies
from envdoctor.probes.machine import cuda_headers, toolchain
from envdoctor.probes.python.distributions import InstalledDistributions

SYSTEM_FOLDERS = ("/usr/local", "/opt", toolchain.WINDOWS_TOOLKITS)
"""Where systems keep their toolkits."""

_HEADER = "cuda_runtime.h"
_MOST_OF_A_KIND = 12
_MOST_FILES_FOR_A_BUILD = 5000
_MOST_FILES_IN_A_CHECK = 50
"""Every check reads an installed extension's sources, at about a millisecond for each."""
_TOOLKIT_FOLDER = Pattern(
    r"cuda|v\d", matches=["cuda-12.1", "v11.8"], misses=["vagrant"], tested_with="match"
)
_GXX = Pattern(
    r"g\+\+(-\d+)?", matches=["g++", "g++-11"], misses=["g++-wrapper"], tested_with="fullmatch"
)


def read(
    children: Children, installed: InstalledDistributions, snapshot: Snapshot
) -> Fact[BuildTools]:
    """Return every toolkit and compiler that can be found, and the packages that builds use."""
    default = snapshot.toolchain
    homes = _toolkit_homes(default, installed.interpreter.python.prefix)
    # All the programs are started before any is waited for.
    nvcc_queries = {
        home: toolchain.ask(children, f"{home}/bin/nvcc")
        for home in homes
        if home != default.cuda_home.get()
    }
    gxx_queries = [toolchain.ask(children, path) for path in _other_gxx(default.compiler.get())]
    c_compiler: Fact[Tool] = unknown("nvcc runs CC or gcc on Linux only")
    if sys.platform == "linux":
        c_compiler = toolchain.read_compiler(toolchain.ask_variable(children, "CC", "gcc"))

    toolkits = []
    for home in homes:
        nvcc = toolchain.read_nvcc(nvcc_queries[home]) if home in nvcc_queries else default.nvcc
        if nvcc.known:
            toolkits.append(_toolkit(home, nvcc.value.version))
    compilers = [toolchain.read_compiler(query) for query in gxx_queries]
    records = {name: installed.find(name) for name in matrix.load().build_packages}
    build = snapshot.build
    project = build.source.place if build and build.source.is_a_folder else None
    tools = BuildTools(
        toolkits=tuple(_point_to_whole_toolkit(toolkit, toolkits) for toolkit in toolkits),
        c_compiler=c_compiler,
        compilers=tuple(compiler.value for compiler in compilers if compiler.known),
        python_header=toolchain.python_header(installed.interpreter.header),
        packages=tuple(Package(name, record.version) for name, record in records.items() if record),
        git=find_program("git") is not None,
        python_config_folder=_python_config_folder(installed.interpreter.header),
        own_folder=own_folder(),
        conda=_conda(),
        curl=find_program("curl") is not None,
        relative_includes=_relative_includes(project),
        dated_code=tuple(_dated_code(project, snapshot)),
    )
    return known(_with_cuda_headers(tools, project, snapshot), "this machine")


def _relative_includes(project: str | None) -> tuple[str, ...]:
    """Return the folders of a requested project's headers that its build would not find."""
    if project is None:
        return ()
    from envdoctor.probes.machine import compiled_files

    return compiled_files.relative_includes(project)


def _dated_code(project: str | None, snapshot: Snapshot) -> Iterator[DatedCode]:
    """Yield the dated code in a requested project's folder, and in the installed extensions'."""
    sources = (extension.source for extension in snapshot.extensions.get() or ())
    limits = {each.place: _MOST_FILES_IN_A_CHECK for each in sources if each and each.is_a_folder}
    if project:
        limits[project] = _MOST_FILES_FOR_A_BUILD
    for folder, most_files in limits.items():
        from envdoctor.probes.machine import dated_code  # Most environments have no such folder.

        yield from dated_code.find(folder, matrix.load().extensions.source_edits(), most_files)


def _with_cuda_headers(tools: BuildTools, project: str | None, snapshot: Snapshot) -> BuildTools:
    """Add the headers that each toolkit lacks for this build, and those that came with torch."""
    torch, table = snapshot.torch.get(), matrix.load().cuda_headers
    if torch is None or not torch.cuda.known:  # A plan may install one, which may need them all.
        return _with_lacks(tools, [*table.libraries, *table.core])
    added = _added_code(tools, project, torch.version) if project else ""
    needs = cuda_headers.needs(project, torch.location, table, added)
    major = major_number(torch.cuda.value)
    names = {each.name for each in snapshot.distributions.get() or ()}
    return _with_lacks(tools, needs.headers)._replace(
        includes_were_read=needs.from_its_source,
        wheel_includes=cuda_headers.in_wheels(os.path.dirname(torch.location), major, names, table),
        wheel_cuda=str(major),
    )


def _added_code(tools: BuildTools, project: str, torch: str) -> str:
    """Return the lines that the edits for a version of torch put into a project's sources."""
    found = {each.what for each in tools.dated_code if each.folder == project}
    edits = (edit for edit in matrix.load().extensions.source_edits() if edit.name in found)
    needed = (edit for edit in edits if satisfies(numeric_part(torch), edit.torch))
    return "\n".join((edit.replacement or "").replace("\\n", "\n") for edit in needed)


def _with_lacks(tools: BuildTools, headers: Sequence[str]) -> BuildTools:
    """Add to each toolkit whose headers were found which of these it lacks."""
    toolkits = (
        toolkit._replace(lacks=cuda_headers.lacking(headers, toolkit.home))
        if toolkit.headers.known
        else toolkit
        for toolkit in tools.toolkits
    )
    return tools._replace(toolkits=tuple(toolkits))


def _toolkit(home: str, version: str) -> CudaToolkit:
    """Return a toolkit with the folder of its headers, and its runtime if that lacks its link."""
    library = os.path.join(home, "lib", "libcudart.so")
    runtime = f"{library}.{major_number(version)}"
    is_from_wheels = os.path.basename(os.path.dirname(os.path.normpath(home))) == "nvidia"
    is_unlinked = is_from_wheels and os.path.exists(runtime) and not os.path.exists(library)
    unlinked = runtime if is_unlinked else None
    return CudaToolkit(home, version, _header_folder(home), unlinked_runtime=unlinked)


def _conda() -> str | None:
    """Return a program that installs from conda-forge: the user's, or an earlier plan's."""
    paths = [os.environ.get(variable) for variable in ("MAMBA_EXE", "CONDA_EXE")]
    paths.append(os.path.join(own_folder(), "micromamba", "bin", "micromamba"))
    names = ["micromamba", "mamba", "conda", *filter(None, paths)]
    return next(filter(find_program, names), None)


def _python_config_folder(header: str) -> str | None:
    """Return the folder such as /usr/include/x86_64-linux-gnu that has this Python's pyconfig.h."""
    root, python = os.path.split(os.path.dirname(header))
    folders = (os.path.join(root, name) for name in list_folder(root) if "-linux-" in name)
    return next((f for f in folders if os.path.isfile(f"{f}/{python}/pyconfig.h")), None)


def _own_tools(kind: str) -> list[str]:
    """Return the folders such as gcc-10 that earlier plans have installed."""
    names = (name for name in list_folder(own_folder()) if name.startswith(f"{kind}-"))
    return [os.path.join(own_folder(), name) for name in names]


def _toolkit_homes(default: Toolchain, prefix: str) -> list[str]:
    """Return the folders that have a bin/nvcc, each once, and torch's choice first."""
    candidates = [default.cuda_home.get()]
    for parent in SYSTEM_FOLDERS:
        names = filter(_TOOLKIT_FOLDER.match, list_folder(parent))
        candidates += [f"{parent}/{name}" for name in names]
    for folder in os.get_exec_path():
        nvcc = find_program("nvcc", [folder])
        if nvcc:
            for path in (nvcc, os.path.realpath(nvcc)):
                candidates.append(os.path.dirname(os.path.dirname(path)))
    candidates.append(prefix)
    for folder in _own_tools("cuda"):
        wheels = os.path.join(folder, "nvidia")
        candidates += [folder, *(os.path.join(wheels, name) for name in list_folder(wheels))]
    home_by_real_path: dict[str, str] = {}
    for home in candidates:
        if home and find_program("nvcc", [os.path.join(home, "bin")]):
            home_by_real_path.setdefault(os.path.realpath(home), home)
    return list(home_by_real_path.values())[:_MOST_OF_A_KIND]


def _header_folder(home: str) -> Fact[str]:
    """Return the folder in which a build with this toolkit finds CUDA's headers."""
    includes = cuda_headers.folders_of(home)
    for include in includes:
        if os.path.isfile(os.path.join(include, _HEADER)):
            return known(include, _HEADER)
    if read_bytes(os.path.join(home, "bin", "nvcc"), 2) == b"#!":
        return unknown(f"{home}/bin/nvcc is a script, and no {_HEADER} lies beside it")
    return absent(f"no {_HEADER} in {includes[0]}")


def _point_to_whole_toolkit(toolkit: CudaToolkit, toolkits: list[CudaToolkit]) -> CudaToolkit:
    """Return the toolkit, saying where the headers are if only another of its version has them.

    Such a toolkit is usually a script that wraps the other's nvcc.
    """
    if toolkit.headers.known:
        return toolkit
    for other in toolkits:
        if other.version == toolkit.version and other.headers.known:
            return toolkit._replace(headers=absent(f"the whole toolkit is in {other.home}"))
    return toolkit


def _other_gxx(default: Tool | None) -> Iterator[str]:
    """Yield each further g++, such as g++-11, that has the gcc for nvcc beside it."""
    seen = set()
    if default and "CC" not in os.environ:
        seen.add(os.path.realpath(default.path))
    own = [os.path.join(folder, "bin") for folder in _own_tools("gcc")]
    for folder in dict.fromkeys([*map(os.path.realpath, os.get_exec_path()), *own]):
        for name in filter(_GXX.compiled.fullmatch, list_folder(folder)):
            if not os.path.exists(os.path.join(folder, name.replace("g++", "gcc"))):
                continue
            path = os.path.join(folder, name)
            real_path = os.path.realpath(path)
            if real_path not in seen and len(seen) < _MOST_OF_A_KIND:
                seen.add(real_path)
                yield path
