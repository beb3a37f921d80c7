"""Whether a generic class gets as many type arguments as it has parameters."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING, Any

from envdoctor.probes.python.imports.replay.values import UNKNOWN, Class, Instance

if TYPE_CHECKING:
    from envdoctor.probes.python.imports.replay.expressions import Evaluator

MAKE_A_PARAMETER = ("typing.TypeVar", "typing.ParamSpec", "typing_extensions.ParamSpec")
_GENERIC = "typing.Generic"
_HOMES_OF_TYPES = ("typing.", "collections.abc.")


class Parameter(Instance):
    """A type parameter that has no default."""


class Alias(Instance):
    """A type such as `Callable[[str], int]`."""


class GenericBase(Instance):
    """The base class `Generic[...]`, with two or more parameters."""

    def __init__(self, count: int) -> None:
        super().__init__()
        self.count = count


def subscripted(caller: Evaluator, node: ast.Subscript, container: Any, index: Any) -> Any:
    """Return the type `container[index]`, or UNKNOWN. Raises Failure for a wrong count."""
    path = getattr(container, "path", "")
    if isinstance(container, Class):
        _check_arguments(caller, node, container, index)
    elif path == _GENERIC and isinstance(index, tuple) and len(index) > 1:
        # A lone parameter may take any number of arguments.
        is_counted = all(isinstance(each, Parameter) for each in index)
        return GenericBase(len(index)) if is_counted else UNKNOWN
    elif path.startswith(_HOMES_OF_TYPES) and path != "typing.Unpack":
        return Alias()
    return UNKNOWN


def _check_arguments(caller: Evaluator, node: ast.Subscript, generic: Class, index: Any) -> None:
    """Raise Failure if another package's class does not take the arguments in `generic[index]`."""
    base = next((each for each in generic.bases if isinstance(each, GenericBase)), None)
    if base is None or not generic.is_plain or "__class_getitem__" in generic.scope.names:
        return
    given = _count_of(caller.importer.resolve(index))
    if given not in (None, base.count):
        error = f"{generic.name} takes {base.count} type arguments, not {given}"
        caller.refuse_arguments(generic.scope, generic.name, error, node)


def _count_of(arguments: Any) -> int | None:
    """Return how many type arguments a value stands for; None if that is unknown."""
    if isinstance(arguments, tuple):
        return len(arguments)
    is_built_in = getattr(arguments, "path", "").startswith("builtins.")
    return 1 if is_built_in or isinstance(arguments, (Alias, Class, Parameter)) else None
