"""Read what a source archive requires, without unpacking or building it."""

from __future__ import annotations

import email
import io
import os
import ssl
import tarfile
import urllib.request
import zipfile
from http.client import HTTPException
from typing import Iterator, Mapping, NamedTuple, Optional, Tuple

from packaging.requirements import InvalidRequirement, Requirement

from envdoctor.model.patterns import Pattern
from envdoctor.model.versions import normal_name

_LARGEST_ARCHIVE = 64 << 20
_LARGEST_FILE = 1 << 20
_SECONDS = 30
_FILE_OF_INTEREST = Pattern(
    r"[^/]+/(PKG-INFO|setup\.py|pyproject\.toml|(?:[^/]+/)?[^/]+\.egg-info/requires\.txt)",
    matches={"a-1/PKG-INFO": "PKG-INFO", "a-1/a.egg-info/requires.txt": "a.egg-info/requires.txt"},
    misses=["a-1/tests/setup.py"],
    tested_with="fullmatch",
)
_IMPORTS_TORCH = Pattern(
    r"(?m)^\s*(?:import|from) torch\b",
    matches=["    from torch.utils import cpp_extension"],
    misses=["install_requires=['torch']", "import torchmetrics"],
)
_BUILD_REQUIREMENTS = Pattern(
    r"(?m)(?:setup_requires|^requires) *= *\[([^\]]*)\]",
    matches={"setup_requires=['numpy', 'torch']": "'numpy', 'torch'"},
    misses=["install_requires=['torch']"],
)
_QUOTED_NAME = Pattern(
    r"""['"]([A-Za-z][\w.-]*)[<>=!~ \d.,*]*['"]""",
    matches={"'Cython>=0.29'": "Cython"},
    misses=["'dataclasses; python_version<3'"],
)


class SourceArchive(NamedTuple):
    """What one release's source archive says of itself."""

    version: str
    requires: Optional[Tuple[str, ...]] = None
    """None if the archive could not be read."""
    builds_with_torch: bool = False
    build_requires: Tuple[str, ...] = ()
    """The names of the packages that its build asks for."""

    @property
    def is_stub(self) -> bool:
        """Whether its build only downloads a wheel from elsewhere, as NVIDIA's wheel-stub does."""
        return any(name.endswith("-stub") for name in self.build_requires)


def read(version: str, url: str | None, variables: Mapping[str, str]) -> SourceArchive:
    """Fetch an archive and read it. `variables` are uv's, and may name the certificates."""
    try:
        files = dict(_files_in(_fetched(url or "", variables)))
    except (OSError, ValueError, EOFError, HTTPException, tarfile.TarError, zipfile.BadZipFile):
        return SourceArchive(version)
    lines = email.message_from_string(files.get("PKG-INFO", "")).get_all("Requires-Dist")
    if not lines:
        listed = next((text for name, text in files.items() if name.endswith(".txt")), "")
        lines = list(_from_requires_txt(listed))
    build_files = files.get("setup.py", "") + "\n" + files.get("pyproject.toml", "")
    requires = tuple(filter(_is_from_an_index, map(str, lines)))
    listed = " ".join(_BUILD_REQUIREMENTS.findall(build_files))
    build_requires = tuple(map(normal_name, _QUOTED_NAME.findall(listed)))
    uses_torch = bool(_IMPORTS_TORCH.search(build_files)) or "torch" in build_requires
    return SourceArchive(version, requires, uses_torch, build_requires)


def _fetched(url: str, variables: Mapping[str, str]) -> bytes:
    """Return the content of a URL, or of a file in a local index."""
    if os.path.isabs(url):
        with open(url, "rb") as file:
            return file.read(_LARGEST_ARCHIVE)
    context = ssl.create_default_context(cafile=variables.get("SSL_CERT_FILE"))
    with urllib.request.urlopen(url, timeout=_SECONDS, context=context) as response:
        return bytes(response.read(_LARGEST_ARCHIVE))


def _files_in(archive: bytes) -> Iterator[tuple[str, str]]:
    """Yield the name and the text of each file that describes the package."""
    if archive.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(archive)) as zipped:
            for match in filter(None, map(_FILE_OF_INTEREST.fullmatch, zipped.namelist())):
                with zipped.open(match[0]) as file:
                    yield match[1], file.read(_LARGEST_FILE).decode(errors="replace")
        return
    with tarfile.open(fileobj=io.BytesIO(archive)) as packed:
        for member in packed:
            wanted = _FILE_OF_INTEREST.fullmatch(member.name)
            content = packed.extractfile(member) if wanted and member.isfile() else None
            if wanted and content:
                yield wanted[1], content.read(_LARGEST_FILE).decode(errors="replace")


def _from_requires_txt(text: str) -> Iterator[str]:
    """Yield the requirements in setuptools' own format, whose sections are `[extra:marker]`."""
    extra = marker = ""
    for line in filter(None, map(str.strip, text.splitlines())):
        if line.startswith("["):
            extra, _, marker = line.strip("[]").partition(":")
        elif not extra:
            yield f"{line}; {marker}" if marker else line


def _is_from_an_index(line: str) -> bool:
    """Whether a line is a requirement that names no URL, from which uv might have to build."""
    try:
        return not Requirement(line).url
    except InvalidRequirement:
        return False
