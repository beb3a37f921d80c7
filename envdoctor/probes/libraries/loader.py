"""glibc's dynamic loader, replayed on files as ld.so(8) describes it. Nothing is loaded."""

from __future__ import annotations

import contextlib
import copy
import functools
import os
from typing import Iterator

from envdoctor.host.files import raise_unless_missing, read_bytes
from envdoctor.model.binaries import Fault, FaultKind
from envdoctor.model.named_tuple import NamedTuple
from envdoctor.parse import ld_cache
from envdoctor.parse.binary import OtherClass
from envdoctor.probes.libraries.binaries import ElfFile
from envdoctor.probes.libraries.search_rules import SearchRules

REPLAYED = "the loader, replayed"
"""The source of the facts that come from here."""

# The values of `via` for a library that the machine or the user's shell chose.
_LIBRARY_PATH = "LD_LIBRARY_PATH"
_PRELOAD = "LD_PRELOAD"
_CACHE = "ld.so.cache"
_SYSTEM_FOLDER = "a system folder"

_SYSTEM_FOLDERS = (
    "/lib/{machine}-linux-gnu",
    "/usr/lib/{machine}-linux-gnu",
    "/lib64",
    "/usr/lib64",
    "/lib",
    "/usr/lib",
)


class LoadedFile:
    """A program or library that the replayed process has loaded."""

    def __init__(self, path: str, elf: ElfFile, via: str, parent: LoadedFile | None) -> None:
        self.path = path
        self.elf = elf
        self.via = via
        """What led the loader to it."""
        self.parent = parent
        """The file that first needed it."""
        self.name = elf.soname() or os.path.basename(path)
        self.needed = elf.needed()
        self.rpath = elf.rpath()
        self.runpath = elf.runpath()
        self.entry: str | None = None
        """The item of LD_LIBRARY_PATH or LD_PRELOAD that led to it."""
        self.dependencies: dict[str, LoadedFile] = {}
        self.exports = functools.lru_cache(maxsize=None)(elf.exports)
        """Whether it defines a symbol. Extensions for one torch lack the same ones."""
        self._versions: set[str] | None = None

    @property
    def comes_from_outside(self) -> bool:
        """Whether a variable or the system led to it, rather than the file that needs it."""
        return self.via in (_LIBRARY_PATH, _PRELOAD, _CACHE, _SYSTEM_FOLDER)

    def has_version(self, version: str) -> bool:
        """Whether the loader accepts this file as the provider of a symbol version."""
        if self._versions is None:
            self._versions = self.elf.defined_versions()
        return version in self._versions or not self._versions  # None at all only draws a warning.

    def version_faults(self) -> Iterator[Fault]:
        """Yield a fault for each symbol version that it needs and its libraries lack."""
        for library, version in self.elf.needed_versions().values():
            provider = self.dependencies.get(library)
            if provider and not provider.has_version(version):
                yield Fault(FaultKind.VERSION, version, self.path, provider.path)


class Opened(NamedTuple):
    """What came of opening one file."""

    scope: list[LoadedFile]
    """Where its symbols are looked up."""
    new: list[LoadedFile]
    """The files that were loaded for it."""
    faults: list[Fault]
    """The libraries that cannot be had."""


class _Candidate(NamedTuple):
    """A path that the loader tries for a library."""

    path: str
    via: str
    entry: str = ""
    """The item of the search path that leads to it, as it is written there."""


