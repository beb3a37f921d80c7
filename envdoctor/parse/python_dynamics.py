"""Find the ways in which a module makes names and modules at run time."""

from __future__ import annotations

import ast
import re
from typing import Mapping

from envdoctor.model.patterns import Pattern
from envdoctor.parse.python_nodes import dotted_name, key_of, string_of

SIGNS_AT_TOP = ("vars()", "locals()", "exec(", "__path__")
"""Words that matter only outside functions and classes."""

_SIGNS = ("globals()", "sys.modules", "sys.meta_path", "setattr(", "def __getattr__(")
_CALL_AT_MARGIN = Pattern(r"\n(\w+)\(", matches={"\n_patch()": "_patch"}, misses=["\n  f()"])
_READING_METHODS = ("get", "keys", "values", "items", "copy")
_MODULE_PATTERN = Pattern(
    r"\.?([\w*]+\.)*(\w+|(?=[\w*]*[a-z]{3})[\w*]+)",
    re.ASCII,
    matches=["extern", ".extern", "pkg.*_fast"],
    misses=["pkg.*", "_*", "two words"],
    tested_with="fullmatch",
)
"""A module's name, or a pattern that says enough about one."""
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def signs(text: str) -> list[str]:
    """Return the words that mark a function or class of this file as worth a scan.

    They include the start of each function that the module calls as a statement of its own.
    """
    called = [f"def {name}(" for name in set(_CALL_AT_MARGIN.findall(text))]
    return [sign for sign in (*_SIGNS, *called) if sign in text]


class Dynamics:
    """Collects what one module may do to itself and to other modules when it runs."""

    def __init__(self, module: str, package: str, origins: Mapping[str, str]) -> None:
        self._module, self._package, self._origins = module, package, origins
        self._writes_modules = False
        self._texts: set[str] = set()
        self.open_names = False
        self.open_submodules = False
        self.replaces_itself = False
        self.made_names: set[str] = set()

    def made_modules(self) -> set[str]:
        """Return patterns for what it may put into `sys.modules`.

        The key is seldom a literal, so every string of the file that could be one counts.
        """
        if not self._writes_modules:
            return set()
        texts = set(filter(_MODULE_PATTERN.fullmatch, self._texts))
        absolute = {text for text in texts if "." in text[1:] and text[0] not in ".*"}
        return absolute | {f"{self._package}.{text.lstrip('.')}" for text in texts}

    def note_patch(self, node: ast.AST) -> None:
        """Record `other.name = value` and `setattr(other, name, value)` on what was imported."""
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
            owner, name = _owner(node.value), node.attr
        elif isinstance(node, ast.Call) and dotted_name(node.func) == "setattr" and node.args[1:]:
            owner, name = _owner(node.args[0]), string_of(node.args[1]) or "*"
        else:
            return
        first, dot, rest = owner.partition(".")
        if first in self._origins:
            self.made_names.add(f"{self._origins[first]}{dot}{rest}.{name}")

    def scan(self, tree: ast.Module) -> None:
        """Look at every node, those in functions too."""
        pending: list[tuple[ast.AST, ast.AST, bool]] = [(node, tree, True) for node in tree.body]
        while pending:
            node, parent, at_top = pending.pop()
            self._inspect(node, parent, at_top)
            at_top = at_top and not isinstance(node, _SCOPES)
            pending.extend((child, node, at_top) for child in ast.iter_child_nodes(node))

    def _inspect(self, node: ast.AST, parent: ast.AST, at_top: bool) -> None:
        """Record what one node may do to names and modules, or the text that it spells."""
        self.note_patch(node)
        if isinstance(node, ast.Call):
            self._call(node, parent, at_top)
        elif isinstance(node, ast.Subscript) and _is_sys(node.value, "modules"):
            self._entry(key_of(node), isinstance(node.ctx, ast.Store))
        elif at_top and isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            self.open_submodules |= node.id == "__path__"
        else:
            self._texts.add(self._pattern(node))

    def _call(self, call: ast.Call, parent: ast.AST, at_top: bool) -> None:
        """Record a call that may change the namespace, `sys.modules` or the search for modules."""
        function = call.func
        if isinstance(function, ast.Name):
            gives_namespace = at_top and function.id in ("vars", "locals") and not call.args
            if function.id == "globals" or gives_namespace:
                self.open_names |= not _only_reads(parent)
            elif function.id == "exec" and at_top:
                self.open_names = True
        elif isinstance(function, ast.Attribute):
            owner, method = function.value, function.attr
            if _is_sys(owner, "modules") and method in ("setdefault", "update"):
                self._writes_modules = True
            elif _is_sys(owner, "modules") and method == "get" and call.args:
                self._entry(call.args[0], is_written=False)
            elif method in ("append", "insert", "extend") and (
                _is_sys(owner, "meta_path") or dotted_name(owner) == "__path__"
            ):
                self._writes_modules = self.open_submodules = True

    def _entry(self, key: ast.AST, is_written: bool) -> None:
        """Record a use of `sys.modules[key]`."""
        is_own = self._pattern(key) == self._module
        if is_own and is_written:
            self.replaces_itself = True
        elif is_own:
            self.open_names = True
        elif is_written:
            self._writes_modules = True

    def _pattern(self, node: ast.AST) -> str:
        """Return a string expression's text, with `*` for each part that is not known."""
        if isinstance(node, ast.JoinedStr):
            return "".join(map(self._pattern, node.values))
        if isinstance(node, ast.FormattedValue):
            return self._pattern(node.value)
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
            return self._pattern(node.left) + self._pattern(node.right)
        if isinstance(node, ast.Name):
            return {"__name__": self._module, "__package__": self._package}.get(node.id, "*")
        return string_of(node) or "*"


def _owner(node: ast.AST) -> str:
    """Return the dotted name of a patched object, with `*` for what `getattr` looks up."""
    if isinstance(node, ast.Call) and dotted_name(node.func) == "getattr" and node.args:
        return f"{dotted_name(node.args[0])}.*"
    return dotted_name(node)


def _is_sys(node: ast.AST, attribute: str) -> bool:
    """Whether an expression is this attribute of `sys`, such as `sys.modules`."""
    return dotted_name(node).endswith(f"sys.{attribute}")


def _only_reads(use: ast.AST) -> bool:
    """Return whether the expression around `globals()` leaves the namespace as it is."""
    if isinstance(use, ast.Subscript):
        return isinstance(use.ctx, ast.Load)
    if isinstance(use, ast.Attribute):
        return use.attr in _READING_METHODS
    return isinstance(use, (ast.Compare, ast.comprehension, ast.For))
