"""The import system of a replay: it finds modules, goes through them, and collects what fails.

It *enters* the modules of some packages, and follows all their imports. Of the others, such as
torch, it only *looks* at a file when it needs a value from there.
"""

from __future__ import annotations

import ast
import contextlib
import re
import sys
from typing import Any, Callable, Iterator

from envdoctor.model.versions import normal_name, numbers
from envdoctor.parse.python_source import names_set_from_within
from envdoctor.probes.python.imports.modules import Module, top_of
from envdoctor.probes.python.imports.providers import Lack, Providers
from envdoctor.probes.python.imports.replay import library
from envdoctor.probes.python.imports.replay.statements import Frame, Leave
from envdoctor.probes.python.imports.replay.values import (
    ANY_NAME,
    UNKNOWN,
    Class,
    Failure,
    Function,
    Instance,
    LostTrack,
    Reference,
    Scope,
    Source,
)

_DEEPEST_CALL, _LONGEST_CHAIN, _STEPS_IN_A_CALL = 6, 12, 400
_MOST_STEPS = 3_000_000
_LONGEST_MESSAGE = 200
_SETS_THE_VERSION = re.compile(r"""__version__ *= *(?:['"](\d[\w.+-]*)['"][ \r]*(?:\n|\Z))?""")
_SIGNS_OF_LAZINESS = ("\ndef __getattr__(", "LazyModule(")


class OutOfBudget(Exception):
    """The replay has done as much as it may."""


