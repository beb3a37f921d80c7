"""The modules that running a script, or importing a package, is sure to import."""

from __future__ import annotations

from typing import Collection, Iterable, Iterator

from envdoctor.parse.python_source import Need
from envdoctor.probes.python.imports.modules import Modules, top_of

_MOST_FILES = 300


def modules_reached(
    needs: Iterable[Need], modules: Modules, within: Collection[str] | None = None
) -> set[str]:
    """Return the modules that these imports name, and those that their files import in turn.

    Only the files that `modules` finds are read, and with `within` only those packages'. An import
    under `try` or `if`, or in a function, need not run, and so does not count.
    """
    reached: set[str] = set()
    waiting = list(_modules_named_by(needs))
    files_left = _MOST_FILES
    while waiting:
        name = waiting.pop(0)
        if name in reached or (within is not None and top_of(name) not in within):
            continue
        reached.add(name)
        source = modules.source(name) if files_left else None
        if source:
            files_left -= 1
            waiting += _modules_named_by(source.needs)
    return reached


def first_missing(package: str, modules: Modules) -> str | None:
    """Return a module of a package that importing the package needs, and that has no file."""
    for name in sorted(modules_reached([Need(package, None, line=0)], modules, within=[package])):
        source = modules.source(name)
        for need in source.needs if source else ():
            nearest = modules.find_nearest(need.module)
            if need.is_attribute or nearest is None or top_of(need.module) != package:
                continue
            is_a_bare_folder = nearest.file is None and need.name
            wanted = f"{need.module}.{need.name}" if is_a_bare_folder else need.module
            above = modules.source(nearest.name)
            may_be_made = not nearest.folders or (above and above.open_submodules)
            if not (may_be_made or modules.find(wanted)):
                return wanted
    return None


def _modules_named_by(needs: Iterable[Need]) -> Iterator[str]:
    """Yield each imported module after its packages, and each name that may be a submodule."""
    for need in needs:
        if need.is_attribute or need.module.startswith("."):
            continue
        parts = need.module.split(".")
        if need.name:
            parts.append(need.name)
        for end in range(len(parts)):
            yield ".".join(parts[: end + 1])
