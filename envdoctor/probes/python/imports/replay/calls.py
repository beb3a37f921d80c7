"""Work out what a call returns, and whether the function takes its arguments."""

from __future__ import annotations

import ast
import os
from typing import TYPE_CHECKING, Any, Dict, List, Optional

from packaging.version import Version

from envdoctor.model.imports import OLD_GENERATED_CODE
from envdoctor.model.patterns import Pattern
from envdoctor.probes.python.imports.replay import generics, library
from envdoctor.probes.python.imports.replay.values import (
    UNKNOWN,
    Class,
    Failure,
    Function,
    Instance,
    Reference,
)

if TYPE_CHECKING:
    from envdoctor.probes.python.imports.replay.expressions import Evaluator

Positional = Optional[List[Any]]
"""None where some are unpacked with a star."""
Named = Dict[Optional[str], Any]
"""The key None stands for those that are unpacked with two stars."""

_GETS_A_MODULE = Pattern(
    r"_?(?:get_module|lazy_import|import_module_lazy|try_import)",
    matches=["get_module", "_lazy_import"],
    misses=["get_module_version"],
    tested_with="fullmatch",
)
_OLD_DESCRIPTORS = tuple(
    f"{OLD_GENERATED_CODE[0]}.{name}" for name in ("FieldDescriptor", "EnumValueDescriptor")
)


def call(
    caller: Evaluator, node: ast.Call, callee: Any, positional: Positional, named: Named
) -> Any:
    """Return the result of a call."""
    importer = caller.importer
    if isinstance(callee, Reference) and callee.path in _OLD_DESCRIPTORS:
        lack = importer.providers.lack_for_old_generated_code()
        if lack:
            raise Failure("TypeError", lack, caller.module, node.lineno)
    if isinstance(callee, Reference) and f"{callee.path}.__init__" in importer.patched:
        return UNKNOWN
    if isinstance(callee, Reference) and callee.path in generics.MAKE_A_PARAMETER:
        importer.guesses += 1
        return UNKNOWN if {"default", None} & named.keys() else generics.Parameter()
    callee, result = importer.resolve(callee), UNKNOWN
    if isinstance(callee, Reference) and positional is not None and not named:
        result = _of_the_library(caller, node, callee.path, positional)
    elif isinstance(callee, Function):
        arguments = _bound(caller, node, callee, callee.node.name, positional, named)
        result = UNKNOWN if arguments is None else importer.call(callee, arguments)
        if result is UNKNOWN and not named:
            result = _module_got_by(callee, positional, caller)
    elif isinstance(callee, Class) and callee.name in library.VERSION_CLASSES and positional:
        result = library.computed(Version, importer.resolve(positional[0]))
    elif isinstance(callee, Class):
        initialiser = callee.scope.names.get("__init__")
        if callee.is_plain and isinstance(initialiser, Function):
            with_self = None if positional is None else [UNKNOWN, *positional]
            arguments = _bound(caller, node, initialiser, callee.name, with_self, named)
            if arguments and not importer.is_only_looking:
                importer.call(initialiser, arguments)
        importer.guesses += 1
        return Instance(callee)
    return result


def _module_got_by(function: Function, positional: Positional, caller: Evaluator) -> Any:
    """Return the module that a helper such as `get_module("numpy")` stands for, or UNKNOWN."""
    name = positional[0] if positional and len(positional) == 1 else None
    if isinstance(name, str) and _GETS_A_MODULE.fullmatch(function.node.name):
        providers = caller.importer.providers
        if providers.is_judged_by_history(name) and providers.modules.find(name):
            return Reference(name)
    return UNKNOWN


def _of_the_library(caller: Evaluator, node: ast.Call, path: str, arguments: list[Any]) -> Any:
    """Return the result of a function that is known without its source."""
    importer, place = caller.importer, (caller.module, node.lineno)
    if path in library.PURE:
        return library.computed(library.PURE[path], *map(importer.resolve, arguments))
    if path == "builtins.map" and len(arguments) == 2 and isinstance(arguments[1], (tuple, list)):
        function = library.PURE.get(getattr(arguments[0], "path", ""))
        return [library.computed(function, each) for each in arguments[1]] if function else UNKNOWN
    if path == "builtins.isinstance" and len(arguments) == 2:
        kind = library.PURE.get(getattr(importer.resolve(arguments[1]), "path", ""))
        value = importer.resolve(arguments[0])
        is_judged = isinstance(kind, type) and isinstance(value, (str, Version))
        return type(value) is kind if is_judged else UNKNOWN
    if path == "builtins.hasattr" and len(arguments) == 2:
        return importer.has_attribute(*map(importer.resolve, arguments))
    if path == library.MAPS_THE_MODULES:
        return importer.providers.distributions_by_module()
    if not (arguments and isinstance(arguments[0], str)):
        return UNKNOWN
    name, *rest = arguments
    if path in library.READS_A_VARIABLE and not (name in os.environ or importer.may_set(name)):
        return rest[0] if rest else None
    if path in library.FINDS_A_MODULE:
        package = name.rpartition(".")[0]
        if package and not name.startswith("."):
            importer.import_module(package, *place)
        return importer.find(name)
    if path in library.IMPORTS_A_MODULE and name[:1].isidentifier():
        importer.import_module(name, *place)
        return Reference(name)
    if path in library.TELLS_A_VERSION or path in library.FINDS_A_DISTRIBUTION:
        version = importer.version_of(name)
        if version is None:
            is_old_way = path.startswith("pkg_resources")
            error = "DistributionNotFound" if is_old_way else "PackageNotFoundError"
            raise Failure(error, None, *place)
        return version if path in library.TELLS_A_VERSION else Instance(version=version)
    return UNKNOWN


def _bound(
    caller: Evaluator,
    node: ast.Call,
    function: Function,
    name: str,
    positional: Positional,
    named: Named,
) -> dict[str, Any] | None:
    """Return a function's parameters with their values; None if those are unknown.

    Raises Failure if another package's function does not take these arguments.
    """
    parameters = function.node.args
    in_order = [each.arg for each in (*getattr(parameters, "posonlyargs", ()), *parameters.args)]
    known = [*in_order, *(each.arg for each in parameters.kwonlyargs)]
    strange = [each for each in named if each and each not in known and not parameters.kwarg]
    given = {**function.defaults, **dict(zip(in_order, positional or ()))}
    given.update((each, value) for each, value in named.items() if each and each in known)
    lacking = [each for each in known if each not in given]
    if strange:
        error = f"{name}() has no parameter {strange[0]}"
    elif positional is None or None in named:
        return None
    elif len(positional) > len(in_order) and not parameters.vararg:
        error = f"{name}() takes fewer arguments by position"
    elif lacking:
        error = f"{name}() needs the argument {lacking[0]}"
    else:
        others = (each.arg for each in (parameters.vararg, parameters.kwarg) if each)
        return {**given, **dict.fromkeys(others, UNKNOWN)}
    caller.refuse_arguments(function.scope, name, error, node)
    return None
