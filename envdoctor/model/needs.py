"""What a project's folder says that it needs. manifests/folder.py reads it."""

from __future__ import annotations

from typing import FrozenSet, Mapping, Optional, Sequence, Tuple

from envdoctor.model.named_tuple import NamedTuple
from envdoctor.model.text_enum import TextEnum
from envdoctor.model.versions import normal_name
from envdoctor.model.wants import Want

_LEAST_PINS_WHEN_FROZEN, _PINNED_SHARE_WHEN_FROZEN = 25, 0.9


class Origin(TextEnum):
    """The kind of place that asks for a package. An earlier one outranks a later one."""

    DEPENDENCY_FILE = "dependency-file"
    """requirements.txt, pyproject.toml or conda's environment.yml."""
    SETUP = "setup"
    """setup.py or setup.cfg."""
    INSTRUCTIONS = "instructions"
    """An install line in a README, in install notes, in a shell script or in a Dockerfile."""
    BUILD_SYSTEM = "build-system"
    """build-system.requires in pyproject.toml."""
    ANOTHER_PACKAGE = "another-package"
    """Nothing names torch, but a package that is asked for requires it."""


class Declared(NamedTuple):
    """A package that the project asks for. `want.where` has the file and the line."""

    want: Want
    origin: Origin


class AddressKind(TextEnum):
    """What an installer would take from an address."""

    INDEX = "index"
    """An index, or a page of links."""
    PACKAGE = "package"
    """One package: a wheel, an archive or a repository."""


class Address(NamedTuple):
    """A URL that the project tells an installer to use."""

    url: str
    kind: AddressKind
    where: str
    is_optional: bool = False
    """True where only `Needs.optional` has a package from it."""


class Clone(NamedTuple):
    """A repository that the project's instructions clone."""

    url: str
    branch: Optional[str]
    folder: str
    """Where they put it, relative to the project's folder."""
    where: str
    is_recursive: bool = False
    """Its submodules are cloned too."""

    @property
    def requirement(self) -> str:
        """Its address as pip takes it."""
        return f"git+{self.url}" + (f"@{self.branch}" if self.branch else "")


class ThirdPartyImport(NamedTuple):
    """Something from outside the project and the standard library that a file needs to load."""

    module: str
    name: Optional[str]
    """None for `import module`. An attribute may be dotted."""
    file: str
    """Relative to the project's folder, with forward slashes."""
    line: int
    distribution: Optional[str]
    """The usual one that installs the module; None where the matrix knows none."""
    is_attribute: bool = False
    """True for `module.name` in an expression, which imports nothing."""
    is_aside: bool = False
    """True in tests, documentation and examples, which the project runs without."""
    is_main: bool = True
    """False in a file that none of the project's programs is seen to load."""
    is_conditional: bool = False
    """True where only a replay in one environment shows that it runs, as under an `if`."""

    @property
    def wanted(self) -> str:
        """The module, or the name with its module."""
        return f"{self.module}.{self.name}" if self.name else self.module

    @property
    def place(self) -> str:
        """The file and the line."""
        return f"{self.file} line {self.line}"


def is_named_after(package: str, module: str) -> bool:
    """Whether a package has a module's name, alone or among other words."""
    top = normal_name(module.partition(".")[0])
    return f"-{top}-" in f"-{package}-" or top.replace("-", "") == package.replace("-", "")


class Extension(NamedTuple):
    """A setup.py of the project's that compiles code."""

    folder: str
    """Relative to the project's folder; `.` for that folder itself."""
    where: str
    uses_torch: bool
    """Whether torch's extension builder compiles it, against the installed torch."""
    uses_cuda: bool
    uses_cython: bool = False
    name: Optional[str] = None
    """Its distribution's, if the script states one."""
    is_in_a_package: bool = False
    """Whether an __init__.py lies beside the script."""
    builds_submodules: bool = False
    """False where it is known to build only top-level modules, which work from anywhere."""
    root_of_names: str = "."
    """The folder in which its modules' dotted names begin, relative to the script's."""

    @property
    def script(self) -> str:
        """Its setup.py, relative to the project's folder."""
        return "setup.py" if self.folder == "." else f"{self.folder}/setup.py"


class Needs(NamedTuple):
    """All that a project's files show of what it needs. None of them is run."""

    folder: str
    name: Optional[str] = None
    """The project's own distribution, if it can be installed as one."""
    declared: Tuple[Declared, ...] = ()
    """What to install. Each package comes from one file, which may name it more than once."""
    optional: Tuple[Declared, ...] = ()
    """What only an extra, a further file, an optional step or a subfolder asks for.

    It says which distribution and version the project means by an import. A conda package whose
    name the matrix does not know on PyPI is here too, as PyPI's may be another program.
    """
    further: Tuple[Want, ...] = ()
    """What the extras and the further dependency files ask for, the newest versions first."""
    build_requires: Tuple[Want, ...] = ()
    addresses: Tuple[Address, ...] = ()
    main_file: Optional[str] = None
    """The first file from which wants are taken, relative to the project's folder."""
    included_files: Tuple[str, ...] = ()
    """The files from which that one takes requirements, relative to the project's folder."""
    python: Optional[str] = None
    """The minor version that a conda file, the instructions or .python-version names."""
    requires_python: str = ""
    conda_cuda: Optional[str] = None
    """The specifier of cudatoolkit or pytorch-cuda; `cpu` for cpuonly."""
    imports: Tuple[ThirdPartyImport, ...] = ()
    folder_imports: Mapping[str, Sequence[ThirdPartyImport]] = {}
    """For each declared folder, by its package's name, the code's imports of its modules."""
    own_modules: FrozenSet[str] = frozenset()
    """The undotted name of each of its Python files, of their folders, and of its builds."""
    scripts: Mapping[str, bool] = {}
    """The Python files whose imports count, each with whether it is of the main code."""
    extensions: Tuple[Extension, ...] = ()
    problems: Tuple[str, ...] = ()
    """The files and lines that could not be understood."""
    other_projects: Tuple[str, ...] = ()
    """The subfolders that are projects of their own, whose further imports do not count."""
    absent_submodules: Tuple[str, ...] = ()
    """The folders of the git submodules that the clone has left empty."""
    clones: Tuple[Clone, ...] = ()

    @property
    def wants(self) -> list[Want]:
        """The wants of `declared`."""
        return [each.want for each in self.declared]

    @property
    def is_frozen(self) -> bool:
        """Whether it asks for a long list of exact versions, as `pip freeze` writes one."""
        pinned = {want.name for want in self.wants if want.pin}
        names = {want.name for want in self.wants if not (want.url or want.conda)}
        least = max(_LEAST_PINS_WHEN_FROZEN, _PINNED_SHARE_WHEN_FROZEN * len(names))
        return len(pinned) >= least

    @property
    def without_requirements(self) -> list[str]:
        """The packages that the instructions install with `--no-deps`, other than torch."""
        told = (want for want, origin in self.declared if origin == Origin.INSTRUCTIONS)
        return sorted({want.name for want in told if want.no_deps and want.name != "torch"})

    @property
    def overrides(self) -> set[str]:
        """The packages in uv's `override-dependencies`, on which no other package has a say."""
        filed = (want for want, origin in self.declared if origin == Origin.DEPENDENCY_FILE)
        return {want.name for want in filed if want.no_deps}
