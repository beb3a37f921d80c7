"""Questions about a source build that its findings and the planner both ask."""

from __future__ import annotations

from envdoctor.knowledge.extensions import ExtensionRow
from envdoctor.knowledge.matrix import Matrix
from envdoctor.knowledge.stack import UnstatedBound
from envdoctor.model import archs
from envdoctor.model.fact import Fact
from envdoctor.model.patterns import Pattern
from envdoctor.model.snapshot import Gpu, Snapshot, Tool
from envdoctor.model.versions import (
    is_satisfiable,
    joined,
    major_number,
    numbers,
    public,
    satisfies,
)
from envdoctor.queries import hardware, kernels

ARCH_LIST = "TORCH_CUDA_ARCH_LIST"

_NUMERIC_ENTRY = Pattern(
    r"\d+\.\d[af]?(\+PTX)?",
    matches=["8.6", "9.0a", "12.0+PTX"],
    misses=["86", "sm_86", "8.6+ptx"],
    tested_with="fullmatch",
)
_BEFORE_THE_SPECIFIER = Pattern(
    r"[^<>=!]*",
    matches={"setuptools!=70.*,<82": "setuptools", "ninja": "ninja"},
    tested_with="match",
)


def requested(snapshot: Snapshot, matrix: Matrix) -> ExtensionRow | None:
    """Return the package of --build, unless its users never compile it."""
    if snapshot.build is None:
        return None
    project = matrix.extensions[snapshot.build.name]
    return None if project.only_wheels else project


def requested_for_cuda(snapshot: Snapshot, matrix: Matrix) -> ExtensionRow | None:
    """Return the package to be compiled, if torch is a CUDA build."""
    project = requested(snapshot, matrix)
    return project if project and snapshot.torch.value.backend == "cuda" else None


def usable_gpus(snapshot: Snapshot, matrix: Matrix) -> list[Gpu]:
    """Return one GPU of each capability that torch itself may have code for, cuda:0 first."""
    if not hardware.has_nvidia_gpu(snapshot):
        return []
    gpus = [gpu for gpu in kernels.kinds_of_gpu(snapshot) if gpu.capability.known]
    if not snapshot.torch.value.archs.known:
        return gpus
    return [gpu for gpu in gpus if kernels.code_for(gpu, snapshot, matrix)]


def least_targets(project: ExtensionRow, snapshot: Snapshot, matrix: Matrix) -> dict[str, str]:
    """Map the capability of each GPU that the package supports to the arch that nvcc must know."""
    accepted = matrix.arch_tokens(snapshot.torch.value.version)
    targets = {}
    for gpu in usable_gpus(snapshot, matrix):
        capability = gpu.capability.value
        if project.is_too_old(capability):
            continue
        if project.arch_variable:
            offered = archs.from_arch_list(";".join(project.arch_variable["targets"]))
            code = archs.serving(offered, capability)
        else:
            code = _torchs_own_code(gpu, accepted, snapshot, matrix)
        targets[capability] = archs.capability(code) if code else capability
    return targets


def _torchs_own_code(
    gpu: Gpu, accepted: set[str], snapshot: Snapshot, matrix: Matrix
) -> str | None:
    """Return the arch that torch runs on a GPU, unless the `accepted` entries rule it out."""
    if not snapshot.torch.value.archs.known:
        return None
    code = kernels.code_for(gpu, snapshot, matrix)
    if code and accepted and archs.capability(code) not in accepted:
        return None
    return code


def arch_list_entries(snapshot: Snapshot) -> list[str]:
    """Return the entries of TORCH_CUDA_ARCH_LIST, split as torch splits them."""
    value = snapshot.variable(ARCH_LIST)
    return value.replace(" ", ";").split(";") if value else []


def rejected_entries(snapshot: Snapshot, matrix: Matrix) -> list[str]:
    """Return the entries of the arch list that this torch is known not to accept."""
    accepted = matrix.arch_tokens(snapshot.torch.value.version)
    return [entry for entry in arch_list_entries(snapshot) if accepted and entry not in accepted]


def arch_list_as_numbers(snapshot: Snapshot, matrix: Matrix) -> list[str]:
    """Return the well-formed entries of the arch list, with names such as Ampere as numbers."""
    entries = []
    for entry in arch_list_entries(snapshot):
        oldest_of_family = matrix.arch_family(entry)
        if oldest_of_family:
            entries.append(f"{oldest_of_family}+PTX")
        elif _NUMERIC_ENTRY.fullmatch(entry):
            entries.append(entry)
    return entries


