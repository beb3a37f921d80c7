"""Everything that is known about one environment. docs/report.md describes the fields.

A field added after a release needs a default, so that earlier reports still open.
"""

from __future__ import annotations

from typing import Optional, Tuple

from envdoctor.model import sources
from envdoctor.model.binaries import Extension, Fault, Linkage, Runtime, Source
from envdoctor.model.distributions import Installed
from envdoctor.model.fact import UNSEEN, Fact
from envdoctor.model.file_faults import FileFault
from envdoctor.model.gpu_state import GpuState
from envdoctor.model.imports import Imports
from envdoctor.model.named_tuple import NamedTuple
from envdoctor.model.symptom import TextFacts
from envdoctor.model.text_enum import TextEnum
from envdoctor.model.versions import backend


class Python(NamedTuple):
    """The examined interpreter, and the tool that installs into it."""

    executable: str
    version: str
    prefix: str = ""
    abi: str = "cpython"
    environment: str = "system"
    installer: str = "pip"
    pip: Optional[str] = None
    externally_managed: bool = False
    uv_project: Optional[str] = None
    """The folder of the project whose lock file governs this environment."""
    uv_off_the_path: Optional[str] = None
    """Where uv made this environment and PATH has none: the uv that `setup` uses."""

    @property
    def uv(self) -> str:
        """The word that starts uv in a command."""
        return self.uv_off_the_path or "uv"


class Shell(TextEnum):
    """The shells that commands are written for."""

    POSIX = "posix"
    POWERSHELL = "powershell"
    CMD = "cmd"


class Platform(NamedTuple):
    """The operating system, the processor, and the kinds of place that this runs in."""

    system: str
    machine: str
    glibc: Fact[str] = UNSEEN
    macos: Fact[str] = UNSEEN
    contexts: Tuple[str, ...] = ()
    shell: Optional[Shell] = None
    """On Windows, the shell that envdoctor was started from, if that can be told."""


class Package(NamedTuple):
    """An installed distribution."""

    name: str
    version: str
    """As the installer recorded it: PyPI's wheels have no +variant tag here."""
    variant: Optional[str] = None
    installer: Optional[str] = None
    requires_torch: Fact[str] = UNSEEN
    importable: bool = True
    """False where the installer's record is there and the package is not."""
    removable: bool = True
    """False where the list of its files is gone, without which pip will not replace it."""

    @property
    def label(self) -> str:
        """Its name and version, with the +variant tag even where the installer left that out."""
        has_tag = self.variant not in (None, "", "macos") and "+" not in self.version
        tag = f"+{self.variant}" if has_tag else ""
        return f"{self.name} {self.version}{tag}"


class Copy(NamedTuple):
    """An install of torch that another one hides."""

    version: str
    location: str
    behind: str = ""
    """What puts the other copy before it: an entry of PYTHONPATH, or `user site`."""


class Torch(NamedTuple):
    """The torch that the examined Python would import."""

    version: str
    location: str = ""
    variant: Fact[str] = UNSEEN
    cuda: Fact[str] = UNSEEN
    """The CUDA that built it."""
    cuda_runtime: Fact[str] = UNSEEN
    """The CUDA that it loads, which under conda can be a later minor."""
    cudnn: Fact[str] = UNSEEN
    archs: Fact[Tuple[str, ...]] = UNSEEN
    numpy2: Fact[bool] = UNSEEN
    missing_files: Fact[Tuple[str, ...]] = UNSEEN
    python: Fact[str] = UNSEEN
    """The Python that it was compiled for."""
    shadowed_by: Optional[str] = None
    cxx11_abi: Fact[bool] = UNSEEN
    gfx: Fact[Tuple[str, ...]] = UNSEEN
    """The AMD targets of a ROCm build."""
    hides: Optional[Copy] = None
    """The environment's own torch, where this one comes from outside it."""

    @property
    def backend(self) -> str:
        """cuda, rocm, xpu, macos or cpu. Raises Unavailable if the variant is not known."""
        return backend(self.variant.value)

    @property
    def is_assumed(self) -> bool:
        """Whether its build was assumed, as a text did not say which it is."""
        return sources.is_assumed(self.variant)


class DriverStatus(TextEnum):
    """The state of an installed NVIDIA driver."""

    OK = "ok"
    NOT_LOADED = "not-loaded"
    MISMATCH = "mismatch"
    """Its libraries and its kernel module are of different versions."""
    DENIED = "denied"
    UNRESPONSIVE = "unresponsive"


