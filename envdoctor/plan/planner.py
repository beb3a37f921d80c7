"""One plan for all findings: steps on the machine, one change of packages, and the other ways."""

from __future__ import annotations

from typing import Collection, Iterator, Optional, Sequence

from envdoctor.engine.judgement import Judgement
from envdoctor.findings import extensions, install, interpreters, requirements, vendors
from envdoctor.findings.base import Blame
from envdoctor.findings.catalogue import blame_of, type_of
from envdoctor.installers.environment import spell
from envdoctor.knowledge.complete import platform_key
from envdoctor.knowledge.matrix import Matrix
from envdoctor.model.diagnosis import ERROR, Alternative, Plan, Step
from envdoctor.model.named_tuple import NamedTuple
from envdoctor.model.snapshot import Snapshot
from envdoctor.model.versions import public
from envdoctor.model.wants import Want
from envdoctor.plan import obstacles
from envdoctor.plan.assemble import assemble, workaround_steps
from envdoctor.plan.change import Change, companion_pin, keep_torch
from envdoctor.plan.goal import Aim, Goal
from envdoctor.plan.installs import actions_for
from envdoctor.plan.outlook import what_would_do
from envdoctor.plan.search import Option, Search

_ANOTHER_TORCH_IS_MEANT = (interpreters.WRONG_INTERPRETER, interpreters.TORCH_SHADOWED)
_WRONG_KIND_OF_BUILD = (install.TORCH_CPU_BUILD, vendors.TORCH_WRONG_VENDOR)
_MENDED_BY_INSTALLS = (Blame.TORCH, Blame.PACKAGE, Blame.LIBRARY)
_NOT_A_RELEASE = (
    "This torch is not a release that the matrix knows: take its companions "
    "from where it came from."
)


def make_plan(
    snapshot: Snapshot,
    judgement: Judgement,
    matrix: Matrix,
    ignore: Collection[str] = (),
    companions: Sequence[Want] = (),
) -> Plan:
    """Return the plan that clears a judgement's errors and warnings.

    If the person seems to mean another torch than this one, the plan is to go there, and the
    repair of this one is the alternative. A new torch brings `companions` too, as if they were
    installed.
    """
    goal = Goal(Aim.REPAIR, snapshot, ignore, problems=judgement.problems, wants=companions)
    plan = _Repair(goal, matrix).plan()
    elsewhere = [f for f in judgement.problems if type_of(f) in _ANOTHER_TORCH_IS_MEANT]
    warnings = [finding for finding in elsewhere if finding.severity != ERROR]
    if not warnings:
        return plan
    steps = (*warnings[0].remedy, Step("Then check again: the rest is about another torch."))
    repair = tuple(step for step in plan.steps if step not in steps)
    if not repair or any(finding.severity == ERROR for finding in elsewhere):
        return Plan.of(steps)
    return Plan.of(steps, alternatives=[Alternative("Or, to stay with this one", repair)])


class _Choice(NamedTuple):
    """The options of a repair."""

    keep: Option
    """The best that keeps torch."""
    switch: Optional[Option] = None
    """The best that replaces torch, if that leaves less."""
    note: Optional[str] = None
    """What to say about the findings that the better of the two leaves."""


