"""What the installed distributions require of each other."""

from __future__ import annotations

from typing import Iterator, Sequence

from envdoctor.findings.base import Blame, FindingType
from envdoctor.findings.requirements import REQUIREMENT_CONFLICT
from envdoctor.findings.shared import first_few, runnable_install, torch_pins
from envdoctor.installers import shell
from envdoctor.knowledge.matrix import Matrix
from envdoctor.knowledge.numpy_releases import NUMPY_1
from envdoctor.model.diagnosis import ERROR, NOTE, Finding, Step
from envdoctor.model.snapshot import Snapshot
from envdoctor.model.wants import Want
from envdoctor.model.wording import count
from envdoctor.queries.dependencies import Unmet, import_that_needs, severity_of, unmet

PACKAGE_MISSING = FindingType(
    "package-missing",
    """A package that another one requires, or that some code imports, is not installed.

    `pip uninstall` and `pip install --no-deps` leave this. It is an error where an import is known
    to fail, and a warning where a package of the ML stack states the requirement. Another package
    that brings the same module counts, as opencv-python-headless does for opencv-python.
    """,
    topic="what other packages require",
    blames=Blame.PACKAGE,
)


@PACKAGE_MISSING.from_facts
def _missing_seen(snapshot: Snapshot, matrix: Matrix) -> Iterator[Finding]:
    """Report each missing package that the ML stack needs."""
    for group in _problems_by_dependency(snapshot, matrix):
        if group[0].installed is None:
            yield _problem(PACKAGE_MISSING, group, snapshot, matrix)


@REQUIREMENT_CONFLICT.from_facts
def _conflicts_seen(snapshot: Snapshot, matrix: Matrix) -> Iterator[Finding]:
    """Report each package whose version breaks the ML stack, and the other conflicts in a note."""
    groups = _problems_by_dependency(snapshot, matrix)
    for group in groups:
        if group[0].installed is not None:
            yield _problem(REQUIREMENT_CONFLICT, group, snapshot, matrix)
    reported = {group[0].dependency.name for group in groups}
    others = [each for each in unmet(snapshot, matrix) if each.dependency.name not in reported]
    if others:
        yield REQUIREMENT_CONFLICT.note(
            f"{count(len(others), 'unmet requirement')} between other packages. Most working "
            "environments have some.",
            evidence=first_few([f"{each}; found {each.installed or 'none'}" for each in others]),
        )


def _problems_by_dependency(snapshot: Snapshot, matrix: Matrix) -> list[list[Unmet]]:
    """Return the errors and warnings about each required package, with the errors first."""
    groups: dict[str, list[Unmet]] = {}
    for each in unmet(snapshot, matrix):
        severity = severity_of(each, snapshot, matrix)
        if severity != NOTE:
            group = groups.setdefault(each.dependency.name, [])
            group.insert(0 if severity == ERROR else len(group), each)
    return list(groups.values())


def _problem(
    kind: FindingType, group: Sequence[Unmet], snapshot: Snapshot, matrix: Matrix
) -> Finding:
    """Return one finding for all the requirements on one package, named after the first."""
    first, *others = group
    severity, name = severity_of(first, snapshot, matrix), first.dependency.name
    found = f"but {first.installed} is installed" if first.installed else "which is not installed"
    failure = import_that_needs(first, snapshot, matrix)
    if failure:
        effect = f"Fails: import {failure.entry}, at {failure.place}."
    elif severity == ERROR:
        effect = f"Fails: importing {first.by.name}, which checks this."
    else:
        effect = f"May fail: {', '.join(each.by.name for each in group)}."
    title, evidence = f"{first}, {found}.", first_few([str(each) for each in others])
    if name in matrix.companions:  # The planner knows which one fits this torch.
        return kind.finding(severity, title, [effect], evidence, package=name)
    build = snapshot.build
    if build and (build.name == name or build.source.place == first.by.address_of(name)):
        # The plan ends with that build.
        return kind.note(title, evidence=evidence, package=first.by.name)
    remedy = [_meet(first, snapshot, matrix)]
    return kind.finding(severity, title, [effect], evidence, remedy, package=first.by.name)


def _meet(each: Unmet, snapshot: Snapshot, matrix: Matrix) -> Step:
    """Return the step that meets a requirement and keeps torch.

    It names the stack's other users of that package, so that the installer heeds their bounds.
    """
    name, specifier = each.dependency
    address = each.by.address_of(name)
    is_compiled = matrix.extensions.is_built_with_torch(Want(name, specifier))
    if each.installed is None and is_compiled and ".whl" not in (address or ""):
        options = ("--python", snapshot.python.value.executable) if snapshot.python.known else ()
        source = address or str(each.dependency)
        command = shell.line(snapshot, "envdoctor", "fix", *options, "--build", source)
        return Step(f"Build {name}, which is compiled for one torch.", command)
    held = torch_pins(snapshot)
    torch = snapshot.torch.get()
    if name == "numpy" and torch and torch.numpy2.get() is False:
        held = (*held, NUMPY_1)
        if not matrix.extensions.numpy.admits_1(Want(name, specifier)):
            text = f"Take a release of {each.by.name} that accepts NumPy 1, which torch needs."
            return runnable_install(snapshot, text, each.by.name, held=held)
    if address:  # The index's package of that name may be somebody else's.
        text = f"Install {name} from the address that {each.by.name} gives."
        return runnable_install(snapshot, text, f"{name} @ {address}", held=held)
    users = [
        other.name
        for other in snapshot.distributions.value
        if other.name in matrix.stack.names
        and other.from_index
        and not snapshot.extension(other.name)
        and any(needed.name == name and needed.specifier for needed in other.dependencies)
    ]
    wanted = str(each.dependency)
    return runnable_install(snapshot, f"Install {wanted}.", wanted, *users, held=held)
