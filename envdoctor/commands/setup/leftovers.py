"""The findings on what a project still lacks: as a solution predicts it, or as a trial shows it."""

from __future__ import annotations

from typing import Callable, Iterable, Iterator, Mapping, Sequence

from envdoctor.commands.setup import imported, own_builds, stand_ins, unseen_requirements, usage
from envdoctor.commands.setup.environment import has_run_a_build
from envdoctor.commands.setup.resolver import causes_in
from envdoctor.commands.setup.retries import Advisor
from envdoctor.commands.setup.solving import Solution
from envdoctor.commands.setup.steps import Steps
from envdoctor.commands.setup.trial import Failure
from envdoctor.findings.base import FindingType
from envdoctor.findings.dependencies import PACKAGE_MISSING
from envdoctor.findings.imports import PACKAGE_VERSION_CLASH, TORCH_API_MISMATCH
from envdoctor.findings.projects import BUILD_NEEDED
from envdoctor.findings.requirements import REQUIREMENT_CONFLICT
from envdoctor.findings.shared import first_few
from envdoctor.findings.trials import IMPORT_FAILED
from envdoctor.findings.wheels import LINE_NOT_UNDERSTOOD
from envdoctor.host.processes import Outcome
from envdoctor.knowledge.names import PYTHON, Answer
from envdoctor.manifests.own_folders import holds_a_package
from envdoctor.model.diagnosis import ERROR, NOTE, WARNING, Finding, Step
from envdoctor.model.needs import ThirdPartyImport
from envdoctor.model.snapshot import Snapshot
from envdoctor.model.wants import Want
from envdoctor.model.wording import count

_MOST_NAMED = 4


def of_the_solution(solution: Solution) -> Iterator[Finding]:
    """Yield what holds before and after the install: builds to do, and what was set aside."""
    return _by_use_of_their_packages(_of_the_solution(solution), solution)


def predicted(solution: Solution) -> Iterator[Finding]:
    """Yield the imports that will fail with a solution, as far as the matrix shows it."""
    main, others = _split(solution.terms.project.imports)
    terms = solution.terms
    unprovided = list(imported.unprovided(terms.project, {*solution.releases, *terms.absent}))
    yield from _predicted_for(main, unprovided, solution)
    yield from _predicted_in_packages(solution)
    yield from map(usage.beside_the_main_code, _predicted_for(others, unprovided, solution))


def seen(
    solution: Solution, failures: Sequence[Failure], builds: Mapping[str, Outcome], advisor: Advisor
) -> Iterator[Finding]:
    """Yield the builds and the imports that failed, with one finding for each cause."""
    yield from _by_use_of_their_packages(_failed_builds(solution, builds), solution)
    main = [each for each in failures if each.imported.is_main]
    yield from _failed_imports(solution, main, builds, advisor)
    reported = {each.error for each in main}
    others = [each for each in failures if each.error not in reported]
    yield from map(usage.beside_the_main_code, _failed_imports(solution, others, builds, advisor))


def of_unmet_requirements(solution: Solution, snapshot: Snapshot) -> Iterator[Finding]:
    """Yield the findings on the requirements that only the install showed, and that stay unmet."""
    return _by_use_of_their_packages(unseen_requirements.findings(solution, snapshot), solution)


def by_stand_ins(
    solution: Solution, failures: Sequence[Failure], edits: Sequence[Step]
) -> Iterator[Finding]:
    """Yield a note on the project's imports that work only through these edits."""
    failed = {failure.imported.wanted for failure in failures}
    working = (each for each in solution.terms.project.imports if each.wanted not in failed)
    helped = [each for each in working if stand_ins.covering_step(each, solution) in edits]
    for finding in _lacking_names(helped, solution):
        detail = "It works here through a stand-in, which the lock file does not install."
        yield finding._replace(severity=NOTE, details=(detail,))


def unbuilt_package_of(module: str, solution: Solution, builds: Iterable[str]) -> str | None:
    """Return the package of a module, if it is among the failed `builds` or is left to `fix`."""
    unbuilt = (*builds, *(want.name for want in Steps(solution).left_to_fix()))
    use = ThirdPartyImport(module, None, file="", line=0, distribution=None)
    project = solution.terms.project
    return next((name for name in unbuilt if imported.brings(name, use, project)), None)


