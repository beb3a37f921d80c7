"""Run each probe of the distributions' files."""

from __future__ import annotations

from typing import Iterator

from envdoctor.knowledge.numpy_releases import is_numpy_2
from envdoctor.knowledge.stack import Stack
from envdoctor.model.file_faults import FileFault
from envdoctor.model.snapshot import Snapshot
from envdoctor.probes.python.distributions import InstalledDistributions
from envdoctor.probes.python.files import (
    completeness,
    leftovers,
    numpy_builds,
    ownership,
    python_builds,
    unrecorded,
)
from envdoctor.probes.python.files.subjects import subjects_of


def read(
    installed: InstalledDistributions, snapshot: Snapshot, stack: Stack, script_folder: str | None
) -> Iterator[FileFault]:
    """Yield the faults in the files of the snapshot's distributions."""
    subjects = subjects_of(installed, snapshot)
    yield from leftovers.read(installed, snapshot.distributions.value)
    yield from unrecorded.read(installed, snapshot.distributions.value)
    yield from completeness.read(installed, subjects)
    yield from python_builds.read(subjects, snapshot, installed.interpreter.suffixes)
    yield from ownership.written_over(subjects, stack)
    yield from ownership.hidden(installed, subjects, script_folder)
    numpy = snapshot.package("numpy")
    if numpy and is_numpy_2(numpy.version):
        yield from numpy_builds.read(subjects)
