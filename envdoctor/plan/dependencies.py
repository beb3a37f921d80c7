"""The part of a repair that heeds every installed package: which of them get other versions."""

from __future__ import annotations

from typing import Sequence

from envdoctor.findings.base import Blame
from envdoctor.findings.catalogue import type_of
from envdoctor.findings.requirements import REQUIREMENT_CONFLICT
from envdoctor.installers.install import Action
from envdoctor.knowledge.matrix import Matrix
from envdoctor.model.diagnosis import Finding
from envdoctor.model.named_tuple import NamedTuple
from envdoctor.model.snapshot import Snapshot
from envdoctor.queries.imports import installed_versions


class DependencyRepair(NamedTuple):
    """What a plan does about the packages other than torch and its companions."""

    actions: Sequence[Action] = ()
    changes: Sequence[str] = ()
    notes: Sequence[str] = ()
    cleared: Sequence[Finding] = ()
    """The findings that these actions clear, in place of their own remedies."""
    moved: Sequence[str] = ()
    """The packages that get another version, and so other requirements."""


def repair_dependencies(
    findings: Sequence[Finding],
    replaced: Sequence[str],
    before: Snapshot,
    after: Snapshot,
    matrix: Matrix,
) -> DependencyRepair:
    """Return the repair of the pairs that the findings name, and of those that a change breaks.

    `before` and `after` are the environment without and with the plan's change of torch.
    `replaced` names the extensions and runtimes that the plan gives another version.
    """
    named = any(map(names_a_pair, findings))
    has_changed = installed_versions(before) != installed_versions(after)
    if not (
        after.distributions.known and after.python.known and (named or replaced or has_changed)
    ):
        return DependencyRepair()

    from envdoctor.plan import pair_repair  # Most plans do without the history of releases.

    return pair_repair.repair(findings, replaced, before, after, matrix)


def names_a_pair(finding: Finding) -> bool:
    """Whether a finding is about two packages' versions, and is not for another torch to mend."""
    if REQUIREMENT_CONFLICT.matches(finding):
        return bool(finding.remedy and finding.package)
    return type_of(finding).blames == Blame.DEPENDENCY
