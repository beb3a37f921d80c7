"""What is wrong with the files of a distribution other than torch and its own."""

from __future__ import annotations

from typing import Optional, Tuple

from envdoctor.model.named_tuple import NamedTuple
from envdoctor.model.text_enum import TextEnum


class FileFaultKind(TextEnum):
    """The ways in which a distribution's files can be wrong."""

    GONE = "gone"
    """Files that its import runs are deleted or cut short."""
    INCOMPLETE = "incomplete"
    """Other files of it are."""
    INTERRUPTED = "interrupted"
    """pip put it aside to replace it, and never finished. `paths` are what that left."""
    UNFINISHED = "unfinished"
    """Its installer ended before it had written the list of files."""
    HALF_WRITTEN = "half-written"
    """It has no record, and so no version, and lacks its own module `other`."""
    LEFTOVER = "leftover"
    """Folders such as ~umpy that pip left, and that nothing uses."""
    TWO_RECORDS = "two-records"
    SHARED = "shared"
    """Another version of a variant, which is `other`, has the same files."""
    OVERWRITTEN = "overwritten"
    """The unrelated distribution `other` has written over its main module."""
    HIDDEN = "hidden"
    """A file or folder of the user's is found before it."""
    HIDDEN_FROM_ITSELF = "hidden-from-itself"
    """The same, and that file tries to import it."""
    HIDDEN_FROM_A_SCRIPT = "hidden-from-a-script"
    """The same, and the script `other` beside that file uses a name that only the package has."""
    REPLACED = "replaced"
    """The same, and that file is a program, or the scripts beside it mean it."""
    ANOTHER_PYTHON = "another-python"
    """Its compiled modules are for the version of Python that is `other`."""
    NUMPY_1 = "numpy-1"
    """Its compiled code was built with the headers of NumPy 1."""
    OLD_PYBIND11 = "old-pybind11"
    """Its compiled code takes NumPy's arrays through a pybind11 that knows only NumPy 1."""


class FileFault(NamedTuple):
    """One fault in a distribution's files."""

    kind: FileFaultKind
    package: str
    """Empty for leftovers."""
    version: str
    paths: Tuple[str, ...]
    other: Optional[str] = None
    installer: Optional[str] = None

    @property
    def label(self) -> str:
        """The package's name and version."""
        return f"{self.package} {self.version}"
