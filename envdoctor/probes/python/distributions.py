"""What is installed, from the names of the installers' records.

importlib.metadata would take 100 ms for what a directory listing gives in under one.
"""

from __future__ import annotations

import os
import stat

from envdoctor.host.files import (
    describe_error,
    list_folder,
    read_bytes,
    read_optional,
    read_text,
    require_access,
)
from envdoctor.model.fact import Fact, absent, failed, known
from envdoctor.model.named_tuple import NamedTuple
from envdoctor.model.patterns import Pattern
from envdoctor.model.snapshot import Package
from envdoctor.model.versions import cuda_variant, normal_name, numbers, variant_tag
from envdoctor.parse import dist_info, metadata, package_files
from envdoctor.probes import LOCATED_PACKAGES, TORCH_AND_COMPANIONS
from envdoctor.probes.python.interpreter import Interpreter

ITS_PATH = "this Python's path"
"""The source of the facts that come from the records."""

_CHUNK_BYTES = 1 << 14
_LONGEST_HEADER = 1 << 20
_GPU_PACKAGE = Pattern(
    r"(pytorch-)?triton(-.*)?|nvidia-(?!ml-py).*",
    matches=["triton", "pytorch-triton-rocm", "nvidia-cublas-cu12"],
    misses=["tritonclient", "nvidia-ml-py"],
    tested_with="fullmatch",
)
_RECORD_NAME = Pattern(
    r"([A-Za-z0-9][\w.]*?)-(\d.*?)(?:-py\d.*)?\.(?:dist|egg)-info",
    matches={
        "torch-2.1.0+cpu.dist-info": ("torch", "2.1.0+cpu"),
        "flash_attn-2.5-py3.9.egg-info": ("flash_attn", "2.5"),
    },
    misses=["~orch-2.1.0.dist-info", "detectron2.egg-info"],
    tested_with="fullmatch",
)
_MODULE = Pattern(
    r"(?!__)([^\W\d]\w*)(?:\.py|(?:\.[\w-]+)?\.(?:so|pyd))?",
    matches={"six.py": "six", "cv2": "cv2", "_yaml.cpython-311-x86_64-linux-gnu.so": "_yaml"},
    misses=["__pycache__", "numpy.libs", "six-1.16.dist-info", "a.pth", ".."],
    tested_with="fullmatch",
)
_EDITABLE = Pattern(
    r'"editable": *true', matches=['{"editable": true}'], misses=['{"editable": false}']
)
_INSTALLER_NAME = Pattern(
    r"[\w .-]{1,40}", matches=["pip", "Poetry 1.8.2"], misses=["", "\0\0"], tested_with="fullmatch"
)
_CUDA_IN_CONDA_BUILD = Pattern(
    r"cu(?:da)?(\d{1,2})\.?(\d)(?!\d)",
    matches={"py39_cu113": ("11", "3"), "py3.9_cuda12.1_cudnn8": ("12", "1")},
    misses=["py310_cpu"],
)


class Distribution(NamedTuple):
    """An installer's record: a dist-info or an egg-info."""

    version: str
    path: str

    @property
    def site(self) -> str:
        """The folder that holds the record."""
        return os.path.dirname(self.path)

    @property
    def is_egg(self) -> bool:
        """Whether setuptools wrote it, with no list of files."""
        return not self.path.endswith(".dist-info")

    @property
    def is_from_index(self) -> bool:
        """Whether the package was installed by its name, rather than from a folder or a URL."""
        return not self.is_egg and not os.path.exists(f"{self.path}/direct_url.json")

    def read(self, name: str) -> str:
        """Return the text of one of its files, such as RECORD; empty if that cannot be read."""
        return read_optional(os.path.join(self.path, name))


class CondaPackage(NamedTuple):
    """A package that conda has installed."""

    name: str
    version: str
    build: str