class Driver(NamedTuple):
    """NVIDIA's driver: its state, its versions, and whether CUDA starts."""

    status: Fact[DriverStatus] = UNSEEN
    """Absent where no driver is installed."""
    version: Fact[str] = UNSEEN
    cuda: Fact[str] = UNSEEN
    kernel_module: Fact[str] = UNSEEN
    libcuda: Fact[str] = UNSEEN
    cuinit: Fact[int] = UNSEEN
    libcuda_entry: Optional[str] = None
    """The entry of LD_LIBRARY_PATH that led to libcuda."""
    nvml_fault: Optional[str] = None
    """How NVML failed, where CUDA works all the same."""
    hidden_fault: Optional[str] = None
    """How a GPU failed that CUDA_VISIBLE_DEVICES hides."""


class Gpu(NamedTuple):
    """An NVIDIA GPU, as the driver or a text lists it."""

    index: int  # type: ignore[assignment]
    name: Fact[str] = UNSEEN
    capability: Fact[str] = UNSEEN
    memory: Fact[int] = UNSEEN
    uuid: Fact[str] = UNSEEN
    mig_instances: Fact[Tuple[str, ...]] = UNSEEN
    """Their UUIDs; absent where MIG is off."""
    slice_memory: Fact[int] = UNSEEN
    """Under MIG, the memory of the instance that CUDA shows."""
    state: Optional[GpuState] = None
    """Only for a GPU that NVML was asked about."""

    @property
    def label(self) -> str:
        """Its name, or its number where the name is not known."""
        return self.name.get() or f"GPU {self.index}"

    @property
    def uuids(self) -> tuple[str, ...]:
        """Its own UUID, empty if unknown, and then those of its MIG instances."""
        return (self.uuid.get() or "", *(self.mig_instances.get() or ()))


class Card(NamedTuple):
    """A display or compute device on the PCI bus, or a Jetson's chip."""

    vendor: str
    device: str
    module: Optional[str] = None
    capability: Fact[str] = UNSEEN
    target: Optional[str] = None
    """AMD's gfx name, or the family of an Intel GPU or a Jetson."""
    integrated: Optional[bool] = None


class Tool(NamedTuple):
    """A compiler."""

    name: str
    version: str
    path: str


class Toolchain(NamedTuple):
    """The CUDA toolkit and the C++ compiler that torch's extension builder would take."""

    cuda_home: Fact[str] = UNSEEN
    nvcc: Fact[Tool] = UNSEEN
    compiler: Fact[Tool] = UNSEEN


class CudaToolkit(NamedTuple):
    """An installed CUDA toolkit, with the folder of its headers."""

    home: str
    version: str
    headers: Fact[str] = UNSEEN
    lacks: Tuple[str, ...] = ()
    """The other headers of CUDA that the build includes, and would not find."""
    unlinked_runtime: Optional[str] = None
    """Its libcudart.so.N, if it came from a wheel and has no libcudart.so for the linker."""


class DatedCode(NamedTuple):
    """A place in an extension's sources that works only with some torch releases or some GPUs."""

    what: str
    """The name of its row in the matrix's `source_edits`."""
    folder: str
    file: str
    """Relative to the folder."""
    line: int
    text: str


class BuildTools(NamedTuple):
    """What else a source build needs, and could choose from."""

    toolkits: Tuple[CudaToolkit, ...] = ()
    c_compiler: Fact[Tool] = UNSEEN
    """The one that nvcc runs: CC, else gcc."""
    compilers: Tuple[Tool, ...] = ()
    python_header: Fact[str] = UNSEEN
    packages: Tuple[Package, ...] = ()
    git: bool = True
    includes_were_read: bool = False
    """Whether the project's own files, and not the usual case, gave what the toolkits lack."""
    wheel_includes: Tuple[str, ...] = ()
    """The folders of NVIDIA's wheels beside torch that hold the headers of CUDA's libraries."""
    wheel_cuda: Optional[str] = None
    """The major of CUDA that those wheels are of."""
    python_config_folder: Optional[str] = None
    """Where a system keeps the part of Python's headers that depends on the processor."""
    own_folder: Optional[str] = None
    """Where plans install tools."""
    conda: Optional[str] = None
    """A conda, mamba or micromamba."""
    curl: bool = True
    image: Optional[str] = None
    """The base image of the Dockerfile in which the build runs."""
    relative_includes: Tuple[str, ...] = ()
    """The header folders of the project to be built, which its setup.py names by relative paths."""
    dated_code: Tuple[DatedCode, ...] = ()
    """Those in the folder to be built, and in the folders of the installed extensions."""


