"""Install a solution, try it, and resolve again while the failures call for other packages."""

from __future__ import annotations

from typing import Callable, Collection, NamedTuple, Sequence

from envdoctor.commands import check
from envdoctor.commands.described import on_described_machine
from envdoctor.commands.errors import UsageError
from envdoctor.commands.settings import Settings
from envdoctor.commands.setup import (
    conditional,
    dated_commits,
    earlier_releases,
    environment,
    final_check,
    fresh_starts,
    leftovers,
    lock,
    reports,
    solving,
    trial,
    unseen_requirements,
    usage,
)
from envdoctor.commands.setup.retries import Advisor
from envdoctor.commands.setup.solving import Solution
from envdoctor.commands.setup.steps import Steps
from envdoctor.commands.setup.terms import NoSolution
from envdoctor.commands.setup.unseen_requirements import Lack, Unmet
from envdoctor.findings.interpreters import WRONG_INTERPRETER
from envdoctor.findings.runtimes import RUNTIME_CPU_ONLY
from envdoctor.host.files import describe_error
from envdoctor.model.diagnosis import Step
from envdoctor.model.snapshot import Snapshot
from envdoctor.model.wants import Want
from envdoctor.output.progress import status
from envdoctor.report import Report

_MOST_RETRIES = 5
_MOST_ROUNDS_OF_REQUIREMENTS = 12
_SECONDS_FOR_THE_CHECK = 120


class Dialogue(NamedTuple):
    """How setup speaks to the user."""

    say: Callable[[str], None]
    agrees: Callable[[str], bool]
    """Asks a question, and returns whether the answer is yes."""


class _Attempt(NamedTuple):
    """An installed solution, with the facts of its environment and the imports that fail."""

    solution: Solution
    snapshot: Snapshot
    failures: Sequence[trial.Failure]
    unbuilt: Sequence[str]
    """The packages from the user's index whose builds have run and failed."""
    on_the_cpu: Sequence[str]
    """The runtimes that will not reach the GPU."""

    @property
    def faults(self) -> set[object]:
        """The imports, the builds and the runtimes that fail."""
        return {*(each.imported for each in self.failures), *self.unbuilt, *self.on_the_cpu}

    @property
    def rank(self) -> tuple[int, int]:
        """How many imports fail in the main code, and how many in all. Less is better."""
        return sum(each.imported.is_main for each in self.failures), len(self.failures)

    @property
    def from_addresses(self) -> set[str]:
        """The installed packages that have come from a folder or a URL, by their real names."""
        installed = self.snapshot.distributions.get() or ()
        return {each.name for each in installed if not each.from_index}

    @property
    def advisor(self) -> Advisor:
        """What reads these failures."""
        return Advisor(self.solution, self.snapshot)


