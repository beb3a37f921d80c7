"""What a failed import, or a check of the new environment, says should be resolved otherwise."""

from __future__ import annotations

import contextlib
from typing import ContextManager, Iterable, Iterator, Mapping, Sequence

from packaging.requirements import InvalidRequirement, Requirement

from envdoctor.commands.explain import local_failure
from envdoctor.commands.setup import dates, imported, name_bounds, stand_ins
from envdoctor.commands.setup.solving import Solution
from envdoctor.commands.setup.torch_choice import Used
from envdoctor.commands.setup.trial import Failure, lacking_in
from envdoctor.host.processes import Outcome
from envdoctor.manifests.code_imports import standard_modules
from envdoctor.model.diagnosis import Diagnosis, Step
from envdoctor.model.imports import FailedImport, Pair
from envdoctor.model.needs import ThirdPartyImport
from envdoctor.model.snapshot import Snapshot
from envdoctor.model.versions import joined, normal_name, numbers, satisfies
from envdoctor.model.wants import Want
from envdoctor.plan import renamed_modules
from envdoctor.queries.import_errors import demands_in
from envdoctor.queries.imports import failing_imports

_DAYS_THAT_A_RELEASE_KEEPS = 14
"""For how long after a release the others' new releases are taken to work with it."""


class Advisor:
    """Changes a solution's terms by what its environment has shown."""

    def __init__(self, solution: Solution, snapshot: Snapshot) -> None:
        self._solution, self._snapshot = solution, snapshot
        self._terms, self._matrix = solution.terms, solution.terms.project.matrix

    def add_build_tools(self, builds: Mapping[str, Outcome]) -> None:
        """Ask for the module that each failed build has missed. Its second try can then see it."""
        for name, outcome in builds.items():
            module, attribute = lacking_in(outcome.stderr) or ("", None)
            if module and not attribute and self._owner(module) is None:
                for each in (module, "setuptools", "wheel"):
                    want = imported.want_for(each, f"for the build of {name}", self._terms.project)
                    if want:
                        self._terms.add(want)

    def advise(self, failures: Sequence[Failure]) -> None:
        """Add the bound or the package that each cause of a failure calls for, if one does.

        What the installed files show comes first. A package that this has helped gets no second
        remedy in the same round, as the two may contradict each other.
        """
        foreseen, helped = failing_imports(self._snapshot, self._matrix), set()
        for failed in foreseen:
            before, importer = self._terms.question(), failed.pair.importer
            with self._within_bounds(self._is_in_use(failed)):
                self._supply(failed.module, failed.name, importer or "a package")
            if self._terms.question() != before:
                helped.add(importer or "")
        ways = (
            *(self._without_a_display, self._with_a_library, self._with_a_later_numpy),
            *(self._by_names, self._by_its_demand, self._by_explain, self._by_dates),
        )
        for failure in {each.error: each for each in reversed(failures)}.values():
            before = self._terms.question()
            if helped.intersection(self._packages_in(failure)) or self.edit_for(failure):
                continue
            for way in ways:
                if self._terms.question() == before:
                    with self._within_bounds(failure.imported.is_main):
                        way(failure)
        for failed in foreseen:
            importer, _, provider, _ = failed.pair
            if importer not in helped and not self._edit(failed):
                with self._within_bounds(self._is_in_use(failed)):
                    self._take_from_one_time(importer or "", provider or "")

    def _within_bounds(self, is_essential: bool) -> ContextManager[None]:
        """Return the context for a remedy: only an essential one may change the project's pins."""
        return contextlib.nullcontext() if is_essential else self._terms.keeping_pins()

    def _is_in_use(self, failed: FailedImport) -> bool:
        """Whether a failure is that of a whole package, or of a part that is likely to be used."""
        entry, project = failed.entry or "", self._terms.project
        used = [each.wanted for each in project.imports if each.is_main]
        used += [module for row in self._matrix.stack.lazy_parts() for module in row.modules]
        return "." not in entry or any(f"{each}.".startswith(f"{entry}.") for each in used)

    def movable(self, failure: Failure) -> str | None:
        """Return the package whose line failed or, if that is tied to torch, its nearest caller."""
        importer, project = self.importer(failure), self._terms.project
        for name in (importer, *self._packages_in(failure)) if importer else ():
            if not (project.is_of_torch(name) or self._matrix.stack.follows_torch(name)):
                return name
        return None

    def take_a_later_release(self, name: str, failure: Failure | None) -> None:
        """Bring an old package forward, to the project's time or to torch's.

        For a failed import it stays within its series, which is a major version, or a minor one
        before 1.0. If that has no later release, one that lacks a name gives way to the very next.
        Without such a `failure`, it is the package's build that has failed.
        """
        terms, releases = self._terms, self._solution.releases
        if name not in releases or terms.date is None:
            return
        present = releases[name].version
        major, minor = (*numbers(present), 0)[:2]
        series = f"=={major}.*" if major else f"==0.{minor}.*"
        torchs_day = releases["torch"].uploaded if "torch" in releases else None
        later = f">{present},{series}" if failure else f">{present}"
        other = terms.release_as_of(max(terms.date, torchs_day or ""), name, later)
        if other is None and failure and failure.lacking and failure.lacking[1]:
            other = terms.first_release(name, f">{present}")
        why = f"{name} {present} does not build here"
        if failure:
            fault = "needs the network" if failure.needs_network else "fails"
            why = f"with {name} {present}, importing {failure.imported.module} {fault}"
        if other:
            terms.pin(name, other.version, why)
            if other.has_wheel:
                terms.sources.pop(name, None)

    def provider_without_history(self, failure: Failure) -> str | None:
        """Return the package that lacks what the project imports, if its history is not known."""
        project = self._terms.project
        name = self._owner(failure.imported.module)
        is_direct = failure.lacking and self.importer(failure) is None
        if not (name and is_direct) or name in self._matrix.names.packages:
            return None
        is_tied = project.is_of_torch(name) or self._matrix.stack.follows_torch(name)
        return None if is_tied or name not in self._solution.releases else name

    def imports_from(self, name: str) -> list[ThirdPartyImport]:
        """Return the project's imports from one installed package."""
        return [each for each in self._terms.project.imports if self._owner(each.module) == name]

    def all_that_is_asked_of(self, name: str) -> Want:
        """Return a package with the bounds of the project and of the installed packages."""
        need, installed = self._terms.needs.get(name), self._snapshot.distributions.get() or ()
        bounds = [need.want.specifier if need else "", self._terms.limits.get(name, "")]
        required = (needed for each in installed for needed in each.dependencies)
        bounds += [needed.specifier for needed in required if needed.name == name]
        return Want(name, joined(*bounds))

    def take_a_build_for_the_gpu(self, name: str, steps: Sequence[Step]) -> None:
        """Take the release of a runtime that a check's steps name, unless the project pins one."""
        bounds = [bound for bound in _requirements_in(steps) if bound[0] in (name, "numpy")]
        with self._terms.keeping_pins():
            self._take_bounds(bounds, f"{name} has to reach the GPU beside this torch")

    def explanation(self, failure: Failure) -> Diagnosis | None:
        """Return what `explain` makes of a failure, with only the findings that account for it."""
        report = local_failure.explain(failure.traceback, lambda: self._snapshot, self._matrix, ())
        if report is None:
            return None
        return report._replace(findings=tuple(filter(local_failure.is_quoted, report.findings)))

    def edit_for(self, failure: Failure) -> Step | None:
        """Return the step that points an import at a renamed module, or adds a removed one."""
        if not failure.lacking:
            return None
        importer, (module, name) = self.importer(failure), failure.lacking
        if name:
            return stand_ins.alias_step(module, name, self._solution)
        if importer is None:
            return stand_ins.step_for(module, self._solution)
        provider = self._matrix.names.provider(module) or ""
        versions = self._solution.versions
        pair = Pair(importer, versions.get(importer), provider, versions.get(provider))
        failed = FailedImport(pair, module, name, None, *failure.frames[-1])
        return self._edit(failed)

    def edits(self, failures: Sequence[Failure]) -> list[Step]:
        """Return the edits for these failures, and for those that the installed files show."""
        foreseen = failing_imports(self._snapshot, self._matrix)
        steps = [*map(self.edit_for, failures), *map(self._edit, foreseen)]
        return list(dict.fromkeys(filter(None, steps)))

    def _edit(self, failed: FailedImport) -> Step | None:
        """Return the edit of the installed files. Only torch and its companions cannot go back."""
        step = renamed_modules.step_for(failed, self._snapshot, self._matrix)
        is_of_torch = self._terms.project.is_of_torch(failed.pair.provider)
        if step and step.program and is_of_torch:
            return step
        return None if failed.name else stand_ins.step_for(failed.module, self._solution)

    def provider(self, module: str) -> str | None:
        """Return the package of the solution that a module belongs to, or once belonged to."""
        name = self._matrix.names.provider(module) or self._owner(module)
        return name if name in self._solution.versions else None

    def importer(self, failure: Failure) -> str | None:
        """Return the package whose line failed; None if the project's own import did."""
        provider = self._owner(failure.lacking[0]) if failure.lacking else None
        owners = self._packages_in(failure)
        if not (owners or failure.lacking):  # A compiled module has no frame.
            return self._owner(failure.imported.module)
        return next((each for each in owners if each != provider), None)

    def _packages_in(self, failure: Failure) -> list[str]:
        """Return the packages through which a failure went, the innermost first."""
        owners = (self._owner(file.partition("/")[0]) for file, _ in reversed(failure.frames))
        return [each for each in owners if each]

    def _owner(self, module: str) -> str | None:
        """Return the installed distribution that has a module, or a file at the top."""
        top = module.partition(".")[0]
        installed = self._snapshot.distributions.get() or ()
        return next((each.name for each in installed if top in each.modules), None)

    def _without_a_display(self, failure: Failure) -> None:
        """Take a package's headless wheel where the system lacks the libraries of a desktop."""
        terms, stack = self._terms, self._matrix.stack
        name = self.importer(failure) or ""
        headless = f"{name}-headless"
        exists = headless in stack.packages_of(stack.module_of(name))
        if failure.lacks_a_library and exists and name in self._solution.versions:
            terms.replaced.pop(headless, None)
            terms.replaced[name] = headless
            why = f"it stands in for {name}, which needs a library that this system lacks"
            terms.add(Want(headless, where=why))
            terms.pin(headless, self._solution.versions[name], why)

    def _with_a_library(self, failure: Failure) -> None:
        """Add the wheel that has a library which a package seeks in vain on the system."""
        name = self.importer(failure) or ""
        wheel = self._matrix.stack.library_wheel(name)
        if failure.lacks_a_library and wheel:
            why = f"it has a library that {name} does not find here"
            self._terms.add(Want(wheel.name, where=why))
            self._terms.require(*wheel, why)

    def _with_a_later_numpy(self, failure: Failure) -> None:
        """Take the NumPy 1 of a compiled package's day, where the present one is too old for it."""
        terms, releases = self._terms, self._solution.releases
        name, numpy = self.importer(failure) or "", releases.get("numpy")
        day = releases[name].uploaded if name in releases else None
        if not (day and numpy and failure.may_need_a_later_numpy):
            return
        later = terms.release_as_of(day, "numpy", f">{numpy.version},<2")
        if later:
            why = f"{name} {releases[name].version} was built for a later NumPy"
            name_bounds.move(terms, "numpy", f"=={later.version}", why)

    def _by_names(self, failure: Failure) -> None:
        """Supply the module or the name that a failure's own words say is lacking."""
        if failure.lacking:
            self._supply(*failure.lacking, self.importer(failure) or "the project")

    def _by_its_demand(self, failure: Failure) -> None:
        """Add the package that another asks for in words of its own, if our data knows it."""
        importer = self.importer(failure)
        for demand in demands_in(failure.error) if importer else ():
            module, why = demand.package.replace("-", "_"), f"{importer} asks for it"
            want = imported.want_for(module, why, self._terms.project)
            if want and want.name not in self._solution.releases and not self._owner(module):
                self._terms.add(want)
                return

    def _supply(self, module: str, name: str | None, user: str) -> None:
        """Add a missing module's package, or bound the one whose history has what is lacking.

        A user whose requirement of it was overridden comes forward instead: another needs it so.
        """
        terms, names, versions = self._terms, self._matrix.names, self._solution.versions
        provider = names.provider(module)
        overridden = {(each.user.name, each.needed.name) for each in self._solution.broken_bounds}
        is_of_torch = terms.project.is_of_torch(provider) or terms.project.is_of_torch(user)
        if provider and (user, provider) in overridden and not is_of_torch:
            why = f"{user} {versions[user]} fails beside {provider} {versions[provider]}"
            terms.bound(user, f">{versions[user]}", why)
        elif provider and provider in versions:
            if not terms.project.is_of_torch(provider):
                used = [Used(module, name)]
                name_bounds.for_names(terms, provider, versions[provider], used, user)
        elif self._owner(module) is None and name is None:
            want = imported.want_for(module, f"{user} imports {module}", terms.project)
            if want:
                terms.add(want)
        elif name is None:
            for want in imported.parts_named_after(module, terms.project):
                terms.add(want._replace(where=f"{want.where}; {user} imports {module}"))

    def _by_explain(self, failure: Failure) -> None:
        """Take over those bounds in the plan of `explain` that bear on a failure.

        That plan also mends whatever else is wrong with the environment.
        """
        concerned = self.concerned(failure)
        explanation = self.explanation(failure) if concerned else None
        if explanation and explanation.findings:
            planned = _requirements_in(explanation.plan.steps)
            bounds = [(name, specifier) for name, specifier in planned if name in concerned]
            cause = explanation.findings[0]
            words = failure.error.partition("\n")[0]
            why = f"importing {failure.imported.module} has failed with {words}"
            self._take_bounds(bounds, cause.title if cause.package else why)

    def concerned(self, failure: Failure) -> set[str]:
        """Return the packages that a failure went through or lacks, and those that they require."""
        modules = [failure.imported.module, failure.lacking[0] if failure.lacking else ""]
        names = {*self._packages_in(failure), *filter(None, map(self._owner, modules))}
        installed = filter(None, map(self._snapshot.distribution, names))
        return names.union(needed for each in installed for needed, _ in each.dependencies)

    def _take_bounds(self, bounds: Iterable[tuple[str, str]], why: str) -> None:
        """Require some packages' specifiers, other than torch's and those that are met already."""
        terms, versions = self._terms, self._solution.versions
        for name, specifier in bounds:
            if terms.project.is_of_torch(name) or name in terms.absent:
                continue
            if name not in versions and self._matrix.names.is_distribution(name):
                terms.add(Want(name, specifier, where=why))
            elif name in versions and not satisfies(versions[name], specifier):
                name_bounds.move(terms, name, specifier, why)

    def _by_dates(self, failure: Failure) -> None:
        """Take what fails, and what it fails on, from the same time."""
        provider = self._owner(failure.lacking[0]) if failure.lacking else None
        importer = self.importer(failure)
        lacks_of_python = failure.lacking and failure.lacking[0] in standard_modules()
        if importer and (failure.is_raised_by_python or lacks_of_python):
            self._take_from_the_pythons_time(importer)
        elif importer:
            self._take_from_one_time(importer, provider or "")
        elif provider:
            self._take_from_the_lines_time(failure.imported, provider)

    def _take_from_the_pythons_time(self, name: str) -> None:
        """Bring a package that is older than the Python forward to when it had caught up."""
        terms, release = self._terms, self._solution.releases.get(name)
        born = dates.of_python(terms.python)
        if release is None or (release.uploaded or born) >= born or terms.project.is_of_torch(name):
            return
        other = terms.release_as_of(dates.later(born, dates.DAYS_TO_SETTLE), name)
        if other and other.version != release.version:
            why = f"{name} {release.version} is older than Python {terms.python}, and fails on it"
            name_bounds.move(terms, name, f"=={other.version}", why)

    def _take_from_the_lines_time(self, failed: ThirdPartyImport, provider: str) -> None:
        """Take a package of the day on which the project's failing import of it was written."""
        terms, present = self._terms, self._solution.versions.get(provider)
        if present is None or terms.project.is_of_torch(provider) or provider in terms.bounds:
            return
        day = dates.of_import(failed, terms.project.needs.folder)
        other = terms.release_as_of(day, provider, terms.specifier(provider)) if day else None
        if other and other.version != present:
            why = f"{failed.place}, written on {day}, imports {failed.wanted}"
            name_bounds.move(terms, provider, f"=={other.version}", why)

    def _take_from_one_time(self, importer: str, provider: str) -> None:
        """Where one package fails on another, take the two from the same time.

        The other goes back to the importer's time. Where it cannot, as setup has moved it for the
        GPU or the Python or as the index has nothing so old, the importer comes forward instead.
        """
        terms, releases = self._terms, self._solution.releases
        if importer not in releases or provider not in releases:
            return
        if not all(terms.allows(name, releases[name].version) for name in (importer, provider)):
            return  # An earlier failure has moved one of them already.
        importing, providing = releases[importer], releases[provider]
        if not (importing.uploaded and providing.uploaded):
            return
        was_moved = provider in terms.bounds or provider in terms.without_wheel
        earlier = dates.later(importing.uploaded, _DAYS_THAT_A_RELEASE_KEEPS)
        name = provider
        other = None if was_moved else terms.release_as_of(earlier, provider)
        if other is None:
            later = dates.later(providing.uploaded, dates.DAYS_TO_SETTLE)
            name, other = importer, terms.release_as_of(later, importer)
        if other and other.version != releases[name].version:
            why = f"{importer} {importing.version} fails beside {provider} {providing.version}"
            name_bounds.move(terms, name, f"=={other.version}", why)


def _requirements_in(steps: Iterable[Step]) -> Iterator[tuple[str, str]]:
    """Yield the name and the specifier of each package that some steps take from an index."""
    for line in (line for step in steps if step.call for line in step.call.requirements):
        try:
            requirement = Requirement(line)
        except InvalidRequirement:
            continue
        if not requirement.url:
            yield normal_name(requirement.name), str(requirement.specifier)
