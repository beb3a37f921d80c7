"""Work out the machine and the wanted packages of `plan`, and return its report."""

from __future__ import annotations

import os
from typing import Collection, Iterable, Sequence

from envdoctor.commands.errors import UsageError
from envdoctor.commands.finding_ids import known_ids
from envdoctor.commands.installer_settings import under_installer_settings
from envdoctor.commands.matrix import load_matrix
from envdoctor.commands.plan import diagnosis, target
from envdoctor.commands.plan.target import Description
from envdoctor.commands.plan.wanted import parse_want
from envdoctor.commands.timeouts import DEFAULT_TIMEOUT
from envdoctor.knowledge.matrix import Matrix
from envdoctor.model.diagnosis import Diagnosis
from envdoctor.model.snapshot import Snapshot
from envdoctor.model.wants import Manifest, Want
from envdoctor.probes.collect import collect
from envdoctor.queries.markers import markers
from envdoctor.report import Report


def plan(
    packages: Sequence[str],
    file: str | None,
    given: Description,
    python: str | None = None,
    ignore: Iterable[str] = (),
) -> Report:
    """Return the plan for these packages, or for a dependency file with them added.

    Without either, the plan is for torch. What `given` leaves open is taken from this machine, and
    from the interpreter `python`.
    """
    ignored = known_ids(ignore)
    matrix = load_matrix()
    wants = [parse_want(text) for text in packages]
    here = collect(
        python,
        DEFAULT_TIMEOUT,
        survey=not given.gpus,
        hardware_only=bool(given.gpus or file),
    )
    if here.python.failed:
        raise UsageError(here.python.source)
    is_for_this_python = python is None and not given.gpus
    if is_for_this_python and given.installer is None and here.within("colab", "kaggle", "jupyter"):
        given = given._replace(installer="notebook")
    if file is not None:
        planned = _plan_for_file(file, wants, here, given, matrix, ignored)
        return Report(*under_installer_settings(planned, matrix))
    machine = described_machine(here, given, matrix)
    wants = wants or [parse_want("torch")]
    by_conda = given.installer == "conda"
    planned = diagnosis.for_packages(wants, machine, matrix, by_conda, ignored)
    return Report(*under_installer_settings(planned, matrix))


def _plan_for_file(
    file: str,
    added: list[Want],
    here: Snapshot,
    given: Description,
    matrix: Matrix,
    ignored: Collection[str],
) -> Diagnosis:
    """Judge what a dependency file, with the added packages, installs into an empty environment."""
    machine = described_machine(here, given, matrix)
    manifest = _read_manifest(file, machine, matrix)
    if manifest.python or manifest.machine:  # The file settles these, whatever the machine has.
        platform = f"linux-{manifest.machine}" if manifest.machine else given.platform
        settled = given._replace(python=manifest.python or given.python, platform=platform)
        machine = described_machine(here, settled, matrix)
        manifest = _read_manifest(file, machine, matrix)
    for each in (manifest, *manifest.others):
        each.wants += added
        if each.project and given.installer not in (None, each.project.tool):
            each.project = None
    installer = given.installer or manifest.installer
    machine = target.with_installer(target.bare(machine), installer, manifest.uv_project)
    return diagnosis.for_file(manifest, machine, matrix, ignored, installer == "conda")


def described_machine(here: Snapshot, given: Description, matrix: Matrix) -> Snapshot:
    """Return this machine as the options change it. Raises UsageError for an impossible one."""
    try:
        return target.describe(here, given, matrix)
    except ValueError as error:
        raise UsageError(str(error)) from error


def _read_manifest(file: str, machine: Snapshot, matrix: Matrix) -> Manifest:
    """Return what a dependency file or a folder asks for on this machine, or raise UsageError."""
    # Only -r needs the readers of files.
    from envdoctor.commands.inputs import reading
    from envdoctor.manifests.read import read

    with reading(file):
        if os.path.isdir(file):
            from envdoctor.commands.plan.folder import manifest_of

            return manifest_of(file, markers(machine), matrix)
        return read(file, markers(machine))