class _Repair:
    """Weighs keeping the examined torch against replacing it."""

    def __init__(self, goal: Goal, matrix: Matrix) -> None:
        self._goal, self._snapshot, self._matrix = goal, goal.target, matrix
        self._search = Search(goal, matrix)

    def plan(self) -> Plan:
        """Return the plan of the better option, with the other ways as its alternatives."""
        keep, switch, note = self._choose()
        # Whoever asks how to build for this torch wants to keep it.
        if switch is None or (self._snapshot.build and _leaves_torch_working(keep)):
            chosen, others = keep, [*self._moving_on(switch), *self._torch_for_the_extension()]
        else:
            chosen, others = switch, list(self._keeping_torch(keep, switch))
        plan = assemble(chosen, self._goal, self._matrix).plan
        notes = filter(None, (note, self._torchvision_hint(chosen.change)))
        return plan._replace(
            notes=(*notes, *plan.notes), alternatives=(*plan.alternatives, *others)
        )

    def _choose(self) -> _Choice:
        """Return the best change that keeps torch, and a better one that does not, if any."""
        snapshot, problems = self._snapshot, list(self._goal.problems)
        unchanged = Option(Change(), problems)
        blames_library = any(blame_of(finding) == Blame.LIBRARY for finding in problems)
        if not (snapshot.python.known and (unchanged.about_packages or blames_library)):
            return _Choice(unchanged)
        mendable = [f for f in problems if blame_of(f) in _MENDED_BY_INSTALLS]
        keep = self._search.evaluate(keep_torch(snapshot, mendable, self._matrix))
        if not self._is_worth_another_torch(keep):
            return _Choice(keep, note=_NOT_A_RELEASE if keep.about_packages else None)
        obstacle = obstacles.to_any_plan(snapshot, self._matrix)
        best = None if obstacle else self._search.best(snapshot.python.value.version)
        if best and best.cost < keep.cost:
            switch = self._search.evaluate(best.change)
            return _Choice(keep, switch, self._note_on_the_rest(switch, obstacle))
        if any(type_of(finding) in _WRONG_KIND_OF_BUILD for finding in keep.findings):
            keep = unchanged  # New companions would only be replaced again, together with torch.
        return _Choice(keep, note=self._note_on_the_rest(keep, obstacle))

    def _is_worth_another_torch(self, keep: Option) -> bool:
        """Whether `keep` leaves a fault that justifies a search for another torch.

        A nightly, vendor or newer torch is replaced only for faults of its own.
        """
        torch = self._snapshot.torch.get()
        if torch and self._matrix.release(torch.version) is None:
            return any(blame_of(finding) == Blame.TORCH for finding in keep.findings)
        return bool(keep.about_packages)

    def _note_on_the_rest(self, option: Option, obstacle: str | None) -> str | None:
        """Return why an option leaves findings without a remedy, or None if it leaves none."""
        left = [finding for finding in option.about_packages if not finding.remedy]
        if all(map(requirements.REQUIREMENT_CONFLICT.matches, left)):
            return None  # A conflict gets a note of its own.
        return obstacle or what_would_do(option, self._search, self._snapshot, self._matrix)

    def _torchvision_hint(self, change: Change) -> str | None:
        """Return the note that names the torchvision of a first torch, which most people want."""
        snapshot, build = self._snapshot, change.build
        if build is None or snapshot.torch.known or snapshot.package("torchvision"):
            return None
        if any(pin.name == "torchvision" for pin in change.pins):
            return None
        pin = companion_pin("torchvision", build, snapshot.python.value.version, self._matrix)
        if pin is None:
            return None
        tag = "" if build.pypi else self._matrix.tag_on_index(build, pin.name, pin.version)
        return f"If you need torchvision, add {pin.requirement}{tag} to the command."

    def _moving_on(self, switch: Option | None) -> Iterator[Alternative]:
        """Yield the switch to another torch as an alternative, if there is one."""
        if switch and switch.change.build:
            steps = assemble(switch, self._goal, self._matrix).plan.steps
            yield Alternative(f"Or move to torch {switch.change.build.label}", steps)

    def _keeping_torch(self, keep: Option, switch: Option) -> Iterator[Alternative]:
        """Yield the way to keep torch, if all that it leaves can be worked around."""
        if keep.blockers:
            return
        plan, remaining, *_ = assemble(keep, self._goal, self._matrix)
        if all(finding.workaround for finding in remaining):
            version, build = self._snapshot.torch.value.version, switch.change.build
            if build is None or build.torch != public(version):
                version = public(version)  # The +tag is named only if it is all that differs.
            steps = (*plan.steps, *workaround_steps(remaining))
            yield Alternative(f"Or keep torch {version}", steps)

    def _torch_for_the_extension(self) -> Iterator[Alternative]:
        """Yield the same torch for an extension's CUDA, which spares a build of the extension."""
        snapshot, matrix, problems = self._snapshot, self._matrix, self._goal.problems
        mismatches = list(filter(extensions.EXTENSION_CUDA_MISMATCH.matches, problems))
        if not mismatches or any(map(extensions.EXTENSION_TORCH_ABI.matches, problems)):
            return
        extension = snapshot.extension(mismatches[-1].package or "")
        if extension is None or not snapshot.python.known:
            return
        release = public(snapshot.torch.value.version)
        for build in matrix.builds(platform_key(snapshot.platform.value), release):
            change = self._search.switch_to(build, snapshot.python.value.version)
            if not (change and build.cuda and build.cuda == extension.cuda.get()) or build.doubt:
                continue
            if all(f.package == extension.name for f in self._search.evaluate(change).findings):
                steps = tuple(spell(actions_for(change, snapshot, matrix), snapshot, matrix))
                title = f"Or keep {extension.name}, and take torch for CUDA {build.cuda}"
                yield Alternative(title, steps)


def _leaves_torch_working(option: Option) -> bool:
    """Whether an option leaves no blocker and no error about torch and its packages."""
    return not option.blockers and all(f.severity != ERROR for f in option.about_packages)
