"""Run the rules, rank what they find, and give the verdict."""

from __future__ import annotations

from typing import Collection, NamedTuple, Sequence

from envdoctor.knowledge.matrix import Matrix
from envdoctor.model.diagnosis import SEVERITIES, Finding
from envdoctor.model.fact import Unavailable
from envdoctor.model.snapshot import Snapshot
from envdoctor.rules import RULES
from envdoctor.rules.base import Rule


class Skipped(NamedTuple):
    rule: Rule
    reason: str


class Judgement(NamedTuple):
    findings: tuple[Finding, ...]
    skipped: tuple[Skipped, ...]

    @property
    def loud(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.loud]

    @property
    def verdict(self) -> str:
        if self.loud:
            return self.loud[0].side
        return "unknown" if any(skip.rule.essential for skip in self.skipped) else "healthy"


def judge(
    snapshot: Snapshot, matrix: Matrix, ignore: Collection[str] = (), rules: Sequence[Rule] = RULES
) -> Judgement:
    findings: list[Finding] = []
    skipped = []
    for rule in rules:
        if rule.id in ignore:
            continue
        cause = next((finding.id for finding in findings if finding.id in rule.follows), None)
        try:
            for finding in rule.check(snapshot, matrix):
                findings.append(finding._replace(id=rule.id, side=rule.side, follows=cause))
        except Unavailable as unavailable:
            if not unavailable.fact.absent:
                skipped.append(Skipped(rule, unavailable.fact.source))
        except Exception as error:
            skipped.append(Skipped(rule, f"a bug in envdoctor's rule {rule.id}: {error!r}"))
    findings.sort(key=lambda finding: SEVERITIES.index(finding.severity))
    return Judgement(tuple(findings), tuple(skipped))