class Installation:
    """Makes one project's environment."""

    def __init__(self, solution: Solution, dialogue: Dialogue) -> None:
        self._first, self._dialogue = solution, dialogue
        self._project = solution.terms.project
        self._installer = environment.Installer(self._project, dialogue.say)
        self._edits: list[Step] = []
        self._tried_requirements: set[tuple[Want, Lack]] = set()

    def carry_out(self, ignore: Collection[str]) -> Report:
        """Install, try, write the lock file, and return the report. Raises UsageError."""
        with environment.removed_on_failure(self._project.environment, self._dialogue.say):
            attempt = self._with_a_fresh_start(self._best_attempt(), ignore)
            builds = self._installer.failures
            checked = final_check.judge(attempt.solution, attempt.snapshot, builds, ignore)
            seen = list(leftovers.seen(attempt.solution, attempt.failures, builds, attempt.advisor))
            seen += leftovers.by_stand_ins(attempt.solution, attempt.failures, self._edits)
            seen += leftovers.of_unmet_requirements(attempt.solution, attempt.snapshot)
            path = lock.write(attempt.solution, self._installer, self._edits)
        shown = reports.Trial(seen, attempt.failures)
        return reports.result(attempt.solution, checked, shown, self._edits, path, ignore)

    def _with_a_fresh_start(self, attempt: _Attempt, ignore: Collection[str]) -> _Attempt:
        """Return the attempt of a new start, if the failures call for one and less fails in it."""
        say = self._dialogue.say
        old, failures, builds = attempt.solution, attempt.failures, self._installer.failures
        addresses = list(dated_commits.failing_addresses(old, attempt.snapshot, failures, builds))
        start = fresh_starts.for_failures(old, failures, attempt.unbuilt, addresses)
        if start is None:
            return attempt
        say(f"{start.why} So the project was resolved anew.")
        for line in ["", *str(reports.proposal(start.solution, ignore)).splitlines(), ""]:
            say(line)
        if not self._dialogue.agrees("Try this in place of the present environment?"):
            return attempt
        try:
            first = environment.SetAside(self._project.environment)
        except OSError as error:
            say(
                f"The present environment stays, as it cannot be set aside: {describe_error(error)}"
            )
            return attempt
        other = Installation(start.solution, self._dialogue)
        try:
            retried = other._attempt_that_beats(attempt)
            if retried:
                self._installer, self._edits = other._installer, other._edits
                return retried
            say("That has not helped, so the first environment is put back.")
            first.put_back()
            return attempt
        finally:
            first.delete()

    def _attempt_that_beats(self, earlier: _Attempt) -> _Attempt | None:
        """Install and retry. Returns the attempt only if less fails in it than in another."""
        try:
            attempt = self._best_attempt()
        except UsageError as error:  # uv may be unable to fetch the Python.
            self._dialogue.say(str(error))
            return None
        return attempt if attempt.faults < earlier.faults else None

    def _best_attempt(self) -> _Attempt:
        """Install and retry, and then try another release of each package that still fails."""
        attempt = self._advised_attempt()
        lacking = dict.fromkeys(map(attempt.advisor.provider_without_history, attempt.failures))
        for name in [name for name in lacking if name][:_MOST_RETRIES]:
            attempt = self._with_an_earlier_release(name, attempt)
        mendable = (
            each
            for each in attempt.failures
            if not leftovers.awaited_by(each, attempt.solution, self._installer.failures)
        )
        failing = dict.fromkeys([*attempt.unbuilt, *map(attempt.advisor.movable, mendable)])
        for name in [name for name in failing if name][:_MOST_RETRIES]:
            attempt = self._with_a_later_release(name, attempt)
        for name in attempt.on_the_cpu:
            if not usage.is_for_other_files(name, attempt.solution):
                attempt = self._with_a_build_for_the_gpu(name, attempt)
        return attempt

    def _with_an_earlier_release(self, name: str, attempt: _Attempt) -> _Attempt:
        """Return the attempt with the release that has what the project imports, if that helps."""
        imports = attempt.advisor.imports_from(name)
        failing = {each.imported for each in attempt.failures}
        failed = [each for each in imports if each in failing]
        if not failed or any(each.is_main for each in imports) != failed[0].is_main:
            return attempt  # What the main code works with does not go back for other files.
        self._dialogue.say(f"Looking for a release of {name} that has {failed[0].wanted}.")
        want = attempt.advisor.all_that_is_asked_of(name)
        release = earlier_releases.newest_with(want, imports, attempt.solution, self._installer)
        if release is None:
            return attempt
        changed = attempt.solution.to_change()
        changed.terms.pin(name, release.version, f"{failed[0].place} imports {failed[0].wanted}")
        return self._if_it_helps(changed, attempt)

    def _with_a_later_release(self, name: str, attempt: _Attempt) -> _Attempt:
        """Return the attempt with a later release of a package, if less fails with it."""
        movable = attempt.advisor.movable
        failure = next((each for each in attempt.failures if movable(each) == name), None)
        if failure is None and name not in attempt.unbuilt:
            return attempt
        changed = attempt.solution.to_change()
        Advisor(changed, attempt.snapshot).take_a_later_release(name, failure)
        return self._if_it_helps(changed, attempt)

    def _with_a_build_for_the_gpu(self, name: str, attempt: _Attempt) -> _Attempt:
        """Return the attempt with the release of a runtime that a check asks for, if that helps."""
        steps = check.judge(attempt.snapshot, Settings(ignore=(WRONG_INTERPRETER.id,))).plan.steps
        changed = attempt.solution.to_change()
        Advisor(changed, attempt.snapshot).take_a_build_for_the_gpu(name, steps)
        return self._if_it_helps(changed, attempt)

    def _if_it_helps(self, changed: Solution, attempt: _Attempt) -> _Attempt:
        """Return the attempt with changed terms if less fails with them, and else undo it."""
        old = attempt.solution
        solution = self._agreed_solution(old, changed)
        if solution is None:
            return attempt
        retried = self._attempt(solution, old)
        if retried.faults < attempt.faults:
            return retried
        return self._undo(retried, attempt, "That has not helped, so the change is undone.")

    def _undo(self, retried: _Attempt, earlier: _Attempt, why: str) -> _Attempt:
        """Bring the environment back to an earlier attempt's solution."""
        self._dialogue.say(why)
        added = retried.solution.terms.apart - earlier.solution.terms.apart
        if added:
            real_names = retried.from_addresses - earlier.from_addresses
            self._installer.remove(Steps(retried.solution), added | real_names)
        return self._attempt(earlier.solution, retried.solution)

    def _advised_attempt(self) -> _Attempt:
        """Install and retry. A retry after which more imports fail is undone."""
        attempt = self._with_unseen_requirements(self._attempt(self._first))
        for _ in range(_MOST_RETRIES):
            solution = self._next_solution(attempt)
            if solution is None:
                break
            retried = self._with_unseen_requirements(self._attempt(solution, attempt.solution))
            if retried.rank > attempt.rank:
                why = "More imports fail now, so that change is undone."
                return self._undo(retried, attempt, why)
            attempt = retried
        return attempt

    def _with_unseen_requirements(self, attempt: _Attempt) -> _Attempt:
        """Try each requirement that only the install has shown once, the missing packages first."""
        tried = self._tried_requirements
        for _ in range(_MOST_ROUNDS_OF_REQUIREMENTS):
            unmet = unseen_requirements.unmet(attempt.solution, attempt.snapshot)
            new = [each for each in unmet if (each.want, each.lack) not in tried]
            groups = ([each for each in new if each.lack is lack] for lack in Lack)
            group = next(filter(None, groups), None)
            if group is None:
                break
            tried.update((each.want, each.lack) for each in group)
            attempt = self._meeting(group, attempt)
        return attempt

    def _meeting(self, requirements: Sequence[Unmet], attempt: _Attempt) -> _Attempt:
        """Return the attempt with those of some requirements with which no more fails."""
        old = attempt.solution
        solution = unseen_requirements.solution_with(requirements, old)
        if list(Steps(solution).installs()) == list(Steps(old).installs()):
            return attempt._replace(solution=solution)  # It may leave another package to `fix`.
        if not self._is_agreed(old, solution):
            return attempt
        installed = old.versions.keys() - self._installer.failures.keys()
        retried = self._attempt(solution, old)
        if retried.rank <= attempt.rank and installed.isdisjoint(self._installer.failures):
            return retried
        attempt = self._undo(retried, attempt, "More fails now, so that change is undone.")
        if len(requirements) > 1:
            for half in unseen_requirements.halves(requirements):
                attempt = self._meeting(half, attempt)
        return attempt

    def _attempt(self, solution: Solution, previous: Solution | None = None) -> _Attempt:
        """Bring the environment to a solution, and try the project's imports in it."""
        steps = Steps(solution)
        if previous:
            self._installer.remove(steps, previous.versions.keys() - solution.versions.keys())
        self._installer.install(steps)
        solution = solution.to_change()
        solution.terms.project = conditional.with_reached_imports(
            solution.terms.project, steps.python
        )
        attempt = self._try(solution)
        made = [edit for edit in attempt.advisor.edits(attempt.failures) if self._make(edit)]
        return self._try(solution) if made else attempt

    def _try(self, solution: Solution) -> _Attempt:
        """Examine the environment, and try the imports."""
        steps, project = Steps(solution), solution.terms.project
        python, imports = steps.python, project.imports
        for step in steps.installs():
            if step.folder and step.package not in self._installer.failures:
                imports += project.needs.folder_imports.get(step.package, ())
        self._dialogue.say("Trying the project's imports.")
        with status("Importing") as show_step:
            failures = trial.run(python, imports, show_step)
        snapshot = check.examine(python, Settings(), _SECONDS_FOR_THE_CHECK, script_folder=None)
        given = self._project.described
        if given.gpus or given.driver:
            snapshot = on_described_machine(snapshot, given.gpus, given.driver)
        sources = solution.terms.sources
        unbuilt = [
            name
            for name, outcome in self._installer.failures.items()
            if name in sources and not sources[name].is_stub
            if environment.has_run_a_build(outcome)
        ]
        findings = check.judge(snapshot, Settings()).findings if snapshot.runtimes else ()
        on_the_cpu = [each.package for each in filter(RUNTIME_CPU_ONLY.matches, findings)]
        return _Attempt(solution, snapshot, failures, unbuilt, list(filter(None, on_the_cpu)))

    def _make(self, edit: Step) -> bool:
        """Make an edit in an installed package. Returns whether it was made."""
        self._dialogue.say(edit.text)
        is_made = edit.program is not None and self._installer.edit(edit.program)
        if is_made and edit not in self._edits:
            self._edits.append(edit)
        return is_made

    def _next_solution(self, attempt: _Attempt) -> Solution | None:
        """Return the solution that an attempt calls for, if there is one and the user agrees."""
        old, changed = attempt.solution, attempt.solution.to_change()
        advisor = Advisor(changed, attempt.snapshot)
        advisor.add_build_tools(self._installer.failures)
        if changed.terms.question() == old.terms.question():
            advisor.advise([each for each in attempt.failures if not each.needs_network])
        return self._agreed_solution(old, changed)

    def _agreed_solution(self, old: Solution, changed: Solution) -> Solution | None:
        """Return the solution for changed terms, if there is one and the user agrees."""
        if changed.terms.question() == old.terms.question():
            return None
        try:
            new = solving.settle(changed)
        except NoSolution:
            return None
        return new if self._is_agreed(old, new) else None

    def _is_agreed(self, old: Solution, new: Solution) -> bool:
        """Say what a retry changes, and ask if it adds a package, a build or an address."""
        say, before, terms = self._dialogue.say, old.versions, new.terms
        changes = {name: each for name, each in new.versions.items() if before.get(name) != each}
        shown = {tuple(step.words) for step in Steps(old).installs()}
        builds = [
            each
            for each in Steps(new).installs()
            if each.package and tuple(each.words) not in shown
        ]
        if not (changes or builds):
            return False
        say("Resolved again:")
        for name, version in changes.items():
            need = terms.needs.get(name)
            why = terms.reasons.get(name) or (need.want.where if need else "")
            say(f"  {name} {before.get(name, 'none')} -> {version}" + (f": {why}" if why else ""))
        for step in builds:
            say(f"  {step.text} ({Steps(new).shown(step).command})")
        adds = builds or changes.keys() - before.keys()
        return not adds or self._dialogue.agrees("Install these too?")
