"""The finding for a symptom in a text.

The modules that only word findings for a text are imported here, as a check needs none of them.
"""

from __future__ import annotations

from envdoctor.findings import (
    failed_imports,  # noqa: F401 (It words the findings on imports.)
    gpu_memory,  # noqa: F401 (It words gpu-out-of-memory.)
    host_memory,  # noqa: F401 (It words host-out-of-memory.)
    runtime_fallbacks,  # noqa: F401 (It words runtime-cpu-only.)
)
from envdoctor.findings.base import FindingType
from envdoctor.knowledge.matrix import Matrix
from envdoctor.model.diagnosis import Finding
from envdoctor.model.snapshot import Snapshot
from envdoctor.model.symptom import Symptom


def finding_for(
    finding_type: FindingType, symptom: Symptom, snapshot: Snapshot, matrix: Matrix
) -> Finding:
    """Return the finding of a type for a symptom; by its summary, if it has no words for one."""
    if finding_type.words_for_symptom is None:
        return finding_type.error(finding_type.summary)
    return finding_type.words_for_symptom(symptom, snapshot, matrix)
