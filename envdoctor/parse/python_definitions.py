"""What Python evaluates as it runs a `def` or a `class` statement."""

from __future__ import annotations

import ast
from typing import Iterator

from envdoctor.parse.python_nodes import dotted_name


def evaluated_by(node: ast.AST, with_annotations: bool) -> Iterator[ast.AST]:
    """Yield the expressions that a definition always evaluates, those of a class's body too."""
    if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
        yield from (*node.decorator_list, *node.args.defaults, *filter(None, node.args.kw_defaults))
        if with_annotations:
            arguments = ast.iter_child_nodes(node.args)
            annotations = (each.annotation for each in arguments if isinstance(each, ast.arg))
            yield from filter(None, (*annotations, node.returns))
    elif isinstance(node, ast.ClassDef):
        yield from (*node.decorator_list, *node.bases, *node.keywords)
        yield from _evaluated_in_body(node, with_annotations)


def _evaluated_in_body(node: ast.ClassDef, with_annotations: bool) -> Iterator[ast.AST]:
    """Yield what a class's plain statements evaluate, less what reads a name of the class's own."""
    own_names: set[str] = set()
    for statement in node.body:
        expressions = list(evaluated_by(statement, with_annotations))
        if isinstance(statement, (ast.Assign, ast.AnnAssign, ast.Expr)) and statement.value:
            expressions.append(statement.value)
        if isinstance(statement, ast.AnnAssign) and with_annotations:
            expressions.append(statement.annotation)
        own_names |= _bound_by(statement)
        for expression in expressions:
            if own_names.isdisjoint(map(dotted_name, ast.walk(expression))):
                yield expression


def _bound_by(statement: ast.stmt) -> set[str]:
    """Return the names and attributes that a statement of a class's body may bind."""
    if isinstance(statement, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
        return {statement.name}
    names = set()
    for node in ast.walk(statement):
        if isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, (ast.Name, ast.Attribute)) and isinstance(node.ctx, ast.Store):
            names.add(dotted_name(node))
    return names - {""}
