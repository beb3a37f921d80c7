"""Load and query matrix/."""

from __future__ import annotations

import json
import os
import re
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Callable

from envdoctor import resources
from envdoctor.knowledge import gpu_names, rows
from envdoctor.knowledge.platforms import Platforms
from envdoctor.knowledge.rows import row_of
from envdoctor.model.versions import minor, numbers, numeric_part, release_of, satisfies

if TYPE_CHECKING:
    from envdoctor.knowledge.extensions import ExtensionTable
    from envdoctor.knowledge.names import Names
    from envdoctor.knowledge.runtime_builds import RuntimeBuilds
    from envdoctor.knowledge.runtimes import Runtimes
    from envdoctor.knowledge.signatures import Signatures
    from envdoctor.knowledge.stack import Stack

VARIABLE = "ENVDOCTOR_MATRIX"


class Matrix:
    """What is known of torch, CUDA and GPUs. The larger tables are read on first use."""

    def __init__(self, read: Callable[[str], Any], names_folder: str | None = None) -> None:
        """`read` returns the content of a file of the matrix, given its name.

        `names_folder` holds another history of names than the shipped one.
        """
        torch, toolkits, gpus = read("torch.json"), read("toolkits.json"), read("gpus.json")
        self._read = read
        self._names_folder = names_folder
        self._names: Names | None = None
        self._extensions: ExtensionTable | None = None
        self._platforms: Platforms | None = None
        self._runtime_builds: RuntimeBuilds | None = None
        self._runtimes: Runtimes | None = None
        self._signatures: Signatures | None = None
        self._stack: Stack | None = None
        self._compiler_bounds = toolkits["compiler_bounds"]
        self._build_requires = toolkits["build_requires"]
        self.date: str = min(document["as_of"] for document in (torch, toolkits, gpus))
        self.indexes = row_of(rows.Indexes, torch["indexes"])
        self.conda = row_of(rows.Conda, torch["conda"])
        self.releases = {r["torch"]: row_of(rows.Release, r) for r in torch["releases"]}
        self.companions = {r["name"]: row_of(rows.Companion, r) for r in torch["companions"]}
        self.nvrtc_fallbacks = [row_of(rows.NvrtcFallback, r) for r in torch["nvrtc_fallbacks"]]
        self.library_faults = [row_of(rows.LibraryFault, r) for r in torch["library_faults"]]
        self.toolkits = {r["cuda"]: row_of(rows.Toolkit, r) for r in toolkits["toolkits"]}
        self.families = {r["cc"]: row_of(rows.Family, r) for r in gpus["families"]}
        self.unrelated_packages = [n for r in torch["unrelated_packages"] for n in r["names"]]
        self.build_packages = [n for r in toolkits["build_packages"] for n in r["names"]]
        self._builds = torch["builds"]
        self._complete = torch.get("complete", ())
        self._cudnn_floors = toolkits.get("cudnn_floors", ())
        self._arch_tokens = toolkits["arch_tokens"]
        self._arch_tokens_by_torch: dict[str, set[str]] = {}
        self._bdist_wheel_since = toolkits["bdist_wheel"][0]["since_setuptools"]
        self.setuptools_for_editables: str = toolkits["build_editable"][0]["since_setuptools"]
        """The first setuptools that makes an editable install for any installer (PEP 660)."""
        self.minor_compatibility_since: str = toolkits["minor_compatibility"][0]["since_cuda"]
        self._arch_names = toolkits["arch_names"]
        self._gpus = gpus
        self._toolkits = toolkits

    @property
    def toolkit_routes(self) -> dict[str, rows.ToolkitRoute]:
        """How each version of the toolkit is installed without root."""
        return {r["cuda"]: row_of(rows.ToolkitRoute, r) for r in self._toolkits["toolkit_routes"]}

    @property
    def toolkit_wheels(self) -> rows.ToolkitWheels:
        """NVIDIA's package of the toolkit on PyPI."""
        return row_of(rows.ToolkitWheels, self._toolkits["toolkit_wheels"][0])

    @property
    def conda_forge(self) -> rows.CondaForge:
        """The build tools on conda-forge."""
        return row_of(rows.CondaForge, self._toolkits["conda_forge"][0])

    @property
    def cuda_headers(self) -> rows.CudaHeaders:
        """The headers of CUDA that a build may lack."""
        return row_of(rows.CudaHeaders, self._toolkits["cuda_headers"][0])

    @property
    def extensions(self) -> ExtensionTable:
        """The table of compiled extensions and of NumPy."""
        if self._extensions is None:
            from envdoctor.knowledge.extensions import ExtensionTable

            self._extensions = ExtensionTable(self._read("extensions.json"))
        return self._extensions

    @property
    def runtimes(self) -> Runtimes:
        """The table of the packages that compute on GPUs without torch."""
        if self._runtimes is None:
            from envdoctor.knowledge.runtimes import Runtimes

            self._runtimes = Runtimes(self._read("runtimes.json"))
        return self._runtimes

    @property
    def runtime_builds(self) -> RuntimeBuilds:
        """The table of the builds of those packages that a plan can install."""
        if self._runtime_builds is None:
            from envdoctor.knowledge.runtime_builds import RuntimeBuilds

            self._runtime_builds = RuntimeBuilds(self._read("runtime_builds.json"))
        return self._runtime_builds

    @property
    def signatures(self) -> Signatures:
        """The table of texts that failing programs print."""
        if self._signatures is None:
            from envdoctor.knowledge.signatures import Signatures

            self._signatures = Signatures(self._read("symptoms.json"))
        return self._signatures

    @property
    def stack(self) -> Stack:
        """The table of the packages that are used around torch."""
        if self._stack is None:
            from envdoctor.knowledge.stack import Stack

            self._stack = Stack(self._read("stack.json"))
        return self._stack

    @property
    def platforms(self) -> Platforms:
        """The table of other makers' GPUs, Jetsons, Macs and system libraries."""
        if self._platforms is None:
            self._platforms = Platforms(self._read("platforms.json"))
        return self._platforms

    @property
    def names(self) -> Names:
        """The history of the modules and names of the main packages, and their releases."""
        if self._names is None:
            from envdoctor.knowledge.names import Names, from_folder

            if self._names_folder:
                self._names = from_folder(self._names_folder)
            else:
                self._names = Names(lambda name: resources.read(f"matrix/names/{name}"))
        return self._names

    def compiler_bounds(self, torch: str, nvcc: str | None, compiler: str) -> list[str]:
        """Return the specifiers that this torch holds gcc or clang to, beside this nvcc."""
        return [
            row[compiler]
            for row in _rows_for_torch(self._compiler_bounds, torch)
            if compiler in row and ("cuda" not in row or nvcc in row["cuda"])
        ]

    def build_requires(self, torch: str) -> dict[str, str]:
        """Map each requirement of a build against this torch to what to install if it is unmet."""
        return {
            row["requirement"]: row.get("install", row["requirement"])
            for row in _rows_for_torch(self._build_requires, torch)
        }

    def release(self, version: str) -> rows.Release | None:
        """Return the release that a version of torch is a build of, if it is listed."""
        return self.releases.get(release_of(version) or "")

    def builds(self, platform: str, torch: str | None = None) -> list[rows.Build]:
        """Return a platform's CUDA, CPU and macOS builds: all, or those of one release."""
        return [
            row_of(rows.Build, row)
            for row in self._builds
            if row["platform"] == platform and torch in (None, row["torch"])
        ]

    def tag_on_index(self, build: rows.Build, name: str, version: str) -> str:
        """Return what follows the version of torch or a companion on a build's index, as +cu118."""
        companion = self.companions.get(name)
        is_tagged = companion is None or (
            build.companions_tagged and numbers(version) >= numbers(companion.tagged_since)
        )
        return f"+{build.variant}" if is_tagged else ""

    def is_complete_for(self, torch: str, variant: str, platform: str) -> bool:
        """Whether this build, if PyTorch's indexes had it, would be sure to have a row."""
        return any(
            platform in row["platforms"]
            and satisfies(torch, row["torch"])
            and any(fnmatchcase(variant, pattern) for pattern in row["variants"])
            and variant not in row.get("except", ())
            for row in self._complete
        )

    def cudnn_floor(self, cudnn: str) -> str | None:
        """Return the least compute capability that a cuDNN runs on, if that is listed."""
        earlier = [r for r in self._cudnn_floors if numbers(r["since_cudnn"]) <= numbers(cudnn)]
        return str(earlier[-1]["cc"]) if earlier else None

    def first_cudnn_without(self, capability: str) -> str | None:
        """Return the first cuDNN that does not run on a GPU, or None if the newest still does."""
        dropping = (row for row in self._cudnn_floors if numbers(capability) < numbers(row["cc"]))
        return next((str(row["since_cudnn"]) for row in dropping), None)

    def is_dropped_by_cudnn(self, capability: str, cudnn: str | None = None) -> bool:
        """Whether a GPU is too old for this cuDNN, or, if none is given, for the newest."""
        if cudnn is None:
            return any(numbers(capability) < numbers(row["cc"]) for row in self._cudnn_floors)
        return numbers(capability) < numbers(self.cudnn_floor(cudnn) or "")

    def toolkit(self, cuda: str) -> rows.Toolkit | None:
        """Return the toolkit with the same minor version as this CUDA, if it is listed."""
        return self.toolkits.get(minor(cuda))

    def driver_floor(self, cuda: str, system: str) -> str | None:
        """Return the least driver for a CUDA. A minor newer than the matrix has its major's.

        A major alone stands for its first release.
        """
        major, major_and_minor = numbers(cuda)[:1], (*numbers(cuda), 0)[:2]
        earlier = [
            toolkit
            for toolkit in self.toolkits.values()
            if major <= numbers(toolkit.cuda) <= major_and_minor
        ]
        return earlier[-1].floor[system] if earlier else None

    def has_minor_compatibility(self, cuda: str) -> bool:
        """Whether all minors of this CUDA's major share one runtime."""
        return numbers(cuda) >= numbers(self.minor_compatibility_since)

    def setuptools_builds_wheels(self, version: str) -> bool:
        """Whether this version of setuptools builds wheels without the wheel package."""
        return numbers(version) >= numbers(self._bdist_wheel_since)

    def arch_tokens(self, torch: str) -> set[str]:
        """Return what this torch accepts in TORCH_CUDA_ARCH_LIST; nothing if it is not listed."""
        if torch not in self._arch_tokens_by_torch:  # Each build of a plan asks several times.
            is_listed = self.release(torch) is not None
            self._arch_tokens_by_torch[torch] = self._arch_tokens_of(torch) if is_listed else set()
        return self._arch_tokens_by_torch[torch]

    def _arch_tokens_of(self, torch: str) -> set[str]:
        """Return the entries that the releases up to this one have added and not dropped."""
        tokens: set[str] = set()
        for row in self._arch_tokens:
            if numbers(row["torch"]) <= numbers(torch):
                tokens.update(row["adds"].split())
                tokens.difference_update(row.get("drops", "").split())
        names = {row["name"] for row in self._arch_names if tokens.intersection(row["cc"])}
        return tokens | {f"{token}+PTX" for token in tokens} | names

    def arch_family(self, name: str) -> str | None:
        """Return the oldest compute capability that a name such as Ampere stands for."""
        return next((row["cc"][0] for row in self._arch_names if row["name"] == name), None)

    def capability_by_name(self, name: str) -> str | None:
        """Return the compute capability of a GPU, given its name as the driver has it.

        It is None for a name that is unknown, or that was sold with several chips.
        """
        words = gpu_names.as_words(name)
        for row in self._gpus["names"]:
            if re.search(row["pattern"], words):
                return str(row["cc"][0]) if len(row["cc"]) == 1 else None
        return None

    def capability_by_typed_name(self, name: str) -> str | None:
        """Return the compute capability of a GPU, given a loose name such as 3060ti or P4."""
        model = gpu_names.from_typed(name)
        capability = self.capability_by_name(model)
        if capability:
            return capability
        found = set(filter(None, map(self.capability_by_name, self.full_gpu_names(model))))
        return found.pop() if len(found) == 1 else None

    def full_gpu_names(self, model: str) -> list[str]:
        """Return the names of the known GPUs that a model without its series may stand for."""
        series = (name for row in self._gpus.get("series", ()) for name in row["names"])
        names = [f"{name} {model}" for name in series]
        if gpu_names.may_be_ada(model):
            names.append(f"{model} Ada")
        return [name for name in names if self.capability_by_name(name)]

    def gpu_names_like(self, typed: str) -> list[str]:
        """Return the common GPUs whose names are nearest to a mistyped one."""
        common = [name for row in self._gpus.get("common", ()) for name in row["names"]]
        return gpu_names.nearest(typed, common)

    def package_like(self, name: str) -> str | None:
        """Return the known package that a name may be a slip for; None if it is known itself."""
        from difflib import get_close_matches

        known = {"torch", "numpy", *self.companions, *self.stack.names, *self.extensions.names}
        if name in known or name in self.unrelated_packages or self.names.is_distribution(name):
            return None
        return next(iter(get_close_matches(name, known, n=1, cutoff=0.8)), None)

    def on_conda(self, build: rows.Build, python: str) -> bool:
        """Whether PyTorch's conda channel has this build for this Python."""
        conda = self.conda
        has_cuda = build.cuda in conda.cuda.get(minor(build.torch), ())
        has_variant = has_cuda or build.variant in ("cpu", "macos")
        has_python = numbers(python)[:2] <= numbers(conda.last_python)
        has_platform = build.platform.endswith("x86_64") or build.variant == "macos"
        return conda.has_release(build.torch) and has_variant and has_python and has_platform

    def capability_by_pci(self, device: str) -> str | None:
        """Return the compute capability of the NVIDIA GPU with this PCI device id."""
        return next((r["cc"] for r in self._gpus["pci"] if r["first"] <= device <= r["last"]), None)


def _rows_for_torch(table: list[Any], torch: str) -> list[Any]:
    """Return the rows whose `torch` specifier this version meets, whatever its suffix."""
    return [row for row in table if satisfies(numeric_part(torch), row["torch"])]


def load() -> Matrix:
    """Return the matrix in the folder that ENVDOCTOR_MATRIX names, or else the shipped one.

    Raises ValueError for a faulty folder.
    """
    return _load(os.environ.get(VARIABLE) or None)


@lru_cache(maxsize=None)
def _load(folder: str | None) -> Matrix:
    """Return the matrix in a user's folder, or the shipped one for None. Each is read once."""
    if folder is None:
        return Matrix(_read_shipped)

    from envdoctor.knowledge.validation import read_folder

    folder = os.path.expanduser(folder)
    documents, names = read_folder(folder), os.path.join(folder, "names")
    # A folder that was made for an earlier release lacks the tables that were added since.
    return Matrix(
        lambda name: {**_read_shipped(name), **documents[name]},
        names if os.path.isdir(names) else None,
    )


def _read_shipped(name: str) -> Any:
    """Return the content of a file of the shipped matrix, such as torch.json."""
    return json.loads(resources.read(f"matrix/{name}"))
