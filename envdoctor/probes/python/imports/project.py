"""--imports: follow a script, a notebook or a folder through the project's own modules."""

from __future__ import annotations

import os
from collections import deque
from typing import Iterator, NamedTuple

from envdoctor.host import project_files
from envdoctor.host.files import describe_error, raise_if_obstacle
from envdoctor.model.imports import FailedImport
from envdoctor.model.patterns import Pattern
from envdoctor.parse import notebook_code
from envdoctor.parse.python_source import InvalidSource, Need, read_needs
from envdoctor.probes.python.imports.modules import Modules, read_source_file, top_of
from envdoctor.probes.python.imports.providers import Lack, Providers, may_patch_in
from envdoctor.probes.python.interpreter import Interpreter

_CHANGES_WHAT_IS_FOUND = Pattern(
    rb"\n[^#\n]*(?:sys\.path(?:\.(?:insert|append|extend)\(|(?:\[[^\]\n]*\])? *\+?= )"
    rb"|addsitedir\()"
    rb"|\n[ \t]*[!%][^\n]*(?:\b(?:pip3?|conda|mamba)\b[^\n]* install |\bcd |\bgit clone )",
    matches=[b"\nsys.path.append('..')", b"\nsys.path[:0] = ['a']", b"\n!pip -q install timm"],
    misses=[b"\n# sys.path.append('..')", b"\nprint(sys.path)", b'\nprint("pip install timm")'],
)
_SIGNS_OF_SUCH_CHANGES = (b"sys.path", b"addsitedir", b" install ", b"cd ", b"git clone")


class _File(NamedTuple):
    """A file of the project, as it is reached."""

    path: str
    module: str
    """Its dotted name, which its relative imports start from."""
    roots: tuple[str, ...]
    """The folders that may stand before the installed packages when it runs."""