def awaited_by(failure: Failure, solution: Solution, builds: Iterable[str]) -> str | None:
    """Return the package that is not built, if a failed import lacks that."""
    module, name = failure.lacking or ("", None)
    is_absent = module and not name and "." not in module
    return unbuilt_package_of(module, solution, builds) if is_absent else None


def _split(
    imports: Sequence[ThirdPartyImport],
) -> tuple[list[ThirdPartyImport], list[ThirdPartyImport]]:
    """Return the imports of the main code, and those that only other files have."""
    main = [each for each in imports if each.is_main]
    wanted = {each.wanted for each in main}
    return main, [each for each in imports if each.wanted not in wanted]


def _by_use_of_their_packages(findings: Iterable[Finding], solution: Solution) -> Iterator[Finding]:
    """Yield findings, as notes if their package was added only for files outside the main code."""
    for finding in findings:
        is_beside = usage.is_for_other_files(finding.package, solution)
        yield usage.beside_the_main_code(finding) if is_beside else finding


def _of_the_solution(solution: Solution) -> Iterator[Finding]:
    """Yield the findings of `of_the_solution`, whichever files they concern."""
    terms, steps = solution.terms, Steps(solution)
    project, needs = terms.project, terms.project.needs
    for want in steps.left_to_fix():
        title = f"{want.name} has to be built for this torch."
        folder = steps.folder_of(want)
        if folder and not holds_a_package(str(folder)):
            title = f"{want.name} is to come from {want.path}, which holds no package."
        fetches = steps.submodule_steps() if want.path else []
        remedy = [*fetches, steps.fix_step(want)]
        yield BUILD_NEEDED.warning(title, evidence=[want.where], remedy=remedy, package=want.name)
    extensions = own_builds.undeclared(solution)
    if extensions:
        title = "The project has compiled code of its own, which setup does not build."
        remedy = [step for each in extensions for step in own_builds.steps_for(each, solution)]
        yield BUILD_NEEDED.warning(title, evidence=[e.where for e in extensions], remedy=remedy)
    for name, why in terms.left_out.items():
        need = terms.needs.get(name)
        title, evidence = f"{name} is left out: {why}.", [need.want.where] if need else []
        is_imported = bool(imported.uses_of(name, project))
        may_be_needless = need and (need.origin is None or need.want.conda)  # Or a C library.
        if (may_be_needless and not is_imported) or imported.is_no_package(name):
            yield PACKAGE_MISSING.note(title, evidence=evidence, package=name)
        else:
            yield PACKAGE_MISSING.warning(title, evidence=evidence, package=name)
    if solution.broken_bounds:
        versions = {name: release.version for name, release in solution.releases.items()}
        yield REQUIREMENT_CONFLICT.note(
            f"setup overrides {count(len(solution.broken_bounds), 'requirement')} of other "
            "packages, so install the lock file with --no-deps.",
            evidence=[f"{b}; taken: {versions.get(b.needed.name)}" for b in solution.broken_bounds],
        )
    if needs.problems:
        title = f"{count(len(needs.problems), 'place')} in the project could not be read."
        yield LINE_NOT_UNDERSTOOD.note(title, evidence=first_few(needs.problems))


def _predicted_for(
    imports: Sequence[ThirdPartyImport], unprovided: Sequence[ThirdPartyImport], solution: Solution
) -> Iterator[Finding]:
    """Yield the findings on those of the project's imports that a solution does not serve."""
    versions, names = solution.versions, solution.terms.project.matrix.names
    lacking = [
        each
        for each in imports
        if names.has(versions.get(names.provider(each.module) or "", ""), each.module, each.name)
        is Answer.NO
    ]
    covered = [each for each in lacking if stand_ins.covering_step(each, solution)]
    yield from _lacking_names([each for each in lacking if each not in covered], solution)
    for finding in _lacking_names(covered, solution):
        detail = "After the install, setup adds a stand-in to the environment."
        yield finding._replace(severity=WARNING, details=(detail,))
    missing = [each for each in unprovided if each in imports]
    if missing:
        yield _missing_modules(missing, Steps(solution))


