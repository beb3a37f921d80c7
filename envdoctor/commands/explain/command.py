"""Read a text, add this machine's facts if asked, and return its report."""

from __future__ import annotations

import os
from typing import Iterable

from envdoctor.commands.errors import UsageError
from envdoctor.commands.explain import diagnosis
from envdoctor.commands.finding_ids import known_ids
from envdoctor.commands.inputs import reading
from envdoctor.commands.matrix import load_matrix
from envdoctor.commands.saved_plans import with_steps_checked
from envdoctor.commands.timeouts import DEFAULT_TIMEOUT
from envdoctor.model.snapshot import Snapshot
from envdoctor.parse.text import in_chunks
from envdoctor.readers.here import combined
from envdoctor.readers.read import read
from envdoctor.report import Report


def explain(
    text: str,
    *,
    here: bool = False,
    python: str | os.PathLike[str] | None = None,
    ignore: Iterable[str] = (),
) -> Report:
    """Diagnose a log, a pasted bug report, a notebook's JSON or a saved report.

    here: add this machine's facts where the text has none.
    python: the interpreter whose facts are added; it implies `here`.
    ignore: ids of findings to leave out.

    Raises ValueError for an empty text, a damaged report or an unknown id.
    """
    if not isinstance(text, str):
        raise TypeError(f"explain takes the text itself, not {type(text).__name__}")
    return explain_stream(in_chunks(text), "the text", here=here, python=python, ignore=ignore)


def explain_stream(
    chunks: Iterable[str],
    name: str,
    *,
    here: bool = False,
    python: str | os.PathLike[str] | None = None,
    ignore: Iterable[str] = (),
) -> Report:
    """Do what `explain` does for a text that arrives in pieces. Errors call it by `name`."""
    ignored = known_ids(ignore)
    with reading(name):
        matrix = load_matrix()
        content = read(chunks, matrix)
    if not isinstance(content, list):  # It is a saved report, not the environments of a log.
        return Report(*diagnosis.reopened(with_steps_checked(content, matrix), ignored))
    if here or python is not None:
        content[0] = _with_live_facts(content[0], python)
    return Report(*diagnosis.explain(content, matrix, ignored))


def _with_live_facts(told: Snapshot, python: str | os.PathLike[str] | None) -> Snapshot:
    """Return a text's snapshot with its gaps filled from this machine and that interpreter."""
    from envdoctor.probes.collect import collect  # Only --here needs the probes.

    executable = None if python is None else os.fspath(python)
    live = collect(executable, DEFAULT_TIMEOUT, build=told.build)
    if live.python.failed:
        raise UsageError(live.python.source)
    return combined(told, live)
