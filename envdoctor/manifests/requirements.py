"""requirements.txt, and pip's arguments wherever they stand."""

from __future__ import annotations

import os
import tempfile
from typing import Any, Iterable, Mapping, NamedTuple
from urllib.parse import unquote, urlsplit

from packaging.specifiers import SpecifierSet
from packaging.utils import parse_wheel_filename
from pip_requirements_parser import RequirementsFile

from envdoctor.manifests import conda_specs
from envdoctor.manifests.indexes import Indexes, offered_by
from envdoctor.model.patterns import Pattern
from envdoctor.model.versions import normal_name, variant_tag
from envdoctor.model.wants import Manifest, Want
from envdoctor.parse.text import Unreadable, at_most, read_file

_MOST_INCLUDES, _MOST_ENTRIES = 100, 5000
_RELEASES_OF_THE_PLACEHOLDER = ("0.1.2", "1.0.2")
"""Those of PyPI's `pytorch`, which tools write into files. They say nothing of torch's version."""
_INLINE_OPTION = Pattern(
    r"\s+(?:--(?:extra-)?index-url|--find-links|-[fi])[ =]\S+",
    matches=["torch --index-url https://example.org"],
    misses=["torch --hash=sha256:0"],
)
_SEVERAL = Pattern(
    r"[\w.-]+ *[=<>~]=? *\d[\w.+*]* +[A-Za-z]",
    matches=["torch==2.1.0 torchvision"],
    misses=["torch==2.1.0 ; os_name"],
    tested_with="match",
)
_WORD_OF_A_NAME = Pattern(r"[a-z0-9]+", matches={"_vendor": "vendor"}, misses=[".."])
_LOCAL_TAG = Pattern(r"\+[\w.]+", matches={"==2.1.0+cu118,<3": "+cu118"})
_REVISION_OR_FRAGMENT = Pattern(
    r"(?:\.git)?@[^/]*(?:/[^/]*)?$|#.*",
    matches={"NVIDIA/apex.git@release/1": ".git@release/1", "apex#egg=apex": "#egg=apex"},
)
_GIT_PROTOCOL = Pattern(
    r"^(?:git\+)?git://(?=github\.com/)",
    matches=["git+git://github.com/a/b.git", "git://github.com/a/b.git"],
    misses=["git+https://github.com/a/b.git", "git+git://example.org:9418/b.git"],
)
"""GitHub has not served it since March 2022."""
_TORCH_OF_A_WHEEL = Pattern(
    r"\+pt(\d)(\d+)|torch(\d)\.(\d+)",
    matches=["2.1.2+pt21cu121", "2.6.3+cu12torch2.4", "/torch1.10/"],
    misses=["torch-2.1.0"],
)
_NO_ENTRY = Pattern(
    r"\s*(#|--hash|$)",
    matches=["", "# note", "  --hash=sha256:0"],
    misses=["torch"],
    tested_with="match",
)


class Line(NamedTuple):
    """A line of requirements, with the file and number by which a message names it."""

    where: str
    text: str


def numbered(text: str, name: str) -> list[Line]:
    """Return the lines of the file of this name, each with its place."""
    return [Line(f"{name} line {n}", line) for n, line in enumerate(text.splitlines(), 1)]


def want_of(name: str | None, specifier: str, url: str | None, where: str) -> Want | None:
    """Return the want for a requirement; None if it has no name, even in its URL.

    Raises ValueError for a malformed specifier or wheel name.
    """
    if url and _file_name(url).endswith(".whl"):
        return _want_of_wheel(url, where)
    if url and not name:
        name = valid_name(_repository_name(url))
    if not name:
        return None
    if url and url.startswith("file:"):
        url = _local_path(url)
    return Want(
        name=normal_name(name),
        specifier=str(SpecifierSet(_LOCAL_TAG.sub("", specifier))),
        variant=variant_tag(specifier),
        where=where,
        url=_GIT_PROTOCOL.sub("git+https://", url) if url else None,
        built_for=_built_for(specifier),
    )


def valid_name(text: str) -> str:
    """Return `my-tool` for `My Tool`, as a build does; empty if no letter or digit is left."""
    return "-".join(_WORD_OF_A_NAME.findall(text.lower()))


def _local_path(url: str) -> str | None:
    """Return the path of a `file:` address; None for one of another machine.

    pip freeze writes the path at which conda built a package, which says nothing.
    """
    path = unquote(urlsplit(url).path)
    return path if path and (not path.startswith("/") or os.path.exists(path)) else None


def _want_of_wheel(url: str, where: str) -> Want:
    """Return the want that a wheel's address stands for. Raises ValueError for a malformed name."""
    name, version, _, tags = parse_wheel_filename(_file_name(url))
    tag = min(tags, key=str)
    python = "py3" if tag.abi == "abi3" else tag.interpreter
    return Want(
        name=name,
        specifier=f"=={version.public}",
        variant=variant_tag(str(version)) or offered_by(url.rpartition("/")[0]),
        where=where,
        url=url,
        wheel_tags=(python, tag.platform),
        built_for=_built_for(unquote(url)),
    )


def _file_name(url: str) -> str:
    """Return the last part of an address or a path, without its query or fragment."""
    return unquote(url.partition("#")[0].partition("?")[0]).rpartition("/")[2]


def _repository_name(url: str) -> str:
    """Return apex for an address such as git+https://host/NVIDIA/apex.git@master, or libs/apex."""
    path = url.split("://")[-1].partition("/")[2] if ":" in url else url
    name = _REVISION_OR_FRAGMENT.sub("", path).rstrip("/").rpartition("/")[2]
    return name[: -len(".git")] if name.endswith(".git") else name


