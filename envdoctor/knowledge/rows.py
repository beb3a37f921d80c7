"""The rows of matrix/*.json. The schemas in matrix/schema describe the fields."""

from __future__ import annotations

from typing import Any, Callable, Mapping, Optional, Sequence, TypeVar

from envdoctor.model.named_tuple import NamedTuple
from envdoctor.model.versions import numbers

T = TypeVar("T")


def row_of(kind: Callable[..., T], data: Mapping[str, Any]) -> T:
    """Build a NamedTuple from a row of JSON, leaving out the keys that it has no field for."""
    fields = kind._fields  # type: ignore[attr-defined]
    return kind(**{name: data[name] for name in fields if name in data})


class Release(NamedTuple):
    """A release of torch, with the Pythons and the packages that go with it."""

    torch: str
    python: Sequence[str]
    torchvision: str
    torchaudio: Optional[str]
    triton: Optional[str]
    numpy2: bool
    numpy2_windows: Optional[bool] = None
    python_without_torchvision: Sequence[str] = ()
    python_without_torchaudio: Sequence[str] = ()
    torchvision_excludes_python: Sequence[str] = ()
    torchvision_any: Optional[str] = None
    torchaudio_any: Optional[str] = None
    pypi_cudnn: Optional[str] = None
    date: str = ""

    def companion(self, name: str) -> str | None:
        """Return the version of torchvision or torchaudio that was made for this release."""
        return {"torchvision": self.torchvision, "torchaudio": self.torchaudio}[name]

    def also_accepts(self, name: str) -> str | None:
        """Return the specifier of the other versions of a companion that work with it."""
        return {"torchvision": self.torchvision_any, "torchaudio": self.torchaudio_any}[name]

    def takes_numpy2(self, system: str) -> bool:
        """Whether this release works with NumPy 2 on this operating system."""
        return self.numpy2 and not (system == "windows" and self.numpy2_windows is False)


class Build(NamedTuple):
    """One variant of a release of torch, for one platform."""

    torch: str
    variant: str
    platform: str
    cuda: Optional[str] = None
    archs: Optional[str] = None
    pypi: bool = False
    index: Optional[str] = None  # type: ignore[assignment]
    page: Optional[str] = None
    glibc: Optional[str] = None
    macos: Optional[str] = None
    macos_by_python: Optional[Mapping[str, str]] = None
    python: Optional[Sequence[str]] = None
    torchaudio: Optional[str] = None
    lacks: Sequence[str] = ()
    companions_on_pypi: bool = True
    companions_tagged: bool = True
    cudnn: Optional[str] = None
    cxx11_abi: Optional[bool] = None
    listed: bool = True
    unconfirmed_archs: str = ""
    doubt: Optional[str] = None
    gfx: str = ""

    @property
    def label(self) -> str:
        """The version with its tag, such as 2.1.0+cu118. A macOS build has no tag."""
        return self.torch if self.variant == "macos" else f"{self.torch}+{self.variant}"


class Companion(NamedTuple):
    """torchvision or torchaudio, and the versions at which its ties to torch changed."""

    name: str
    compiled_since: str
    tagged_since: str
    checks_cuda_since: str
    ignores_cuda_minor_since: str
    repository: str


class Indexes(NamedTuple):
    """The address of PyTorch's package indexes, and the pip that installing torch needs."""

    root: str
    least_pip: str
    least_pip_for_index_url: str
    pip: str
    pip_python: str
    least_pip_for_dry_run: str = ""
    least_strict_pip: str = ""
    least_strict_uv: str = ""
    first_day_of_isolated_builds: str = ""

    def page_of(self, build: Build) -> str:
        """Return the address of the page of links that lists an old build."""
        return f"{self.root}/{build.page}"


class Conda(NamedTuple):
    """What PyTorch's own conda channel holds."""

    first: str
    last: str
    last_python: str
    pytorch_cuda_since: str
    mkl: str
    cuda: Mapping[str, Sequence[str]]

    def has_release(self, torch: str) -> bool:
        """Whether a release of torch lies between the channel's first and last."""
        return numbers(self.first) <= numbers(torch) <= numbers(self.last)


class NvrtcFallback(NamedTuple):
    """The torch and CUDA with which NVRTC is asked for an older target than an unknown GPU."""

    since_torch: str
    below_cuda: str


class LibraryFault(NamedTuple):
    """An operation that some CUDA versions' libraries cannot do on a compute capability."""

    cuda: Sequence[str]
    cc: str
    fails: str


class Toolkit(NamedTuple):
    """A minor version of CUDA, with its drivers, GPUs and compilers."""

    cuda: str
    branch: int
    paired: Mapping[str, Optional[str]]
    floor: Mapping[str, str]
    sm: str
    gcc_max: int
    clang_max: Optional[int]
    msc_ver: Optional[Sequence[int]] = None
    ptx: Optional[str] = None

    def knows(self, capability: str) -> bool:
        """Whether its nvcc can compile for this compute capability."""
        return capability.replace(".", "") in self.sm.split()

    def full_driver(self, system: str) -> str:
        """Return the least driver that takes this toolkit's PTX and all of its calls."""
        return self.paired[system] or str(self.branch)


class ToolkitRoute(NamedTuple):
    """How a toolkit is installed without root: by wheels, by an installer, or else by conda."""

    cuda: str
    wheels: bool = False
    installer: Optional[str] = None
    image: Optional[str] = None


class ToolkitWheels(NamedTuple):
    """NVIDIA's package of the toolkit on PyPI, and its extras."""

    name: str
    nvcc: Sequence[str]
    libraries: Sequence[str]


class CondaForge(NamedTuple):
    """The build tools on conda-forge."""

    platforms: Mapping[str, Mapping[str, str]]
    nvcc: Sequence[str]
    libraries: Sequence[str]
    gcc: Sequence[int]
    beside_gcc: Sequence[str]


class CudaHeaders(NamedTuple):
    """The headers that a toolkit with only nvcc can lack, and how torch's lead to them."""

    libraries: Sequence[str]
    core: Sequence[str]
    always: Sequence[str]
    usual: Sequence[str]
    followed: Sequence[str]


class Family(NamedTuple):
    """The GPUs of one compute capability, and the CUDA versions and drivers that serve them."""

    cc: str
    family: str
    jetson: bool
    first_cuda: str
    last_cuda: Optional[str]
    last_driver: Optional[int]
    shares_code_since_cuda: Optional[str] = None
    former_cc: Optional[str] = None
