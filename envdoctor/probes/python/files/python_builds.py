"""Compiled packages that were built for another Python, by the names of their modules."""

from __future__ import annotations

import os
from typing import Iterable, Iterator

from envdoctor.model.file_faults import FileFault, FileFaultKind
from envdoctor.model.patterns import Pattern
from envdoctor.model.snapshot import Snapshot
from envdoctor.model.versions import numbers
from envdoctor.probes.python.files.subjects import Subject

_TAGGED_MODULE = Pattern(
    r"(.*)\.(?:cpython-|cp)(\d)(\d+)[^./]*\.(?:so|pyd)",
    matches={
        "regex/_regex.cpython-312-x86_64-linux-gnu.so": ("regex/_regex", "3", "12"),
        "regex/_regex.cp39-win_amd64.pyd": ("regex/_regex", "3", "9"),
    },
    misses=["tokenizers/tokenizers.abi3.so", "pyarrow/libarrow_python.so"],
    tested_with="fullmatch",
)


def read(
    subjects: Iterable[Subject], snapshot: Snapshot, suffixes: list[str]
) -> Iterator[FileFault]:
    """Yield a fault for each important distribution whose modules this Python cannot load."""
    own = _own_version(snapshot)
    for subject in subjects:
        if subject.is_important:
            yield from _built_for_another(subject, own, suffixes)


def without_repeats(faults: Iterable[FileFault], snapshot: Snapshot) -> Iterator[FileFault]:
    """Yield the faults, less those of another Python that torch's own findings tell of.

    Those judge each extension of torch. And where torch is for another Python, all else is too.
    """
    torch = snapshot.torch.get()
    of_torch = torch.python.get() if torch else None
    is_all_for_another = bool(of_torch and numbers(of_torch) != _own_version(snapshot))
    for fault in faults:
        is_told = is_all_for_another or snapshot.extension(fault.package)
        if not (is_told and fault.kind == FileFaultKind.ANOTHER_PYTHON):
            yield fault


def _own_version(snapshot: Snapshot) -> tuple[int, ...]:
    """Return the major and the minor version of the examined Python."""
    return numbers(snapshot.python.value.version)[:2]


def _built_for_another(
    subject: Subject, own: tuple[int, ...], suffixes: list[str]
) -> Iterator[FileFault]:
    """Yield a distribution's fault, unless each module has a source or a build for this Python."""
    for file in subject.compiled_modules:
        tagged = _TAGGED_MODULE.fullmatch(file)
        if tagged is None:
            continue
        stem, major, minor = tagged.groups()
        if (int(major), int(minor)) == own:
            return
        stand_ins = (subject.path(stem + suffix) for suffix in (".py", *suffixes))
        if os.path.exists(subject.path(file)) and not any(map(os.path.exists, stand_ins)):
            path = subject.path(file)
            yield subject.fault(FileFaultKind.ANOTHER_PYTHON, [path], other=f"{major}.{minor}")
            return