class Project:
    """The code at one path, with the imports in it that will fail."""

    def __init__(self, path: str, providers: Providers, interpreter: Interpreter) -> None:
        """Read the code. `path` is absolute."""
        self._providers, self._interpreter = providers, interpreter
        self._folder = path if os.path.isdir(path) else os.path.dirname(path)
        self._finders: dict[tuple[str, ...], Modules] = {}
        self._own_names: set[str] = set()
        self._contents: list[bytes] = []
        self._lacks: list[tuple[Lack, str, int]] = []
        self._path_changed_by: str | None = None
        self.gaps: list[str] = []
        self.installed_modules: dict[str, None] = {}
        """The installed modules that it imports, in the order in which they were met."""

        paths = list(self._files_in(path)) if os.path.isdir(path) else [path]
        if not paths:
            self.gaps.append(f"the imports in {path}: it holds no script or notebook")
        self._waiting = deque(map(self._as_script, paths))
        self._reached = set(paths)
        while self._waiting:
            self._read(self._waiting.popleft())
        self.failures = list(self._failures())

    def _files_in(self, top: str) -> Iterator[str]:
        """Yield a folder's scripts and notebooks, less those of environments and hidden folders."""

        def note(error: OSError) -> None:
            """Add a folder that cannot be listed to the gaps."""
            self.gaps.append(f"the imports in {error.filename}: {describe_error(error)}")

        for path in project_files.walk(top, note):
            folder, file = os.path.split(path)
            stem, ending = os.path.splitext(file)
            if ending in (".py", ".ipynb"):
                yield path
            if ending in (".py", ".pyx", ".so", ".pyd"):
                name = os.path.basename(folder) if stem == "__init__" else top_of(file)
                self._own_names.add(name)

    def _as_script(self, path: str) -> _File:
        """Return a file with every folder that it may be meant to run from."""
        folder, file = os.path.split(path)
        parts = [] if file == "__init__.py" else [os.path.splitext(file)[0].replace(".", "_")]
        root = folder
        while os.path.isfile(os.path.join(root, "__init__.py")) and os.path.dirname(root) != root:
            root, package = os.path.split(root)
            parts.insert(0, package)
        roots = [root, folder, self._folder, os.path.join(self._folder, "src")]
        while folder.startswith(self._folder + os.sep):
            folder = os.path.dirname(folder)
            roots.append(folder)
        roots += _working_folder_above(self._folder)
        return _File(path, ".".join(parts), tuple(dict.fromkeys(roots)))

    def _read(self, file: _File) -> None:
        """Judge the imports of one file."""
        shown = os.path.relpath(file.path, self._folder)
        try:
            content = read_source_file(file.path)
            pieces = [(shown, content)]
            if file.path.endswith(".ipynb"):
                cells = notebook_code.cells(content)
                pieces = [(f"{shown}, cell {cell.number}", cell.code.encode()) for cell in cells]
                content = "\n".join(cell.source for cell in cells).encode()
        except (OSError, ValueError) as error:
            raise_if_obstacle(error)
            self.gaps.append(f"the imports of {shown}: it cannot be read: {describe_error(error)}")
            return
        self._contents.append(content)
        if self._path_changed_by is None and _changes_what_is_found(content):
            self._path_changed_by = shown
        for place, code in pieces:
            try:
                needs = read_needs(code, file.module, file.path.endswith("__init__.py"))
            except InvalidSource as error:
                self.gaps.append(f"the imports of {place}: {error.explanation}")
                continue
            for need in needs:
                self._judge(need, file, place)

    def _judge(self, need: Need, file: _File, place: str) -> None:
        """Follow a need into the project, or hold it against what is installed."""
        if need.module.startswith(".") or self._follow_own(need, file):
            return
        lack = self._providers.lack(need.module, need.name, need.is_attribute)
        if lack:
            self._lacks.append((lack, place, need.line))
        elif not need.is_attribute and self._providers.is_installed(need.module):
            submodule = f"{need.module}.{need.name}"
            is_submodule = need.name and self._providers.modules.find(submodule)
            self.installed_modules[submodule if is_submodule else need.module] = None

    def _follow_own(self, need: Need, file: _File) -> bool:
        """Queue the project's files that a need runs, and return whether it is of the project."""
        if file.roots not in self._finders:
            self._finders[file.roots] = Modules(file.roots, self._interpreter.suffixes, {})
        own = self._finders[file.roots]
        top = own.find(top_of(need.module))
        if top is None:
            return False
        if top.file is None and self._providers.modules.find(top.name):
            # A folder without __init__.py, such as `datasets`, yields to an installed package.
            nearest = own.find_nearest(need.module)
            if nearest is None or nearest.file is None:
                return False
        name = f"{need.module}.{need.name}" if need.name else need.module
        while name and not need.is_attribute:
            module = own.find(name)
            if module and module.file and module.has_source and module.file not in self._reached:
                self._reached.add(module.file)
                self._waiting.append(_File(module.file, name, file.roots))
            name = name.rpartition(".")[0]
        return True

    def _failures(self) -> Iterator[FailedImport]:
        """Yield the lacks that the project does not itself make up for."""
        is_patched: dict[Lack, bool] = {}
        doubted = []
        for lack, place, line in self._lacks:
            if lack not in is_patched:
                is_patched[lack] = any(may_patch_in(lack, each) for each in self._contents)
            if is_patched[lack] or (lack.provider is None and lack.module in self._own_names):
                continue
            if lack.provider is None and self._path_changed_by:
                doubted.append(lack.module)
                continue
            yield lack.as_failure(importer=None, entry=None, file=place, line=line)
        if doubted:
            self.gaps.append(
                f"whether {', '.join(sorted(set(doubted)))} will be found: "
                f"{self._path_changed_by} changes the path or installs packages"
            )


def _changes_what_is_found(content: bytes) -> bool:
    """Whether code edits sys.path, or a notebook installs packages or changes its folder."""
    if not any(sign in content for sign in _SIGNS_OF_SUCH_CHANGES):
        return False
    return _CHANGES_WHAT_IS_FOUND.search(b"\n" + content) is not None


def _working_folder_above(folder: str) -> list[str]:
    """Return the working folder if the code lies below it, since `python -m` imports from there."""
    try:
        working_folder = os.getcwd()
    except OSError:
        return []
    return [working_folder] if folder.startswith(working_folder + os.sep) else []
