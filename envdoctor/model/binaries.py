"""What compiled files hold, and whether they load."""

from __future__ import annotations

from functools import lru_cache
from typing import Optional, Tuple

from envdoctor.model.fact import UNSEEN, Fact
from envdoctor.model.named_tuple import NamedTuple
from envdoctor.model.patterns import Pattern
from envdoctor.model.text_enum import TextEnum

_TORCH_LIBRARY = Pattern(
    r"lib(?:c10|caffe2|shm|torch)(?:_\w+)?\.(?:so(?:\.1)?|dylib)"
    r"|(?i:(?:c10|caffe2|shm|torch)(?:_\w+)?\.dll)",
    matches=["libtorch_cuda.so", "libc10.dylib", "libtorch.so.1", "c10_cuda.dll"],
    misses=["libtorchaudio.so", "torchvision.dll"],
    tested_with="fullmatch",
)
_TORCH_SYMBOL = Pattern(
    r"_?_Z[A-Z]*(?:2at|3c10|5torch|6caffe2|8pybind11)"  # Its C++ namespaces.
    r"|(?:_Z\d+)?TH[A-Z]"  # The old tensor library.
    r"|(?:aoti_)?torch_",  # The stable C interface.
    matches=["_ZNK2at6Tensor4sizeEl", "__ZN3c105ErrorD1Ev", "THPVariableClass", "aoti_torch_new"],
    misses=["_ZNSt6vectorIiE5clearEv", "cudaMalloc"],
    tested_with="match",
)
_CUDA_LIBRARY = Pattern(
    r"lib(?:cu(?:blas|dart|dnn|fft|file|pti|rand|solver|sparse)|nccl|nv(?:Jit|jpeg|rtc|shmem|Tools))"
    r"|(?i:(?:cu(?:blas|dart|dnn|fft|pti|rand|solver|sparse)|nv(?:Jit|jpeg|rtc|Tools)).*\.dll)",
    matches=["libcublasLt.so.12", "libnccl.so.2", "libnvJitLink.so.13", "cudnn_ops64_9.dll"],
    misses=["libcuda.so.1", "libcurl.so.4", "nvcuda.dll", "cublas.h"],
    tested_with="match",
)
_VISUAL_CXX_RUNTIME = Pattern(
    r"(?i)(?:vcruntime|msvcp|vcomp|concrt)140\w*\.dll",
    matches=["VCRUNTIME140_THREADS.dll", "msvcp140.dll"],
    misses=["msvcrt.dll", "msvcp140-a4c2229b.dll"],
    tested_with="fullmatch",
)


@lru_cache(maxsize=256)
def is_torch_library(name: str) -> bool:
    """Whether a file name is that of one of torch's own libraries."""
    return _TORCH_LIBRARY.fullmatch(name) is not None


@lru_cache(maxsize=256)
def is_cuda_library(name: str) -> bool:
    """Whether a file name is that of one of the CUDA toolkit's libraries, cuDNN or NCCL."""
    return _CUDA_LIBRARY.match(name) is not None


def is_visual_cxx_runtime(name: str) -> bool:
    """Whether a file name is that of a DLL of Microsoft's Visual C++ Redistributable."""
    return _VISUAL_CXX_RUNTIME.fullmatch(name) is not None


def is_torch_symbol(name: str) -> bool:
    """Whether a symbol is one that torch defines."""
    return _TORCH_SYMBOL.match(name) is not None


def file_name(path: str) -> str:
    """Return the last part of a POSIX or Windows path."""
    return path.replace("\\", "/").rpartition("/")[2]


class FaultKind(TextEnum):
    """What a file lacks when it does not load."""

    LIBRARY = "library"
    VERSION = "version"
    """A symbol version, such as GLIBCXX_3.4.32."""
    SYMBOL = "symbol"
    PYTHON = "python"
    """A build for this Python."""


class Fault(NamedTuple):
    """Why a file does not load."""

    kind: FaultKind
    name: str
    needed_by: str
    provider: Optional[str] = None
    """The file that was found, and that lacks it or is damaged."""
    package: Optional[str] = None
    """The wheel whose RECORD lists the library; torch, where only its requirements can."""

    @property
    def in_cxx_runtime(self) -> bool:
        """Whether what is lacking is a symbol version of glibc, libstdc++ or libgcc."""
        return self.kind == FaultKind.VERSION and self.name.startswith(("GLIBC", "CXXABI", "GCC_"))

    @property
    def is_cuda_runtime(self) -> bool:
        """Whether what is lacking is the library of CUDA's runtime."""
        return "cudart.so" in self.name or self.name.lower().startswith("cudart64")

    @property
    def in_mkl(self) -> bool:
        """Whether what is lacking is a library or a symbol of MKL."""
        return self.name.startswith(("iJIT_", "libmkl_", "mkl_", "MKL_"))

    def __str__(self) -> str:
        text = f"{file_name(self.needed_by)} needs {self.name}"
        if self.provider and self.kind == FaultKind.LIBRARY:
            return f"{text}, and {self.provider} is damaged"
        return f"{text}, which {self.provider} lacks" if self.provider else text


class Loaded(NamedTuple):
    """A library that the loader would take, and why that copy."""

    name: str
    path: str
    via: str
    """What led the loader there: RPATH, RUNPATH, LD_LIBRARY_PATH, LD_PRELOAD, ld.so.cache..."""
    entry: Optional[str] = None
    """The item of that variable."""
    instead_of: Optional[str] = None
    """The copy that came with torch, where another wins."""
    version: Optional[str] = None
    """Of such a winner, as its file's name gives it."""


