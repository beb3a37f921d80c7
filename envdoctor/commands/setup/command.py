"""Gather what `setup` works from, and resolve the project."""

from __future__ import annotations

import contextlib
import os
from typing import Callable, Iterator, NamedTuple, Optional

from envdoctor.commands.errors import UsageError
from envdoctor.commands.inputs import reading
from envdoctor.commands.matrix import load_matrix
from envdoctor.commands.plan import target
from envdoctor.commands.plan.command import described_machine
from envdoctor.commands.setup import dates, environment, pythons, solving, uv_program
from envdoctor.commands.setup.project import Project
from envdoctor.commands.setup.resolver import Question, Resolver
from envdoctor.commands.setup.solving import Solution
from envdoctor.commands.setup.steps import Steps
from envdoctor.commands.setup.terms import NoSolution
from envdoctor.commands.timeouts import DEFAULT_TIMEOUT
from envdoctor.host.processes import Children
from envdoctor.knowledge.complete import complete, platform_key
from envdoctor.knowledge.matrix import Matrix
from envdoctor.manifests.folder import read_folder
from envdoctor.model.needs import Needs
from envdoctor.model.snapshot import Snapshot
from envdoctor.model.versions import minor
from envdoctor.plan import drivers, obstacles
from envdoctor.probes.collect import collect
from envdoctor.queries.markers import markers

_SECONDS_FOR_AN_ANSWER = 600


class Request(NamedTuple):
    """The options of `setup`, as they were typed."""

    folder: str
    machine: target.Description
    as_of: Optional[str] = None
    environment: Optional[str] = None
    dry_run: bool = False


@contextlib.contextmanager
def opened(request: Request, say: Callable[[str], None]) -> Iterator[Project]:
    """Give the project with its machine and its resolver. Raises UsageError for a wrong request."""
    matrix = load_matrix()
    date = dates.given(request.as_of) if request.as_of is not None else None
    folder = _project_folder(request.folder)
    place = os.path.expanduser(request.environment or os.path.join(folder, ".venv"))
    if not request.dry_run:
        environment.refuse_existing(place)
    machine, is_elsewhere = _machine(request, matrix)
    if is_elsewhere:
        place = os.path.join(folder, request.environment or ".venv")
    needs = _read(folder, machine, minor(machine.python.value.version), matrix)
    uv = uv_program.find(matrix.indexes.least_strict_uv, say)
    variables, index = uv_program.variables(), uv_program.main_index()
    with Children(_SECONDS_FOR_AN_ANSWER) as children:
        listing = pythons.start_listing(uv, children)
        date = date or dates.of_project(needs, matrix.names, children)
        present = {} if is_elsewhere else pythons.installed(listing)
        if request.machine.python:
            pythons.refuse_unobtainable(request.machine.python, present, matrix)
        patches = {name: python.version for name, python in present.items()}
        yield Project(
            needs,
            date,
            machine,
            os.path.abspath(place),
            present,
            request.machine,
            Resolver(uv, variables, index, machine.platform.value, patches, children),
            uv_program.pips_other_indexes(),
            matrix,
            is_elsewhere=is_elsewhere,
        )


def resolve(project: Project, dry_run: bool) -> Solution:
    """Return the solution for a project. Raises NoSolution.

    For a real install, PyTorch's own index is asked first whether it can serve its build.
    """
    unfit = drivers.unfit(project.target, project.matrix)
    obstacle = (
        unfit.finding.title if unfit else obstacles.to_an_install(project.target, project.matrix)
    )
    if obstacle:
        raise NoSolution(obstacle)
    solution = solving.solve(project)
    needs = _read(project.needs.folder, project.target, solution.terms.python, project.matrix)
    if needs.declared != project.needs.declared:  # Its lines have markers for the Python.
        project = project._replace(needs=needs, only_pythons=[solution.terms.python])
        solution = solving.solve(project)
    if solution.takes_torchs_index and not dry_run and not _is_torch_reachable(solution):
        return solving.solve(project, only_pypi=True)
    return solution


def _project_folder(typed: str) -> str:
    """Return the absolute path of FOLDER. Raises UsageError for an address or a file."""
    folder = os.path.abspath(os.path.expanduser(typed))
    if "://" in typed or typed.startswith("git@"):
        raise UsageError(f"setup takes a folder, so clone the project first: git clone {typed}")
    if os.path.isfile(folder):
        raise UsageError(f"{typed} is a file; name the project's folder: {os.path.dirname(folder)}")
    return folder


def _machine(request: Request, matrix: Matrix) -> tuple[Snapshot, bool]:
    """Return the project's machine with nothing installed, and whether its platform is another."""
    here = collect(None, DEFAULT_TIMEOUT, survey=False, hardware_only=True)
    if here.python.failed:
        raise UsageError(here.python.source)
    machine = target.bare(described_machine(here, request.machine, matrix))
    is_elsewhere = platform_key(machine.platform.value) != platform_key(here.platform.value)
    if is_elsewhere and not request.dry_run:
        raise UsageError("an environment for another --platform cannot be made here; add --dry-run")
    if request.machine.driver and not machine.gpus.get():
        raise UsageError("--driver needs --gpu too, as this machine shows no NVIDIA GPU")
    return complete(machine, matrix), is_elsewhere


def _read(folder: str, machine: Snapshot, python: str, matrix: Matrix) -> Needs:
    """Return what a project needs on a machine with a Python. Raises UsageError if it has none."""
    values = {**markers(machine), "python_version": python, "python_full_version": f"{python}.99"}
    with reading(folder):
        needs = read_folder(folder, values, matrix)
    if not (needs.declared or needs.imports):
        why = needs.problems[0] if needs.problems else "no file in it names or imports a package"
        raise UsageError(f"{folder} holds no project that can be read: {why}")
    return needs


def _is_torch_reachable(solution: Solution) -> bool:
    """Whether PyTorch's own index answers with the chosen build."""
    project, steps = solution.terms.project, Steps(solution)
    project.show_step("PyTorch's own index")
    pins = [f"{name}=={version}" for name, version in steps.torch_pins().items()]
    question = Question(pins, solution.terms.python, options=steps.torch_index_options())
    try:
        return isinstance(project.resolver.resolve(question), dict)
    except UsageError:
        return False
