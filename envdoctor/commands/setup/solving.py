"""Resolve a whole project: choose torch and the Python, and ask uv until its answer holds."""

from __future__ import annotations

import contextlib
from typing import Iterator, Mapping, NamedTuple, Optional, Sequence

from envdoctor.commands.setup import imported, name_bounds, pythons, repairs, torch_terms, wheels
from envdoctor.commands.setup.project import Project
from envdoctor.commands.setup.refusals import Dependence, Refusal
from envdoctor.commands.setup.resolver import Question, Releases
from envdoctor.commands.setup.terms import NoSolution, OtherPythonNeeded, Terms, merged
from envdoctor.commands.setup.torch_choice import Hints, TorchChoice, TorchChooser, Used
from envdoctor.model.versions import is_satisfiable, lower_bound, minor, numbers, satisfies
from envdoctor.model.wants import Want

_MOST_ROUNDS = 80
_MOST_CHOICES_OF_TORCH = 4
_MOST_BROKEN_BOUNDS = 8


class Solution(NamedTuple):
    """The releases for a project, with the terms that gave them."""

    terms: Terms
    releases: Releases
    torch: Optional[TorchChoice]
    gpu_libraries: Sequence[str]
    """Those that torch's build on the user's index requires. Another build brings its own."""
    broken_bounds: Sequence[Dependence] = ()
    """The requirements of packages that were overridden."""
    shared_libraries: Sequence[str] = ()
    """Those of `gpu_libraries` that something else needs too, if torch is another build."""

    @property
    def takes_torchs_index(self) -> bool:
        """Whether torch comes from PyTorch's own index, for which the user's only stood in."""
        return self.torch is not None and not self.torch.build.pypi

    @property
    def versions(self) -> dict[str, str]:
        """The version of each package that is known to be installed, without a +variant tag."""
        stand_ins = self.gpu_libraries if self.takes_torchs_index else ()
        return {name: each.version for name, each in self.releases.items() if name not in stand_ins}

    def to_change(self) -> Solution:
        """Return this solution with a copy of its terms."""
        return self._replace(terms=self.terms.copy())


def solve(project: Project, only_pypi: bool = False) -> Solution:
    """Return what to install for a project. Raises NoSolution."""
    for name, need in merged(project.needs.declared).items():
        if not is_satisfiable(need.want.specifier):
            lines = [f"{want} ({want.where})" for want in project.needs.wants if want.name == name]
            raise NoSolution(f"No version meets {' and '.join(lines)}.")
    try:
        return _solve(project, only_pypi)
    except OtherPythonNeeded as error:
        possible = _possible_pythons(project)
        left = [python for python in possible if satisfies(f"{python}.99", error.specifier)]
        if not 0 < len(left) < len(possible):
            raise
    return solve(project._replace(only_pythons=left), only_pypi)


def _solve(project: Project, only_pypi: bool) -> Solution:
    """Choose torch, and return the solution with it.

    What the first answer shows of the other packages' needs can lead to another torch.
    """
    hints = Hints(only_pypi=only_pypi)
    wanted = {want.name for want in project.needs.wants}
    wanted.update(each.distribution or "" for each in project.imports)
    torch = _choose_torch(project, hints) if any(map(project.is_of_torch, wanted)) else None
    solution = _solve_with(project, torch)
    for _ in range(_MOST_CHOICES_OF_TORCH):
        if "torch" not in solution.releases:
            break
        hints = _with_what_was_learnt(hints, solution)
        torch = _choose_torch(project, hints)
        if solution.torch and (torch.build, torch.pythons) == (
            solution.torch.build,
            solution.torch.pythons,
        ):
            break
        solution = _solve_with(project, torch)
    return solution


def settle(solution: Solution) -> Solution:
    """Return the solution for terms that have changed. Raises NoSolution.

    Where an improvement of an answer leads to no solution, that answer stands.
    """
    terms, last_good = solution.terms, None
    try:
        for _ in range(_MOST_ROUNDS):
            answer = terms.project.resolver.resolve(terms.question())
            if isinstance(answer, Refusal):
                repairs.repair(terms, answer)
            elif wheels.read_chosen_sources(terms, answer):
                imported.keep_one_of_each_module(terms, answer)  # These two spare a round.
                _add_build_tools(terms, answer)
            else:
                last_good = solution._replace(terms=terms.copy(), releases=answer)
                if not any(_improvements(terms, answer, solution.torch)):
                    break
    except NoSolution:
        if last_good is None:
            raise
    if last_good is None:
        raise NoSolution(f"The requirements did not settle in {_MOST_ROUNDS} rounds of repairs.")
    return last_good._replace(
        broken_bounds=_broken_bounds(last_good.terms, last_good.releases),
        shared_libraries=_shared_libraries(last_good),
    )


