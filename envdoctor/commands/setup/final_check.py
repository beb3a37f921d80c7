"""The check of a project's new environment, less what `setup` reports itself."""

from __future__ import annotations

from typing import Collection, Iterable

from envdoctor.commands import check
from envdoctor.commands.settings import Settings
from envdoctor.commands.setup import leftovers, usage
from envdoctor.commands.setup.solving import Solution
from envdoctor.findings.dependencies import PACKAGE_MISSING
from envdoctor.findings.install import TORCH_MISSING
from envdoctor.findings.interpreters import WRONG_INTERPRETER
from envdoctor.findings.requirements import REQUIREMENT_CONFLICT
from envdoctor.model.diagnosis import ERROR, Finding, Plan, Verdict
from envdoctor.model.fact import known
from envdoctor.model.snapshot import Snapshot
from envdoctor.report import Report


def judge(
    solution: Solution, snapshot: Snapshot, unbuilt: Collection[str], ignore: Collection[str]
) -> Report:
    """Return the report on the environment. `unbuilt` names the packages that failed to install.

    A kind of problem that concerns none of the project's programs is a note. Its repair comes
    last in the plan, as a choice.
    """
    snapshot = _without_awaited_imports(snapshot, solution, unbuilt)
    whole = check.judge(snapshot, Settings(ignore=tuple(ignore)))
    needless = _needless_ids(whole.findings, solution)
    problems = [each for each in whole.findings if each.is_problem and each.id not in needless]
    weighed = [usage.as_it_concerns_the_project(each, solution, snapshot) for each in problems]
    pressing = {each.id for each in weighed if each.is_problem}
    notes = [each._replace(remedy=(), follows=None) for each in weighed if each.id not in pressing]
    settings = Settings(ignore=(*ignore, *needless, *(each.id for each in notes)))
    report = check.judge(snapshot, settings)._replace(not_checked=whole.not_checked)
    if not notes:
        return report
    packages = ", ".join(dict.fromkeys(each.package or "" for each in notes))
    repairs = check.judge(snapshot, Settings(ignore=(*ignore, *needless, *pressing))).plan.steps
    choices = (each._replace(text=f"Only if you need {packages}: {each.text}") for each in repairs)
    report = report._replace(plan=Plan.of([*report.plan.steps, *choices]))
    if report.verdict == Verdict.HEALTHY:
        summary = f"Installed, and the project's imports work. See the notes on {packages}."
        report = report._replace(verdict=Verdict.UNKNOWN, summary=summary)
    return report._replace(findings=(*notes, *report.findings))


def _needless_ids(findings: Iterable[Finding], solution: Solution) -> list[str]:
    """Return the ids of the findings on what setup has done on purpose, or has not done yet."""
    errors = [each for each in findings if each.severity == ERROR]
    needless = [WRONG_INTERPRETER]  # The environment is not active yet.
    if solution.torch is None:
        needless.append(TORCH_MISSING)
    for kind in (REQUIREMENT_CONFLICT, PACKAGE_MISSING):
        if not any(map(kind.matches, errors)):
            needless.append(kind)
    return [kind.id for kind in needless]


def _without_awaited_imports(
    snapshot: Snapshot, solution: Solution, unbuilt: Collection[str]
) -> Snapshot:
    """Return the facts, less the imports that only wait for a package's build."""
    if not snapshot.imports.known:
        return snapshot
    others = tuple(
        each
        for each in snapshot.imports.value.failures
        if each.pair.provider or not leftovers.unbuilt_package_of(each.module, solution, unbuilt)
    )
    imports = snapshot.imports.value._replace(failures=others)
    return snapshot._replace(imports=known(imports, snapshot.imports.source))
