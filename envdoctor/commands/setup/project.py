"""A project together with the machine and the tools with which it is set up."""

from __future__ import annotations

from typing import Callable, Mapping, NamedTuple, Sequence

from envdoctor.commands.plan.target import Description
from envdoctor.commands.setup.dates import ProjectDate
from envdoctor.commands.setup.pythons import InstalledPython
from envdoctor.commands.setup.resolver import Resolver
from envdoctor.commands.setup.uv_program import OtherIndexes
from envdoctor.knowledge.matrix import Matrix
from envdoctor.model.needs import Needs, ThirdPartyImport
from envdoctor.model.snapshot import Snapshot


class Project(NamedTuple):
    """All that stays the same while a project is resolved, installed and tried."""

    needs: Needs
    date: ProjectDate
    target: Snapshot
    """The machine, with nothing installed."""
    environment: str
    """The folder of the environment to make."""
    pythons: Mapping[str, InstalledPython]
    """Each installed Python, by its minor version."""
    described: Description
    """What the options say of the machine."""
    resolver: Resolver
    pips_other_indexes: OtherIndexes
    matrix: Matrix
    show_step: Callable[[str], None] = lambda step: None
    only_pythons: Sequence[str] = ()
    """The Pythons that are left, where a package or the project's markers have ruled others out."""
    is_elsewhere: bool = False
    """The target has another platform, so no path or Python of this machine holds there."""
    dated_addresses: Mapping[str, str] = {}
    """For some git addresses, the one with the commit of the project's date."""

    @property
    def imports(self) -> list[ThirdPartyImport]:
        """The third-party imports without which some file of the project does not load.

        Those of the main code come first.
        """
        counted = (each for each in self.needs.imports if not each.is_aside)
        return sorted(counted, key=lambda each: not each.is_main)

    def is_of_torch(self, name: str | None) -> bool:
        """Whether a package is torch, or is released together with it."""
        return name == "torch" or name in self.matrix.companions