class Linkage(NamedTuple):
    """What `import torch` loads."""

    libraries: Tuple[Loaded, ...] = ()
    faults: Tuple[Fault, ...] = ()
    executable_stack: Tuple[str, ...] = ()
    """The libraries that ask for one."""


class Code(NamedTuple):
    """The .cu files of a library that were compiled for the same archs."""

    archs: Tuple[str, ...]
    files: int = 1


class Library(NamedTuple):
    """A compiled file of an extension: its GPU code, and what keeps it from loading."""

    file: str
    code: Fact[Tuple[Code, ...]] = UNSEEN
    faults: Fact[Tuple[Fault, ...]] = UNSEEN


class SourceKind(TextEnum):
    """The kinds of place that a package is built from."""

    NAME = "name"
    """A requirement for the package index."""
    URL = "url"
    FOLDER = "folder"
    EDITABLE = "editable"
    IN_PLACE = "in-place"
    """A folder in which it is built without being installed."""


class Source(NamedTuple):
    """Where a package is built from."""

    kind: SourceKind
    place: str
    leftovers: Tuple[str, ...] = ()
    """Folders of an earlier build, whose objects a new one would reuse."""
    is_locked: bool = False
    """Its project has `setup`'s lock file, whose versions stand in for its own requirements."""

    @property
    def is_a_folder(self) -> bool:
        """Whether its place is a folder of this machine."""
        return self.kind not in (SourceKind.NAME, SourceKind.URL)


class Extension(NamedTuple):
    """A package with compiled code that links to torch or to CUDA."""

    name: str
    version: Optional[str] = None
    location: str = ""
    source: Optional[Source] = None
    archs: Fact[Tuple[str, ...]] = UNSEEN
    """Of all its libraries together; absent where it holds no GPU code."""
    cuda: Fact[str] = UNSEEN
    """The CUDA that built it, perhaps only the major; absent for a build without."""
    ptx: Optional[str] = None
    libraries: Tuple[Library, ...] = ()
    stable_abi: bool = False
    """It uses only the C interface that later releases of torch keep."""
    has_cuda_option: bool = False
    """A build without CUDA whose own messages say that it can be built with."""
    cuda_choices: Tuple[str, ...] = ()
    """The CUDAs that it has one library each for, of which it loads the one for torch."""

    @property
    def label(self) -> str:
        """Its name, with its version if that is known."""
        return f"{self.name} {self.version}" if self.version else self.name

    @property
    def faults(self) -> list[Fault]:
        """The known faults of all its libraries."""
        return [fault for library in self.libraries for fault in library.faults.get() or ()]


class Obstacle(TextEnum):
    """What keeps a runtime from the GPU."""

    OVERWRITTEN = "overwritten"
    """Its twin for the CPU has written over it."""
    SWITCHED_OFF = "switched-off"
    """A variable tells it to stay on the CPU."""
    CPU_BUILD = "cpu-build"
    NO_PLUGIN = "no-plugin"
    PLUGIN_VERSION = "plugin-version"
    """Its plugin is of another version than the one that it accepts."""
    LIBRARIES = "libraries"
    """CUDA libraries that it needs are not installed."""
    LIBRARY_PATH = "library-path"
    """Those libraries are installed, in folders where it does not look."""
    OLD_CUDNN = "old-cudnn"
    """The cuDNN that it loads is older than the one that it was built with."""
    OLD_DRIVER = "old-driver"
    NO_CODE = "no-code"
    """It holds no code for the GPU."""
    GPU_DROPPED_BY_CUDNN = "gpu-dropped-by-cudnn"
    NO_DEVICE = "no-device"
    """--deep saw it find no GPU, although its files show no reason."""


class Runtime(NamedTuple):
    """A package that computes on GPUs without torch, such as JAX or onnxruntime-gpu."""

    name: str
    """Its distribution. Of several with the same files, the one for GPUs that came last."""
    version: str
    project: Optional[str] = None
    """The name of its row in matrix/runtimes.json, if it has one."""
    cuda: Fact[str] = UNSEEN
    """The CUDA that built it, perhaps only the major; absent for a build without."""
    archs: Fact[Tuple[str, ...]] = UNSEEN
    ptx: Optional[str] = None
    missing: Fact[Tuple[str, ...]] = UNSEEN
    """The libraries that it needs for the GPU and cannot load, whatever is imported first."""
    folders: Tuple[str, ...] = ()
    """The folders of NVIDIA's wheels that hold all of `missing`, and that it does not search."""
    loads_after: Tuple[str, ...] = ()
    """The statements of which a program has to run one first, such as `import torch`."""
    cudnn: Fact[str] = UNSEEN
    """The cuDNN that it loads."""
    least_cudnn: Optional[str] = None
    twins: Tuple[str, ...] = ()
    """The other installed distributions that list the same libraries as their own."""
    overwritten_by: Optional[str] = None
    """The twin for the CPU whose files lie in the place of its own."""
    plugin: Optional[str] = None
    """The installed distribution that brings its GPU support, where that is a separate one."""
    executable_stack: Tuple[str, ...] = ()
    """Its libraries that ask for one."""
    switched_off_by: Optional[str] = None
    """The setting that keeps it from the GPU on purpose, such as JAX_PLATFORMS=cpu."""
    reaches_gpu: Fact[bool] = UNSEEN
    """What all of this comes to on this machine. The source says why."""

    @property
    def label(self) -> str:
        """Its name and version."""
        return f"{self.name} {self.version}".rstrip()
