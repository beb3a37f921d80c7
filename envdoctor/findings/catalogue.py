"""Every type of finding, by its id."""

from __future__ import annotations

from envdoctor.findings import order
from envdoctor.findings.base import Blame, FindingType
from envdoctor.model.diagnosis import Finding

_OTHERS = sorted(
    (
        *(*order.LOG_ORDER, *order.LAST_IN_LOGS, *order.OF_ENDINGS),
        *(*order.OF_DEPENDENCY_FILES, *order.OF_PROJECTS),
    ),
    key=lambda finding_type: (finding_type.side, finding_type.id),
)

BY_ID = {finding_type.id: finding_type for finding_type in (*order.CHECK_ORDER, *_OTHERS)}
"""In the order in which `envdoctor rules` lists them."""


def type_of(finding: Finding) -> FindingType:
    """Return the type of a finding that this release has made."""
    return BY_ID[finding.id]


def blame_of(finding: Finding) -> Blame:
    """Return what has to change to clear a finding. Other runtimes share types with torch."""
    return Blame.RUNTIME if finding.obstacle else type_of(finding).blames