def gpus_left_out(project: ExtensionRow, snapshot: Snapshot, matrix: Matrix) -> list[Gpu]:
    """Return the GPUs that a build with the arch list would not run on.

    There are none if the list is unset or malformed, or if the package does not read it.
    """
    entries = arch_list_as_numbers(snapshot, matrix)
    if not entries or len(entries) < len(arch_list_entries(snapshot)) or project.arch_variable:
        return []
    code = archs.from_arch_list(";".join(entries))
    gpus = usable_gpus(snapshot, matrix)
    return [gpu for gpu in gpus if not archs.serving(code, gpu.capability.value)]


def asked_targets(project: ExtensionRow, snapshot: Snapshot, matrix: Matrix) -> list[str]:
    """Return the archs that a build would ask of nvcc as things stand."""
    least = least_targets(project, snapshot, matrix)
    if project.arch_variable:
        return list(least.values())
    if arch_list_entries(snapshot):
        return [entry.replace("+PTX", "") for entry in arch_list_as_numbers(snapshot, matrix)]
    # Unset, torch takes the GPUs' own capabilities, capped at the highest that it was built for.
    built = snapshot.torch.value.archs.get()
    if not built:
        return list(least)
    highest = archs.capability(max(built, key=archs.target))
    return [min(capability, highest, key=numbers) for capability in least]


def version_objection(
    nvcc: str, project: ExtensionRow, snapshot: Snapshot, matrix: Matrix
) -> str | None:
    """Return why this version of nvcc cannot build the package for this torch; None if it can."""
    cuda = snapshot.torch.value.cuda.value
    if major_number(nvcc) != major_number(cuda):
        return "torch refuses an nvcc of another major"
    if numbers(nvcc) != numbers(cuda):
        if not matrix.has_minor_compatibility(cuda):
            since = matrix.minor_compatibility_since
            return f"before CUDA {since} each minor has a runtime of its own"
        if project.same_nvcc_minor:
            return f"{project.name} demands the same minor"
    source = project.source_for(snapshot)
    if source and source.nvcc_min and numbers(nvcc) < numbers(source.nvcc_min):
        return f"{project.name} needs nvcc {source.nvcc_min} or newer"
    return None


def nvcc_knows_arch(nvcc: str, target: str, matrix: Matrix) -> bool:
    """Whether this version of nvcc knows an arch. One that the matrix lacks is taken to."""
    toolkit = matrix.toolkit(nvcc)
    return toolkit is None or toolkit.knows(target)


def nvcc_can_build(nvcc: str, project: ExtensionRow, snapshot: Snapshot, matrix: Matrix) -> bool:
    """Whether this version of nvcc can build the package for this torch and these GPUs."""
    targets = least_targets(project, snapshot, matrix).values()
    if version_objection(nvcc, project, snapshot, matrix):
        return False
    return all(nvcc_knows_arch(nvcc, target, matrix) for target in targets)


def fitting_nvcc_versions(project: ExtensionRow, snapshot: Snapshot, matrix: Matrix) -> list[str]:
    """Return the versions of nvcc that can build the package here, oldest first."""
    versions = sorted({*matrix.toolkits, snapshot.torch.value.cuda.value}, key=numbers)
    return [nvcc for nvcc in versions if nvcc_can_build(nvcc, project, snapshot, matrix)]


def describe_range(versions: list[str]) -> str:
    """Return a sorted list of versions as `12.1` or as `12.0 to 12.9`."""
    return versions[0] if len(versions) == 1 else f"{versions[0]} to {versions[-1]}"


def host_compiler_objection(compiler: Tool, nvcc: str, matrix: Matrix) -> str | None:
    """Return why nvcc refuses this host compiler, which for MSVC can also be too old; or None."""
    toolkit = matrix.toolkit(nvcc)
    if toolkit is None:
        return None
    if compiler.name == "msvc" and toolkit.msc_ver:
        first, last = (f"{number // 100}.{number % 100}" for number in toolkit.msc_ver)
        if not numbers(first) <= numbers(compiler.version) <= numbers(last):
            return f"nvcc {nvcc} accepts MSVC {first} to {last}, not {compiler.version}"
    limit = {"gcc": toolkit.gcc_max, "clang": toolkit.clang_max}.get(compiler.name)
    if limit and major_number(compiler.version) > limit:
        return f"nvcc {nvcc} accepts {compiler.name} up to {limit}, not {compiler.version}"
    return None


