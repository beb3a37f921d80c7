"""The commands that build a project's own extensions, so that its code finds them.

Python takes a project's packages from its folder. A build that goes only into the environment
would be hidden by them.
"""

from __future__ import annotations

from pathlib import Path
from typing import Iterator

from envdoctor.commands.setup.solving import Solution
from envdoctor.commands.setup.steps import NO_ISOLATION, Steps
from envdoctor.model.diagnosis import Step
from envdoctor.model.needs import Extension
from envdoctor.model.versions import numbers


def undeclared(solution: Solution) -> list[Extension]:
    """Return the project's extensions, less those that it requires like any other package."""
    steps, needs = Steps(solution), solution.terms.project.needs
    required = set(map(steps.folder_of, steps.left_to_fix())) - {Path(needs.folder)}
    return [each for each in needs.extensions if Path(needs.folder, each.folder) not in required]


def steps_for(extension: Extension, solution: Solution) -> list[Step]:
    """Return the steps that build one of the project's extensions."""
    needs_torch_or_nvcc = extension.uses_torch or extension.uses_cuda
    build = _by_fix if needs_torch_or_nvcc else _by_its_script
    folder = str(Path(solution.terms.project.needs.folder, extension.folder))
    return list(build(extension, folder, solution))


def _by_fix(extension: Extension, folder: str, solution: Solution) -> Iterator[Step]:
    """Yield the calls of `fix`, which builds its working folder in place.

    A subfolder's package may be imported from there or from the environment. An editable install
    serves both ways; with a setuptools that is too old for one, each way needs its own build.
    """
    steps = Steps(solution)
    in_place = extension.is_in_a_package or extension.builds_submodules
    if not in_place or not (_can_link(solution) or extension.folder == "."):
        yield Step(f"Build the extension of {extension.script}.", steps.fix_line("--build", folder))
    if in_place:
        yield _in_place(extension, steps.fix_line("--build", ".", within=folder))


def _by_its_script(extension: Extension, folder: str, solution: Solution) -> Iterator[Step]:
    """Yield the steps for C, C++ or Cython, which need no toolkit."""
    steps = Steps(solution)
    # --inplace makes no folder for a name that repeats the package's.
    place = ["--build-lib", extension.root_of_names] if extension.is_in_a_package else ["--inplace"]
    command = steps.line(steps.python_here, "setup.py", "build_ext", *place, within=folder)
    yield _in_place(extension, command)
    if extension.name and not extension.is_in_a_package:  # uv installs nothing without a name.
        editable = ["-e"] if _can_link(solution) else []
        text = f"Install {extension.name}, so that it can be imported from other folders."
        yield steps.shown(steps.install_step(text, "--no-deps", NO_ISOLATION, *editable, folder))


def _in_place(extension: Extension, command: str) -> Step:
    """Return the step of a command that builds an extension inside the project."""
    return Step(f"Build the extension of {extension.script} in place.", command)


def _can_link(solution: Solution) -> bool:
    """Whether the environment's setuptools makes editable installs for uv."""
    least = solution.terms.project.matrix.setuptools_for_editables
    return numbers(solution.versions.get("setuptools", least)) >= numbers(least)
