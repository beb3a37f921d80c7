"""Modules that are not their distribution's own: written over by another, or hidden by a file."""

from __future__ import annotations

import os
import re
from typing import Iterator, Sequence

from envdoctor.host.files import list_folder, read_optional
from envdoctor.knowledge.stack import Stack
from envdoctor.model.file_faults import FileFault, FileFaultKind
from envdoctor.model.patterns import Pattern
from envdoctor.parse import python_imports
from envdoctor.probes.python.distributions import InstalledDistributions
from envdoctor.probes.python.files.subjects import Subject
from envdoctor.probes.pytorch.shadowing import namesake_in

_MOST_SCRIPTS = 200
_IMPORTS_OR_DEFINES = Pattern(
    r"(?m)^(?:from|import|def|class) (?!pkgutil|pkg_resources|__future__)",
    matches=["import os", "#!x\nclass A:"],
    misses=["from pkgutil import extend_path", "__path__ = __import__('pkgutil').extend_path()"],
)
_IMPORTED_MODULE = Pattern(
    r"(?m)^(?:from|import) +(\w+)", matches={"from datasets import load_dataset": "datasets"}
)


def written_over(subjects: Sequence[Subject], stack: Stack) -> Iterator[FileFault]:
    """Yield a fault for each main module that two distributions claim, and that matters."""
    claims: dict[str, list[tuple[Subject, int]]] = {}
    for subject in subjects:
        if subject.shares_a_module:
            for file, size in subject.entry_files().items():
                claims.setdefault(subject.path(file), []).append((subject, size))
    for path, owners in claims.items():
        if len(owners) > 1 and os.path.isfile(path):
            yield from _among(owners, path, stack)


def _among(owners: list[tuple[Subject, int]], path: str, stack: Stack) -> Iterator[FileFault]:
    """Yield the faults of the distributions that list one file, each with its size."""
    size = os.path.getsize(path)
    writer = next((subject for subject, own in owners if own == size), None)
    if writer is None:
        return
    other = writer.distribution
    for subject, own_size in owners:
        own = subject.distribution
        if _are_variants(own.name, other.name, stack):
            if own.version != other.version:
                yield subject.fault(FileFaultKind.SHARED, [path], other.name)
                return
        elif own_size != size and _has_code(path):
            yield subject.fault(FileFaultKind.OVERWRITTEN, [path], other.name)


def _are_variants(name: str, other: str, stack: Stack) -> bool:
    """Whether two distributions are builds or parts of one project, such as pillow-simd."""
    is_of_one_family = name.partition("-")[0] == other.partition("-")[0]
    return is_of_one_family or stack.module_of(name) == stack.module_of(other)


def _has_code(path: str) -> bool:
    """Whether a file does more than mark a namespace package, which is shared on purpose."""
    return _IMPORTS_OR_DEFINES.search(read_optional(path)) is not None


def hidden(
    installed: InstalledDistributions, subjects: Sequence[Subject], script_folder: str | None
) -> Iterator[FileFault]:
    """Yield a fault for each distribution that a file earlier on the path hides."""
    interpreter = installed.interpreter
    folders = [folder for folder in (script_folder, *interpreter.path) if folder]
    names = {
        folder: {entry.partition(".")[0] for entry in list_folder(folder)}
        for folder in folders[:-1]
        if folder != interpreter.stdlib
    }
    for subject in subjects:
        name, site = subject.distribution.name, subject.site
        # NumPy has its finding with torch's companions, and a checkout is there on purpose.
        if name == "numpy" or name in installed.source_eggs:
            continue
        earlier = folders[: folders.index(site)] if site in folders else []
        for module in subject.distribution.main_modules:
            for folder in earlier:
                if module in names.get(folder, ()):
                    yield from _hidden_by(folder, module, subject)


def _hidden_by(folder: str, module: str, subject: Subject) -> Iterator[FileFault]:
    """Yield the fault if a folder has a namesake of a module that is no copy of it."""
    real = subject.path(module)
    namesake = namesake_in(folder, module, real)
    if namesake is None or not os.path.isfile(f"{real}/__init__.py"):
        return
    real_entries = set(list_folder(real))
    if len(real_entries.intersection(list_folder(namesake))) * 2 > len(real_entries):
        return
    if module in _IMPORTED_MODULE.findall(read_optional(namesake)):
        yield subject.fault(FileFaultKind.HIDDEN_FROM_ITSELF, [namesake])
        return
    is_a_folder = os.path.isdir(namesake)
    own = read_optional(f"{namesake}/__init__.py" if is_a_folder else namesake)
    own += " ".join(list_folder(namesake))
    theirs = read_optional(f"{real}/__init__.py") + " ".join(real_entries)
    is_run_by_name = "__main__" in own  # As a project's own evaluate.py is.
    kind = FileFaultKind.REPLACED if is_run_by_name else FileFaultKind.HIDDEN
    for script, name in _names_taken_from(module, folder):
        if name in own:
            kind = FileFaultKind.REPLACED
        elif name in theirs and "import *" not in own:
            yield subject.fault(FileFaultKind.HIDDEN_FROM_A_SCRIPT, [namesake], other=script)
            return
    yield subject.fault(kind, [namesake])


def _names_taken_from(module: str, folder: str) -> Iterator[tuple[str, str]]:
    """Yield each script in a folder with each name that it takes from a module."""
    scripts = sorted(file for file in list_folder(folder) if file.endswith(".py"))
    for script in scripts[:_MOST_SCRIPTS]:
        text = read_optional(os.path.join(folder, script))
        for imported, name in python_imports.skim(text, package=""):
            top, _, below = imported.partition(".")
            if top == module:
                used = below.partition(".")[0] or name
                attributes = re.findall(rf"(?<![\w./]){module}\.(\w+)\(", text)
                yield from ((script, each) for each in ([used] if used else attributes))
