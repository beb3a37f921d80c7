"""What a name can stand for in a replay."""

from __future__ import annotations

import ast
import re
from typing import Any

from packaging.version import Version

from envdoctor.parse.python_outline import body_of
from envdoctor.probes.python.imports.modules import Module
from envdoctor.probes.python.imports.providers import Lack

_SCALARS = (str, int, float, type(None), Version)
_MOST_ITEMS = 2000
_CHANGE = re.compile(
    r"\[.*\] *[-+|]?=(?!=)"
    r"|(\[.*\])?\.(add|append|clear|discard|extend|insert|pop|remove|setdefault|update)\("
)


class Unknown:
    """The type of UNKNOWN."""


UNKNOWN = Unknown()
ANY_NAME = "*"
"""The last part of a patched path where the name is computed."""


class Reference:
    """A module, or a name in it, whose value has not been looked up yet."""

    __slots__ = ("module", "name")

    def __init__(self, module: str, name: str | None = None) -> None:
        self.module, self.name = module, name

    @property
    def path(self) -> str:
        """Its dotted name."""
        return f"{self.module}.{self.name}" if self.name else self.module


class Source:
    """A module's text, with what holds for all of its scopes."""

    def __init__(self, module: Module, text: str, changing: set[str]) -> None:
        self.module, self.text = module, text
        self.changing = changing
        """The names that another scope may set, as by `global`. Their values are unknown."""
        self.defers_annotations = False
        self.stars: list[str] = []
        """The modules from which it has imported every name so far."""
        self.typing_blocks: list[list[ast.stmt]] = []
        """The bodies of `if TYPE_CHECKING`, which tell where a lazy module finds its names."""

    def changes_contents_of(self, name: str) -> bool:
        """Whether any line, replayed or not, changes the list, set or dictionary of this name."""
        uses = re.finditer(re.escape(name) + r"(?=[\[.])", self.text)
        ends = (use.end() for use in uses if not self.text[use.start() - 1].isidentifier())
        return any(_CHANGE.match(self.text, end) for end in ends)


class Scope:
    """The names of a module, of a class's body or of one call."""

    def __init__(
        self, source: Source, outer: Scope | None = None, is_a_class: bool = False
    ) -> None:
        self.source, self.is_a_class = source, is_a_class
        self.outer: Scope | None = outer.outer if outer and outer.is_a_class else outer
        """The scope around it. The names of a class are hidden from the scopes in its body."""
        self.names: dict[str, Any] = {}


class Function:
    """A function as it was defined, without a decorator that could change it."""

    def __init__(self, node: ast.FunctionDef, scope: Scope, defaults: dict[str, Any]) -> None:
        self.node, self.scope, self.defaults = node, scope, defaults
        self._body: list[ast.stmt] | None = None

    @property
    def body(self) -> list[ast.stmt]:
        """Its statements, parsed on first use; none if they cannot be replayed."""
        if self._body is None:
            self._body = body_of(self.node, self.scope.source.text)
        return self._body


class Class:
    """A class as it was defined."""

    def __init__(self, name: str, scope: Scope, bases: list[Any], is_plain: bool) -> None:
        self.name, self.scope, self.bases = name, scope, bases
        self.is_plain = is_plain
        """Whether no decorator, metaclass or `__new__` stands between a call and `__init__`."""
        self.is_unhashable = False


class Instance:
    """An object of which some attributes, or the class, are known."""

    def __init__(self, of: Class | None = None, **attributes: Any) -> None:
        self.of, self.attributes = of, attributes


class Failure(Exception):
    """An exception that the import is certain to raise."""

    def __init__(self, kind: str | None, lack: Lack | None, module: Module, line: int) -> None:
        """`kind` names the exception's class, if that is known.

        `lack` is None where the cause is not known to lie in what is installed.
        """
        self.kind, self.lack, self.module, self.line = kind, lack, module, line
        self.way = {module.name}
        """The modules whose code was under way."""


class LostTrack(Exception):
    """It is unknown how a function or a loop goes on."""


def is_plain(value: Any) -> bool:
    """Whether a value is wholly known, and small, so that Python itself can compute with it."""
    if isinstance(value, (tuple, list, set, dict)):
        items = [*value, *value.values()] if isinstance(value, dict) else value
        return len(items) <= _MOST_ITEMS and all(isinstance(each, _SCALARS) for each in items)
    if isinstance(value, str):
        return len(value) <= _MOST_ITEMS
    return isinstance(value, _SCALARS)
