"""Tell a project's main code from the files that lie beside it.

A repository also holds copies of other projects, optional backends and leftovers that nothing
loads. Their imports may well be impossible, and the project runs all the same.
"""

from __future__ import annotations

import os
import posixpath
from pathlib import PurePosixPath
from typing import AbstractSet, Iterable, Iterator, Mapping, Sequence

from envdoctor.host.files import read_bytes
from envdoctor.model.patterns import Pattern
from envdoctor.parse.python_source import Need

_LONGEST_TEXT = 1 << 18
_MOST_TEXTS = 500
_NAMES_PROGRAMS = Pattern(
    r"(?i)readme[^/]*|pyproject\.toml|setup\.(?:py|cfg)|(?:scripts?/)?[^/]+\.sh|.+\.ya?ml",
    matches=["README.md", "setup.py", "scripts/train.sh", "configs/a/b.yaml"],
    misses=["llava/README.md", "llava/serve/run.sh"],
    tested_with="fullmatch",
)
_PATH_OR_MODULE = Pattern(
    r"\w+(?:[./-]\w+)+",
    matches={"python ./tools/train.py": "tools/train.py", "target: a.b.Net": "a.b.Net"},
    misses=["python train"],
)
_DOTTED_STRING = Pattern(
    r"""['"](\w+(?:\.\w+)+)['"]""", matches={'{"target": "a.b.Net"}': "a.b.Net"}, misses=["a.b()"]
)
_PACKAGE_AT_THE_TOP = Pattern(
    r"(?:src/)?(\w+)/__(?:init|main)__\.py",
    matches={"src/pkg/__init__.py": "pkg"},
    misses=["pkg/a/__init__.py"],
    tested_with="fullmatch",
)
_LINKED_PATH = Pattern(
    r"""(?:\]\(|href=["'])(?:\./)?([\w-]+(?:/[\w-]+)*)/?(?:README\.md)?[)"']""",
    matches={"[demo](./demo/web/)": "demo/web", '<a href="demo/README.md">': "demo"},
    misses=["[demo](https://example.org/demo)", "![demo](demo/a.gif)"],
)
_IMPORTS_BY_NAME = ("import_module(", "__import__(")
_FILES_OF_A_PROJECT = ("pyproject.toml", "environment.yml", "environment.yaml")
_PACKAGING_TOOLS = ("setuptools", "distutils", "skbuild")


