"""Follow the imports of an environment, and gather what that shows."""

from __future__ import annotations

from typing import Sequence

from envdoctor import resources
from envdoctor.host.processes import Children
from envdoctor.knowledge.matrix import Matrix
from envdoctor.model.distributions import Installed
from envdoctor.model.imports import FailedImport, Imports
from envdoctor.model.versions import numbers
from envdoctor.model.wording import count
from envdoctor.parse.python_imports import Import
from envdoctor.probes import TORCH_AND_COMPANIONS
from envdoctor.probes.python.distributions import InstalledDistributions
from envdoctor.probes.python.imports import starts, tracked
from envdoctor.probes.python.imports.modules import top_of
from envdoctor.probes.python.imports.providers import Providers
from envdoctor.probes.python.imports.skim import Skim
from envdoctor.probes.python.imports.starts import Budget, Candidate, Look, Start
from envdoctor.probes.python.interpreter import Interpreter

FOR_CODE = Budget(for_each=300, in_all=600)
FOR_REPLAYS = Budget(for_each=800, in_all=1600)
WITH_DEEP = Budget(for_each=5000, in_all=50_000)

_MOST_NAMED = 3
_STEPS_TO_A_DEPENDENCY = 2
_MARKER = "\nenvdoctor-unfound:"  # What hooks_child.py prints before its answer.


def read(
    installed: InstalledDistributions,
    distributions: Sequence[Installed],
    matrix: Matrix,
    children: Children,
    code: str | None = None,
    deep: bool = False,
) -> Imports:
    """Return the imports that will fail in the installed packages and in the `code` at a path."""
    if numbers(installed.interpreter.python.version) < (3,):
        return Imports(gaps=("imports: they are followed only for Python 3",), code=code)
    providers = Providers(installed, distributions, matrix.names)
    failures, refuted = tracked.confirm_clashes(providers)
    candidates = list(starts.candidates(providers, matrix))
    skim, gaps, used = Skim(providers), [], []
    if code:
        from envdoctor.probes.python.imports.project import Project

        project = Project(code, providers, installed.interpreter)
        failures += project.failures
        gaps += project.gaps
        used = [Start(module, needs_packages=True) for module in project.installed_modules]
        skim.follow(used, FOR_CODE)
    if deep:
        suspects = [
            each for each in candidates if each.distribution.name not in TORCH_AND_COMPANIONS
        ]
    else:
        suspects = _suspects(candidates, skim, providers, matrix)
    replayed, unfinished = _replay(suspects, used, skim, providers, matrix, deep)

    failures = _without_repeats([*failures, *replayed])
    unfound = _unfound(failures, installed.interpreter, children)
    if unfound is None:
        gaps.append("whether the imported packages are installed: Python gave no answer")
    failures = [each for each in failures if each.pair.provider or each.module in (unfound or ())]
    gaps += _unread(providers.modules.unread)
    if unfinished:
        gaps.append(_out_of_budget(unfinished, deep))
    return Imports(tuple(failures), tuple(refuted), tuple(gaps), code)


def _suspects(
    candidates: list[Candidate], skim: Skim, providers: Providers, matrix: Matrix
) -> list[Candidate]:
    """Return the distributions that are out of step, and those in which a skim finds a sign."""
    waiting: dict[Look, list[Start]] = {look: [] for look in Look}
    with_parts: list[Start] = []
    for each in candidates:
        generated = providers.generated_file(each.distribution)
        if generated and each.starts:
            skim.judge_generated_code(each.starts[0], generated)
        needs = _known_needs(each.distribution, providers)
        if needs is None:
            waiting[each.look] += each.starts
        elif each.starts:
            skim.judge(each.starts[0], needs)
        is_small = needs is None and each.distribution.name not in matrix.stack.names
        if each.is_chosen and each.look is Look.SKIM and is_small:
            with_parts += each.starts
    skim.follow(waiting[Look.SKIM], starts.FOR_A_SKIM)
    parts = [part for each in with_parts for part in starts.parts_of(each, skim.reached, providers)]
    skim.follow(parts, starts.FOR_PARTS)
    _skim_dependencies(candidates, skim, providers, matrix)
    skim.follow(waiting[Look.GLANCE], starts.FOR_A_GLANCE)
    owners = [providers.owner(start.module) for start in skim.doubted]
    suspects = [e for e in candidates if e.look is Look.REPLAY or e.distribution in owners]
    return sorted(suspects, key=lambda each: (each.distribution not in owners, not each.is_chosen))


