"""Files that a distribution's record lists, and that are gone or cut short.

To look at every file would take longer than a whole check. So it is the main modules of each
distribution and, of the important ones, the code near the top. Deleting a file changes the time of
its folder, so all of a distribution's code is looked at where a folder is newer than its record.
"""

from __future__ import annotations

import os
from typing import Iterable, Iterator

from envdoctor.host.files import read_bytes
from envdoctor.model.file_faults import FileFault, FileFaultKind
from envdoctor.parse import dist_info
from envdoctor.probes.python.distributions import InstalledDistributions
from envdoctor.probes.python.files.subjects import Subject
from envdoctor.probes.pytorch.damage import is_whole

_MOST_PATHS = 20
_WRITE_A_RECORD = ("", "pip", "uv")
_OFTEN_PRUNED = frozenset(("benchmark", "benchmarks", "doc", "docs", "example", "examples"))
"""Folders that people delete to make an image smaller."""
_ANY_DEPTH = 99
_DEPTH_IN_THE_STACK, _DEPTH_IN_DEPENDENCIES = 2, 1
"""How many folders deep the files are looked at: numpy/linalg/_linalg.py lies two deep."""


def read(installed: InstalledDistributions, subjects: Iterable[Subject]) -> Iterator[FileFault]:
    """Yield a fault for each distribution that is not whole, or has more than one record."""
    for subject in subjects:
        records = installed.records_of(subject.distribution.name)
        if len(records) > 1:  # The files may be those of either.
            if subject.is_important:
                yield subject.fault(FileFaultKind.TWO_RECORDS, (each.path for each in records))
        elif _is_unfinished(subject, installed):
            yield subject.fault(FileFaultKind.UNFINISHED, [subject.record.path])
        else:
            yield from _lost_files(subject, installed)


def _is_unfinished(subject: Subject, installed: InstalledDistributions) -> bool:
    """Whether a record in a venv lacks its list of files, though most have one.

    Linux distributions and some images leave the lists out on purpose.
    """
    python = installed.interpreter.python
    if subject.file_list or python.environment != "venv":
        return False
    installer = subject.record.read("INSTALLER").strip()
    if os.path.lexists(f"{subject.record.path}/RECORD") or installer not in _WRITE_A_RECORD:
        return False
    neighbours = installed.records_in(os.path.normpath(subject.site))
    listed = [record for _, record in neighbours if os.path.exists(f"{record.path}/RECORD")]
    return subject.record.path.startswith(python.prefix) and len(listed) > len(neighbours) / 2


def _lost_files(subject: Subject, installed: InstalledDistributions) -> Iterator[FileFault]:
    """Yield the fault of a distribution that has lost files, by whether its import needs them."""
    entries = subject.entry_files()
    sizes = dict(entries)
    # conda splits a wheel's files among several packages, and leaves the list as it was.
    if not installed.conda_package(subject.distribution.name):
        sizes.update(_code_worth_a_look(subject, entries))
    lost = [file for file, size in sizes.items() if _is_lost(subject, file, size)]
    modules = subject.distribution.main_modules
    lost = [file for file in lost if _top_module(file) in modules or ".libs/" in file]
    if not lost:
        return
    needed = [file for file in lost if file in entries] or _run_by_import(lost, subject, installed)
    if not needed and all(_OFTEN_PRUNED.intersection(file.split("/")) for file in lost):
        return
    kind = FileFaultKind.GONE if needed else FileFaultKind.INCOMPLETE
    files = list(dict.fromkeys([*needed, *lost]))[:_MOST_PATHS]
    yield subject.fault(kind, map(subject.path, files))


def _code_worth_a_look(subject: Subject, entries: dict[str, int]) -> dict[str, int]:
    """Return the recorded size of the code near the top or, if a folder has changed, of all."""
    depth = _DEPTH_IN_THE_STACK if subject.is_of_the_stack else _DEPTH_IN_DEPENDENCIES
    files = (
        dist_info.code_near_the_top(subject.file_list, depth) if subject.is_important else entries
    )
    near = {file: size for file, size in files.items() if file.count("/") <= depth}
    # A deeper folder, or that of an unimportant package, stands there for its __init__.py.
    marks = files.keys() - near.keys() if subject.is_important else entries
    folders = [subject.path(file.rpartition("/")[0]) for file in marks if "/" in file]
    try:
        installed_at = os.stat(subject.record.path).st_mtime_ns
        if all(os.stat(folder).st_mtime_ns <= installed_at for folder in folders):
            return near
    except (FileNotFoundError, NotADirectoryError):
        pass
    except (PermissionError, ValueError):
        return near
    return dist_info.code_near_the_top(subject.file_list, _ANY_DEPTH)


def _top_module(file: str) -> str:
    """Return the top-level module that a file belongs to."""
    return file.partition("/")[0].partition(".")[0]


def _is_lost(subject: Subject, file: str, recorded_size: int) -> bool:
    """Whether a file is gone or cut short, rather than edited, compiled or another package's."""
    path = subject.path(file)
    try:
        size = os.stat(path).st_size
    except (FileNotFoundError, NotADirectoryError):
        return not os.path.exists(f"{path}c")
    except (PermissionError, ValueError):
        return False
    if size >= recorded_size or subject.shares_a_module:
        return False
    if file.endswith(".py"):
        return size == 0 or _breaks_off(path)
    return not is_whole(path, recorded_size)


def _breaks_off(path: str) -> bool:
    """Whether a source file ends in the middle of a line, and is not valid Python."""
    import ast
    import warnings

    source = read_bytes(path)
    if not source or source.endswith(b"\n"):
        return False
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return True
    return False


def _run_by_import(
    files: list[str], subject: Subject, installed: InstalledDistributions
) -> list[str]:
    """Return those of a distribution's files that importing its main modules is sure to run."""
    from envdoctor.parse.python_source import Need
    from envdoctor.probes.python.imports.modules import Modules
    from envdoctor.probes.python.imports.reached import modules_reached

    tops = subject.distribution.main_modules
    finder = Modules([subject.site], installed.interpreter.suffixes, editables={})
    reached = modules_reached([Need(top, name=None, line=0) for top in tops], finder, within=tops)
    return [file for file in files if _module_of(file) in reached]


def _module_of(file: str) -> str:
    """Return the dotted name of the module that a file holds."""
    parts = file.partition(".")[0].split("/")
    return ".".join(part for part in parts if part != "__init__")
