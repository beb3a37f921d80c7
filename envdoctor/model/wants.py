"""What a person or a dependency file asks to have installed."""

from __future__ import annotations

from typing import Optional

from envdoctor.model.named_tuple import NamedTuple
from envdoctor.model.patterns import Pattern
from envdoctor.model.text_enum import TextEnum
from envdoctor.model.versions import pinned_version

ANY_VARIANT = "*"
"""In `Want.indexes`: a page that lists every variant of torch."""
NIGHTLY = "nightly/"
"""In `Want.indexes`: it comes before the variant of an index of nightly builds."""

_LONGEST_QUOTE = 120
_LINE_FOR_TORCH = Pattern(
    r"\W*(?:py)?torch(?![\w-])",
    matches=["torch=>2", "- pytorch 2"],
    misses=["torchvision=>1", "torch-scatter"],
    tested_with="match",
)


class InstallMode(TextEnum):
    """What an install does with a package."""

    IF_NEEDED = "if-needed"
    """Install it, unless what is there meets the want already."""
    UPGRADE = "upgrade"
    FORCE = "force"
    """Install it again, whatever is there."""
    REMOVE = "remove"
    IN_IMAGE = "in-image"
    """Nothing: it comes with a base image."""


class Want(NamedTuple):
    """One package that is asked for, and where the installer may take it from."""

    name: str
    specifier: str = ""
    """PEP 440, without a +variant tag."""
    variant: Optional[str] = None
    """From its tag, its wheel's name, or conda's build string."""
    where: str = ""
    """The file and line that ask for it."""
    url: Optional[str] = None
    wheel_tags: Optional[tuple[str, str]] = None
    """The Python and platform tags, where it names one wheel."""
    indexes: tuple[str, ...] = ()
    """What PyTorch's indexes offer it as: `cu118`, `nightly/cu118`, or `*` for every variant."""
    pypi: bool = True
    """Whether the install looks at PyPI too."""
    conda: bool = False
    only_limits: bool = False
    """From a constraints file: it installs nothing."""
    channels: tuple[str, ...] = ()
    """conda's, the preferred one first."""
    built_for: Optional[str] = None
    """The minor version of torch that its wheel was compiled against."""
    mode: InstallMode = InstallMode.IF_NEEDED
    no_deps: bool = False
    doubt: Optional[str] = None
    """Why the file does not show which build this is."""
    extras: tuple[str, ...] = ()
    index_urls: tuple[str, ...] = ()
    """The indexes that its install names, in uv's order of preference."""
    find_links: tuple[str, ...] = ()
    editable: bool = False
    """Asked for with `-e`."""

    @property
    def pin(self) -> str | None:
        """The exact version that the specifier names, if it names one."""
        return pinned_version(self.specifier)

    @property
    def path(self) -> str | None:
        """Its `url`, if that is the path of a folder or a file."""
        return None if self.url is None or "://" in self.url else self.url

    def __str__(self) -> str:
        if self.variant and self.pin:
            return f"{self.name}{self.specifier}+{self.variant}"
        return self.name + self.specifier


class ManagedProject(NamedTuple):
    """A pyproject.toml that a tool keeps the environment in step with."""

    tool: str
    folder: str
    selection: tuple[str, ...] = ()
    """The options that select the extra or group that is judged."""
    by_hand: bool = False
    """The tool's own command for a change would overwrite what the file says of other machines."""


class Manifest:
    """What a dependency file asks for. The readers in manifests/ fill it in."""

    def __init__(self) -> None:
        self.wants: list[Want] = []
        """What the last install asks for."""
        self.earlier: list[list[Want]] = []
        """The installs before it, in order."""
        self.others: list[Manifest] = []
        """The same file with each of its other extras for a GPU."""
        self.locked: list[Want] = []
        """The versions that a lock file holds, as limits for what the wants require."""
        self.included: list[str] = []
        """The paths of the files that `-r` and `-c` have brought in."""
        self.takes_newest = True
        """False where the installer is told to prefer older releases."""
        self.problems: list[str] = []
        """The lines that could not be understood."""
        self.bound_of_pytorch = ""
        """The specifier of a line that asks pip for torch by conda's name."""
        self.python: str | None = None
        """The version that the file installs."""
        self.brings_python = False
        """Whether an image or conda's solver settles the Python, where the file names none."""
        self.system: str | None = None
        """The distribution whose own Python is used, such as ubuntu22.04."""
        self.machine: str | None = None
        """The processor that a Dockerfile builds its Linux image for, such as aarch64."""
        self.requires_python = ""
        """PEP 440 specifiers; `||` parts alternatives."""
        self.conda_cuda: str | None = None
        """The specifier of cudatoolkit or pytorch-cuda; `cpu` for cpuonly."""
        self.image: str | None = None
        """A Dockerfile's base image."""
        self.nvcc: str | None = None
        """The version of nvcc in a Dockerfile's base image; empty where that has none."""
        self.installer: str | None = None
        self.project: ManagedProject | None = None

    @property
    def installs(self) -> list[list[Want]]:
        """The wants of every install, in the order in which they run."""
        return [*self.earlier, self.wants]

    @property
    def uv_project(self) -> str | None:
        """The folder of the project, if `uv add` can change its torch."""
        project = self.project
        if project and project.tool == "uv" and not project.by_hand:
            return project.folder
        return None

    def begin_install(self) -> None:
        """Close the current install, if it wants anything, and start an empty one."""
        if self.wants:
            self.earlier = self.installs
            self.wants = []

    def add_problem(self, where: str, why: str, text: str) -> None:
        """Record a faulty line, with the start of its text."""
        self.problems.append(f"{where}: {why}: {text[:_LONGEST_QUOTE]}")

    def skip(self, where: str, why: str, text: str) -> None:
        """Record a line that is left out. If it is torch's own, the file's torch is in doubt."""
        self.add_problem(where, why, text.strip())
        if _LINE_FOR_TORCH.match(text):
            self.wants.append(Want("torch", where=where, doubt=why))
