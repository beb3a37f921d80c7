"""Decide whether what is installed certainly lacks a module or a name.

The history of names answers for the releases that it has, unless their files show the name after
all. Other packages are judged by their files alone, and whatever may be made at run time counts as
present.
"""

from __future__ import annotations

import os
import re
from itertools import islice
from types import ModuleType
from typing import TYPE_CHECKING, Iterable, Optional, Sequence

from envdoctor.host.files import raise_if_obstacle, read_bytes
from envdoctor.knowledge.names import PYTHON, Answer, Names
from envdoctor.model.distributions import Installed
from envdoctor.model.imports import OLD_GENERATED_CODE, FailedImport, Pair
from envdoctor.model.named_tuple import NamedTuple
from envdoctor.model.versions import normal_name, numbers
from envdoctor.parse import metadata, python_imports
from envdoctor.probes.python.distributions import InstalledDistributions
from envdoctor.probes.python.imports.modules import Module, Modules, top_of
from envdoctor.probes.python.imports.spellings import has_word, is_spelled_for

if TYPE_CHECKING:
    from envdoctor.parse.python_exports import Exports
    from envdoctor.parse.python_source import ModuleSource

_SIGNS_OF_PATCHING = (b"sys.modules", b"setattr(", b"meta_path")
_PUTS_FIRST = (b"sys.path.insert", b"sys.path[", b"sys.path =")
_MOST_STARRED_MODULES = 24
_PROTOBUF_SWITCH = "PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION"
_SET_VARIABLES = (b"environ[", b"environ.", b"putenv(")
_MIGRATION = "\n__getattr__ = getattr_migration(__name__)"
_IN_EVERY_MODULE = {
    *dir(ModuleType),
    *(f"__{name}__" for name in "builtins cached file loader name package path spec".split()),
    *("__annotations__", "__annotate__", "__warningregistry__"),
}
_RUN_AT_START = ("sitecustomize", "usercustomize")


class Lack(NamedTuple):
    """A module or a name that is not there, and who should have had it."""

    module: str
    name: Optional[str]
    provider: Optional[str] = None
    """None where nothing on the path has the module. An import hook may still know it."""
    version: Optional[str] = None
    despite: Optional[str] = None
    """For a missing module, the installed distribution that should have brought it."""
    error: Optional[str] = None
    """What goes wrong, where it is there but does not fit."""

    def as_failure(
        self, importer: Installed | None, entry: str | None, file: str, line: int
    ) -> FailedImport:
        """Return the failure of an import of it, by a distribution or else by the user's code."""
        name, version = (importer.name, importer.version) if importer else (None, None)
        pair = Pair(name, version, self.provider, self.version)
        return FailedImport(
            pair, self.module, self.name, entry, file, line, self.despite, self.error
        )

    @property
    def last_part(self) -> str:
        """The undotted name that a patch would have to set."""
        return (self.name or self.module).rpartition(".")[2]


