"""What --build needs beside the compilers."""

from __future__ import annotations

from typing import TYPE_CHECKING, Iterator

from envdoctor.findings.base import Blame, FindingType
from envdoctor.findings.shared import suggested_install
from envdoctor.knowledge.matrix import Matrix
from envdoctor.model.binaries import Source, SourceKind
from envdoctor.model.diagnosis import Finding, Step
from envdoctor.model.snapshot import Snapshot
from envdoctor.model.symptom import Symptom
from envdoctor.model.versions import minor, public
from envdoctor.model.wording import count
from envdoctor.queries import building

if TYPE_CHECKING:
    from envdoctor.knowledge.extensions import ExtensionRow

NO_KNOWN_SOURCE = FindingType(
    "no-known-source",
    """No release of the package is known to build with this torch and this Python.

    A setup.py that fixes the C++ standard fails with a torch that needs a later one, for example.
    To try a fork or a newer commit, give --build its URL or folder.
    """,
    topic="the package against torch and Python",
    blames=Blame.BUILD,
)


@NO_KNOWN_SOURCE.from_facts
def _no_source_seen(snapshot: Snapshot, matrix: Matrix) -> Iterator[Finding]:
    """Warn if the matrix knows the package of --build, and no source or wheel of it that fits."""
    if snapshot.build is None or snapshot.build.source.kind != SourceKind.NAME:
        return
    project = matrix.extensions[snapshot.build.name]
    has_wheel = project.only_wheels and matrix.extensions.wheels(project.name, snapshot)
    if not project.known or has_wheel or project.source_for(snapshot):
        return
    torch, python = public(snapshot.torch.value.version), minor(snapshot.python.value.version)
    supported = [
        f"the matrix: torch{row.get('torch', '')}, Python{row.get('python', '')}"
        for row in project.sources or ()
    ]
    yield NO_KNOWN_SOURCE.warning(
        f"No release of {project.name} is known to fit torch {torch}, Python {python}.",
        evidence=supported[:2],
        package=project.name,
    )


SOURCE_OUTDATED = FindingType(
    "source-outdated",
    """An extension's sources were written for an earlier torch, or for another machine.

    torch has removed C++ names such as AT_CHECK and THC/THC.h, and it needs a later C++ standard
    than old build scripts fix. A script that fixes its archs ignores TORCH_CUDA_ARCH_LIST, and one
    that tests for a GPU compiles no GPU code in `docker build`.
    envdoctor reads the files that a folder's setup.py compiles, and its plan edits them.
    """,
    topic="the sources against torch and the GPU",
    blames=Blame.BUILD,
)


@SOURCE_OUTDATED.from_facts
def _outdated_source_seen(snapshot: Snapshot, matrix: Matrix) -> Iterator[Finding]:
    """Report what the folder of --build has that this torch or these GPUs rule out."""
    if snapshot.build is None or not snapshot.build.source.is_a_folder:
        return
    from envdoctor.queries.dated_code import unfit_in  # Only a build needs it.

    unfit = unfit_in(snapshot.build.source.place, snapshot, matrix)
    evidence = []
    for _, (first, *others) in unfit:
        more = f", and {count(len(others), 'other place')}" if others else ""
        evidence.append(f"{first.what}: {first.file} line {first.line}{more}")
    if unfit:
        torch = public(snapshot.torch.value.version)
        title = f"The sources of {snapshot.build.name} need edits to build here with torch {torch}."
        yield SOURCE_OUTDATED.error(title, evidence=evidence)


PYTHON_HEADERS_MISSING = FindingType(
    "python-headers-missing",
    """This Python has no Python.h, which every extension includes.

    Linux distributions ship it apart, as python3-dev or python3-devel.
    """,
    topic="Python's headers",
    blames=Blame.BUILD,
)

_NO_HEADERS = "This Python's headers are not installed."


@PYTHON_HEADERS_MISSING.from_facts
def _no_headers_seen(snapshot: Snapshot, matrix: Matrix) -> Iterator[Finding]:
    """Report a missing Python.h, if something is to be built."""
    if building.requested(snapshot, matrix):
        header = snapshot.build_tools.value.python_header
        if not header.present:
            yield PYTHON_HEADERS_MISSING.error(_NO_HEADERS, evidence=[header.source])


