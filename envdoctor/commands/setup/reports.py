"""The reports of `setup`: before the install, after it, and where there is no solution."""

from __future__ import annotations

import itertools
import os
from typing import Collection, Iterable, Iterator, NamedTuple, Sequence

from envdoctor.commands.setup import checkouts, imported, leftovers, usage
from envdoctor.commands.setup.dates import ProjectDate, today
from envdoctor.commands.setup.project import Project
from envdoctor.commands.setup.solving import Solution
from envdoctor.commands.setup.steps import Steps
from envdoctor.commands.setup.trial import Failure
from envdoctor.engine.judgement import judge
from envdoctor.engine.verdict import Headline, could_not_tell, headline_of, make_diagnosis
from envdoctor.findings.base import Blame
from envdoctor.findings.order import CHECK_ORDER
from envdoctor.findings.projects import BUILD_NEEDED, NO_SOLUTION
from envdoctor.findings.shared import first_few
from envdoctor.installers import shell
from envdoctor.knowledge.complete import complete
from envdoctor.model.diagnosis import SEVERITIES, Diagnosis, Finding, Plan, Step, Verdict
from envdoctor.model.resolved import Reason, Resolved
from envdoctor.model.versions import satisfies
from envdoctor.model.wants import Want
from envdoctor.model.wording import count
from envdoctor.plan import drivers
from envdoctor.report import Report

_ABOUT_TORCH = [each for each in CHECK_ORDER if each.blames == Blame.TORCH]


class Trial(NamedTuple):
    """What installing a solution and trying its imports has shown."""

    findings: Sequence[Finding]
    failures: Sequence[Failure]


def no_solution(project: Project, cause: str) -> Report:
    """Return the report on a project for which nothing can be installed."""
    finding = NO_SOLUTION.error(cause)
    headline = Headline(Verdict.ENVIRONMENT, "There is no solution, so nothing was installed.")
    date = project.matrix.date
    return Report(*make_diagnosis(headline, [finding], Plan(), (), project.target, date))


def proposal(solution: Solution, ignore: Collection[str]) -> Report:
    """Return the report on a solution that is not installed yet. Its plan installs it."""
    terms, steps = solution.terms, Steps(solution)
    matrix = terms.project.matrix
    predicted = list(leftovers.predicted(solution))
    findings = [*predicted, *leftovers.of_the_solution(solution)]
    if solution.torch:
        findings[:0] = judge(complete(steps.machine, matrix), matrix, (), _ABOUT_TORCH).problems
    findings = _ranked(findings, ignore)
    installs = [steps.shown(steps.creation())]
    installs += [each for step in steps.installs() for each in steps.all_shown(step)]
    plan = _plan(solution, [*installs, *_remedies(findings)], _driver_notes(solution))
    not_checked = ["whether it installs and imports: nothing was built or run"]
    not_checked += _other_projects(terms.project)
    unread = sorted({*terms.apart, *_unread_sources(solution)})
    headline = Headline(Verdict.HEALTHY, "Resolved, with no known problem.")
    if predicted:
        headline = Headline(Verdict.UNKNOWN, "Resolved, but some of the imports will fail.")
    if plan.changes:
        changed = f"Resolved, with {len(plan.changes)} of the project's pins changed."
        headline = Headline(Verdict.UNKNOWN, f"{changed} The install will show if that works.")
    for name in solution.releases:
        if name in terms.sources and terms.sources[name].is_stub:
            headline = Headline(
                Verdict.UNKNOWN, f"Resolved, but your index has only a stub of {name}."
            )
    if unread:
        not_checked.append(f"what {', '.join(unread)} will require")
        headline = Headline(Verdict.UNKNOWN, f"Resolved, except for what {unread[0]} requires.")
    if terms.project.needs.problems:
        headline = Headline(Verdict.UNKNOWN, "Resolved, but not all of the project could be read.")
    headline = headline_of(findings) or headline
    diagnosis = make_diagnosis(headline, findings, plan, not_checked, steps.machine, matrix.date)
    return Report(*diagnosis._replace(resolved=_resolved(solution)))