def _predicted_in_packages(solution: Solution) -> Iterator[Finding]:
    """Yield the findings on what a solution's packages import from each other in vain."""
    terms, versions = solution.terms, solution.versions
    project, names = terms.project, terms.project.matrix.names
    for clash in names.clashes({**versions, PYTHON: terms.python}):
        wanted = ".".join(filter(None, clash.needs[0][:2]))
        title = (
            f"{clash.importer} {clash.importer_version} imports {wanted}, which {clash.provider} "
            f"{clash.provider_version} lacks."
        )
        yield _kind_for(clash.provider, solution).error(title, package=clash.importer)
    for name, version in versions.items():
        for row in project.matrix.stack.known_imports(name, version):
            provider = names.provider(row.module) or ""
            if names.has(versions.get(provider, ""), row.module) is Answer.NO:
                title = f"{name} {version} imports {row.module}, which this {provider} lacks."
                detail = "After the install, setup changes that import to the module's new name."
                yield TORCH_API_MISMATCH.warning(title, [detail], [row.file], package=name)


def _failed_builds(solution: Solution, builds: Mapping[str, Outcome]) -> Iterator[Finding]:
    """Yield a finding for each package that could not be installed."""
    terms, steps = solution.terms, Steps(solution)
    for name, outcome in builds.items():
        need = terms.needs.get(name)
        want = need.want if need and name in terms.apart else Want(name)
        cause = causes_in(outcome.stderr) or f"uv {outcome.problem}"
        title = f"{name} could not be installed."
        severity = WARNING if usage.is_added(name, solution) else ERROR
        remedy = [steps.fix_step(want)]
        is_stub = name in terms.sources and terms.sources[name].is_stub
        if is_stub:
            title = f"{name} could not be downloaded from its makers' own index."
        if is_stub or want.path or not has_run_a_build(outcome):  # A compiler would not help.
            again = (step for step in steps.installs() if step.package == name)
            remedy = [each for step in again for each in steps.all_shown(step)]
        yield BUILD_NEEDED.finding(severity, title, evidence=[cause], remedy=remedy, package=name)


def _failed_imports(
    solution: Solution, failures: Sequence[Failure], builds: Mapping[str, Outcome], advisor: Advisor
) -> Iterator[Finding]:
    """Yield a finding for each cause of these failures, other than a package that is not built."""
    terms, steps = solution.terms, Steps(solution)
    unbuilt = {*builds, *terms.left_out, *(want.name for want in steps.left_to_fix())}
    missing, lacking = [], []
    by_error: dict[str, list[Failure]] = {}
    for failure in (each for each in failures if not each.needs_network):
        module = failure.lacking[0] if failure.lacking else ""
        is_direct = bool(module) and advisor.importer(failure) is None
        if is_direct and advisor.provider(failure.imported.module):
            lacking.append(failure.imported)
        elif is_direct and failure.lacking == (failure.imported.module.partition(".")[0], None):
            missing.append(failure.imported)
        else:
            by_error.setdefault(failure.error, []).append(failure)
    yield from _lacking_names(lacking, solution, advisor.provider)
    for group in by_error.values():
        awaited = awaited_by(group[0], solution, builds)
        yield _awaiting(awaited, group) if awaited else _failed_import(group, advisor)
    missing = [
        each
        for each in missing
        if not any(imported.brings(name, each, terms.project) for name in unbuilt)
    ]
    if missing:
        yield _missing_modules(missing, steps)


def _kind_for(provider: str | None, solution: Solution) -> FindingType:
    """Return the type of finding for a name that a package lacks."""
    is_of_torch = solution.terms.project.is_of_torch(provider)
    return TORCH_API_MISMATCH if is_of_torch else PACKAGE_VERSION_CLASH