@PYTHON_HEADERS_MISSING.from_symptom
def _no_headers_logged(symptom: Symptom, snapshot: Snapshot, matrix: Matrix) -> Finding:
    """Name the system packages that hold the headers."""
    step = Step("Install python3-dev or python3-devel, for this Python's version.")
    return PYTHON_HEADERS_MISSING.error(_NO_HEADERS, remedy=[step])


BUILD_TOOLS_MISSING = FindingType(
    "build-tools-missing",
    """git or a Python package that the build needs is missing, or in a version that breaks it.

    An extension's setup.py imports torch, so pip has to build it with --no-build-isolation, and
    then installs none of its tools. Older torch releases need an older setuptools.
    """,
    topic="the build's tools",
    blames=Blame.BUILD,
)

_OPTIONAL_TOOLS = ("wheel", "ninja")
"""A plan installs these too, but a build can do without them, or is only slower."""


@BUILD_TOOLS_MISSING.from_facts
def _missing_tools_seen(snapshot: Snapshot, matrix: Matrix) -> Iterator[Finding]:
    """Report the Python packages, and git, that the build needs and does not have."""
    project = building.requested(snapshot, matrix)
    if project is None or snapshot.build is None:
        return
    tools = snapshot.build_tools.value
    unmet = building.unmet_requirements(project, snapshot, matrix)
    lacking = [requirement for requirement in unmet if requirement not in _OPTIONAL_TOOLS]
    if _is_fetched_with_git(project, snapshot.build.source, snapshot) and not tools.git:
        lacking.append("git")
    if not lacking:
        return
    in_a_wrong_version = [
        package.label
        for package in tools.packages
        if any(requirement.startswith(package.name) for requirement in lacking)
    ]
    title = f"The build needs {' and '.join(lacking)}."
    yield BUILD_TOOLS_MISSING.error(title, evidence=in_a_wrong_version)


@BUILD_TOOLS_MISSING.from_symptom
def _missing_tools_logged(symptom: Symptom, snapshot: Snapshot, matrix: Matrix) -> Finding:
    """Advise installing the tool that the error names."""
    step = Step("Install it, and build again.")
    return BUILD_TOOLS_MISSING.error("The build lacks one of its tools.", remedy=[step])


def _is_fetched_with_git(project: ExtensionRow, source: Source, snapshot: Snapshot) -> bool:
    """Whether the source that was given, or the matrix's for a bare name, is a git URL."""
    row = project.source_for(snapshot) if source.kind == SourceKind.NAME else None
    place = row.requirement if row else source.place
    return place.startswith("git+")


BUILD_ISOLATION = FindingType(
    "build-isolation",
    """A source build cannot see torch, because pip and uv build in an empty environment.

    The package's setup.py imports torch. Having torch installed is not enough.
    """,
)


@BUILD_ISOLATION.from_symptom
def _isolation_logged(symptom: Symptom, snapshot: Snapshot, matrix: Matrix) -> Finding:
    """Advise --no-build-isolation; with the command, if the matrix knows the package."""
    text = (
        "With torch, setuptools and wheel installed, repeat your install "
        "command with --no-build-isolation."
    )
    requirement = _requirement_for(matrix.extensions[symptom.built or ""])
    if requirement:
        step = suggested_install(snapshot, text, requirement, no_build_isolation=True)
    else:
        step = Step(text)
    why = "Why: Its setup.py imports torch, and the installer builds in an empty environment."
    title = f"The build of {symptom.built or 'the package'} cannot see torch."
    return BUILD_ISOLATION.error(title, details=[why], remedy=[step])


def _requirement_for(project: ExtensionRow) -> str | None:
    """Return a package's name if the index has its source, or else its first URL, if any."""
    places: list[str] = [row["requirement"] for row in project.sources or ()]
    if any("://" not in place for place in places):
        return project.name
    return places[0] if places else None
