"""matrix/extensions.json: how known extensions are built, and their prebuilt wheels."""

from __future__ import annotations

from fnmatch import fnmatchcase
from typing import Any, Mapping, Optional, Sequence

from envdoctor.knowledge.numpy_releases import NumpyReleases
from envdoctor.knowledge.rows import row_of
from envdoctor.model.named_tuple import NamedTuple
from envdoctor.model.snapshot import Snapshot
from envdoctor.model.versions import minor, numbers, numeric_part, satisfies, upper_bound
from envdoctor.model.wants import Want

_LEAST_LIKENESS = 0.88
"""One wrong letter in nine passes. torch-sparse and torch-scatter stay apart."""


class SourceRow(NamedTuple):
    """What to build an extension from, for a range of torch and Python."""

    requirement: str
    python: str = ""
    torch: str = ""
    nvcc_min: Optional[str] = None


class ExtensionRow(NamedTuple):
    """What the matrix knows of building and running one compiled extension."""

    name: str
    aliases: Sequence[str] = ()
    sources: Optional[Sequence[Mapping[str, str]]] = None
    """None for a package that the matrix does not know."""
    variables: Mapping[str, str] = {"FORCE_CUDA": "1"}
    cpu_variables: Mapping[str, str] = {}
    needs_cuda: bool = False
    slow_to_build: bool = False
    arch_variable: Optional[Mapping[str, Any]] = None
    gpu_floor: Optional[str] = None
    same_nvcc_minor: bool = False
    compiles_at_run_time: bool = False
    gib_per_job: float = 2
    """By default what one compiler takes for torch/extension.h."""
    build_requires: Sequence[str] = ()
    run_requires: Sequence[str] = ()
    uses_tensorboard: bool = False
    companions: Sequence[str] = ()
    tags_require: Sequence[str] = ()
    picks_library: Optional[Mapping[str, str]] = None
    on_pypi: Mapping[str, str] = {"linux-x86_64": ""}
    """For each platform, a specifier of the releases that PyPI has a wheel of."""
    note: Optional[str] = None
    compiled_since: str = ""
    described_since: str = ""

    @property
    def known(self) -> bool:
        """Whether the matrix has a row for this package."""
        return self.sources is not None

    @property
    def only_wheels(self) -> bool:
        """Whether the matrix knows this package, and offers no source to build it from."""
        return self.known and not self.sources

    @property
    def only_repositories(self) -> bool:
        """Whether all its sources are repositories. PyPI lacks it, or has another of its name."""
        return bool(self.sources) and all("://" in row["requirement"] for row in self.sources or ())

    def source_for(self, snapshot: Snapshot) -> SourceRow | None:
        """Return the first source that suits a snapshot's torch and Python."""
        rows = (row_of(SourceRow, row) for row in self.sources or ())
        return next((row for row in rows if _fits(snapshot, row.torch, row.python)), None)

    def is_too_old(self, capability: str) -> bool:
        """Whether a GPU of this compute capability is too old for the package."""
        return self.gpu_floor is not None and numbers(capability) < numbers(self.gpu_floor)


class Wheel(NamedTuple):
    """A prebuilt wheel of an extension, what it was built for, and where it lies."""

    package: str
    version: str
    torch: str
    variants: Sequence[str]
    python: str
    platforms: Sequence[str]
    requirement: str
    glibc: Optional[str] = None
    archs: Optional[str] = None
    find_links: Optional[str] = None
    index_url: Optional[str] = None
    also: Sequence[str] = ()
    oldest: Optional[str] = None

    def also_has(self, version: str) -> bool:
        """Whether the same place has a wheel of this older version too."""
        return numbers(self.oldest or self.version) <= numbers(version) < numbers(self.version)


class TorchPin(NamedTuple):
    """Releases of a package on PyPI, with the torch that they require and their CUDA."""

    versions: Sequence[str]
    torch: str
    cuda: str
    python: str = ""
    companions: Mapping[str, str] = {}
    """The versions of torch's companions that they pin, where those are not torch's own."""

    def fits(self, snapshot: Snapshot) -> bool:
        """Whether these releases accept a snapshot's torch and Python."""
        return _fits(snapshot, self.torch, self.python)


class SourceEdit(NamedTuple):
    """Something in an extension's sources that a later torch or GPU rules out, and its mend."""

    name: str
    pattern: str
    advice: str
    replacement: Optional[str] = None
    """None where only a person can rewrite the code."""
    torch: str = ""
    in_script: bool = False
    sets_archs: bool = False
    without_gpu: bool = False
    only: str = ""
    """A pattern that the project's code has to hold too."""
    unless: str = ""
    """A pattern which shows that the project has provided for this."""


