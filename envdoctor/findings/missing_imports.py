"""Imports of a module that nothing has installed, and that no stated requirement names."""

from __future__ import annotations

from typing import Iterator

from envdoctor.findings.dependencies import PACKAGE_MISSING
from envdoctor.findings.imports import import_error, importer_of
from envdoctor.findings.shared import runnable_install, torch_pins
from envdoctor.installers import shell
from envdoctor.knowledge.matrix import Matrix
from envdoctor.knowledge.names import Answer
from envdoctor.model.diagnosis import Finding, Step
from envdoctor.model.imports import FailedImport
from envdoctor.model.snapshot import Snapshot
from envdoctor.queries.imports import failing_imports, suppliers, unmet_requirement


@PACKAGE_MISSING.from_facts
def _missing_module_seen(snapshot: Snapshot, matrix: Matrix) -> Iterator[Finding]:
    """Report each module that an importer lacks, unless it states that as a requirement."""
    groups: dict[tuple[str | None, str], list[FailedImport]] = {}
    for failure in failing_imports(snapshot, matrix):
        is_missing = failure.pair.provider is None and failure.module != "torch"
        if is_missing and not unmet_requirement(failure, snapshot, matrix):
            groups.setdefault((failure.pair.importer, failure.module), []).append(failure)
    for failures in groups.values():
        first = failures[0]
        title = f"{importer_of(first.pair)} imports {first.module}, which is not installed."
        finding = import_error(PACKAGE_MISSING, title, (), failures, snapshot)
        if finding.is_problem:
            finding = finding._replace(remedy=(_supply(first, snapshot, matrix),))
        yield finding


def _supply(failure: FailedImport, snapshot: Snapshot, matrix: Matrix) -> Step:
    """Return the step that brings a module. A guessed name could be anybody's package."""
    module, known = failure.module, suppliers(failure, matrix)
    if failure.despite:
        return Step(
            f"{failure.despite} is installed, but without {module}. Install it again or, if it is "
            "the system's, the system package that holds that module."
        )
    if not known:
        return Step(
            f"Install the package that has {module}; its name may differ from the module's."
        )
    package = known[0]
    if package in matrix.companions or matrix.extensions[package].known:
        text = f"{package} is compiled for one torch; ask for the build that fits."
        return Step(text, shell.line(snapshot, "envdoctor", "plan", package))
    having = matrix.names.versions_with(module)
    wanted = package
    if having and matrix.names.history(module)[-1].answer is Answer.NO:
        wanted = f"{package}<={having[-1]}"
    return runnable_install(snapshot, f"Install {wanted}.", wanted, held=torch_pins(snapshot))
