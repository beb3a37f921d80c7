"""The options of `envdoctor check`, put to work."""

from __future__ import annotations

import os
from argparse import Namespace
from functools import partial
from typing import TYPE_CHECKING

from envdoctor.cli import output
from envdoctor.commands.check import examine, for_notebook, judge
from envdoctor.commands.errors import UsageError
from envdoctor.commands.settings import Settings, settings_for
from envdoctor.probes import THIS_PYTHON

if TYPE_CHECKING:
    from envdoctor.model.snapshot import Snapshot
    from envdoctor.report import Report


def main(given: Namespace) -> int:
    """Check the environment, show the report, and return the exit status."""
    if given.cluster:
        return _check_cluster(given)
    settings = _settings(given)
    report = judge(_examine(given, settings), settings)
    output.present(report, given)
    if report.snapshot.python.failed:
        raise UsageError(report.snapshot.python.source)
    return output.exit_status(report, settings.strict)


def make_report(given: Namespace) -> Report:
    """Return the report for %envdoctor: on the running kernel, unless --python names another."""
    settings = _settings(given)
    if given.python is not None:
        return judge(_examine(given, settings), settings)
    return judge(for_notebook(_examine(given, settings, THIS_PYTHON)), settings)


def _settings(given: Namespace) -> Settings:
    """Return the options, completed from the project's table."""
    if _describes_a_machine(given) and (given.deep or given.cluster):
        raise UsageError("--deep and --cluster try real GPUs, so they take no --gpu or --driver")
    return settings_for(given.require_gpu, given.strict, given.ignore)


def _examine(given: Namespace, settings: Settings, python: str | None = None) -> Snapshot:
    """Return the facts of the environment that the options name, or else of `python`."""
    options = {"build": given.build, "deep": given.deep, "imports": given.imports}
    snapshot = examine(python or given.python, settings, given.timeout, **options)
    if not _describes_a_machine(given):
        return snapshot
    from envdoctor.commands.described import on_described_machine

    return on_described_machine(snapshot, given.gpu, given.driver)


def _describes_a_machine(given: Namespace) -> bool:
    """Whether the options name a GPU or a driver to judge for."""
    return bool(given.gpu) or given.driver is not None


def _check_cluster(given: Namespace) -> int:
    """Check this node of a job and meet the others. Returns the exit status."""
    from envdoctor.commands.cluster import launcher, meet

    place = launcher.place(os.environ)
    if not place.leads:
        return 0
    settings = _settings(given)
    redact = given.format != "text" and not given.no_redact
    meeting = meet.Meeting(place, settings, given.timeout, redact)
    show = partial(output.present, given=given)
    return meeting.hold(_examine(given, settings), given.deep, show)