class InstalledDistributions:
    """The installers' records on a Python's path, and conda's packages in its prefix."""

    def __init__(self, interpreter: Interpreter) -> None:
        self.interpreter = interpreter
        self.conda = _conda_packages(interpreter.python.prefix)
        self._by_name: dict[str, list[Distribution]] = {}
        self._by_folder: dict[str, list[tuple[str, Distribution]]] = {}
        self._file_lists: dict[str, bytes] = {}
        self._headers: dict[str, str] = {}
        self._compiled_files: dict[str, list[str]] = {}
        self._top_levels: dict[str, set[str]] = {}
        self.source_eggs: dict[str, Distribution] = {}
        """The records that have no version in their name: of `setup.py develop`, and of eggs."""
        self.put_aside: dict[str, list[str]] = {}
        """The entries such as ~umpy in each folder that has any."""
        for folder in dict.fromkeys(interpreter.path):
            in_folder = self._by_folder.setdefault(os.path.normpath(folder), [])
            for entry in list_folder(folder):
                match = _RECORD_NAME.fullmatch(entry)
                if match:
                    name = normal_name(match[1])
                    record = Distribution(match[2], os.path.join(folder, entry))
                    self._by_name.setdefault(name, []).append(record)
                    in_folder.append((name, record))
                elif entry.startswith("~"):
                    if folder.endswith("-packages"):
                        self.put_aside.setdefault(folder, []).append(entry)
                elif entry.endswith(".egg-info") or entry == "EGG-INFO":
                    self._add_source_egg(os.path.join(folder, entry))

    def _add_source_egg(self, path: str) -> None:
        """Add a record to `source_eggs` under the name and version that its PKG-INFO states."""
        identity = metadata.name_and_version(read_optional(f"{path}/PKG-INFO"))
        if identity:
            name, version = identity
            self.source_eggs.setdefault(name, Distribution(version, path))

    def find(self, name: str, version: str | None = None) -> Distribution | None:
        """Return a package's first record on the path.

        Of several in one folder it is the one that best fits `version`, or else the newest.
        """
        records = self.records_of(name)
        if len(records) == 1:
            return records[0]
        if version:
            same = [record for record in records if numbers(record.version) == numbers(version)]
            records = same or records
        tag = variant_tag(version or "")

        def rank(record: Distribution) -> tuple[object, ...]:
            """Order records by version, then by having the wanted tag, then by having none."""
            own = record.version
            return numbers(own), variant_tag(own) == tag, "+" not in own

        return max(records, key=rank, default=None)

    def records_of(self, name: str) -> list[Distribution]:
        """Return all of a package's records in the first folder of the path that has any."""
        records = self._by_name.get(name, [])
        if len(records) == 1:
            return records[:]
        return [record for record in records if record.site == records[0].site]

    def names(self) -> list[str]:
        """Return the normalised name of each package that has a record."""
        return list(self._by_name)

    def records_in(self, folder: str) -> list[tuple[str, Distribution]]:
        """Return the records in one folder of the path, each with its package's name."""
        return self._by_folder.get(folder, [])

    def file_list(self, record: Distribution) -> bytes:
        """Return a record's RECORD, which is read once; empty if it has none."""
        if record.path not in self._file_lists:
            self._file_lists[record.path] = read_bytes(f"{record.path}{os.sep}RECORD")
        return self._file_lists[record.path]

    def header_of(self, record: Distribution) -> str:
        """Return the fields of a record's METADATA, which is read once. Raises OSError."""
        if record.path not in self._headers:
            self._headers[record.path] = _read_header(f"{record.path}{os.sep}METADATA")
        return self._headers[record.path]

    def top_level_of(self, record: Distribution) -> set[str]:
        """Return the files and folders that a record's RECORD puts directly into its folder."""
        if record.path not in self._top_levels:
            self._top_levels[record.path] = dist_info.top_level_names(self.file_list(record))
        return self._top_levels[record.path]

    def compiled_files_of(self, record: Distribution) -> list[str]:
        """Return the .so and .pyd files that a record's RECORD lists within its folder."""
        if record.path not in self._compiled_files:
            self._compiled_files[record.path] = dist_info.compiled_files(self.file_list(record))
        return self._compiled_files[record.path]

    def modules_of(self, record: Distribution) -> list[str]:
        """Return the top-level modules and packages that a record lists."""
        names = filter(None, map(_MODULE.fullmatch, self.top_level_of(record)))
        modules = {match[1] for match in names}
        return sorted(modules or filter(str.isidentifier, record.read("top_level.txt").split()))

    def conda_package(self, name: str) -> CondaPackage | None:
        """Return conda's package for a name on PyPI. conda calls torch pytorch."""
        return self.conda.get("pytorch" if name == "torch" else name)

    def installer(self, name: str, record: Distribution) -> str | None:
        """Return the program that installed a package, if its record or conda's says so."""
        stated = record.read("INSTALLER").strip()
        if _INSTALLER_NAME.fullmatch(stated):
            return stated
        return "conda" if self.conda_package(name) else None

    def owner(self, module: str, folder: str) -> tuple[str, Distribution | None]:
        """Return the name and record for a module that no RECORD lists: an egg, or an editable."""
        egg = _RECORD_NAME.fullmatch(os.path.basename(folder) + "-info")
        if egg:
            return normal_name(egg[1]), Distribution(egg[2], folder)
        for entry in list_folder(folder):
            path = os.path.join(folder, entry)
            if not entry.endswith(".egg-info"):
                continue
            if module in read_optional(f"{path}/top_level.txt").split():
                identity = metadata.name_and_version(read_optional(f"{path}/PKG-INFO"))
                name, version = identity or (normal_name(module), "")
                egg_info = Distribution(version, path)
                return name, self._record_for_folder(name, folder) or egg_info
        name = normal_name(module)
        if module in self.interpreter.editables and self.find(name) is None:
            name = next(filter(lambda each: self._links(each, module), self.names()), name)
        return name, self._record_for_folder(name, folder)

    def _links(self, name: str, module: str) -> bool:
        """Whether a package is an editable install that has a module."""
        record = self.find(name)
        if record is None or module not in record.read("top_level.txt").split():
            return False
        return _EDITABLE.search(record.read("direct_url.json")) is not None

    def _record_for_folder(self, name: str, folder: str) -> Distribution | None:
        """Return a package's record if it lies in this folder, or is of an editable install."""
        record = self.find(name)
        if record is None or os.path.dirname(os.path.normpath(record.path)) == folder:
            return record
        return record if _EDITABLE.search(record.read("direct_url.json")) else None

    def packages(self) -> tuple[Package, ...]:
        """Return what a report lists: torch, its companions, NumPy, Triton and NVIDIA's wheels."""
        names = {*LOCATED_PACKAGES, *filter(_GPU_PACKAGE.fullmatch, self._by_name)}
        return tuple(filter(None, map(self._package, sorted(names))))

    def _package(self, name: str) -> Package | None:
        """Describe the copy of a package that an import would find; None if there is none."""
        origin = self.interpreter.origins.get(name)
        own_version = None
        if origin:
            version_py = read_optional(os.path.join(os.path.dirname(origin), "version.py"))
            own_version = package_files.stated_version(version_py)
        record = self.find(name, own_version)
        # A record of another version belongs to a copy that is not the one imported.
        if own_version and (record is None or numbers(own_version) != numbers(record.version)):
            return Package(name, own_version, variant_tag(own_version))
        if record is None:
            return None
        installer = self.installer(name, record)
        variant = variant_tag(own_version or "") or variant_tag(record.version)
        if name not in TORCH_AND_COMPANIONS:
            return Package(name, record.version, variant, installer)
        conda = self.conda_package(name)
        if variant is None and installer == "conda" and conda:
            variant = _variant_of_conda_build(conda.build)
        require_access(os.path.join(record.site, name, "__init__.py"))  # Else it would seem gone.
        has_file_list = os.path.isfile(os.path.join(record.path, "RECORD"))
        return Package(
            name,
            record.version,
            variant=variant,
            installer=installer,
            requires_torch=_torch_requirement(record),
            importable=bool(origin) or f"{name}/__init__.py," not in record.read("RECORD"),
            removable=has_file_list or record.path.endswith(".egg-info"),
        )