class Request(NamedTuple):
    """A source build to be judged."""

    name: str
    source: Source


class TrialStep(TextEnum):
    """What --deep tries."""

    IMPORT = "import"
    START = "start"
    """Starting CUDA."""
    MATMUL = "matmul"
    CONVOLUTION = "convolution"
    FFT = "fft"
    NVRTC = "nvrtc"
    COPY = "copy"
    """From one GPU to another."""
    ALL_REDUCE = "all-reduce"
    DEVICES = "devices"
    """Asking a runtime other than torch for its GPUs."""


class TrialOutcome(TextEnum):
    """How a step of --deep ended."""

    PASSED = "passed"
    FAILED = "failed"
    CRASHED = "crashed"
    HUNG = "hung"
    SKIPPED = "skipped"


class Trial(NamedTuple):
    """One step of --deep."""

    step: TrialStep
    subject: str
    """A package, a device, or two devices."""
    outcome: TrialOutcome
    detail: str = ""
    milliseconds: Optional[int] = None

    @property
    def broke(self) -> bool:
        """Whether the step failed, crashed or hung."""
        return self.outcome not in (TrialOutcome.PASSED, TrialOutcome.SKIPPED)


class Resources(NamedTuple):
    """The RAM, /dev/shm and free disk in bytes, and the CPUs that may be used."""

    ram: Fact[int] = UNSEEN
    shm: Fact[int] = UNSEEN
    disk_free: Fact[int] = UNSEEN
    cpus: Fact[int] = UNSEEN


class Variable(NamedTuple):
    """An environment variable that bears on torch or CUDA."""

    name: str
    value: str


class Needs(NamedTuple):
    """What a project asks of the machine, in its [tool.envdoctor] table."""

    file: str
    packages: Tuple[str, ...] = ()
    capability: Optional[str] = None
    memory: Optional[int] = None
    features: Tuple[str, ...] = ()

    @property
    def asks_for_a_gpu(self) -> bool:
        """Whether it asks anything of the GPU: a capability, memory or a feature."""
        return bool(self.capability or self.memory or self.features)


class Requirement(NamedTuple):
    """What an installed package requires of torch or a companion, or the project of any package."""

    by: Optional[str]
    """None for the project."""
    name: str
    specifier: str
    installed: Optional[str] = None
    install: Optional[str] = None
    """For pip: the project's line whole, or the requiring package if it came from an index."""


class OtherPython(NamedTuple):
    """Another interpreter that the user may have meant, with the version of its torch."""

    executable: str
    found_as: str
    torch: Optional[str] = None


class DamageKind(TextEnum):
    """The ways in which an install can be damaged."""

    GONE = "gone"
    """Its libraries are deleted or cut short."""
    OVERWRITTEN = "overwritten"
    """Another wheel has written over its libraries."""
    LACKING = "lacking"
    """Packages that it requires are not installed."""
    STALE_RECORD = "stale-record"
    """The record of another version is left beside it."""
    OVERLAID = "overlaid"
    """Files of another version lie among its own."""
    OVER_CONDA = "over-conda"
    """pip has installed it over conda's package."""


class Damage(NamedTuple):
    """A fault in an install's files or records, other than torch's own missing files."""

    kind: DamageKind
    package: str
    paths: Tuple[str, ...]
    """Libraries (gone, overwritten), required packages (lacking), or else the stale records."""
    other: Optional[str] = None
    """The wheel that wrote over it, or the version that lay there before."""
    record: Optional[str] = None
    """The record that does belong to the files."""
    faults: Fact[Tuple[Fault, ...]] = UNSEEN
    """What keeps torch from loading with the libraries that were written over its own."""


class Jit(NamedTuple):
    """What torch.compile builds with, beside the C++ compiler."""

    c_compiler: Fact[str]
    python_header: Fact[str]


class Feature(NamedTuple):
    """Whether something such as bfloat16 or torch.compile can work here."""

    name: str
    works: bool
    why_not: str = ""


class Replaced(NamedTuple):
    """A package that changed on disk after the examined process imported it."""

    name: str
    loaded: str
    installed: Optional[str]