class ExtensionTable:
    """The tables of matrix/extensions.json, and the queries on them."""

    def __init__(self, document: Any) -> None:
        projects = [row_of(ExtensionRow, row) for row in document["packages"]]
        self._by_name = {name: p for p in projects for name in (p.name, *p.aliases)}
        self._wheels = document["wheels"]
        self.names = [project.name for project in projects]
        self._torch_pins = document["torch_pins"]
        self._source_edits = document.get("source_edits", ())
        self.optional_code = {row["name"] for row in document["optional_code"]}
        self.numpy = NumpyReleases(document)
        self.system_pythons = {row["system"]: row["python"] for row in document["system_pythons"]}

    def __getitem__(self, name: str) -> ExtensionRow:
        """Return the row for a name or an alias. An unknown package gets the defaults."""
        return self._by_name.get(name) or ExtensionRow(name)

    def meant_by(self, name: str) -> str | None:
        """Return the known package of which an unknown name looks like a mistyping, if any.

        A known name with a further part, such as flash-attn-4, is another package's.
        """
        from difflib import get_close_matches

        if name in self._by_name or any(name.startswith(f"{each}-") for each in self._by_name):
            return None
        reordered = [each for each in self._by_name if sorted(each) == sorted(name)]
        close = reordered or get_close_matches(name, self._by_name, 1, _LEAST_LIKENESS)
        return self._by_name[close[0]].name if close else None

    def covers(self, want: Want) -> bool:
        """Whether the matrix describes this package, in a version that the want allows."""
        project = self[want.name]
        first = numbers(project.described_since or project.compiled_since)
        below = upper_bound(want.specifier)
        if below and numbers(below) <= first:
            return False
        if want.pin and numbers(want.pin) < first:
            return False
        return project.known

    def is_built_with_torch(self, want: Want) -> bool:
        """Whether a package is a known extension that a plain install cannot bring.

        The index has no wheel of it, and its build imports torch.
        """
        project = self[want.name]
        has_wheels = any(row["package"] == project.name for row in self._torch_pins)
        is_compiled = self.covers(want) and not project.compiles_at_run_time
        return is_compiled and bool(project.sources) and not has_wheels

    def source_edits(self) -> list[SourceEdit]:
        """Return the edits that old sources need, in the order in which they are made."""
        return [row_of(SourceEdit, row) for row in self._source_edits]

    def torch_pins(self, name: str, specifier: str) -> list[TorchPin]:
        """Return the torch required by a package's releases that meet a specifier, newest first."""
        pins = []
        for row in reversed(self._torch_pins):
            if row["package"] != name:
                continue
            versions = [version for version in row["versions"] if satisfies(version, specifier)]
            if versions:
                pins.append(row_of(TorchPin, row)._replace(versions=versions))
        return pins

    def companions_pinned_by(self, want: Want, torch: str) -> Mapping[str, str]:
        """Return the companions' versions that the newest wanted release for this torch pins."""
        pins = () if want.url else self.torch_pins(want.name, want.specifier)
        return next((pin.companions for pin in pins if satisfies(torch, pin.torch)), {})

    def wheels_for_torch(self, name: str, snapshot: Snapshot) -> list[Wheel]:
        """Return a package's wheels for a snapshot's torch release and Python, newest first."""
        wheels = (row_of(Wheel, row) for row in self._wheels if row["package"] == name)
        return [wheel for wheel in wheels if _fits(snapshot, wheel.torch, wheel.python)]

    def wheels(self, name: str, snapshot: Snapshot) -> list[Wheel]:
        """Return those of `wheels_for_torch` that also suit torch's variant and the platform."""
        platform, variant = snapshot.platform.value, snapshot.torch.value.variant.value
        glibc = platform.glibc.get() if platform.system == "linux" else None
        return [
            wheel
            for wheel in self.wheels_for_torch(name, snapshot)
            if f"{platform.system}-{platform.machine}" in wheel.platforms
            and any(fnmatchcase(variant, pattern) for pattern in wheel.variants)
            and not (glibc and wheel.glibc and numbers(glibc) < numbers(wheel.glibc))
        ]


def _fits(snapshot: Snapshot, torch: str, python: str) -> bool:
    """Whether a snapshot's torch and Python meet these two specifiers."""
    own_torch = numeric_part(snapshot.torch.value.version)
    own_python = minor(snapshot.python.value.version)
    return bool(satisfies(own_torch, torch) and satisfies(own_python, python))
