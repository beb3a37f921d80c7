"""Find the file that importing a module would run, as Python's path finder does, and read it."""

from __future__ import annotations

import os
from itertools import chain
from typing import TYPE_CHECKING, Iterable, Iterator, Mapping, Optional, Sequence

from envdoctor.host import inputs
from envdoctor.host.files import describe_error, list_folder, raise_if_obstacle
from envdoctor.model.named_tuple import NamedTuple
from envdoctor.parse import python_imports

if TYPE_CHECKING:
    import ast

    from envdoctor.parse.python_source import ModuleSource

_LONGEST_FILE = 1 << 23


class Module(NamedTuple):
    """Where a module lies."""

    name: str
    file: Optional[str]
    """None for a namespace package."""
    folders: tuple[str, ...] = ()
    """Those that hold a package's submodules."""

    @property
    def has_source(self) -> bool:
        """Whether it is a file of Python source."""
        return self.file is not None and self.file.endswith(".py")

    @property
    def package(self) -> str:
        """The package that its relative imports start from."""
        return self.name if self.folders else self.name.rpartition(".")[0]

    @property
    def relative_file(self) -> str:
        """Its source file, from the folder that holds its top package."""
        return self.name.replace(".", "/") + ("/__init__.py" if self.folders else ".py")

    @property
    def site(self) -> str:
        """The folder that holds its top package."""
        folder = self.folders[0] if self.folders else self.file or ""
        for _ in self.name.split("."):
            folder = os.path.dirname(folder)
        return folder


class Modules:
    """The modules on one path. Each folder is listed, and each file is read, at most once."""

    def __init__(
        self, path: Iterable[str], suffixes: Sequence[str], editables: Mapping[str, str]
    ) -> None:
        """`suffixes` and `editables` are as the examined Python gave them."""
        self._path = tuple(dict.fromkeys(map(os.path.abspath, path)))
        self._suffixes = (*suffixes, ".py", ".pyc")
        self._editables = editables
        self._found: dict[str, Module | None] = {}
        self._listings: dict[str, frozenset[str]] = {}
        self._submodules: dict[str, set[str]] = {}
        self._texts: dict[str, str] = {}
        self._sources: dict[str, ModuleSource] = {}
        self.unread: dict[str, str] = {}
        """Why each file that could not be read or parsed could not."""

    def find(self, name: str) -> Module | None:
        """Return a module, or None if it has no file or folder."""
        if name not in self._found:
            parent, _, last = name.rpartition(".")
            folders = self._path
            if parent:
                above = self.find(parent)
                folders = above.folders if above else ()
            found = self._search(name, last, folders)
            if found is None and name in self._editables:
                folder, stem = os.path.split(self._editables[name])
                found = self._search(name, stem, [folder])
            self._found[name] = found
        return self._found[name]

    def find_nearest(self, name: str) -> Module | None:
        """Return a module or, if it is not there, the last of its packages that is."""
        while name and self.find(name) is None:
            name = name.rpartition(".")[0]
        return self.find(name) if name else None

    def listing(self, folder: str) -> frozenset[str]:
        """Return the names in a folder; none if it cannot be listed."""
        if folder not in self._listings:
            self._listings[folder] = frozenset(list_folder(folder))
        return self._listings[folder]

    def submodules(self, name: str) -> set[str]:
        """Return the undotted names that may be submodules of a package."""
        if name not in self._submodules:
            module = self.find(name)
            listings = map(self.listing, module.folders if module else ())
            self._submodules[name] = {entry.partition(".")[0] for entry in chain(*listings)}
        return self._submodules[name]

    def text(self, module: Module) -> str:
        """Return a module's source for searching, a character for each byte; empty without one."""
        if module.name not in self._texts:
            self._texts[module.name] = self._content(module).decode("latin-1")
        return self._texts[module.name]

    def source(self, name: str) -> ModuleSource | None:
        """Return what a module's file says; OPAQUE if it is compiled or cannot be read."""
        module = self.find(name)
        if module is not None and name not in self._sources:
            self._sources[name] = self._parse(module)
        return self._sources.get(name)

    def statements(self, module: Module) -> tuple[str, list[ast.stmt]]:
        """Return a module's text and its statements, less the bodies of its functions.

        It has none if it is not valid Python.
        """
        from envdoctor.parse import python_source

        try:
            return python_source.read_statements(self.text(module).encode("latin-1"))
        except python_source.InvalidSource as error:
            self.unread[module.file or module.name] = error.explanation
            return "", []

    def registered(self, module: Module) -> list[str]:
        """Return the submodules that a package imports because their files lie in its folder."""
        text = self.text(module)
        if not (module.folders and python_imports.imports_its_folder(text)):
            return []
        return python_imports.registered_modules(text, sorted(self.listing(module.folders[0])))

    def source_files(self, name: str) -> Iterator[str]:
        """Yield every Python file of a module or package, but for its tests."""
        module = self.find(name)
        if module and module.file and not module.folders:
            yield module.file
        for top in module.folders if module else ():
            for folder, below, files in os.walk(top):
                below[:] = [name for name in below if name != "tests"]
                yield from (os.path.join(folder, file) for file in files if file.endswith(".py"))

    def _search(self, name: str, stem: str, folders: Iterable[str]) -> Module | None:
        """Return the first package or module called `stem` in the folders, else a namespace."""
        portions = []
        for folder in folders:
            entries = self.listing(folder)
            if stem in entries:
                package = f"{folder}{os.sep}{stem}"
                initialiser = self._file_of("__init__", package)
                if initialiser:
                    return Module(name, initialiser, (package,))
                if os.path.isdir(package):
                    portions.append(package)
            file = self._file_of(stem, folder)
            if file:
                return Module(name, file)
        return Module(name, None, tuple(portions)) if portions else None

    def _file_of(self, stem: str, folder: str) -> str | None:
        """Return the file in a folder that Python would load for a module of this name."""
        entries = self.listing(folder)
        for suffix in self._suffixes:
            if stem + suffix in entries:
                return f"{folder}{os.sep}{stem}{suffix}"
        return None

    def _content(self, module: Module) -> bytes:
        """Return the bytes of a module's source, noting why if they cannot be had."""
        if not (module.file and module.has_source):
            return b""
        try:
            return read_source_file(module.file)
        except OSError as error:
            raise_if_obstacle(error)
            self.unread[module.file] = f"it cannot be read: {describe_error(error)}"
            return b""

    def _parse(self, module: Module) -> ModuleSource:
        """Read a module's file with the parser, which a healthy check does not even import."""
        from envdoctor.parse import python_source

        if module.file is None:
            is_listed = all(map(self.listing, module.folders))
            return python_source.ModuleSource() if is_listed else python_source.OPAQUE
        content = self.text(module).encode("latin-1")
        if not module.has_source or module.file in self.unread:
            return python_source.OPAQUE
        try:
            return python_source.read_source(content, module.name, bool(module.folders))
        except python_source.InvalidSource as error:
            self.unread[module.file] = error.explanation
            return python_source.OPAQUE


def read_source_file(path: str) -> bytes:
    """Return the bytes of a regular file that is not too long to be source. Raises OSError."""
    if not os.path.isfile(path):
        raise OSError("it is not a regular file")
    inputs.note(path)
    with open(path, "rb", buffering=0) as file:
        if os.fstat(file.fileno()).st_size > _LONGEST_FILE:
            raise OSError(f"it is longer than {_LONGEST_FILE >> 20} MiB")
        return file.read()


def top_of(module: str) -> str:
    """Return the first part of a dotted name."""
    return module.partition(".")[0]
