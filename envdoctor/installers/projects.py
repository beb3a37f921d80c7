"""Steps for a project whose tool, uv or Poetry, keeps the environment as pyproject.toml says."""

from __future__ import annotations

from envdoctor.installers import poetry, shell, uv
from envdoctor.installers.pins import PinnedBuild
from envdoctor.knowledge.matrix import Matrix
from envdoctor.model.diagnosis import Step
from envdoctor.model.snapshot import Snapshot
from envdoctor.model.wants import ManagedProject


def sync_step(project: ManagedProject, target: Snapshot) -> Step:
    """Return the step that installs a project as it is."""
    if project.tool == "uv":
        python = target.python.get()
        words = (python.uv if python else "uv", "sync", "--project")
    else:
        words = ("poetry", "install", "--directory")
    command = shell.line(target, *words, project.folder, *project.selection)
    return Step("Install the project as it is: nothing has to change.", command)


def edit_step(project: ManagedProject, pinned: PinnedBuild, matrix: Matrix) -> Step:
    """Return the step that says what to write into pyproject.toml, so that an install lasts."""
    if project.tool == "uv":
        sync, lines = "uv sync", uv.pyproject_lines(pinned, project.selection, matrix)
    else:
        sync, lines = "poetry install", poetry.pyproject_lines(pinned, matrix)
    text = (
        f"The next `{sync}` undoes that. To make it last, merge this into pyproject.toml, "
        "keeping the entries for other extras and platforms, and lock again."
    )
    return Step(text, snippet=tuple(lines))
