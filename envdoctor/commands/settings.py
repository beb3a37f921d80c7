"""What a check is asked for: the caller's arguments over the project's table."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Iterable, Optional

from envdoctor.commands.finding_ids import known_ids
from envdoctor.commands.project_table import ProjectTable, find_table
from envdoctor.model.named_tuple import NamedTuple

if TYPE_CHECKING:
    from envdoctor.model.snapshot import Needs

IGNORE_VARIABLE = "ENVDOCTOR_IGNORE"
"""How `run` hands its --ignore on to the command's own pre-flight check."""

_GPU_FEATURES = ("fp8", "flashattention")


class Settings(NamedTuple):
    """What to require of an environment, and which findings count."""

    require_gpu: bool = False
    strict: bool = False
    ignore: tuple[str, ...] = ()
    needs: Optional[Needs] = None


def settings_for(
    require_gpu: bool | None = None,
    strict: bool | None = None,
    ignore: Iterable[str] = (),
    folder: str | None = None,
) -> Settings:
    """Return the arguments, completed from the table of `folder` or else of the working folder.

    Raises UsageError for a faulty table or an unknown id.
    """
    table = find_table(each for each in (folder, absolute_folder(os.curdir)) if each)
    project = _settings_in(table) if table else Settings()
    inherited = os.environ.get(IGNORE_VARIABLE, "").split()
    return Settings(
        require_gpu=project.require_gpu if require_gpu is None else require_gpu,
        strict=project.strict if strict is None else strict,
        ignore=tuple(known_ids(project.ignore) | known_ids(ignore) | known_ids(inherited)),
        needs=project.needs,
    )


def absolute_folder(folder: str) -> str | None:
    """Return a folder's absolute path, or None if that needs a working folder that is deleted."""
    try:
        return os.path.abspath(folder)
    except OSError:
        return None


def _settings_in(table: ProjectTable) -> Settings:
    """Return the settings that a project's table gives."""
    return Settings(
        require_gpu=table.values.get("require-gpu", _implies_a_gpu(table)),
        strict=table.values.get("strict", False),
        ignore=tuple(table.values.get("ignore", ())),
        needs=_needs_in(table),
    )


def _implies_a_gpu(table: ProjectTable) -> bool:
    """Whether the table asks for something that only a GPU has."""
    if table.values.get("min-compute-capability") or table.values.get("min-gpu-memory"):
        return True
    return any(name.lower() in _GPU_FEATURES for name in table.values.get("features", ()))


def _needs_in(table: ProjectTable) -> Needs | None:
    """Return what the table asks of the machine, or None if it asks nothing."""
    from envdoctor.model.snapshot import (
        Needs,  # A check starts its children before the model loads.
    )

    capability = table.values.get("min-compute-capability")
    gibibytes = table.values.get("min-gpu-memory")
    needs = Needs(
        file=table.path,
        packages=tuple(table.values["packages"]),
        capability=None if capability is None else f"{float(capability):.1f}",
        memory=None if gibibytes is None else int(float(gibibytes) * 2**30),
        features=tuple(table.values.get("features", ())),
    )
    if needs.packages or needs.capability or needs.memory or needs.features:
        return needs
    return None
