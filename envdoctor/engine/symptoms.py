"""Join a text's symptoms to the findings of its facts, and add those that only a symptom shows."""

from __future__ import annotations

from typing import Collection, Iterable

from envdoctor.engine.causes.cause import Cause
from envdoctor.engine.causes.decide import DECIDERS, cause_of
from envdoctor.findings.bad_values import DEVICE_SIDE_ASSERT, ILLEGAL_MEMORY_ACCESS, STALE_CONTEXT
from envdoctor.findings.base import FindingType
from envdoctor.findings.catalogue import type_of
from envdoctor.findings.driver import CUDA_INIT_FAILED
from envdoctor.findings.driver_version import DRIVER_TOO_OLD
from envdoctor.findings.extensions import EXTENSION_CPU_BUILD
from envdoctor.findings.for_texts import finding_for
from envdoctor.findings.hints import hinted_step
from envdoctor.findings.imports import TORCH_API_MISMATCH
from envdoctor.findings.install import INSTALL_DAMAGED
from envdoctor.findings.order import (
    FOLLOW_ANY_FAILURE,
    NAMED_ASSERTS,
    SPOIL_CUDA,
    SPOIL_KERNELS,
    UNNAMED_FAULTS,
)
from envdoctor.findings.unexplained import CUDA_ERROR_UNEXPLAINED
from envdoctor.knowledge.matrix import Matrix
from envdoctor.model.diagnosis import NOTE, WARNING, Finding
from envdoctor.model.snapshot import Snapshot
from envdoctor.model.symptom import Ending, Symptom, SymptomKind, Weight

# Symptoms are joined in rounds, so that what could explain another one is there before it.
_PLAIN, _AMBIGUOUS, _OFTEN_AN_EFFECT, _SOMETHING_IS_ABSENT, _VAGUE, _OFTEN_THE_LAST_WORD = range(6)
_ROUNDS: dict[str, int] = {
    SymptomKind.ARCH_WARNING: _PLAIN,
    SymptomKind.CONTAINER_WITHOUT_GPU: _PLAIN,
    SymptomKind.OWN_TORCH_PY: _PLAIN,
    DRIVER_TOO_OLD.id: _PLAIN,
    DEVICE_SIDE_ASSERT.id: _OFTEN_AN_EFFECT,
    ILLEGAL_MEMORY_ACCESS.id: _OFTEN_AN_EFFECT,
    TORCH_API_MISMATCH.id: _OFTEN_AN_EFFECT,
    CUDA_INIT_FAILED.id: _OFTEN_AN_EFFECT,
    INSTALL_DAMAGED.id: _OFTEN_AN_EFFECT,
    EXTENSION_CPU_BUILD.id: _OFTEN_AN_EFFECT,
    SymptomKind.NO_DEVICE: _SOMETHING_IS_ABSENT,
    SymptomKind.NO_TORCH: _SOMETHING_IS_ABSENT,
    SymptomKind.LIBRARY_ERROR: _VAGUE,
    SymptomKind.GPU_NOT_USED: _VAGUE,
    SymptomKind.NO_GPU_FOUND: _VAGUE,
    SymptomKind.COMPILER_ERROR: _SOMETHING_IS_ABSENT,
    SymptomKind.BUILD_FAILED: _VAGUE,
    SymptomKind.PACKAGE_NOT_BUILT: _VAGUE,
    SymptomKind.CUDA_UNAVAILABLE: _VAGUE,
    SymptomKind.CRASH: _OFTEN_THE_LAST_WORD,
    **{each.id: _OFTEN_THE_LAST_WORD for each in FOLLOW_ANY_FAILURE},
}