def _lacking_names(
    imports: Iterable[ThirdPartyImport],
    solution: Solution,
    provider_of: Callable[[str], str | None] | None = None,
) -> Iterator[Finding]:
    """Yield an error for each package that lacks names which the project's own lines use.

    `provider_of` gives a module's package, by default from the history of names.
    """
    provider_of = provider_of or solution.terms.project.matrix.names.provider
    by_provider: dict[str, list[ThirdPartyImport]] = {}
    for each in imports:
        by_provider.setdefault(provider_of(each.module) or "", []).append(each)
    for provider, failed in by_provider.items():
        wanted = {each.wanted for each in failed}
        everywhere = [each for each in solution.terms.project.imports if each.wanted in wanted]
        version = solution.versions[provider]
        named = sorted(wanted)
        if len(named) > _MOST_NAMED:
            named = [f"{named[0]} and {count(len(named) - 1, 'other name')}"]
        title = f"The project uses {', '.join(named)}, which {provider} {version} lacks."
        evidence = [f"{each.place}: {each.wanted}" for each in everywhere]
        remedy = [_edit(each, solution) for each in everywhere]
        yield _kind_for(provider, solution).error(title, evidence=evidence, remedy=remedy)


def _edit(each: ThirdPartyImport, solution: Solution) -> Step:
    """Return the step that replaces a name in the project's code."""
    matrix = solution.terms.project.matrix
    line = stand_ins.replacement(each, solution)
    if line:
        return Step(f"In {each.place}, replace {each.wanted} with this:", snippet=(line,))
    having = matrix.names.versions_with(each.module, each.name)
    history = f", which releases {having[0]} to {having[-1]} have" if having else ""
    return Step(f"In {each.place}, do without {each.wanted}{history}.")


def _missing_modules(imports: Sequence[ThirdPartyImport], steps: Steps) -> Finding:
    """Return the warning for imported modules that no installed package has."""
    first = {_top(each): each for each in reversed(imports)}
    modules = sorted(first)
    clones = {module: steps.clone_step(module) for module in modules}
    remedy = [*steps.submodule_steps(), *filter(None, clones.values())]
    unknown = ", ".join(module for module, step in clones.items() if step is None)
    if unknown:
        text = f"If you run those files, install what has {unknown}. A package's name may "
        remedy.append(Step(text + "differ from its module's, so setup does not guess it."))
    return PACKAGE_MISSING.warning(
        f"The project imports {count(len(modules), 'module')} that none of these packages is "
        "known to have.",
        evidence=[f"{first[module].place}: {module}" for module in modules],
        remedy=remedy,
    )


def _awaiting(package: str, group: Sequence[Failure]) -> Finding:
    """Return the error for imports that fail inside a package, as another is not built."""
    first = group[0].imported
    title = f"Importing {_modules_in(group)} fails until {package} is installed."
    return BUILD_NEEDED.error(title, evidence=[f"{first.place}: {first.wanted}"], package=package)


def _failed_import(group: Sequence[Failure], advisor: Advisor) -> Finding:
    """Return the error for imports that fail alike: the one that `explain` gives, if it does."""
    first, modules = group[0], _modules_in(group)
    evidence = [f"{first.imported.place}: {first.imported.wanted}", first.error.partition("\n")[0]]
    evidence += [f"in {file} line {line}" for file, line in first.frames[-1:]]
    explanation = advisor.explanation(first)
    if explanation and explanation.findings and explanation.findings[0].is_problem:
        cause = explanation.findings[0]
        if PACKAGE_MISSING.matches(cause) and not first.lacking:  # Only the error says what lacks.
            cause = cause._replace(title=f"Importing {modules} fails: {evidence[1]}")
        details = (f"Fails: import {modules}.", *cause.details)
        return cause._replace(details=details, evidence=tuple(evidence), follows=None)
    if first.imported.is_attribute and not first.frames:  # The import itself has worked.
        return IMPORT_FAILED.error(
            f"The project uses {first.imported.wanted}, which is not there.", evidence=evidence
        )
    return IMPORT_FAILED.error(f"Importing {modules} fails.", evidence=evidence)


def _modules_in(group: Sequence[Failure]) -> str:
    """Return the top-level modules of some failed imports, as a list in words."""
    return ", ".join(dict.fromkeys(_top(each.imported) for each in group))


def _top(each: ThirdPartyImport) -> str:
    """Return the top-level module of an import."""
    return each.module.partition(".")[0]