class Process:
    """The files that one process has loaded. They stay open as long as `files`."""

    def __init__(
        self, files: contextlib.ExitStack, program: str, library_path: str, preload: str
    ) -> None:
        """Replay a program's start under these values of LD_LIBRARY_PATH and LD_PRELOAD."""
        self._files = files
        self._program = LoadedFile(program, files.enter_context(ElfFile(program)), "program", None)
        self.machine = self._program.elf.machine
        self.loaded = {self._program.elf.identity: self._program}
        self._rules = SearchRules(program)
        self._library_path = library_path.replace(";", ":")
        self._real_path = functools.lru_cache(maxsize=None)(os.path.realpath)
        self._by_name: dict[str, LoadedFile] = {}
        self._global_scope: list[LoadedFile] = []
        self._cache = read_bytes("/etc/ld.so.cache")
        start = self._load_dependencies([self._program, *self._preload(preload)], loaded_before=0)
        if start.faults:  # The program runs, so its loader must search in other places.
            raise ValueError(f"{start.faults[0].name} is not where glibc's own loader looks")
        self._global_scope = start.scope
        self._has_executable_stack = any(file.elf.executable_stack for file in start.scope)

    def asking_for_executable_stack(self) -> list[str]:
        """Return the files for which the loader would have to change a running program's stack."""
        if self._has_executable_stack:
            return []
        return [file.path for file in self.loaded.values() if file.elf.executable_stack]

    def branch(self, files: contextlib.ExitStack) -> Process:
        """Return a copy, in which more can be loaded without changing this one."""
        other = copy.copy(self)
        other._files = files
        other._by_name = dict(self._by_name)
        other.loaded = dict(self.loaded)
        return other

    def open(self, path: str, via: str, globally: bool = False) -> Opened:
        """Replay dlopen. Raises OSError or ValueError if the file itself cannot be loaded."""
        loaded_before = len(self.loaded)
        opened = self._load_dependencies([self._load(path, via, parent=None)], loaded_before)
        if globally:
            self._global_scope = opened.scope
        return opened

    def open_by_name(self, name: str, opener: str) -> list[Fault]:
        """Replay a dlopen of a bare name by the file at `opener`, and return what is lacking."""
        faults: list[Fault] = []
        loaded_before = len(self.loaded)
        found = self._find(name, self._load(opener, "import", parent=None), faults)
        return self._load_dependencies([found], loaded_before).faults if found else faults

    def _preload(self, preload: str) -> list[LoadedFile]:
        """Load the libraries that LD_PRELOAD names, passing over those that cannot be had."""
        names = filter(None, preload.replace(" ", ":").split(":"))
        found = (self._find(name, self._program, faults=[], is_preload=True) for name in names)
        return [file for file in found if file]

    def _load_dependencies(self, roots: list[LoadedFile], loaded_before: int) -> Opened:
        """Load what the roots need, breadth first. Files after `loaded_before` count as new."""
        scope, seen = list(roots), set(roots)
        faults: list[Fault] = []
        for file in scope:  # The list grows meanwhile.
            for name in file.needed:
                found = file.dependencies.get(name) or self._find(name, file, faults)
                if found:
                    file.dependencies[name] = found
                    if found not in seen:
                        seen.add(found)
                        scope.append(found)
        new = list(self.loaded.values())[loaded_before:]
        return Opened(list(dict.fromkeys(self._global_scope + scope)), new, faults)

    def _find(
        self, name: str, needed_by: LoadedFile, faults: list[Fault], is_preload: bool = False
    ) -> LoadedFile | None:
        """Return the library of this name, loading it if need be, or add to `faults` why not."""
        wanted = self._rules.expand(name, os.path.dirname(needed_by.path))
        if wanted in self._by_name:
            return self._by_name[wanted]
        forbidden = None
        for candidate, via, entry in self._candidates(wanted, needed_by):
            if not os.access(candidate, os.F_OK):
                continue
            folder, _, file_name = candidate.rpartition("/")
            path = os.path.join(self._real_path(folder), file_name)
            try:
                file = self._load(path, _PRELOAD if is_preload else via, needed_by)
            except OtherClass:
                continue
            except PermissionError as error:  # The loader goes on to the next, too.
                forbidden = error
                continue
            except (OSError, ValueError) as error:
                raise_unless_missing(error)
                faults.append(Fault(FaultKind.LIBRARY, name, needed_by.path, provider=path))
                return None
            self._by_name[wanted] = file
            if file.via in (_LIBRARY_PATH, _PRELOAD) and file.entry is None:
                file.entry = name if is_preload else entry
            return file
        if forbidden and not is_preload:
            raise forbidden
        faults.append(Fault(FaultKind.LIBRARY, name, needed_by.path))
        return None

    def _load(self, path: str, via: str, parent: LoadedFile | None) -> LoadedFile:
        """Add one file to the process, unless it is there already under any name."""
        elf = self._files.enter_context(ElfFile(path))
        if elf.machine != self.machine:
            raise OtherClass(f"it is built for {elf.machine}, not {self.machine}")
        if elf.identity not in self.loaded:
            file = LoadedFile(path, elf, via, parent)
            self.loaded[elf.identity] = file
            if elf.soname():
                self._by_name.setdefault(file.name, file)
        return self.loaded[elf.identity]

    def _candidates(self, name: str, needed_by: LoadedFile) -> Iterator[_Candidate]:
        """Yield each path that the loader tries for a library, with what leads it there."""
        if "/" in name:
            yield _Candidate(name, "its path")
            return
        if needed_by.runpath is None:
            for file in self._givers_of_rpath(needed_by):
                yield from self._along(file.rpath, file, name, "RPATH")
        yield from self._along(self._library_path, self._program, name, _LIBRARY_PATH)
        yield from self._along(needed_by.runpath, needed_by, name, "RUNPATH")
        for path in self._rules.order_cached(ld_cache.paths(self._cache, name)):
            yield _Candidate(path, _CACHE)
        system_path = ":".join(_SYSTEM_FOLDERS).format(machine=self.machine)
        yield from self._along(system_path, self._program, name, _SYSTEM_FOLDER)

    def _along(
        self, search_path: str | None, owner: LoadedFile, name: str, via: str
    ) -> Iterator[_Candidate]:
        """Yield the paths that a search path gives, in which $ORIGIN is its owner's folder."""
        if not search_path:
            return
        origin = os.path.dirname(owner.path)
        for entry in search_path.split(":"):
            entry = entry or os.curdir
            for folder in self._rules.folders_in(self._rules.expand(entry, origin)):
                yield _Candidate(f"{folder}/{name}", via, entry)

    def _givers_of_rpath(self, file: LoadedFile) -> Iterator[LoadedFile]:
        """Yield the files whose RPATH counts: this one, those that led to it, and the program."""
        ancestor: LoadedFile | None = file
        while ancestor:
            yield ancestor
            ancestor = ancestor.parent
        yield self._program