def _choose_torch(project: Project, hints: Hints) -> TorchChoice:
    """Return the build of torch for a project, with the Pythons that it leaves."""
    project.show_step("torch")
    return TorchChooser(project, hints).choose(_possible_pythons(project))


def _possible_pythons(project: Project) -> list[str]:
    """Return the Pythons that can be had, and that the project allows."""
    if project.described.python:
        return [minor(project.described.python)]
    if project.only_pythons:
        return list(project.only_pythons)
    return pythons.allowed(project.needs, project.pythons, project.matrix)


def _solve_with(project: Project, torch: TorchChoice | None) -> Solution:
    """Return the solution for one build of torch, or for a project that has none.

    If the best Python for the project's own pins breaks a package's pin, or costs an imported
    package, another one is tried too.
    """
    candidates = torch.pythons if torch else _possible_pythons(project)
    python = _choose_python(project, candidates)
    solution = _solve_for(project, torch, python)
    older = [each for each in candidates if numbers(each) < numbers(python)]
    overridden = {each.needed.name for each in solution.broken_bounds}
    later = [each for each in candidates if numbers(each) > numbers(python)]
    regaining = _regaining(older, solution) or _regaining(later, solution)
    if regaining or (older and overridden & solution.terms.without_wheel):
        with contextlib.suppress(NoSolution):
            other = _solve_for(project, torch, _choose_python(project, regaining or older))
            return min(solution, other, key=_lost_to_the_python)
    return solution


def _solve_for(project: Project, torch: TorchChoice | None, python: str) -> Solution:
    """Return the solution for one build of torch and one Python."""
    project.show_step(f"the packages for Python {python}")
    terms = Terms(project, python)
    libraries = torch_terms.apply(terms, torch) if torch else []
    if wheels.provide(terms, project.resolver.newest(terms.wanted, terms.question()).values()):
        wheels.expect_common_sources(terms)
    solution = settle(Solution(terms, {}, torch, libraries))
    with_wheels = solution.to_change()
    if not (torch and torch_terms.take_listed_wheels(with_wheels.terms, torch)):
        return with_wheels
    try:
        return settle(with_wheels)
    except NoSolution:
        return solution


def _imports_lost_to_the_python(solution: Solution) -> list[str]:
    """Return the packages that the main code imports, and that have no release for the Python."""
    lacking, project = sorted(solution.terms.without_release), solution.terms.project
    return [name for name in lacking if imported.is_of_the_main_code(name, project)]


def _regaining(candidates: Sequence[str], solution: Solution) -> list[str]:
    """Return the Pythons with a wheel of an imported package that a solution had to leave out."""
    terms = solution.terms
    floors = {
        name: f">={lower_bound(terms.specifier(name)) or 0}"
        for name in _imports_lost_to_the_python(solution)
    }
    oldest = terms.project.resolver.oldest
    return [
        python
        for python in candidates
        if any(oldest(name, floor, python, True) for name, floor in floors.items())
    ]


def _lost_to_the_python(solution: Solution) -> tuple[int, int]:
    """Return how many imported packages are left out, and how many requirements were broken."""
    terms, versions = solution.terms, solution.versions
    asked = [need.want for need in terms.needs.values() if need.want.name in versions]
    broken = {want.name for want in asked if not satisfies(versions[want.name], want.specifier)}
    broken.update(each.needed.name for each in solution.broken_bounds)
    return len(_imports_lost_to_the_python(solution)), len(broken & terms.without_wheel)


def _choose_python(project: Project, candidates: Sequence[str]) -> str:
    """Return the Python for which most of the project's own pins have wheels."""
    declared = merged(project.needs.declared).values()
    wanted = {
        want.name: want.specifier
        for want, _ in declared
        if not (want.url or project.is_of_torch(want.name))
        and not project.matrix.stack.follows_torch(want.name)
    }
    day, named = project.date.day, project.needs.python
    return pythons.choose(candidates, wanted, day, named, project.pythons, project.resolver)


