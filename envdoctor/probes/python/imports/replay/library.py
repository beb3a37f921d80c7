"""The functions and values that a replay knows without reading their source.

They are those that code uses to ask which Python runs it, and what is installed in which version.
"""

from __future__ import annotations

import builtins
import operator
import os
import platform
import sys
from collections import namedtuple
from typing import Any, Callable, Sequence

from packaging.version import Version

from envdoctor.model.versions import numbers
from envdoctor.probes.python.imports.replay.values import UNKNOWN, is_plain

VersionInfo = namedtuple("VersionInfo", "major minor micro releaselevel serial")

FINDS_A_MODULE = ("importlib.util.find_spec", "pkgutil.find_loader")
IMPORTS_A_MODULE = ("importlib.import_module",)
TELLS_A_VERSION = ("importlib.metadata.version", "importlib_metadata.version")
FINDS_A_DISTRIBUTION = (
    *("importlib.metadata.distribution", "importlib_metadata.distribution"),
    "pkg_resources.get_distribution",
)
MAPS_THE_MODULES = "importlib.metadata.packages_distributions"
READS_A_VARIABLE = ("os.getenv", "os.environ.get")
KEEPS_A_FUNCTION = ("functools.lru_cache", "functools.cache")
"""Decorators that change neither a function's parameters nor its results."""

VERSION_CLASSES = ("Version", "LooseVersion", "NumpyVersion")
"""Many packages have a copy of their own."""

GENERIC_CLASSES = {f"builtins.{name}" for name in "dict frozenset list set tuple type".split()}
BUILT_IN_CLASSES = {
    *GENERIC_CLASSES,
    *(f"builtins.{name}" for name in "bool bytes float int object str".split()),
}

_BUILT_INS = "all any bool int float len list max min set sorted str tuple".split()
_PARSE_A_VERSION = (
    "packaging.version.parse",
    "packaging.version.Version",
    "pkg_resources.parse_version",
)
PURE: dict[str, Callable[..., Any]] = {
    **{f"builtins.{name}": getattr(builtins, name) for name in _BUILT_INS},
    **{f"operator.{name}": getattr(operator, name) for name in "lt le eq ne ge gt".split()},
    **dict.fromkeys(_PARSE_A_VERSION, Version),
    "builtins.dict.fromkeys": dict.fromkeys,
    "platform.system": platform.system,
    "torch.distributed.is_available": lambda: _has_torch_distributed() or UNKNOWN,
}
"""What Python itself may compute, given plain values."""

KNOWN = {
    *PURE,
    *(*FINDS_A_MODULE, *IMPORTS_A_MODULE, *TELLS_A_VERSION, *FINDS_A_DISTRIBUTION),
    *(*READS_A_VARIABLE, *KEEPS_A_FUNCTION),
}

_METHODS: dict[type, Sequence[str]] = {
    str: "split rsplit partition startswith endswith lower upper strip lstrip rstrip replace join "
    "isdigit".split(),
    dict: ["get", "keys"],
    set: ["union"],
}
_ATTRIBUTES: dict[type, Sequence[str]] = {
    Version: "major minor micro release public base_version is_prerelease is_postrelease".split(),
    VersionInfo: VersionInfo._fields,
}
_ERRORS_OF_OTHERS = {"PackageNotFoundError": ModuleNotFoundError, "DistributionNotFound": Exception}


def _has_torch_distributed() -> bool:
    """Whether this is a platform on which every published torch has torch.distributed."""
    return sys.platform == "linux" and platform.machine() == "x86_64"


def constants(python: str) -> dict[str, Any]:
    """Return the values that this version of Python has on this machine, by their dotted names."""
    major, minor, micro, *_ = (*numbers(python), 0, 0)
    return {
        "sys.version_info": VersionInfo(major, minor, micro, "final", 0),
        "sys.platform": sys.platform,
        "os.name": os.name,
        "typing.TYPE_CHECKING": False,
        "typing_extensions.TYPE_CHECKING": False,
    }


def computed(function: Callable[..., Any], *arguments: Any) -> Any:
    """Return a pure function's result; UNKNOWN unless its arguments are plain and fit it."""
    if not all(map(is_plain, arguments)):
        return UNKNOWN
    try:
        result = function(*arguments)
    except (TypeError, AttributeError, ValueError, LookupError, ArithmeticError):
        return UNKNOWN
    return result if is_plain(result) else UNKNOWN


def method_result(value: Any, name: str, arguments: list[Any]) -> Any:
    """Return what a method of a plain value gives, if it is one that changes nothing."""
    if name not in _METHODS.get(type(value), ()):
        return UNKNOWN
    if name == "keys":
        return tuple(value)
    if name == "get" and arguments and isinstance(arguments[0], str):
        return value.get(*arguments[:2])
    return computed(getattr(type(value), name), value, *arguments)


def attribute_of(value: Any, name: str) -> Any:
    """Return a part of a version."""
    return getattr(value, name) if name in _ATTRIBUTES.get(type(value), ()) else UNKNOWN


def catches(caught: str, raised: str) -> bool:
    """Whether a handler for one class of exception takes another, both given by their names."""
    handled = getattr(builtins, caught, None)
    actual = _ERRORS_OF_OTHERS.get(raised) or getattr(builtins, raised, Exception)
    actual = actual if isinstance(actual, type) else Exception
    return caught == raised or (isinstance(handled, type) and issubclass(actual, handled))


def is_known_error(name: str) -> bool:
    """Whether it is known which classes an exception of this name derives from."""
    return name in _ERRORS_OF_OTHERS or isinstance(getattr(builtins, name, None), type)