class Importer:
    """The state of one replay, which the imports of several modules share as in one process."""

    def __init__(
        self, providers: Providers, enters: Callable[[str], bool], counts: Callable[[Failure], bool]
    ) -> None:
        """`enters` is asked of each module. `counts` is told each failure that nothing catches.

        If it says that the failure counts, the replay goes on in search of more.
        """
        self.providers, self._enters, self._counts = providers, enters, counts
        self._modules = providers.modules
        self.python = numbers(providers.python)
        self._constants = library.constants(providers.python)
        self._entered: dict[str, Scope | Failure] = {}
        self._looked_at: dict[str, Scope] = {}
        self._typing_names: dict[str, dict[str, Any]] = {}
        self._under_way: list[str] = []
        self._asked_about: dict[str, Lack] = {}
        """What the code has tested for, by its name, each as the cause that it would be."""
        self._calls = self._steps = self._steps_left = 0
        self.files_left = 0
        self.patched: set[str] = set()
        """The dotted names that the code has assigned to."""
        self.guesses = 0
        """How many unknown things have been passed, each of which could have raised."""
        self.attempts = 0
        """How many `try` statements are under way."""
        self.is_only_looking = False

    @property
    def entered(self) -> list[str]:
        """The modules that have been entered so far."""
        return list(self._entered)

    @contextlib.contextmanager
    def attempt(self) -> Iterator[None]:
        """Mark a block in which a failure may be caught."""
        self.attempts += 1
        try:
            yield
        finally:
            self.attempts -= 1

    def count_a_step(self) -> None:
        """Count a statement. Raises LostTrack for a long call, and OutOfBudget for endless work."""
        self._steps += 1
        if self._steps > _MOST_STEPS:
            raise OutOfBudget
        self._steps_left -= 1
        if self._calls and self._steps_left < 0:
            raise LostTrack

    def import_module(self, name: str, by: Module, line: int) -> bool:
        """Replay the import of a module and its packages, and return whether it may be there."""
        if self.is_only_looking and not (self.attempts or self._calls):
            return True
        parent = name.rpartition(".")[0]
        if name not in self._entered and parent and self._modules.find(top_of(name)):
            self._enter_with_packages(parent)
        if not self._require(name, None, by, line):
            return False
        self._enter(name)
        return True

    def import_name(self, module: str, name: str, by: Module, line: int) -> Any:
        """Replay `from module import name`, once the module is imported, and return the value."""
        if self.is_only_looking and not (self.attempts or self._calls):
            return Reference(module, name)
        scope = self._entered.get(module)
        if isinstance(scope, Scope) and name in scope.names:
            value = UNKNOWN if self._may_change(scope, name) else scope.names[name]
            if value is UNKNOWN:
                self.guesses += 1
            return value
        if name in self._modules.submodules(module):
            self._enter(f"{module}.{name}")
        elif isinstance(scope, Scope):
            self._load_lazily(scope, name)
        return Reference(module, name) if self._require(module, name, by, line) else UNKNOWN

    def module_named(self, name: str) -> Reference:
        """Return what `import a.b as c` binds: the attribute b of a, which is mostly the module."""
        parent, _, last = name.rpartition(".")
        return Reference(parent, last) if parent else Reference(name)

    def is_module(self, reference: Reference) -> bool:
        """Whether a module has this dotted name."""
        return reference.name is None or reference.name in self._modules.submodules(
            reference.module
        )

    def attribute(self, owner: Reference, name: str, by: Module, line: int) -> Any:
        """Return an attribute of something imported."""
        if not self.is_module(owner):
            value = self.resolve(owner)
            if not isinstance(value, Reference):
                return library.attribute_of(value, name)
            if value.name:
                return Reference(value.path, name)
            owner = value
        module = owner.path
        if not self.is_only_looking or self.attempts:
            is_own = top_of(module) == top_of(by.name)
            lack = None if is_own else self.providers.lack_of_attribute(module, name)
            if lack and getattr(self.resolve(owner), "path", None) == module:
                self._fail("AttributeError", lack, by, line)
                return UNKNOWN
            if self.attempts:
                self._doubt(module, name)
        return Reference(module, name)

    def has_attribute(self, owner: Any, name: Any) -> Any:
        """Return whether an installed module has an attribute, or UNKNOWN."""
        is_a_module = isinstance(owner, Reference) and owner.name is None
        if not (is_a_module and isinstance(name, str) and self.providers.is_installed(owner.path)):
            return UNKNOWN
        if self._is_patched(owner.path, name):
            return UNKNOWN
        lack = self.providers.lack_of_attribute(owner.path, name)
        if lack and lack.name == name:
            return False
        if self._loads_its_submodule(owner.path, name):
            return True
        return isinstance(self.resolve(Reference(owner.path, name)), (Function, Class)) or UNKNOWN

    def _loads_its_submodule(self, package: str, name: str) -> bool:
        """Whether a package always imports from a submodule, which makes that an attribute."""
        module = self._modules.find(package)
        if module is None or not module.has_source or name not in self._modules.submodules(package):
            return False
        text, path = self._modules.text(module), f"(?:{re.escape(package)})?\\.{name}"
        is_deleted = re.search(rf"\bdel .*\b{name}\b", text)
        return bool(re.search(rf"\n(?:from|import) {path}\b", f"\n{text}") and not is_deleted)

    def resolve(self, value: Any) -> Any:
        """Return what a Reference stands for. It stays one for a module and for the library."""
        for _ in range(_LONGEST_CHAIN):
            if not isinstance(value, Reference) or value.name is None:
                return value
            if value.path in self.patched:
                return UNKNOWN
            if value.path in self._constants:
                return self._constants[value.path]
            if value.path in library.KNOWN or not self.providers.is_installed(value.module):
                return value
            value = self._value_in(value.module, value.name)
        return UNKNOWN

    def starred(self, source: Source, name: str, depth: int = 0) -> Any:
        """Return what a module's star imports may bring under a name; None if nothing."""
        for star in reversed(source.stars):
            module = self._modules.find(star) if star else None
            if module is None or not module.has_source or depth > _DEEPEST_CALL:
                return UNKNOWN
            text = self._modules.text(module)
            if name in text or "import *" in text:
                scope = self._scope_of(module)
                if name in scope.names:
                    is_hidden = "__all__" in scope.names and text.count(name) < 2
                    return UNKNOWN if is_hidden else Reference(star, name)
                found = self.starred(scope.source, name, depth + 1)
                if found:
                    return found
        return None

    def call(self, function: Function, arguments: dict[str, Any]) -> Any:
        """Replay the body of a function, and return its result."""
        if self._calls >= _DEEPEST_CALL or not function.body:
            return UNKNOWN
        if not self._calls:
            self._steps_left = _STEPS_IN_A_CALL
        frame = Frame(self, Scope(function.scope.source, function.scope))
        frame.scope.names, frame.is_a_call = arguments, True
        self._calls += 1
        try:
            frame.run(function.body)
        except Leave as leave:
            return leave.value
        except LostTrack:
            return UNKNOWN
        finally:
            self._calls -= 1
        return None

    def find(self, name: str) -> Any:
        """Return the spec of a module, None if it is not there, or UNKNOWN."""
        if self._modules.find(name):
            self._note_version(self.providers.owner(name))
            return Instance()
        lack = None if "." in name else self.providers.lack(name, None)
        if lack is None:
            return UNKNOWN
        self._ask_about(name, lack)
        return None

    def version_of(self, name: str) -> Any:
        """Return a distribution's version, None if it is not installed, or UNKNOWN."""
        distribution = self.providers.distributions.get(normal_name(name))
        self._note_version(distribution)
        if distribution:
            return distribution.version
        return None if re.fullmatch(r"[\w.-]+", name) else UNKNOWN

    def may_set(self, variable: str) -> bool:
        """Whether some code that was entered may have set an environment variable."""
        word = re.escape(variable)
        setting = re.compile(
            rf"""['"]{word}['"](\] *=|: )|(default\(|putenv\(| = )\s*['"]{word}"""
            rf"""|[(, ]{word}=(['"]|str)"""
        )
        scopes = (each for each in self._entered.values() if isinstance(each, Scope))
        return any(
            variable in each.source.text and setting.search(each.source.text) for each in scopes
        )

    def refusal(self, message: str, raised_in: Module) -> Lack | None:
        """Return the cause of an exception, if its message names what the code has tested for."""
        owner = self.providers.owner(raised_in.name)
        if owner and owner.version in message:
            self._note_version(owner)
        words = set(map(normal_name, re.findall(r"[\w-]+", message)))
        importing = self.providers.owner(self._under_way[-1]) if self._under_way else None
        for name, lack in reversed(list(self._asked_about.items())):
            if name in words and not (importing and lack.provider == importing.name):
                return lack._replace(error=message[:_LONGEST_MESSAGE]) if lack.provider else lack
        return None

    def _note_version(self, distribution: Any) -> None:
        """Note that the code has tested for an installed distribution."""
        if distribution:
            top = next(iter(distribution.main_modules), distribution.name)
            lack = Lack(top, None, distribution.name, distribution.version)
            for name in (distribution.name, top):
                self._ask_about(name, lack)

    def _ask_about(self, name: str, lack: Lack) -> None:
        """Note something as the last that the code has tested for."""
        self._asked_about.pop(normal_name(name), None)
        self._asked_about[normal_name(name)] = lack

    def _require(self, module: str, name: str | None, by: Module, line: int) -> bool:
        """Fail if an import will not find something, and return whether it may."""
        is_own = top_of(module) == top_of(by.name) and not self._is_a_namespace(top_of(module))
        is_doubtful = not is_own and self.providers.may_lack(module, name)
        lack = self.providers.lack(module, name) if is_doubtful else None
        if lack:
            return not self._fail(
                "ImportError" if lack.name else "ModuleNotFoundError", lack, by, line
            )
        if self.attempts:
            self._doubt(module, name)
        return True

    def _is_a_namespace(self, name: str) -> bool:
        """Whether a module is only a folder, which distributions may share."""
        module = self._modules.find(name)
        return module is not None and module.file is None

    def _doubt(self, module: str, name: str | None) -> None:
        """Count a guess unless a module, or a name in it, is certainly there."""
        is_known = f"{module}.{name}" in library.KNOWN or (
            module == "sys" and (name is None or hasattr(sys, name))
        )
        if not (is_known or self.providers.files_have(module, name)):
            self.guesses += 1

    def _fail(self, kind: str, lack: Lack, by: Module, line: int) -> bool:
        """Raise the failure for a lack, unless it is made up for or the replay goes on past it.

        Returns whether it is a failure.
        """
        if self._is_patched(lack.module, lack.name):
            return False
        failure = Failure(kind, lack, by, line)
        self._raise_unless_counted(failure)
        return True

    def _is_patched(self, module: str, name: str | None) -> bool:
        """Whether the code so far may have set a module, or a name in it."""
        path = f"{module}.{name}" if name else module
        return path in self.patched or f"{module}.{ANY_NAME}" in self.patched

    def _raise_unless_counted(self, failure: Failure) -> None:
        """Raise a failure, unless nothing can catch it and it has been counted."""
        failure.way.update(self._under_way)
        if self.attempts or self.is_only_looking or not self._counts(failure):
            raise failure

    def _enter_with_packages(self, name: str) -> None:
        """Enter a module after its packages."""
        if "." in name:
            self._enter_with_packages(name.rpartition(".")[0])
        self._enter(name)

    def _enter(self, name: str) -> None:
        """Go through a module if it is one of those to enter, and has not been entered."""
        if self.is_only_looking:
            return
        state = self._entered.get(name)
        if isinstance(state, Failure):
            self._raise_unless_counted(state)
        module = self._modules.find(name) if state is None and self._enters(name) else None
        if module is None or not module.has_source:
            return
        scope, body = self._open(module)
        self._entered[name] = scope
        outer = self._calls, self._steps_left
        self._calls = 0
        self._under_way.append(name)
        try:
            self._run_module(scope, body)
        except Failure as failure:
            self._entered[name] = failure
            raise
        finally:
            self._under_way.pop()
            self._calls, self._steps_left = outer

    def _run_module(self, scope: Scope, body: list[ast.stmt]) -> None:
        """Go through the statements of an entered module, and the modules that it registers."""
        frame, module = Frame(self, scope), scope.source.module
        for statement in body:
            try:
                frame.run([statement])
            except (LostTrack, Leave):
                frame.pass_over([statement], is_a_loop=True)
            except Failure as failure:
                if failure.lack and failure.lack.error and failure.lack.name is None:
                    failure.module, failure.line = _place_of_refusal(failure, module, statement)
                self._raise_unless_counted(failure)
                frame.pass_over([statement], is_a_loop=True)
        for name in self._modules.registered(module):
            self._enter(f"{module.name}.{name}")

    def _open(self, module: Module) -> tuple[Scope, list[ast.stmt]]:
        """Return a fresh scope for a module, and its statements. Raises OutOfBudget."""
        if self.files_left <= 0:
            raise OutOfBudget
        self.files_left -= 1
        text, body = self._modules.statements(module)
        self.guesses += module.file in self._modules.unread
        scope = Scope(Source(module, text, names_set_from_within(text)))
        scope.names.update(__name__=module.name, __package__=module.package)
        return scope, body

    def _scope_of(self, module: Module) -> Scope:
        """Return the names of a module, after a look at it if it has not been entered."""
        scope = self._entered.get(module.name) or self._looked_at.get(module.name)
        if isinstance(scope, Scope):
            return scope
        if module.name not in self._looked_at:
            self._looked_at[module.name], body = self._open(module)
            self._look(self._looked_at[module.name], body)
        return self._looked_at[module.name]

    def _look(self, scope: Scope, body: list[ast.stmt]) -> None:
        """Go through statements only for the values that they bind."""
        outer = self.is_only_looking, self.attempts, self.guesses, self._calls, self._steps_left
        asked_about = dict(self._asked_about)
        self.is_only_looking, self.attempts, self._calls = True, 0, 0
        frame = Frame(self, scope)
        try:
            for statement in body:
                try:
                    frame.run([statement])
                except (Failure, LostTrack, Leave):
                    frame.pass_over([statement], is_a_loop=True)
        finally:
            self.is_only_looking, self.attempts, self.guesses, self._calls, self._steps_left = outer
            self._asked_about = asked_about

    def _value_in(self, name_of_module: str, name: str) -> Any:
        """Return what an installed module binds a name to, which may be a further Reference."""
        if name == "__version__" and "." not in name_of_module:
            owner = self.providers.owner(name_of_module)
            self._note_version(owner)
            if not (owner and self.providers.is_recorded(name_of_module)):
                return UNKNOWN
            return self._stated_version(name_of_module) or owner.version
        module = self._modules.find(name_of_module)
        is_submodule = name in self._modules.submodules(name_of_module)
        submodule = Reference(f"{name_of_module}.{name}") if is_submodule else UNKNOWN
        if module is None or not module.has_source:
            return submodule
        scope = self._scope_of(module)
        if name in scope.source.changing:
            return UNKNOWN
        value = scope.names.get(name) if name in scope.names else self._served(scope, name)
        if value is None and name not in scope.names:
            return self.starred(scope.source, name) or submodule
        is_itself = isinstance(value, Reference) and value.path == f"{name_of_module}.{name}"
        return submodule if is_itself else value

    def _stated_version(self, package: str) -> str | None:
        """Return a package's one literal `__version__`, which its record need not agree with.

        The record of PyPI's torch says 2.6.0 where the package says 2.6.0+cu124.
        """
        files = filter(None, map(self._modules.find, (package, f"{package}.version")))
        texts = (self._modules.text(each) for each in files if each.has_source)
        stated = [version for text in texts for version in _SETS_THE_VERSION.findall(text)]
        return stated[0] if len(stated) == 1 else None

    def _may_change(self, scope: Scope, name: str) -> bool:
        """Whether a module's name may have got another value than its statements gave it."""
        return name in scope.source.changing or f"{scope.source.module.name}.{name}" in self.patched

    def _is_lazy(self, source: Source) -> bool:
        """Whether a module serves on demand the names that it shows to type checkers."""
        return bool(source.typing_blocks) and any(s in source.text for s in _SIGNS_OF_LAZINESS)

    def _served(self, lazy: Scope, name: str) -> Reference | None:
        """Return where a lazy module takes a name from."""
        source = lazy.source
        if not self._is_lazy(source):
            return None
        if source.module.name not in self._typing_names:
            scope = Scope(Source(source.module, source.text, source.changing), outer=lazy)
            self._typing_names[source.module.name] = scope.names
            self._look(scope, [statement for block in source.typing_blocks for statement in block])
        found = self._typing_names[source.module.name].get(name)
        return found if isinstance(found, Reference) else None

    def _load_lazily(self, lazy: Scope, name: str) -> None:
        """Enter the module from which a lazy one takes a name.

        Where that lacks a whole package, the lazy module may serve a stand-in instead.
        """
        home = self._served(lazy, name)
        if home is None or home.name is None or home.module == lazy.source.module.name:
            return
        try:
            with self.attempt():
                self._enter_with_packages(home.module)
                scope = self._entered.get(home.module)
                if isinstance(scope, Scope):
                    self._load_lazily(scope, home.name)
        except Failure as failure:
            if failure.lack and failure.lack.provider:
                failure.kind = None
                self._raise_unless_counted(failure)


def _place_of_refusal(failure: Failure, module: Module, statement: ast.stmt) -> tuple[Module, int]:
    """Return where a package is refused: at the call, if the refusing code is the package's own."""
    is_own = failure.lack and top_of(failure.module.name) == failure.lack.module
    return (module, statement.lineno) if is_own else (failure.module, failure.line)
