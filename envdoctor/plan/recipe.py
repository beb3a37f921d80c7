"""The toolkit, compilers and variables with which a source build works here."""

from __future__ import annotations

import os

from envdoctor.knowledge.extensions import ExtensionRow
from envdoctor.knowledge.matrix import Matrix
from envdoctor.model import archs
from envdoctor.model.diagnosis import Step
from envdoctor.model.fact import Fact, known
from envdoctor.model.named_tuple import NamedTuple
from envdoctor.model.patterns import Pattern
from envdoctor.model.snapshot import BuildTools, CudaToolkit, Snapshot, Tool
from envdoctor.model.versions import major_number, minor, numbers
from envdoctor.plan.simulate import PREDICTED
from envdoctor.plan.tools import PlannedToolkit, ToolInstalls
from envdoctor.queries import building

_ARCHIVE = "https://developer.nvidia.com/cuda-toolkit-archive"
_OLDEST_GCC_OFFERED = 5
"""From this one on, a major version names a gcc, as in the package g++-5."""
_MODEST_GCC = 10
"""Aimed for where there is no gcc to go by. What it builds runs with any recent libstdc++."""
_IMAGE_WITHOUT_NVCC = Pattern(
    r"(.*(?:cuda:|-cuda)(\d+\.\d+)[\w.-]*?-)(?:runtime|base)\b([\w.-]*)(?:@.*)?",
    matches={"nvidia/cuda:12.1.0-base-ubi8": ("nvidia/cuda:12.1.0-", "12.1", "-ubi8")},
    misses=["nvidia/cuda:12.1.0-devel-ubi8", "python:3.11-slim"],
    tested_with="fullmatch",
)


class NoRecipe(Exception):
    """No build can work. The message says why."""


class Recipe(NamedTuple):
    """What a source build needs beside its source."""

    steps: list[Step]
    """What has to be installed first."""
    variables: dict[str, str]
    notes: list[str]


def recipe_for(
    project: ExtensionRow,
    snapshot: Snapshot,
    matrix: Matrix,
    for_cuda: bool,
    needs_git: bool = False,
) -> Recipe:
    """Return the recipe that builds a project for this torch. Raises NoRecipe if none can."""
    return _RecipeBuilder(project, snapshot, matrix).recipe(for_cuda, needs_git)