class Suspect:
    """A finding, with the symptoms that bear it out."""

    def __init__(self, finding: Finding, by_facts: bool) -> None:
        self.finding = finding
        self.type = type_of(finding)
        self.by_facts = by_facts
        """Whether the facts show it, and not only a symptom."""
        self.symptoms: list[Symptom] = []

    @property
    def ended_the_run(self) -> bool:
        """Whether one of its symptoms was fatal, or left CUDA unusable."""
        if not (self.finding.is_problem and self.symptoms):
            return False
        return self.type in SPOIL_CUDA or any(s.weight == Weight.FATAL for s in self.symptoms)


class JoinedSymptoms:
    """The findings of a text, each with the symptoms that point to it."""

    def __init__(
        self, snapshot: Snapshot, matrix: Matrix, found: Iterable[Finding], ignore: Collection[str]
    ) -> None:
        """`found` holds what the facts of the text show."""
        self._snapshot, self._matrix, self._ignore = snapshot, matrix, ignore
        self.suspects = [Suspect(each, by_facts=True) for each in found if each.is_problem]
        self.notes = [each for each in found if not each.is_problem]
        """The notes that the facts give. No symptom is joined to them."""
        self.advice: dict[str, Finding] = {}
        """By id, each problem that has a symptom, with the remedy that this symptom calls for."""
        self._with_symptoms: list[Suspect] = []
        symptoms = _symptoms_of(snapshot)
        ending = snapshot.text_facts.ending
        went_on = bool(ending and ending.made_progress) or any(map(_has_ended_a_run, symptoms))
        for symptom in sorted(symptoms, key=_round_of):
            self._join(symptom, is_aside=went_on and symptom.weight == Weight.MINOR)

    def borne_out(self) -> set[str]:
        """Return the ids of the findings that both the facts and a symptom show."""
        return {suspect.finding.id for suspect in self._with_symptoms if suspect.by_facts}

    def accounts_for(self, ending: Ending) -> bool:
        """Whether a finding ended the run, or the line that did is evidence of one."""
        return any(each.ended_the_run or ending.failure in each.symptoms for each in self.suspects)

    def rivals(self) -> list[Suspect]:
        """Return the mismatches in the facts that could have caused a kernel's unnamed fault."""
        failed = [each.type for each in self.suspects if each.ended_the_run]
        if not failed or any(each not in (*UNNAMED_FAULTS, STALE_CONTEXT) for each in failed):
            return []
        return [each for each in self.suspects if each.by_facts and each.type in SPOIL_KERNELS]

    def is_by_facts(self, finding: Finding) -> bool:
        """Whether the facts show a problem of this finding's type."""
        return any(each.by_facts and each.type.matches(finding) for each in self.suspects)

    def _join(self, symptom: Symptom, is_aside: bool) -> None:
        """Add a symptom to the finding that explains it, which is made if there is none yet.

        `is_aside` marks a warning about something optional, in a run that got further.
        """
        cause, follows = self._cause(symptom)
        blamed = symptom._replace(package=cause.package)
        suspect = self._explaining(cause)
        if suspect is None:
            if cause.finding is None or cause.finding.id in self._ignore:
                return
            finding = _as_weighed(self._advise(cause.finding, blamed), symptom, is_aside)
            suspect = self._add(finding._replace(follows=follows))
        if not suspect.symptoms:
            self._with_symptoms.append(suspect)
        suspect.symptoms.append(symptom._replace(weight=Weight.SURVIVED) if is_aside else symptom)
        if suspect.finding.is_problem and suspect.type.id not in self.advice:
            self.advice[suspect.type.id] = self._advise(suspect.type, blamed)

    def _cause(self, symptom: Symptom) -> tuple[Cause, str | None]:
        """Return a symptom's cause, and the id of an earlier fault that it only follows from."""
        named_assert = self._find(NAMED_ASSERTS)
        if named_assert and symptom.kind == DEVICE_SIDE_ASSERT.id:
            return Cause(named_assert.type), None
        spoiler = self._find(SPOIL_CUDA)
        is_echo = symptom.kind in (SymptomKind.LIBRARY_ERROR, ILLEGAL_MEMORY_ACCESS.id)
        if spoiler and is_echo and spoiler.type.id != symptom.kind:
            return Cause(STALE_CONTEXT), spoiler.type.id
        return cause_of(symptom, self._snapshot, self._matrix), None

    def _explaining(self, cause: Cause) -> Suspect | None:
        """Return the finding so far that accounts for a symptom with this cause."""
        suspect = self._find(filter(None, (*cause.unless, cause.finding)), cause.package)
        if suspect or cause.finding not in (CUDA_ERROR_UNEXPLAINED, *FOLLOW_ANY_FAILURE):
            return suspect
        # Any other failure in the text is a better lead than none.
        leads = [each for each in self._with_symptoms if each.ended_the_run]
        leads += [each for each in self.suspects if each.type is cause.finding]
        return leads[0] if leads else None

    def _find(self, types: Iterable[FindingType], package: str | None = None) -> Suspect | None:
        """Return the first problem of these types, in their order, that is no other package's."""
        own_names = (None, package, f"{package}-full")  # mmcv's distribution was mmcv-full.
        for finding_type in types:
            for suspect in self.suspects:
                is_about_it = package is None or suspect.finding.package in own_names
                if suspect.type is finding_type and suspect.finding.is_problem and is_about_it:
                    return suspect
        return None

    def _add(self, finding: Finding) -> Suspect:
        """Add a finding that only a symptom shows, unless one that says the same is there."""
        for suspect in self.suspects:
            if (suspect.finding.severity, suspect.finding.title) == (
                finding.severity,
                finding.title,
            ):
                return suspect
        self.suspects.append(Suspect(finding, by_facts=False))
        return self.suspects[-1]

    def _advise(self, finding_type: FindingType, symptom: Symptom) -> Finding:
        """Return the finding for a symptom. Its signature's own hint outranks the usual remedy."""
        finding = finding_for(finding_type, symptom, self._snapshot, self._matrix)
        if symptom.hint and symptom.kind == finding_type.id:
            step = hinted_step(symptom.hint, self._snapshot, self._matrix)
            finding = finding._replace(remedy=(step,))
        return finding._replace(package=None if symptom.package == "torch" else symptom.package)