def result(
    solution: Solution,
    checked: Diagnosis,
    trial: Trial,
    edits: Sequence[Step],
    lock: str,
    ignore: Collection[str],
) -> Report:
    """Return the report on an installed solution.

    checked: the check of its environment. edits: those that were made.
    """
    project, steps = solution.terms.project, Steps(solution)
    untried = sorted({each.imported.module for each in trial.failures if each.needs_network})
    own = [*trial.findings]
    main_code_loads = not any(each.imported.is_main for each in trial.failures)
    for finding in leftovers.of_the_solution(solution):
        if main_code_loads and finding.is_problem and usage.is_added(finding.package, solution):
            own.append(usage.beside_the_main_code(finding))
        else:
            own.append(usage.as_it_concerns_the_project(finding, solution, checked.snapshot))
    titles = {finding.title for finding in checked.findings}
    own = [finding for finding in own if finding.title not in titles]
    findings = _ranked([*checked.findings, *own], ignore)
    imports = itertools.chain(project.imports, *project.needs.folder_imports.values())
    tried = {each.module.partition(".")[0] for each in imports}.difference(untried)
    summary = (
        f"Healthy: installed, and the project's imports of {count(len(tried), 'module')} work."
    )
    if not tried:
        summary = "Healthy: installed. The project has no third-party import to try."
    headline = Headline(Verdict.HEALTHY, summary)
    if project.needs.problems and not project.imports:
        headline = could_not_tell("it is installed, but no import of the project's could be tried")
    elif untried:
        headline = could_not_tell(f"it is installed, but importing {untried[0]} needs the network")
    elif trial.failures:
        headline = Headline(Verdict.UNKNOWN, _summary_with_failures(trial.failures))
    elif checked.verdict == Verdict.UNKNOWN:
        headline = Headline(checked.verdict, checked.summary)
    remedies = [*checked.plan.steps, *_remedies(_ranked(own, ignore))]
    unbuilt = (each.package for each in trial.findings if BUILD_NEEDED.matches(each))
    if BUILD_NEEDED.id not in ignore and solution.terms.apart.intersection(unbuilt):
        remedies.append(steps.completion())
    notes = [f"Done: {edit.text}" for edit in edits]
    plan = _plan(solution, [*remedies, *_first_steps(project, steps)], notes)
    not_checked = [f"importing {module}, which needs the network" for module in untried]
    not_checked += ["the project's own code, which was not run", *_other_projects(project)]
    not_checked += _imports_aside(solution)
    not_checked += checked.not_checked
    headline = headline_of(findings) or headline
    snapshot = checked.snapshot
    diagnosis = make_diagnosis(headline, findings, plan, not_checked, snapshot, project.matrix.date)
    installed = {each.name: each.version for each in snapshot.distributions.get() or ()}
    resolved = _resolved(solution)._replace(packages=dict(sorted(installed.items())), lock=lock)
    return Report(*diagnosis._replace(resolved=resolved))


def _summary_with_failures(failures: Sequence[Failure]) -> str:
    """Return the summary for imports that fail, where no finding on them is a problem."""
    if any(each.imported.is_main for each in failures):  # The user has those findings ignored.
        return "Installed, but some of the project's imports fail."
    return "Installed, and the main code's imports work. Some in its other files do not."


def _imports_aside(solution: Solution) -> list[str]:
    """Return the line of "Not checked" for the modules of files that do not count, if any lack."""
    project = solution.terms.project
    packages = {*solution.releases, *solution.terms.apart}
    others = tuple(f"{folder}/" for folder in project.needs.other_projects)
    lacking = {
        each.module.partition(".")[0]
        for each in project.needs.imports
        if each.is_aside and not each.file.startswith(others)
        if not any(imported.brings(name, each, project) for name in packages)
    }
    modules = ", ".join(first_few(sorted(lacking)))
    return [f"its tests, examples and the like, which also import {modules}"] if lacking else []


def _other_projects(project: Project) -> list[str]:
    """Return the line of "Not checked" for the subfolders that are projects of their own."""
    folders = ", ".join(project.needs.other_projects)
    return [f"the projects in {folders}, which setup can be run on too"] if folders else []


def _ranked(findings: Iterable[Finding], ignore: Collection[str]) -> list[Finding]:
    """Return the findings that are not ignored, the errors first."""
    kept = (finding for finding in findings if finding.id not in ignore)
    return sorted(kept, key=lambda finding: SEVERITIES.index(finding.severity))


def _remedies(findings: Iterable[Finding]) -> list[Step]:
    """Return each step of the findings' remedies once."""
    return list(dict.fromkeys(step for finding in findings for step in finding.remedy))