def _conda_packages(prefix: str) -> dict[str, CondaPackage]:
    """Return conda's packages by name, from files such as conda-meta/numpy-1.26.4-py39_0.json."""
    packages = {}
    for file in list_folder(os.path.join(prefix, "conda-meta")):
        parts = file[: -len(".json")].rsplit("-", 2)
        if len(parts) == 3:
            name, version, build = parts
            packages[name] = CondaPackage(name, version, build)
    return packages


def _variant_of_conda_build(build: str) -> str | None:
    """Return the variant that a build string names: cu113 for py39_cu113, cpu for py310_cpu."""
    cuda = _CUDA_IN_CONDA_BUILD.search(build)
    if cuda:
        return cuda_variant(".".join(cuda.groups()))
    return "cpu" if "cpu" in build else None


def _torch_requirement(record: Distribution) -> Fact[str]:
    """Return the specifier with which a package's metadata pins torch."""
    if not record.path.endswith(".dist-info"):
        return absent("an egg-info has no Requires-Dist")
    source = f"{os.path.basename(record.path)}/METADATA"
    try:
        text = read_text(os.path.join(record.path, "METADATA"))
    except OSError as error:
        return failed(f"{source} cannot be read: {describe_error(error)}")
    if "\nName:" not in f"\n{text}":
        return failed(f"{source} is damaged: it has no Name field")
    specifier = dist_info.torch_requirement(text)
    return known(specifier, source) if specifier else absent(f"{source} pins no torch")


def _read_header(path: str) -> str:
    """Return the fields of a METADATA file, without the long description. Raises OSError."""
    if not stat.S_ISREG(os.stat(path).st_mode):
        raise OSError("it is not a regular file")
    content = b""
    with open(path, "rb", buffering=0) as file:
        while b"\n\n" not in content and len(content) < _LONGEST_HEADER:
            chunk = file.read(_CHUNK_BYTES)
            if not chunk:
                break
            content += chunk
            if b"\r" in content:
                content = content.replace(b"\r\n", b"\n")
    header, _, _ = content.partition(b"\n\n")
    return header.decode("utf-8-sig", errors="replace")