def _symptoms_of(snapshot: Snapshot) -> list[Symptom]:
    """Return the text's symptoms, and one more if torch finds no GPU where one is expected.

    A pasted report always says whether CUDA is available, so False alone is no symptom.
    """
    text = snapshot.text_facts
    available = text.cuda_available
    misses_a_gpu = available.known and bool(snapshot.gpus.get())
    if available.get() or not (text.complains or misses_a_gpu):
        return list(text.symptoms)
    where = available.source if available.known else "the text"
    no_gpu = Symptom(
        SymptomKind.CUDA_UNAVAILABLE, 0, "torch finds no GPU", Weight.SURVIVED, where=where
    )
    return [*text.symptoms, no_gpu]


def _has_ended_a_run(symptom: Symptom) -> bool:
    """Whether a symptom is fatal, and more than a line that does not say what failed."""
    is_mute = symptom.kind in (SymptomKind.ERROR_LINE, SymptomKind.CUT_TRACEBACK)
    return symptom.weight == Weight.FATAL and not is_mute


def _round_of(symptom: Symptom) -> int:
    """Return the round in which a symptom is joined."""
    return _ROUNDS.get(symptom.kind, _AMBIGUOUS if symptom.kind in DECIDERS else _PLAIN)


def _as_weighed(finding: Finding, symptom: Symptom, is_aside: bool) -> Finding:
    """Return the finding with a lower severity if the program survived its symptom."""
    was_survived = symptom.weight != Weight.FATAL and type_of(finding) not in SPOIL_CUDA
    if finding.is_problem and was_survived:
        finding = finding._replace(severity=NOTE if is_aside else WARNING)
    if is_aside:
        detail = "The program went on after this; it is not what ended the run."
        finding = finding._replace(details=(detail,))
    return finding