def _skim_dependencies(
    candidates: list[Candidate], skim: Skim, providers: Providers, matrix: Matrix
) -> None:
    """Skim the modules that the skimmed files import from other packages, and so on from those.

    What the ML stack requires is left out, unless it is out of step.
    """
    stack = starts.ml_stack(providers, matrix)
    tops = {
        top_of(start.module)
        for each in candidates
        if each.distribution.name not in stack or each.look is not Look.GLANCE
        if each.distribution.name not in providers.names.packages
        for start in each.starts
    }
    for _ in range(_STEPS_TO_A_DEPENDENCY):
        used = [each for each in skim.modules_used(tops) if each not in skim.reached]
        skim.follow([Start(each, needs_packages=False) for each in used], starts.FOR_DEPENDENCIES)


def _known_needs(package: Installed, providers: Providers) -> list[Import] | None:
    """Return a release's needs from the history of names; None if that does not have it.

    Its needs of other releases in the history are left out, as those are judged as clashes.
    """
    needs = providers.names.needs(package.name, package.version)
    if needs is None:
        return None
    return [
        (need.module, need.name)
        for need in needs
        if "." not in (need.name or "")
        and (
            not providers.is_judged_by_history(need.module)
            or need.name in providers.refused(need.module)
        )
    ]


def _replay(
    suspects: list[Candidate],
    used: list[Start],
    skim: Skim,
    providers: Providers,
    matrix: Matrix,
    deep: bool,
) -> tuple[list[FailedImport], list[str]]:
    """Replay the suspects and the modules of theirs that the user's code imports.

    Returns the failures, and the modules that were not followed to their end.
    """
    names = {each.distribution.name for each in suspects}
    owners = {start: providers.owner(start.module) for start in used}
    names.update(owner.name for start, owner in owners.items() if owner and start in skim.doubted)
    if not names:
        return [], skim.unfinished
    from envdoctor.probes.python.imports.replay.session import Session

    session = Session(providers, matrix, names, WITH_DEEP if deep else FOR_REPLAYS)
    for start, owner in owners.items():
        if owner and owner.name in names:
            session.replay(start)
    for each in suspects:
        for start in each.starts:
            session.replay(start)
    tops = {top_of(start.module) for each in suspects for start in each.starts}
    for module in skim.modules_used(tops):
        if top_of(module) not in {top_of(each.entry or "") for each in session.failures}:
            session.replay(Start(module, needs_packages=False))
    for each in suspects:
        for start in each.starts:
            session.replay_parts(each.distribution, start, each.is_chosen)
    return session.failures, [*session.unfinished, *([] if deep else skim.unfinished)]


def _without_repeats(failures: list[FailedImport]) -> list[FailedImport]:
    """Return the first of the failures that differ only in how they are reached."""
    distinct: dict[FailedImport, FailedImport] = {}
    for failure in failures:
        distinct.setdefault(failure._replace(entry=None), failure)
    return list(distinct.values())


def _unfound(
    failures: list[FailedImport], interpreter: Interpreter, children: Children
) -> list[str] | None:
    """Return the modules without a file that are not built in and that no import hook knows.

    Only the examined Python can tell. The result is None if it gives no answer.
    """
    modules = sorted({each.module for each in failures if each.pair.provider is None})
    if not modules:
        return []
    script = resources.script("probes/python/imports/hooks_child.py")
    arguments = ["-B", "-c", script, ",".join(modules), *interpreter.path]
    output = children.start(interpreter.python.executable, *arguments).wait().stdout
    _, marker, answer = output.partition(_MARKER)
    return answer.partition("\n")[0].strip().split(",") if marker else None


def _unread(reasons: dict[str, str]) -> list[str]:
    """Return the lines of "Not checked" for the first few files that could not be read."""
    lines = [f"the imports of {file}: {why}" for file, why in reasons.items()]
    if len(lines) > _MOST_NAMED:
        lines[_MOST_NAMED:] = [
            f"the imports of {count(len(lines) - _MOST_NAMED, 'more such file')}"
        ]
    return lines


def _out_of_budget(unfinished: list[str], deep: bool) -> str:
    """Return the line of "Not checked" for the packages whose imports were not all followed."""
    packages = list(dict.fromkeys(map(top_of, unfinished)))
    which = ", ".join(packages) if len(packages) <= _MOST_NAMED else count(len(packages), "package")
    return f"the deeper imports of {which}" + ("" if deep else "; --deep follows them")