class Snapshot(NamedTuple):
    """The facts about one interpreter and its machine, and what a text tells of them."""

    python: Fact[Python] = UNSEEN
    platform: Fact[Platform] = UNSEEN
    torch: Fact[Torch] = UNSEEN
    packages: Fact[Tuple[Package, ...]] = UNSEEN
    driver: Driver = Driver()
    gpus: Fact[Tuple[Gpu, ...]] = UNSEEN
    visible: Fact[Tuple[int, ...]] = UNSEEN
    """Indices of the GPUs that CUDA shows, cuda:0 first."""
    cards: Fact[Tuple[Card, ...]] = UNSEEN
    toolchain: Toolchain = Toolchain()
    resources: Resources = Resources()
    variables: Tuple[Variable, ...] = ()
    require_gpu: bool = False
    linkage: Fact[Linkage] = UNSEEN
    extensions: Fact[Tuple[Extension, ...]] = UNSEEN
    unsearched: Tuple[str, ...] = ()
    """Where more extensions could be, and why they were not looked for."""
    build: Optional[Request] = None
    build_tools: Fact[BuildTools] = UNSEEN
    trials: Fact[Tuple[Trial, ...]] = UNSEEN
    told: Optional[TextFacts] = None
    """Only for a Snapshot that was read from a text."""
    needs: Optional[Needs] = None
    replaced: Tuple[Replaced, ...] = ()
    requirements: Tuple[Requirement, ...] = ()
    other_pythons: Tuple[OtherPython, ...] = ()
    damage: Tuple[Damage, ...] = ()
    strays: Tuple[str, ...] = ()
    """Files of the user's that hide a companion or NumPy."""
    jit: Optional[Jit] = None
    features: Tuple[Feature, ...] = ()
    """Those that could be judged."""
    amd_access: Fact[bool] = UNSEEN
    """Whether this user may compute through AMD's driver; absent without one."""
    distributions: Fact[Tuple[Installed, ...]] = UNSEEN
    """Every one, where `packages` has more detail on torch and the few around it."""
    runtimes: Tuple[Runtime, ...] = ()
    """The packages beside torch that compute on GPUs, or that have builds which do."""
    ml_stack: Tuple[str, ...] = ()
    """The names of those distributions that the matrix counts as the ML stack, in its order."""
    imports: Fact[Imports] = UNSEEN
    unrecorded: Tuple[str, ...] = ()
    """Required packages that have no record, but whose module or conda package is there."""
    file_faults: Tuple[FileFault, ...] = ()
    unread: Tuple[str, ...] = ()
    """What an error of the operating system kept from being examined, with that error."""

    @property
    def torch_backend(self) -> str | None:
        """torch's backend, or None without a torch whose variant is known."""
        torch = self.torch.get()
        return torch.backend if torch and torch.variant.known else None

    @property
    def on_windows(self) -> bool:
        """Whether the system is known to be Windows."""
        platform = self.platform.get()
        return platform is not None and platform.system == "windows"

    @property
    def text_facts(self) -> TextFacts:
        """What the text behind this Snapshot tells; nothing, for an examined machine."""
        return self.told or TextFacts()

    def package(self, name: str) -> Package | None:
        """Return the package with this normalised name, if it is known to be installed."""
        return next((p for p in self.packages.get() or () if p.name == name), None)

    def distribution(self, name: str) -> Installed | None:
        """Return the distribution with this normalised name, if it is known to be installed."""
        return next((d for d in self.distributions.get() or () if d.name == name), None)

    def extension(self, name: str) -> Extension | None:
        """Return the compiled extension with this name, if one was found."""
        return next((e for e in self.extensions.get() or () if e.name == name), None)

    def runtime(self, name: str) -> Runtime | None:
        """Return the runtime whose distribution has this normalised name, if one was found."""
        return next((r for r in self.runtimes if r.name == name), None)

    def imported(self, package: str) -> bool:
        """Whether a child process was seen to import this package."""
        return any(
            trial.step == TrialStep.IMPORT
            and trial.subject == package
            and trial.outcome == TrialOutcome.PASSED
            for trial in self.trials.get() or ()
        )

    def variable(self, name: str) -> str | None:
        """Return an environment variable's value; None if it is not set or was not collected."""
        return next((v.value for v in self.variables if v.name == name), None)

    def within(self, *contexts: str) -> bool:
        """Whether this is known to be one of: colab, kaggle, wsl, container, slurm, jetson,
        jupyter, rosetta.
        """
        platform = self.platform.get()
        return platform is not None and any(c in platform.contexts for c in contexts)

    def cards_of(self, vendor: str) -> list[Card]:
        """Return a vendor's cards, less those that are handed to a virtual machine."""
        return [c for c in self.cards.get() or () if c.vendor == vendor and c.module != "vfio-pci"]