def _first_steps(project: Project, steps: Steps) -> Iterator[Step]:
    """Yield the steps with which the user begins to work in the environment."""
    scripts, machine = os.path.dirname(steps.python), steps.machine
    activate = os.path.join(scripts, "activate")
    words = (activate,) if machine.on_windows else (".", activate)
    yield Step("Activate the environment.", str(shell.line(machine, *words)))
    needs = project.needs
    if needs.name and not any(extension.folder == "." for extension in needs.extensions):
        text = f"To import {needs.name} from other folders, install it too. That runs its build."
        yield steps.shown(steps.own_install(text))


def _driver_notes(solution: Solution) -> list[str]:
    """Return the least driver for the chosen torch, if the machine's is not known."""
    project, build = solution.terms.project, solution.torch and solution.torch.build
    target = project.target
    if not (build and build.cuda and target.gpus.get()) or drivers.is_known(target):
        return []
    return [f"It needs driver {drivers.least([build.cuda], target, project.matrix)} or newer."]


def _unread_sources(solution: Solution) -> list[str]:
    """Return the packages whose source archives could not be read."""
    sources = solution.terms.sources
    return [
        name for name in solution.releases if name in sources and sources[name].requires is None
    ]


def _plan(solution: Solution, steps: Iterable[Step], notes: Iterable[str]) -> Plan:
    """Return a plan of these steps, which names each of the project's pins that was changed."""
    return Plan.of(steps, _changes(solution).values(), notes=notes)


def _changes(solution: Solution) -> dict[str, str]:
    """Return, for each package that is not as the project asks, what it is and why."""
    terms, project, changes = solution.terms, solution.terms.project, {}
    versions = {name: release.version for name, release in solution.releases.items()}
    versions.update(Steps(solution).torch_pins())
    bounded = {each.want.name for each in project.needs.optional if each.want.specifier}
    for name, need in terms.needs.items():
        want, version = need.want, versions.get(name)
        is_the_projects = need.origin or (want.specifier and name in bounded)
        is_dated = want.url in project.dated_addresses.values()
        checkout = checkouts.of_git_address(want, project.environment) if is_dated else None
        if not (is_the_projects or checkout) or name in terms.left_out:
            continue
        asked = f"{want} ({want.where})"
        if checkout:
            why = f"it is the last of {project.date.day}, and the newest fails"
            changes[name] = f"{asked} -> commit {checkout.revision}: {why}"
        elif name in terms.replaced:
            changes[name] = f"{asked} -> {terms.replaced[name]}, which has the same module"
        elif name in terms.other_builds:
            changes[name] = f"{asked} -> another build: {terms.other_builds[name]}"
        elif name in terms.reasons and not _meets(want, version, solution):
            changes[name] = (
                f"{asked} -> {version or terms.specifier(name) or 'any'}: {terms.reasons[name]}"
            )
    return changes


def _meets(want: Want, version: str | None, solution: Solution) -> bool:
    """Whether a want is met in its version and in its variant. No version meets no pin."""
    if version is None:
        return not want.specifier
    is_of_torch = solution.torch and solution.terms.project.is_of_torch(want.name)
    if solution.torch and is_of_torch and want.variant not in (None, solution.torch.build.variant):
        return False
    return bool(satisfies(version, want.specifier))


def _resolved(solution: Solution) -> Resolved:
    """Return a solution as a report holds it."""
    terms, project = solution.terms, solution.terms.project
    changed, versions = _changes(solution), solution.versions
    bounds = [
        Reason(name + terms.bounds[name], why)
        for name, why in terms.reasons.items()
        if name in versions and name not in changed and _is_news(name, solution)
    ]
    bounds += [
        Reason(f"no {name}", f"{other} has the same module")
        for name, other in terms.replaced.items()
        if name not in changed
    ]
    date = project.date
    if terms.date is None:
        date = ProjectDate(today(), f"the index gives no dates, so {date.day} could not be used")
    return Resolved(
        terms.python,
        date.day,
        versions,
        date.source,
        tuple(Reason(str(need.want), need.want.where) for need in terms.needs.values()),
        tuple(bounds),
        tuple(Reason(each.url, each.where) for each in project.needs.addresses),
    )


def _is_news(name: str, solution: Solution) -> bool:
    """Whether a bound says more than the project's own pin, or than torch's version does."""
    terms = solution.terms
    is_pinned = name in terms.needs and terms.needs[name].want.pin
    return bool(terms.bounds[name]) and not (is_pinned or name in terms.project.matrix.companions)
