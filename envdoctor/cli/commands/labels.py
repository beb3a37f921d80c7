"""The options of `envdoctor labels`, put to work."""

from __future__ import annotations

import os
from argparse import Namespace

from envdoctor.cli import output
from envdoctor.commands import labels
from envdoctor.host import this_process


def main(given: Namespace) -> int:
    """Scan the files, show the result, and return 1 if a label is bad."""
    if this_process.is_ours():  # Else the import of NumPy sets a thread spinning on each core.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    report = labels.scan(given.files, given.classes, given.ignore_index, given.column)
    if given.format == "json":
        output.write(labels.as_json(report, redact=not given.no_redact), given.output)
    else:
        output.write(labels.as_text(report, given.verbose), given.output)
    return int(not report.ok)