def _built_for(text: str) -> str | None:
    """Return the minor version of torch that an extension's tag or address names."""
    match = _TORCH_OF_A_WHEEL.search(text)
    return ".".join(filter(None, match.groups())) if match else None


class InstallReader:
    """Reads one install, whose index options hold for all its lines and included files."""

    def __init__(
        self, manifest: Manifest, markers: Mapping[str, str], indexes: Indexes | None = None
    ) -> None:
        self._manifest, self._markers = manifest, markers
        self._wants: list[Want] = []
        self._indexes = indexes or Indexes()
        self._open: list[str] = []
        self._includes = self._entries = 0

    def install(self, lines: Iterable[Line], folders: list[str]) -> list[Want]:
        """Return the wants of these lines. Included files are looked for in `folders`."""
        self._read(list(lines), folders, only_limits=False)
        return [want if want.conda else self._indexes.bind(want) for want in self._wants]

    def _skip(self, line: Line, why: str) -> None:
        """Record that a line is left out, and why."""
        self._manifest.skip(line.where, why, line.text)

    def _read(self, lines: list[Line], folders: list[str], only_limits: bool) -> None:
        """Add the requirements, options and includes of one file's lines."""
        self._entries += sum(not _NO_ENTRY.match(line.text) for line in lines)
        at_most(_MOST_ENTRIES, self._entries, "requirements")
        texts = [self._for_pip(line) for line in lines]
        with tempfile.TemporaryDirectory() as scratch:  # The library reads only from files.
            path = os.path.join(scratch, "requirements.txt")
            with open(path, "w", encoding="utf-8-sig") as file:
                file.write("\n".join(texts) + "\n")
            parsed = RequirementsFile.from_file(path)
        for invalid in parsed.invalid_lines:
            self._skip(lines[invalid.line_number - 1], "not a requirement")
        for each in parsed.requirements:
            self._add_requirement(each, lines[each.line_number - 1], only_limits)
        for option in parsed.options:
            self._apply_options(option.options, lines[option.line_number - 1], folders, only_limits)

    def _for_pip(self, line: Line) -> str:
        """Return a line as pip's parser should see it; empty if it is conda's or is refused."""
        text = line.text.replace("\xa0", " ").strip()
        if conda_specs.is_exported(text):
            self._wants += conda_specs.read(text, line.where, self._manifest)
            return ""
        if _SEVERAL.match(text):
            self._skip(line, "pip takes one requirement a line")
            return ""
        if not text.startswith(("-", "#")) and _INLINE_OPTION.search(text.partition(" #")[0]):
            why = "pip ignores an index option that is not on a line of its own"
            self._manifest.add_problem(line.where, why, text)
            return _INLINE_OPTION.sub("", text)
        return "" if text == "@EXPLICIT" else text

    def _add_requirement(self, parsed: Any, line: Line, only_limits: bool) -> None:
        """Add the want for a parsed requirement, unless its marker excludes this machine."""
        try:
            if parsed.marker and not parsed.marker.evaluate({"extra": "", **self._markers}):
                return
            url = parsed.link.url if parsed.link else None
            want = want_of(parsed.name, str(parsed.specifier or ""), url, line.where)
        except (ValueError, KeyError):
            self._skip(line, "its version, marker or wheel's name is malformed")
            return
        if want and want.name == "pytorch":
            self._skip(line, "on PyPI the package is called torch")
            if want.pin not in _RELEASES_OF_THE_PLACEHOLDER:
                self._manifest.bound_of_pytorch = want.specifier
        elif want:
            extras = tuple(sorted(parsed.extras))
            want = want._replace(extras=extras, editable=bool(parsed.is_editable))
            self._wants.append(want._replace(only_limits=only_limits))

    def _apply_options(
        self, options: Mapping[str, Any], line: Line, folders: list[str], only_limits: bool
    ) -> None:
        """Take over a line's index options, and read the files that it includes."""
        indexes = self._indexes
        indexes.main = options.get("index_url") or indexes.main
        indexes.extra += options.get("extra_index_urls", ())
        indexes.links += options.get("find_links", ())
        indexes.no_index |= bool(options.get("no_index"))
        indexes.pre |= bool(options.get("pre"))
        for key in ("requirements", "constraints"):
            for name in options.get(key, ()):
                self._include(name, line, folders, only_limits or key == "constraints")

    def _include(self, name: str, line: Line, folders: list[str], only_limits: bool) -> None:
        """Read the file that -r or -c names, or record why that cannot be done."""
        name = name.replace("\\", "/")
        names = [name, os.path.basename(name)]
        if os.path.isabs(name):  # It belongs to the image or machine that the file was written for.
            names = [os.path.basename(name)]
        paths = (os.path.join(folder, each) for each in names for folder in folders)
        path = next(filter(os.path.isfile, paths), None)
        if "://" in name or path is None:
            self._skip(line, "an address is not fetched" if "://" in name else "no such file")
        elif os.path.realpath(path) in self._open:
            self._skip(line, "the includes go in a circle")
        else:
            self._includes += 1
            at_most(_MOST_INCLUDES, self._includes, "includes")
            try:
                text = read_file(path)
            except (OSError, Unreadable):
                self._skip(line, "it is empty or cannot be read")
                return
            self._manifest.included.append(path)
            self._open.append(os.path.realpath(path))
            self._read(numbered(text, name), [os.path.dirname(path)], only_limits)
            self._open.pop()