class _RecipeBuilder:
    """Chooses the tools of one build, and collects the steps for those that are not installed."""

    def __init__(self, project: ExtensionRow, snapshot: Snapshot, matrix: Matrix) -> None:
        self._project, self._snapshot, self._matrix = project, snapshot, matrix
        self._tools = _build_tools(snapshot)
        self._installs = ToolInstalls(self._tools, snapshot, matrix)
        self._steps_by_hand: list[Step] = []
        self._includes: list[str] = []
        self._notes: list[str] = []

    def recipe(self, for_cuda: bool, needs_git: bool) -> Recipe:
        """Return the recipe, which uses CUDA if that is asked for and torch has it."""
        if for_cuda and self._snapshot.torch.value.backend == "cuda":
            variables = self._cuda_variables()
        else:
            variables = {**self._project.cpu_variables, **self._compiler_variables(None)}
        if self._tools.python_header.absent:
            self._add_python_headers()
        self._includes += self._installs.includes_for_compiler(variables.get("CXX", ""))
        build = self._snapshot.build
        if build and build.name == self._project.name and not self._snapshot.on_windows:
            self._includes += self._tools.relative_includes
        if self._includes:
            own = (self._snapshot.variable("CPATH") or "").split(":")
            variables["CPATH"] = ":".join(dict.fromkeys(filter(None, [*self._includes, *own])))
        if needs_git and not self._tools.git:
            variables.update(self._git_variables())
        jobs = self._most_jobs()
        if jobs:
            variables["MAX_JOBS"] = str(jobs)
        variables.update(self._sdk_variables())
        return Recipe([*self._steps_by_hand, *self._installs.steps], variables, self._notes)

    def _add_python_headers(self) -> None:
        """Add the steps that bring Python.h."""
        python = self._snapshot.python.value
        if self._installs.are_possible and python.abi == "cpython":
            self._includes.append(self._installs.python_headers())
        else:
            version = minor(python.version)
            self._ask(f"Install Python's headers: python{version}-dev, or python{version}-devel.")

    def _git_variables(self) -> dict[str, str]:
        """Add the steps that bring git, and return the variable with which the build finds it."""
        if self._installs.are_possible:
            return {"PATH": self._installs.git()}
        self._ask("Install git.")
        return {}

    def _sdk_variables(self) -> dict[str, str]:
        """Return the variable that torch demands in Visual Studio's developer prompt.

        Anywhere else it would keep setuptools from looking for the compiler.
        """
        snapshot = self._snapshot
        if snapshot.on_windows and snapshot.variable("VSCMD_ARG_TGT_ARCH") is not None:
            return {"DISTUTILS_USE_SDK": "1"}
        if snapshot.on_windows and not snapshot.build_tools.known:
            text = "If you build in Visual Studio's developer prompt, set DISTUTILS_USE_SDK to 1."
            self._steps_by_hand.append(Step(text))
        return {}

    def _ask(self, text: str) -> None:
        """Add a step that the user has to take before the build."""
        self._steps_by_hand.append(Step(text, blocks=True))

    def _cuda_variables(self) -> dict[str, str]:
        """Return the variables that name the toolkit, the archs and the compilers."""
        toolkit = self._installed_toolkit() or self._new_toolkit()
        self._includes += toolkit.includes
        variables = {"CUDA_HOME": toolkit.home, **self._arch_variables(toolkit.version)}
        variables.update(self._project.variables)
        variables.update(self._compiler_variables(toolkit.version))
        return variables

    def _most_jobs(self) -> int | None:
        """Return the least of what the RAM, the CPUs and the user's own MAX_JOBS allow."""
        snapshot = self._snapshot
        limits = [building.fitting_jobs(self._project, snapshot), snapshot.resources.cpus.get()]
        own = snapshot.variable("MAX_JOBS") or ""
        if own.isdecimal():
            limits.append(int(own))
        return min(filter(None, limits), default=None)

    def _installed_toolkit(self) -> PlannedToolkit | None:
        """Return an installed toolkit that fits, if possible one that has its compiler too."""
        usable = [toolkit for toolkit in self._tools.toolkits if self._is_usable(toolkit)]
        if not usable:
            return None
        with_compiler = (t for t in usable if self._installed_compilers(t.version) is not None)
        toolkit = next(with_compiler, usable[0])
        includes = []
        headers = toolkit.headers.get()
        if headers and headers.startswith(os.path.join(toolkit.home, "targets")):
            includes.append(headers)
        if toolkit.lacks:
            includes += self._wheel_includes(toolkit.version)
        if toolkit.unlinked_runtime:
            self._installs.link_runtime(toolkit.unlinked_runtime)
        return PlannedToolkit(toolkit.home, toolkit.version, includes)

    def _is_usable(self, toolkit: CudaToolkit) -> bool:
        """Whether a toolkit fits the build, and has its headers or can take them from wheels."""
        in_wheels = (
            self._matrix.cuda_headers.libraries if self._wheel_includes(toolkit.version) else ()
        )
        if toolkit.headers.absent or set(toolkit.lacks).difference(in_wheels):
            return False
        return building.nvcc_can_build(toolkit.version, self._project, self._snapshot, self._matrix)

    def _wheel_includes(self, nvcc: str) -> tuple[str, ...]:
        """Return the folders with the libraries' headers that came with torch, if they fit nvcc."""
        fits = self._tools.wheel_cuda == str(major_number(nvcc))
        return self._tools.wheel_includes if fits else ()

    def _new_toolkit(self) -> PlannedToolkit:
        """Add the steps that install the fitting toolkit nearest to torch's, and return that."""
        project, snapshot = self._project, self._snapshot
        versions = building.fitting_nvcc_versions(project, snapshot, self._matrix)
        if not versions:
            raise NoRecipe(
                f"No CUDA toolkit can build {project.name} for this torch and these GPUs."
            )
        installable = list(filter(self._installs.has_toolkit, versions))
        choice, own = installable or versions, snapshot.torch.value.cuda_runtime.value
        version = next((v for v in choice if numbers(v) >= numbers(own)), choice[-1])
        image = self._image_with(version)
        if image and self._tools.image:
            text = f"Start the Dockerfile from an image that has nvcc {version}."
            self._steps_by_hand.append(Step(text, snippet=(f"FROM {image}",), blocks=True))
            return PlannedToolkit("/usr/local/cuda", version)
        if not installable:
            return self._ask_for_toolkit(version, versions)
        if image and snapshot.within("container"):
            self._notes.append(f"In a Dockerfile, FROM {image} brings this toolkit.")
        return self._installs.toolkit(version, self._wheel_includes(version))

    def _image_with(self, version: str) -> str | None:
        """Return an image that has a toolkit: the Dockerfile's own as devel, or else NVIDIA's."""
        own = _IMAGE_WITHOUT_NVCC.fullmatch(self._tools.image or "")
        if own and own[2] == version:
            return f"{own[1]}devel{own[3]}"
        route = self._matrix.toolkit_routes.get(version)
        return route.image if route else None

    def _ask_for_toolkit(self, version: str, versions: list[str]) -> PlannedToolkit:
        """Add the step in words for a toolkit that no command can install here."""
        home = f"/usr/local/cuda-{version}"
        if self._snapshot.on_windows:
            home = rf"C:\Program Files\NVIDIA GPU Computing Toolkit\CUDA\v{version}"
        others = f" (nvcc {building.describe_range(versions)} will do)" if len(versions) > 1 else ""
        self._ask(
            f"Install CUDA toolkit {version}{others} without its driver, from {_ARCHIVE}. "
            f"The build expects it in {home}."
        )
        return PlannedToolkit(home, version)

    def _arch_variables(self, nvcc: str) -> dict[str, str]:
        """Return torch's arch list, and the project's own variable for archs if it has one."""
        project = self._project
        targets = building.least_targets(project, self._snapshot, self._matrix)
        entries = self._arch_entries(nvcc, targets)
        variables = {}
        if entries:
            variables[building.ARCH_LIST] = ";".join(dict.fromkeys(entries))
        if project.arch_variable and targets:
            capabilities = sorted(set(targets.values()), key=numbers)
            variables[project.arch_variable["name"]] = ";".join(capabilities).replace(".", "")
        return variables

    def _arch_entries(self, nvcc: str, targets: dict[str, str]) -> list[str]:
        """Return the user's own arch list if it works, else one for the GPUs, else torch's.

        `targets` has, for each GPU's capability, the least arch whose code runs on it.
        """
        project, snapshot, matrix = self._project, self._snapshot, self._matrix
        torch = snapshot.torch.value
        accepted = matrix.arch_tokens(torch.version)

        def works(entry: str) -> bool:
            """Whether nvcc knows an entry, and torch is not known to reject it."""
            is_accepted = not accepted or entry in accepted
            return is_accepted and building.nvcc_knows_arch(nvcc, entry.partition("+")[0], matrix)

        own = building.arch_list_entries(snapshot)
        if (
            own
            and all(map(works, building.arch_list_as_numbers(snapshot, matrix)))
            and not building.rejected_entries(snapshot, matrix)
            and not building.gpus_left_out(project, snapshot, matrix)
        ):
            return own
        if targets:
            return [gpu if works(gpu) else f"{target}+PTX" for gpu, target in targets.items()]
        # No GPU is in sight, as in `docker build`: serve those that torch serves.
        held = map(archs.capability, torch.archs.get() or ())
        return [entry for entry in held if works(entry) and not project.is_too_old(entry)]

    def _are_accepted(self, cxx: Fact[Tool], cc: Fact[Tool], nvcc: str | None) -> bool:
        """Whether torch and nvcc accept a C++ and a C compiler."""
        return building.compiler_objection(cxx, cc, nvcc, self._snapshot, self._matrix) is None

    def _installed_compilers(self, nvcc: str | None) -> dict[str, str] | None:
        """Return CC and CXX for the newest accepted compiler, or None if none is installed.

        If the default compilers are accepted, no variable is needed and the result is empty.
        """
        if self._are_accepted(self._snapshot.toolchain.compiler, self._tools.c_compiler, nvcc):
            return {}
        for tool in sorted(self._tools.compilers, key=lambda t: numbers(t.version), reverse=True):
            if self._are_accepted(known(tool, "PATH"), known(tool, "PATH"), nvcc):
                return _naming_compilers(tool.path)
        return None

    def _compiler_variables(self, nvcc: str | None) -> dict[str, str]:
        """Return the variables that name accepted compilers, which are installed if need be."""
        installed = self._installed_compilers(nvcc)
        if installed is not None:
            return installed
        if self._snapshot.on_windows:
            which = f", with an MSVC toolset that nvcc {nvcc} accepts" if nvcc else ""
            self._ask(f"Install Build Tools for Visual Studio{which}.")
            return {}
        accepted = self._accepted_gccs(nvcc)
        installable = [major for major in accepted if major in self._matrix.conda_forge.gcc]
        if installable and self._installs.are_possible:
            # What a much newer gcc builds would not load with the system's libstdc++.
            own = self._snapshot.toolchain.compiler.get()
            aim = major_number(own.version) if own and own.name == "gcc" else _MODEST_GCC
            nearest = min(installable, key=lambda major: abs(major - aim))
            return _naming_compilers(self._installs.gcc(nearest))
        if not (accepted and self._matrix.toolkit(nvcc or "")):
            self._ask("Install a current g++, and let CC and CXX name it.")
            return {}
        self._ask(f"Install gcc and g++ {accepted[-1]}.")
        return _naming_compilers(f"g++-{accepted[-1]}")

    def _accepted_gccs(self, nvcc: str | None) -> list[int]:
        """Return the majors of gcc that torch and nvcc accept, oldest first."""
        accepted = []
        for major in range(_OLDEST_GCC_OFFERED, max(self._matrix.conda_forge.gcc) + 1):
            # A series ends with its .5 release. That has to pass, as distributions ship it.
            last_release = known(Tool("gcc", f"{major}.5.0", ""), PREDICTED)
            if self._are_accepted(last_release, last_release, nvcc):
                accepted.append(major)
        return accepted


def _naming_compilers(gxx: str) -> dict[str, str]:
    """Return CC and CXX for a g++ and the gcc beside it."""
    folder, slash, name = gxx.rpartition("/")
    return {"CC": folder + slash + name.replace("g++", "gcc"), "CXX": gxx}


def _build_tools(snapshot: Snapshot) -> BuildTools:
    """Return the build tools that were found, or else only the toolkit of the stated nvcc."""
    if snapshot.build_tools.known:
        return snapshot.build_tools.value
    nvcc, home = snapshot.toolchain.nvcc.get(), snapshot.toolchain.cuda_home.get()
    if nvcc is None:
        return BuildTools()
    return BuildTools(toolkits=(CudaToolkit(home or "/usr/local/cuda", nvcc.version),))