class MainCode:
    """The files that a project's programs load, as far as plain import statements show it.

    The programs are the scripts and packages at the top, and whatever the README, a shell script,
    a configuration or the packaging names.
    """

    def __init__(
        self,
        folder: str,
        files: Sequence[str],
        needs: Mapping[str, Sequence[Need]],
        examples: AbstractSet[str],
    ) -> None:
        """`files` are relative to the folder. `needs` has the imports of each file that may count.

        One of the `examples` is a program only if the README names it.
        """
        self._folder, self._needs, self._examples = folder, needs, examples
        self._by_ending: dict[str, list[str]] = {}
        """The files that each of `c`, `b/c` and `a/b/c` may stand for."""
        for file in needs:
            parts = _module_path(file).split("/")
            for start in range(len(parts)):
                self._by_ending.setdefault("/".join(parts[start:]), []).append(file)
        programs = set(self._programs(files))
        self.files = self._reached_from(programs) or needs.keys() - examples
        """All but the examples, in a project that shows no program."""
        readmes = (file for file in files if file.lower().startswith("readme"))
        linked = {path for file in readmes for path in _LINKED_PATH.findall(self._text_of(file))}
        in_linked = {file for file in examples if posixpath.dirname(file) in linked}
        self.linked_examples = self._reached_from(in_linked) & examples
        """The examples in a folder to which the README links, and those that they load."""
        marks = filter(self._marks_a_project, files)
        self._inner_projects = [
            inner
            for inner in filter(None, map(posixpath.dirname, marks))
            if not any(program.startswith(f"{inner}/") for program in programs)
        ]

    def other_project_of(self, file: str) -> str | None:
        """Return the subfolder that is a project of its own, if a file belongs only to that."""
        around = (each for each in self._inner_projects if file.startswith(f"{each}/"))
        return None if file in self.files else min(around, default=None)

    def _marks_a_project(self, file: str) -> bool:
        """Whether a file describes a project. A setup.py may also be a module like any other."""
        name = posixpath.basename(file)
        if name == "setup.py":
            return any(tool in self._text_of(file) for tool in _PACKAGING_TOOLS)
        return name in _FILES_OF_A_PROJECT

    def _programs(self, files: Sequence[str]) -> Iterator[str]:
        """Yield the files with which a user starts."""
        for file in self._needs.keys() - self._examples:
            if "/" not in file or _PACKAGE_AT_THE_TOP.fullmatch(file):
                yield file
        texts = sorted(filter(_NAMES_PROGRAMS.fullmatch, files), key=lambda file: file.count("/"))
        for text in texts[:_MOST_TEXTS]:
            named = set(self._named_in(text))
            yield from named if text.lower().startswith("readme") else named - self._examples

    def _named_in(self, text: str) -> Iterator[str]:
        """Yield the files whose paths or dotted names stand in a file of text."""
        for word in set(_PATH_OR_MODULE.findall(self._text_of(text))):
            if word.endswith(".py"):
                yield from self._files_at(_module_path(word), [""], or_anywhere="/" not in text)
            elif "/" not in word:
                yield from self._named_by(word)

    def _text_of(self, file: str) -> str:
        """Return the beginning of a file, to search in; nothing if it cannot be read."""
        return read_bytes(os.path.join(self._folder, file), _LONGEST_TEXT).decode(errors="replace")

    def _named_by(self, dotted: str) -> Iterator[str]:
        """Yield the file that a dotted name stands for. Its last part may be a class."""
        for module in (dotted, dotted.rpartition(".")[0]):
            yield from self._files_at(module.replace(".", "/"), ["", "src"])

    def _reached_from(self, programs: Iterable[str]) -> set[str]:
        """Return the programs, and all that loading them loads."""
        reached = set(programs)
        waiting = list(reached)
        while waiting:
            found = set(self._loaded_by(waiting.pop())) - reached
            reached |= found
            waiting += found
        return reached

    def _loaded_by(self, file: str) -> Iterator[str]:
        """Yield the package around a file, and the files that it imports or names in a string.

        One that imports modules by their names, as a registry does, may load any beside it.
        """
        folder = posixpath.dirname(file)
        package = posixpath.dirname(folder) if file.endswith("/__init__.py") else folder
        if f"{package}/__init__.py" in self._needs:
            yield f"{package}/__init__.py"
        for need in self._needs[file]:
            yield from self._imported(need, file)
        text = self._text_of(file)
        for dotted in set(_DOTTED_STRING.findall(text)):
            yield from self._named_by(dotted)
        if any(sign in text for sign in _IMPORTS_BY_NAME):
            yield from (other for other in self._needs if posixpath.dirname(other) == folder)

    def _imported(self, need: Need, file: str) -> Iterator[str]:
        """Yield the files that an import in a file may run."""
        folder, module = posixpath.dirname(file), need.module.lstrip(".")
        level = len(need.module) - len(module)
        roots = [folder, "", "src"]
        if file in self._examples:  # The example's script may lie in any folder above.
            roots += map(str, PurePosixPath(folder).parents)
        if level:
            roots = [posixpath.normpath(posixpath.join(folder, *[".."] * (level - 1)))]
        for parts in ([module], [module, need.name or ""]):
            path = ".".join(filter(None, parts)).replace(".", "/")
            yield from self._files_at(path, roots, or_anywhere=not level)

    def _files_at(self, path: str, roots: Sequence[str], or_anywhere: bool = False) -> list[str]:
        """Return the files of a module that lies in one of some folders, or else in any."""
        wanted = {posixpath.normpath(posixpath.join(root, path)) for root in roots}
        candidates = self._by_ending.get(path, [])
        near = [file for file in candidates if _module_path(file) in wanted]
        if near or not or_anywhere:
            return near
        return [file for file in candidates if file not in self._examples]


def _module_path(file: str) -> str:
    """Return `a/b` for a/b.py and for a/b/__init__.py."""
    path = posixpath.splitext(file)[0]
    return posixpath.dirname(path) if path.endswith("/__init__") else path