def compiler_objection(
    cxx: Fact[Tool], cc: Fact[Tool], nvcc: str | None, snapshot: Snapshot, matrix: Matrix
) -> str | None:
    """Return why these compilers cannot build with this torch and nvcc; None if they can.

    nvcc runs `cc`, and torch runs `cxx`.
    """
    if cxx.absent:
        return f"No C++ compiler was found ({cxx.source})"
    if nvcc and cc.absent:
        return f"nvcc finds no host compiler ({cc.source})"
    compiler, host = cxx.get(), cc.get() or cxx.get()
    objection = host_compiler_objection(host, nvcc, matrix) if host and nvcc else None
    if objection or compiler is None:
        return objection
    torch = snapshot.torch.value.version
    for bound in matrix.compiler_bounds(torch, nvcc, compiler.name):
        if satisfies(compiler.version, bound) is False:
            return f"torch {torch} demands {compiler.name} {bound} here, not {compiler.version}"
    return None


def unmet_requirements(project: ExtensionRow, snapshot: Snapshot, matrix: Matrix) -> list[str]:
    """Return the requirements to install first, as a build without isolation fetches none."""
    tools = snapshot.build_tools.get()
    installed = {package.name: package.version for package in tools.packages} if tools else {}
    unmet = {}
    for name, specifiers in _build_specifiers(project, snapshot, matrix).items():
        version = installed.get(name)
        if version is None or any(satisfies(version, each) is False for each in specifiers):
            unmet[name] = _joined(list(specifiers.values()))
    has_bdist_wheel = matrix.setuptools_builds_wheels(installed.get("setuptools", ""))
    if "wheel" not in installed and ("setuptools" in unmet or not has_bdist_wheel):
        unmet["wheel"] = ""
    return [name + specifier for name, specifier in unmet.items()]


def can_install_editable(project: ExtensionRow, snapshot: Snapshot, matrix: Matrix) -> bool:
    """Whether the setuptools that a build will have makes editable installs for any installer."""
    tools, least = snapshot.build_tools.get(), f">={matrix.setuptools_for_editables}"
    installed = {package.name: package.version for package in tools.packages} if tools else {}
    needed = joined(*_build_specifiers(project, snapshot, matrix).get("setuptools", ()))
    version = installed.get("setuptools")
    if version and satisfies(version, needed):
        return bool(satisfies(version, least))
    return is_satisfiable(joined(needed, least))


def unmet_for_tensorboard(
    project: ExtensionRow, snapshot: Snapshot, matrix: Matrix
) -> list[UnstatedBound]:
    """Return the bounds of torch's TensorBoard writer that a build's tools may not meet."""
    tools = snapshot.build_tools.get()
    installed = {package.name: package.version for package in tools.packages} if tools else {}
    bounds = matrix.stack.bounds_beside(public(snapshot.torch.value.version))
    return [
        bound
        for bound in (bounds if project.uses_tensorboard else ())
        if bound.name in _build_specifiers(project, snapshot, matrix)
        and not satisfies(installed.get(bound.name, ""), bound.versions)
    ]


def _build_specifiers(
    project: ExtensionRow, snapshot: Snapshot, matrix: Matrix
) -> dict[str, dict[str, str]]:
    """Return the packages that the build needs, by name.

    Each maps the specifiers that it has to meet to those that an install should ask for.
    """
    wanted = {each: each for each in (*project.build_requires, *project.run_requires)}
    wanted.update(matrix.build_requires(snapshot.torch.value.version))
    by_name: dict[str, dict[str, str]] = {"setuptools": {}}
    for requirement, to_install in wanted.items():
        name = _BEFORE_THE_SPECIFIER.findall(requirement)[0]
        by_name.setdefault(name, {})[requirement[len(name) :]] = to_install[len(name) :]
    return by_name


def _joined(specifiers: list[str]) -> str:
    """Join specifiers in sorted order, and keep only the first of the upper bounds."""
    ordered = sorted(specifiers)
    later_upper_bounds = [each for each in ordered if each.startswith("<")][1:]
    return ",".join(each for each in ordered if each not in later_upper_bounds)


def fitting_jobs(project: ExtensionRow, snapshot: Snapshot) -> int | None:
    """Return how many compilers the RAM holds, at least one; None if its size is unknown."""
    ram = snapshot.resources.ram.get()
    if not ram:
        return None
    return max(int(ram / 2**30 / project.gib_per_job), 1)