def _improvements(terms: Terms, releases: Releases, torch: TorchChoice | None) -> Iterator[bool]:
    """Yield, for each way in which an answer can fall short, whether it has changed the terms."""
    versions = {name: release.version for name, release in releases.items()}
    yield wheels.undo_silent_downgrades(terms, releases)
    yield wheels.reveal_final_releases(terms, releases)
    independent = [
        torch is not None and torch_terms.follow(terms, torch, releases),
        imported.add_packages(terms, releases),
        imported.keep_one_of_each_module(terms, releases),
        _add_build_tools(terms, releases),
    ]
    yield any(independent)
    yield name_bounds.add(terms, versions)


def _add_build_tools(terms: Terms, releases: Releases) -> bool:
    """Ask for what the builds without isolation need. Returns whether anything was added."""
    before = len(terms.needs)
    for name, archive in terms.sources.items():
        if name in releases and "torch" in releases and archive.builds_with_torch:
            for tool in (*imported.FOR_ANY_BUILD, *archive.build_requires):
                terms.add(Want(tool, where=f"for the build of {name}"))
    prebuilt = {name for name, need in terms.needs.items() if need.want.wheel_tags}
    for name in sorted(terms.apart - prebuilt):
        for tool in imported.FOR_ANY_BUILD:
            terms.add(Want(tool, where=f"for the build of {name}"))
    for extension in terms.project.needs.extensions:
        for want in imported.build_tools_of(extension, terms.project):
            terms.add(want)
    return len(terms.needs) > before


def _shared_libraries(solution: Solution) -> list[str]:
    """Return the libraries of a stand-in torch that the project or another package needs too."""
    if not (solution.takes_torchs_index and solution.gpu_libraries):
        return []
    terms, releases, project = solution.terms, solution.releases, solution.terms.project
    asked = terms.question()
    pins = [*asked.constraints, *(each.pin for each in releases.values())]
    question = asked._replace(constraints=pins, stated={**asked.stated, "torch": ()})
    answer = project.resolver.resolve(question)
    required = terms.wanted if isinstance(answer, Refusal) else answer
    return [
        name
        for name in solution.gpu_libraries
        if name in releases
        if name in required or imported.uses_of(name, project)
    ]


def _broken_bounds(terms: Terms, releases: Releases) -> list[Dependence]:
    """Return the requirements that the overrides have set aside.

    uv names one conflict at a time, so each user that it names is then given no requirements.
    """
    asked, broken = terms.question(), []
    question = Question(
        [release.pin for release in releases.values()],
        terms.python,
        overrides=terms.exclusions,
        sources=asked.sources,
    )
    for _ in range(_MOST_BROKEN_BOUNDS if terms.overridden else 0):
        answer = terms.project.resolver.resolve(question)
        found = answer.dependences if isinstance(answer, Refusal) else []
        found = [each for each in found if _is_unmet(each, releases)]
        if not found:
            break
        for user, needed in found:
            chosen = f"=={releases[user.name].version}"
            broken.append(Dependence(user._replace(specifier=chosen), needed))
        silenced = {each.user.name: () for each in found}
        question = question._replace(stated={**question.stated, **silenced})
    return list(dict.fromkeys(broken))


def _is_unmet(dependence: Dependence, releases: Releases) -> bool:
    """Whether the chosen release of a package is not what its user requires."""
    name, specifier = dependence.needed
    return {name, dependence.user.name} <= releases.keys() and not satisfies(
        releases[name].version, specifier
    )


def _with_what_was_learnt(hints: Hints, solution: Solution) -> Hints:
    """Return the hints with what a solution's packages require of torch, and import from it."""
    project, versions = solution.terms.project, solution.versions
    specifiers = [Want(name) for name in versions if project.is_of_torch(name)]
    if solution.torch is None:
        specifiers.append(Want("torch", f"<={versions['torch']}"))
    needed = (each.needed for each in solution.broken_bounds)
    specifiers += [Want(*each) for each in needed if project.is_of_torch(each.name)]
    return hints._replace(
        specifiers=(*hints.specifiers, *specifiers),
        used=(*hints.used, *_used_by_packages(project, versions)),
    )


def _used_by_packages(project: Project, versions: Mapping[str, str]) -> Iterator[Used]:
    """Yield what the packages are known to import, the project's pins in their own versions."""
    pins = {want.name: want.pin for want in project.needs.wants if want.pin}
    for name, version in {**versions, **pins}.items():
        if not project.is_of_torch(name):
            needs = project.matrix.names.needs(name, version) or ()
            yield from (Used(need.module, need.name) for need in needs)
            yield from (
                Used(row.module) for row in project.matrix.stack.known_imports(name, version)
            )
