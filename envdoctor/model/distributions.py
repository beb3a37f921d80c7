"""Every installed distribution, and what each states that it requires."""

from __future__ import annotations

from functools import lru_cache
from typing import Optional, Tuple

from envdoctor.model.named_tuple import NamedTuple
from envdoctor.model.patterns import Pattern

_NAME_AND_SPECIFIER = Pattern(
    r"([\w.-]*)(?: @ .*)?(.*)",
    matches={
        "huggingface-hub<2,>=1.5": ("huggingface-hub", "<2,>=1.5"),
        "six": ("six", ""),
        "clip @ git+https://example.org/clip": ("clip", ""),
    },
    tested_with="match",
)

_NO_LIBRARIES = (
    *("test", "tests", "testing", "doc", "docs", "example", "examples", "samples", "benchmarks"),
    *("scripts", "tools", "utils", "setup", "build", "src", "bin", "include", "share", "LICENSE"),
)


class Dependency(NamedTuple):
    """One requirement of a distribution."""

    name: str
    specifier: str
    """Empty where any version will do."""

    def __str__(self) -> str:
        return self.name + self.specifier


class Installed(NamedTuple):
    """A distribution on the examined Python's path. Of several with one name, it is the first."""

    name: str
    """Normalised, as the names in `requires` are."""
    version: str
    requires: Tuple[str, ...] = ()
    """What it requires of this Python and system, such as `numpy>=1.17`, with the extras in use.

    A requirement with an address is written `clip @ URL`.
    From a pasted list or a dependency file, it is only what it requires of the others there.
    """
    modules: Tuple[str, ...] = ()
    """The top-level modules and packages that its record lists."""
    from_index: bool = True
    """False for what came from a folder or a URL, which installing its name would not bring."""
    unread: Optional[str] = None
    """Why its requirements, or some of them, are unknown."""

    @property
    def label(self) -> str:
        """Its name and version."""
        return f"{self.name} {self.version}"

    @property
    def main_modules(self) -> list[str]:
        """Its modules, less folders such as `tests`, which careless wheels install and share."""
        return [module for module in self.modules if module not in _NO_LIBRARIES]

    @property
    def dependencies(self) -> tuple[Dependency, ...]:
        """Its requirements, each as a name and a specifier."""
        return _dependencies(self.requires)

    def address_of(self, name: str) -> str | None:
        """Return the URL from which it requires a package, if it gives one."""
        start = f"{name} @ "
        return next((line[len(start) :] for line in self.requires if line.startswith(start)), None)


@lru_cache(maxsize=4096)
def _dependencies(requires: tuple[str, ...]) -> tuple[Dependency, ...]:
    """Return each requirement as a name and a specifier."""
    return tuple(map(as_dependency, requires))


@lru_cache(maxsize=4096)
def as_dependency(text: str) -> Dependency:
    """Return a requirement such as `numpy>=1.17` as a name and a specifier."""
    return Dependency(*_NAME_AND_SPECIFIER.findall(text)[0])
