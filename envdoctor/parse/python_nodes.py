"""Read single nodes of a syntax tree in the same way on every Python from 3.7 on."""

from __future__ import annotations

import ast
import sys


def string_of(node: ast.AST) -> str | None:
    """Return the value of a string literal, or None for any other node."""
    if sys.version_info < (3, 8):
        return node.s if isinstance(node, ast.Str) else None
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def strings_in(node: ast.AST) -> set[str]:
    """Return every string literal in a tree."""
    return set(filter(None, map(string_of, ast.walk(node))))


def key_of(node: ast.Subscript) -> ast.AST:
    """Return what stands between the brackets."""
    if sys.version_info < (3, 9):
        return node.slice.value if isinstance(node.slice, ast.Index) else node.slice
    return node.slice


def dotted_name(node: ast.AST) -> str:
    """Return "a.b.c" for the expression `a.b.c`, and "" for an expression of another form."""
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    if not isinstance(node, ast.Name):
        return ""
    return ".".join([node.id, *reversed(parts)])


def absolute_module(node: ast.ImportFrom, package: str) -> str:
    """Return the full name of the module in a `from` import. Above the top, it keeps its dots."""
    if not node.level:
        return node.module or ""
    parts = package.split(".") if package else []
    if node.level > len(parts):
        return "." * node.level + (node.module or "")
    return ".".join(filter(None, [*parts[: len(parts) - node.level + 1], node.module]))
