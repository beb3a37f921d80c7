"""The imports that will fail, as far as files and versions show it."""

from __future__ import annotations

from typing import Optional, Tuple

from envdoctor.model.named_tuple import NamedTuple

OLD_GENERATED_CODE = ("google.protobuf.descriptor", "FieldDescriptor()")
"""The module and the name that stand for the calls in what a protoc before 3.19 has generated."""


class Pair(NamedTuple):
    """Who imports, and from whom."""

    importer: Optional[str]
    """A distribution; None for the code that --imports names."""
    importer_version: Optional[str]
    provider: Optional[str]
    """A distribution, or `python`; None where nothing that is installed has the module."""
    provider_version: Optional[str]


class FailedImport(NamedTuple):
    """One import of a module or a name that is not there."""

    pair: Pair
    module: str
    name: Optional[str]
    """None where the module itself is lacking."""
    entry: Optional[str]
    """The installed module whose import runs into it; None for the code that --imports names."""
    file: str
    """A package's file is relative to its site folder. A notebook's name ends with the cell."""
    line: Optional[int] = None
    """None where only the versions show it."""
    despite: Optional[str] = None
    """For a missing module, the installed distribution that should have brought it."""
    error: Optional[str] = None
    """What goes wrong where nothing is missing: a call that does not fit, or a refused version."""

    @property
    def wanted(self) -> str:
        """The module, or the name with its module."""
        return f"{self.module}.{self.name}" if self.name else self.module

    @property
    def place(self) -> str:
        """The file and, where it is known, the line."""
        return f"{self.file}, line {self.line}" if self.line else self.file


class Imports(NamedTuple):
    """What following the imports through the files has shown."""

    failures: Tuple[FailedImport, ...] = ()
    refuted: Tuple[Pair, ...] = ()
    """The pairs whose versions clash by the matrix, but whose files do not."""
    gaps: Tuple[str, ...] = ()
    """What could not be followed, and why."""
    code: Optional[str] = None
    """The path that --imports names."""