class Providers:
    """The standard library and the installed distributions, as sources of modules and names."""

    def __init__(
        self, installed: InstalledDistributions, distributions: Sequence[Installed], names: Names
    ) -> None:
        interpreter = installed.interpreter
        self.modules = Modules(interpreter.path, interpreter.suffixes, interpreter.editables)
        self.names = names
        self.distributions = {each.name: each for each in distributions}
        self.python = interpreter.python.version
        self._installed = installed
        self._not_in_python = names.removed_by(self.python) | names.added_after(self.python)
        self._owners: dict[str, list[Installed]] = {}
        for distribution in distributions:
            for top in distribution.modules:
                self._owners.setdefault(top, []).append(distribution)
        self._lacks: dict[tuple[str, str | None, bool], Lack | None] = {}
        self._attributes: dict[tuple[str, str], Lack | None] = {}
        self._in_history: dict[str, bool] = {}
        self._refused: dict[str, set[str]] = {}
        self._metadata_versions: dict[str, tuple[int, ...]] = {}
        self._patches: dict[tuple[str, str], bool] = {}

    def owner(self, module: str) -> Installed | None:
        """Return the distribution that a module belongs to, if that is clear."""
        owners = self._owners.get(top_of(module), [])
        if len(owners) == 1:
            return owners[0]
        dashed = normal_name(module) + "-"
        named = [each for each in owners if "-" in each.name and dashed.startswith(f"{each.name}-")]
        if named and "." in module:
            return max(named, key=lambda each: len(each.name))
        top = self.modules.find(top_of(module))
        if top is None or top.site == self._installed.interpreter.stdlib:
            return None
        tracked = self.names.provider(module)
        if tracked or top.file is None:  # In a namespace, a.b is as a rule the distribution a-b.
            usual = self.distributions.get(tracked or normal_name("-".join(module.split(".")[:2])))
            return usual or self._one_that_lists(module, owners)
        return owners[0] if owners else self.distributions.get(top.name.lower().replace("_", "-"))

    def distributions_by_module(self) -> dict[str, list[str]]:
        """Return the names of the distributions that list each top module."""
        return {top: [each.name for each in owners] for top, owners in self._owners.items()}

    def metadata_version(self, name: str) -> tuple[int, ...]:
        """Return the version of the format of a distribution's metadata; () if it is unknown."""
        if name not in self._metadata_versions:
            record, header = self._installed.find(name), ""
            try:
                header = self._installed.header_of(record) if record else ""
            except OSError as error:  # The package's requirements give the reason.
                raise_if_obstacle(error)
            self._metadata_versions[name] = numbers(metadata.format_version(header))
        return self._metadata_versions[name]

    def builder_of(self, name: str) -> tuple[str, str]:
        """Return the tool that built a distribution's wheel and its version; empty if unknown."""
        record = self._installed.find(name)
        line = record.read("WHEEL").partition("Generator: ")[2].partition("\n")[0] if record else ""
        tool, _, version = line.strip().partition(" ")
        return tool, version.strip("()")

    def extras_of(self, module: str) -> list[str]:
        """Return the extras of a module's distribution."""
        owner = self.owner(module)
        record = self._installed.find(owner.name) if owner else None
        parts = record.read("METADATA").split("\nProvides-Extra: ") if record else []
        return [part.partition("\n")[0].strip() for part in parts[1:]]

    def generated_file(self, package: Installed) -> str | None:
        """Return the first `_pb2` file of a distribution that uses the installed protobuf."""
        uses_it = any(each.name == "protobuf" for each in package.dependencies)
        record = self._installed.find(package.name)
        if not (uses_it and record and "protobuf" in self.distributions):
            return None
        before, found, _ = self._installed.file_list(record).partition(b"_pb2.py,")
        stem = os.fsdecode(before.rpartition(b"\n")[2])
        return os.path.join(record.site, f"{stem}_pb2.py") if found else None

    def is_installed(self, module: str) -> bool:
        """Whether the record of some distribution lists a module's top package."""
        return top_of(module) in self._owners

    def is_judged_by_history(self, module: str) -> bool:
        """Whether the history of names has the installed release of a module's provider."""
        top = top_of(module)
        if top not in self._in_history:
            provider = self.distributions.get(self.names.provider(top) or "")
            is_known = provider is not None and self.names.knows(provider.name, provider.version)
            self._in_history[top] = is_known and self.modules.find(top) is not None
        return self._in_history[top]

    def may_lack(self, module: str, name: str | None) -> bool:
        """Whether an import is worth judging. It is not if the module mentions the name."""
        if self._part_not_in_python(module, name):
            return True
        if not self.is_installed(module):
            return not (self._is_built_in(module) or self.modules.find(top_of(module)))
        found = self.modules.find(module)
        if found is None:
            return True
        if name is None or (found.folders and self.modules.find(f"{module}.{name}")):
            return False
        if found.file and not found.has_source and self.is_judged_by_history(module):
            return os.path.exists(os.path.join(found.site, found.relative_file))  # Its source.
        if name in self.refused(module) or not self._is_mentioned(name, found):
            return True
        return not has_word(self.modules.text(found), name) and self._is_of_other_releases(
            module, name
        )

    def refused(self, module: str) -> set[str]:
        """Return the former names that the installed release of a module is known to refuse."""
        if module not in self._refused:
            provider = self.distributions.get(self.names.provider(module) or "")
            self._refused[module] = (
                self.names.refused(module, provider.version) if provider else set()
            )
        return self._refused[module]

    def lack(self, module: str, name: str | None, is_attribute: bool = False) -> Lack | None:
        """Return what an import, or a use of an attribute, will not find; None if it may."""
        key = (module, name, is_attribute)
        if key not in self._lacks:
            self._lacks[key] = self._judge(module, name, is_attribute)
        return self._lacks[key]

    def lack_of_attribute(self, module: str, name: str) -> Lack | None:
        """Return what the use of a module's attribute will not find; None if it may."""
        if (module, name) not in self._attributes:
            lack, found = None, self.modules.find(module)
            if self._part_not_in_python(module, name):
                lack = self.lack(module, name, is_attribute=True)
            elif found and found.file and self.may_lack(module, name):
                lack = self.lack(module, name, is_attribute=self.is_judged_by_history(module))
            self._attributes[module, name] = lack
        return self._attributes[module, name]

    def is_recorded(self, module: str) -> bool:
        """Whether a module is the copy that its distribution's record describes."""
        owner, found = self.owner(module), self.modules.find(module)
        return bool(owner and found and self._is_recorded_copy(owner, found))

    def lack_for_old_generated_code(self) -> Lack | None:
        """Return the lack that old `_pb2` files meet, where protobuf uses its compiled core."""
        is_pure = os.environ.get(_PROTOBUF_SWITCH) == "python"
        if is_pure or not self.modules.find("google._upb._message"):
            return None
        return self.lack(*OLD_GENERATED_CODE)

    def files_have(self, module: str, name: str | None) -> bool:
        """Whether the installed files show a module, or a name in it, which may be dotted."""
        found = self.modules.find(module)
        if found is None or name is None:
            return found is not None
        first, _, rest = name.partition(".")
        if self.modules.find(f"{module}.{first}"):
            return self.files_have(f"{module}.{first}", rest or None)
        if not self._is_mentioned(first, found):
            return False
        source = self.modules.source(module)
        if source and (first in source.names or source.is_lazy):  # Its stars lead to every file.
            return first in source.names
        return first in self._exports(module).names

    def is_patched_in(self, lack: Lack, packages: Iterable[str]) -> bool:
        """Whether a file of these packages, or one that Python runs at its start, may supply it."""
        for package in (*_RUN_AT_START, *packages):
            key = (package, lack.last_part)
            if key not in self._patches:
                contents = map(read_bytes, self.modules.source_files(package))
                self._patches[key] = any(may_patch_in(lack, content) for content in contents)
            if self._patches[key]:
                return True
        return False

    def may_bundle(self, package: str, module: str) -> bool:
        """Whether a package edits sys.path, and holds a module of this name that it may mean."""
        files = list(self.modules.source_files(package))
        stem = os.sep + module.replace(".", os.sep)
        endings = (f"{stem}.py", os.path.join(stem, "__init__.py"))
        copies = (file for file in files if file.endswith(endings))
        # A module that imports from the package above it cannot be imported on its own.
        has_copy = any(b"\nfrom .." not in read_bytes(file) for file in copies)
        contents = (read_bytes(f) for f in files if not os.path.basename(f).startswith("test"))
        if self.is_installed(module):  # A folder at the end of the path cannot take its place.
            return has_copy and any(sign in each for each in contents for sign in _PUTS_FIRST)
        return has_copy and any(b"sys.path" in each for each in contents)

    def _one_that_lists(self, module: str, owners: list[Installed]) -> Installed | None:
        """Return the distribution whose record has the file of a module in a shared folder."""
        found = self.modules.find(module)
        if found is None or not found.has_source:
            return None
        row = os.fsencode(f"{found.relative_file},")
        records = ((each, self._installed.find(each.name)) for each in owners)
        return next(
            (e for e, own in records if own and row in self._installed.file_list(own)), None
        )

    def _is_of_other_releases(self, module: str, name: str) -> bool:
        """Whether the sources of some releases define a name, but not the installed one's."""
        owner = self.owner(module)
        if owner is None or not self.is_judged_by_history(module):
            return False
        is_there = self.names.has(owner.version, module, name) is Answer.YES
        return not is_there and bool(self.names.presence(module, name).yes)

    def _is_mentioned(self, name: str, module: Module) -> bool:
        """Whether a module, or one of the first that it takes all names from, may define a name."""
        waiting = [module.name]
        for each in islice(waiting, _MOST_STARRED_MODULES):
            found = self.modules.find(each)
            if found is None or (found.file and not found.has_source):
                return True
            text = self.modules.text(found)
            if has_word(text, name):
                return True
            if "LazyModule(" in text:
                return False  # Its stars never run, and the history has read its table.
            if python_imports.may_have_any_name(text):
                return True
            waiting += python_imports.starred_modules(text, found.package)
        return False

    def _judge(self, module: str, name: str | None, is_attribute: bool) -> Lack | None:
        """Work out the answer of `lack`."""
        removed = self._part_not_in_python(module, name)
        if removed:
            return self._lack_in_python(module, name, removed)
        if self._is_built_in(module):
            return None
        nearest = self.modules.find_nearest(module)
        if nearest is None or self._is_namespace(nearest):
            wanted = f"{module}.{name}" if name else module
            is_found = is_attribute or self.modules.find(wanted)
            return None if is_found else self._lack_of_package(wanted, nearest)
        if nearest.name == module and self.names.is_set_by_compiled_code(module, name):
            return None
        owner = self.owner(module)
        if owner is None or (nearest.name == module and name is None):
            return None
        if name in self.refused(module):
            is_lacking = self._is_recorded_copy(owner, nearest) and not self.files_have(
                module, name
            )
        elif self._is_recorded_copy(owner, nearest) and self.names.knows(owner.name, owner.version):
            is_lacking = self._history_lacks(owner, module, name, is_attribute)
        else:
            is_lacking = not is_attribute and self._files_lack(nearest, module, name)
        if not is_lacking:
            return None
        return Lack(module, name if nearest.name == module else None, owner.name, owner.version)

    def _is_built_in(self, module: str) -> bool:
        """Whether a module is compiled into the examined Python."""
        return top_of(module) in self._installed.interpreter.builtins

    def _is_namespace(self, module: Module) -> bool:
        """Whether a module and all above it are only folders, which distributions may share."""
        parent = self.modules.find(module.name.rpartition(".")[0]) if "." in module.name else None
        return module.file is None and (parent is None or self._is_namespace(parent))

    def _part_not_in_python(self, module: str, name: str | None) -> str | None:
        """Return the part of an import that this Python's standard library lacks, if any."""
        path = f"{module}.{name}" if name else module
        while path and path not in self._not_in_python:
            path = path.rpartition(".")[0]
        return path or None

    def _lack_in_python(self, module: str, name: str | None, removed: str) -> Lack | None:
        """Return the lack of something that this Python has not, unless a package brings it."""
        removal = self.names.removal(removed)
        is_restored = removal and any(each in self.distributions for each in removal.restored_by)
        if is_restored or self.modules.find(removed) or self.is_installed(module):
            return None
        if len(removed) <= len(module):
            return Lack(removed, None, PYTHON, self.python)
        return Lack(module, removed[len(module) + 1 :], PYTHON, self.python)

    def _lack_of_package(self, module: str, namespace: Module | None) -> Lack | None:
        """Return the lack of a whole package, at the top or in a namespace such as `google`."""
        if namespace and not all(map(self.modules.listing, namespace.folders)):
            return None  # It could not be listed.
        depth = namespace.name.count(".") + 2 if namespace else 1
        parts = module.split(".")
        candidates = [".".join(parts[:end]) for end in range(depth, len(parts) + 1)]
        package = next(filter(self.names.distributions, candidates), candidates[0])
        provider = self.distributions.get(self.names.provider(module) or "")
        if provider and self.names.has(provider.version, package) is Answer.NO:
            return Lack(package, None, provider.name, provider.version)
        installed = (
            each for each in self.names.distributions(package) if each in self.distributions
        )
        return Lack(package, None, despite=next(installed, None))

    def _is_recorded_copy(self, owner: Installed, module: Module) -> bool:
        """Whether a module lies beside its distribution's record, and so is of that version."""
        record = self._installed.find(owner.name)
        return record is not None and os.path.abspath(record.site) == module.site

    def _history_lacks(
        self, owner: Installed, module: str, name: str | None, is_attribute: bool
    ) -> bool:
        """Whether a known release lacks something. Its files decide what the history cannot."""
        answer = self.names.has(owner.version, module, name)
        found = self.modules.find(module)
        if answer is Answer.UNKNOWN and found and name:
            if self._is_dropped_or_yet_to_come(found, name):
                return True
            return not is_attribute and self._files_lack(found, module, name)
        if answer is not Answer.NO:
            return False
        if is_attribute and not self.names.presence(module, name).yes:
            return False  # An attribute that no release had may be one that a plugin adds.
        return not self.files_have(module, name)

    def _is_dropped_or_yet_to_come(self, module: Module, name: str) -> bool:
        """Whether other releases spell a name out, and no file of this one does.

        The history leaves that open wherever a module also takes names from compiled code.
        """
        if not self._is_of_other_releases(module.name, name) or not module.has_source:
            return False
        if name.startswith("_") or self.modules.find(f"{module.name}.{name}"):
            return False
        return not is_spelled_for(module, name, self.modules)

    def _files_lack(self, nearest: Module, module: str, name: str | None) -> bool:
        """Whether a package's files leave no way for it to have a module or a name."""
        if nearest.name != module:
            if nearest.has_source and "sys.meta_path" in self.modules.text(nearest):
                return False  # It serves submodules itself, as six does. That spares parsing it.
            wanted = module[len(nearest.name) + 1 :].partition(".")[0]
        elif name and self.modules.find(f"{module}.{name}") is None:
            wanted = name
        else:
            return False
        source = self.modules.source(nearest.name)
        if source is None or wanted in _IN_EVERY_MODULE:
            return False
        if source.is_lazy:
            return nearest.name == module and self._lazy_module_lacks(module, wanted)
        exports = self._exports(nearest.name)
        if nearest.name == module and _MIGRATION in self.modules.text(nearest):
            return not (wanted in exports.names or self._may_be_migrated(module, wanted))
        if source.open_names or (not source.names and self._installs_a_hook(source)):
            return False
        may_be_starred = exports.is_open or wanted in exports.uncertain
        if may_be_starred and nearest.name == module:  # A star brings names, but no submodule.
            return False
        if wanted in exports.names or wanted in source.uncertain or self._is_served(nearest.name):
            return False
        return not self.is_patched_in(Lack(nearest.name, wanted), [top_of(module)])

    def _lazy_module_lacks(self, module: str, name: str) -> bool:
        """Whether a lazy module, in a release that the history does not have, lacks a name.

        Its hook may serve names that no table lists. So it is judged only for a name that some
        release had, and that the release before it certainly lacked.
        """
        owner = self.owner(module)
        if owner is None or self.is_judged_by_history(module) or not self.is_recorded(module):
            return False
        earlier = self.names.version_before(owner.name, owner.version)
        if earlier is None or self.names.has(earlier, module, name) is not Answer.NO:
            return False
        if not self.names.presence(module, name).yes:
            return False
        exports = self._exports(module)
        if exports.is_open or name in exports.names or name in exports.uncertain:
            return False
        return not self.is_patched_in(Lack(module, name), [top_of(module)])

    def _installs_a_hook(self, source: ModuleSource) -> bool:
        """Whether a module imports one that adds an import hook, which may then fill it."""
        imported = (self.modules.source(f"{need.module}.{need.name}") for need in source.needs)
        return any(each and each.open_submodules for each in imported)

    def _may_be_migrated(self, module: str, name: str) -> bool:
        """Whether the tables behind pydantic 2's `getattr_migration` may still serve a name."""
        tables = self.modules.find(f"{top_of(module)}._migration")
        text = self.modules.text(tables) if tables else ""
        if not text:
            return True
        is_a_key = f"'{module}:{name}':" in text
        return is_a_key or (f"'{module}:{{" in text and f"'{name}'" in text)

    def _is_served(self, module: str) -> bool:
        """Whether a module, or a package above it, may make submodules or set names in them."""
        while module:
            source = self.modules.source(module)
            if source is None or source.open_submodules or source.made_modules:
                return True
            if any(made.endswith("*") for made in source.made_names):
                return True
            module = module.rpartition(".")[0]
        return False

    def _exports(self, module: str) -> Exports:
        """Return a module's names, with those of its star imports."""
        from envdoctor.parse.python_exports import ExportFinder

        return ExportFinder(self.modules.source, self.modules.submodules).exports(module)


def may_patch_in(lack: Lack, content: bytes) -> bool:
    """Whether a file assigns to that attribute, or quotes the name and also patches modules."""
    if (lack.module, lack.name) == OLD_GENERATED_CODE:
        return _PROTOBUF_SWITCH.encode() in content and any(s in content for s in _SET_VARIABLES)
    word = lack.last_part.encode()
    if word not in content:
        return False
    if re.search(rb"\.%b *=(?!=)" % re.escape(word), content.replace(b"self.", b"")):
        return True
    is_quoted = re.search(rb"""(?<!== )['".]%b['"]""" % re.escape(word), content) is not None
    return is_quoted and any(sign in content for sign in _SIGNS_OF_PATCHING)
