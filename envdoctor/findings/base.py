"""What a type of finding is: its id, its documentation, and the ways in which it is found."""

from __future__ import annotations

from typing import Callable, Iterable, Iterator

from envdoctor.knowledge.matrix import Matrix
from envdoctor.model.diagnosis import ERROR, NOTE, WARNING, Finding, Severity, Side, Step
from envdoctor.model.fact import Unavailable
from envdoctor.model.snapshot import Snapshot, TrialStep
from envdoctor.model.symptom import Symptom
from envdoctor.model.text_enum import TextEnum

FromFacts = Callable[[Snapshot, Matrix], Iterator[Finding]]
FromSymptom = Callable[[Symptom, Snapshot, Matrix], Finding]


class Blame(TextEnum):
    """What has to change to clear a finding. A plan chooses its means by this."""

    MACHINE = "machine"
    """Anything but the packages: the driver, a variable, a file."""
    TORCH = "torch"
    PACKAGE = "package"
    """A package beside torch, such as torchvision or NumPy."""
    DEPENDENCY = "dependency"
    """The version of any other package, with torch left as it is."""
    LIBRARY = "library"
    """A shared library that torch loads."""
    EXTENSION = "extension"
    RUNTIME = "runtime"
    """A package that computes on GPUs without torch, such as JAX, or a library that it loads."""
    BUILD = "build"
    """The tools and settings of a source build."""
    TRIAL = "trial"
    """Not known: a step of --deep only shows that something has to."""


class FindingType:
    """One kind of finding. The decorators below give it the functions that find it."""

    def __init__(
        self,
        id: str,
        documentation: str,
        *,
        topic: str = "",
        side: Side = Side.ENVIRONMENT,
        blames: Blame = Blame.MACHINE,
        essential: bool = False,
        nvidia_only: bool = False,
        disproved_by: tuple[TrialStep, ...] = (),
    ) -> None:
        """Describe a kind of finding.

        documentation: what `envdoctor rules ID` prints; its first line is the summary.
        topic: what a report lists as not checked when a fact that it needs is unknown.
        essential: nothing is called healthy while this could not be checked.
        nvidia_only: it is about NVIDIA's driver, and does not apply beside another make of GPU.
        disproved_by: the steps of --deep that, if they all pass, turn it into a note.
        """
        self.id = id
        self.topic = topic
        self.side = side
        self.blames = blames
        self.essential = essential
        self.nvidia_only = nvidia_only
        self.disproved_by = disproved_by
        self._documentation = documentation
        self._from_facts: list[FromFacts] = []
        self.words_for_symptom: FromSymptom | None = None

    def __repr__(self) -> str:
        return f"<FindingType {self.id}>"

    @property
    def documentation(self) -> str:
        """The documentation without the indentation that it has in the source."""
        return "\n".join(line.strip() for line in self._documentation.strip().splitlines())

    @property
    def summary(self) -> str:
        """The first line of the documentation."""
        return self.documentation.partition("\n")[0]

    @property
    def is_shown_by_facts(self) -> bool:
        """Whether a check looks for it."""
        return bool(self._from_facts)

    @property
    def is_shown_by_symptoms(self) -> bool:
        """Whether it has words and a remedy of its own for an error text."""
        return self.words_for_symptom is not None

    def from_facts(self, function: FromFacts) -> FromFacts:
        """Register a function that yields this finding where a Snapshot's facts show it.

        The function reads facts through `Fact.value`. Where one is absent the finding does not
        apply, and where one is unknown the report lists `topic` as not checked.
        """
        self._from_facts.append(function)
        return function

    def from_symptom(self, function: FromSymptom) -> FromSymptom:
        """Register the function that words this finding where only an error text shows it."""
        self.words_for_symptom = function
        return function

    def check(self, snapshot: Snapshot, matrix: Matrix) -> Iterator[Finding]:
        """Yield what the facts show of this finding. Raises Unavailable for a missing fact.

        A fact that one function misses does not keep the others from running.
        """
        missed: list[Unavailable] = []
        for function in self._from_facts:
            try:
                yield from function(snapshot, matrix)
            except Unavailable as unavailable:
                missed.append(unavailable)
        if missed:
            raise min(missed, key=lambda each: each.fact.absent)  # An unknown one, if there is any.

    def matches(self, finding: Finding) -> bool:
        """Whether a finding is of this type."""
        return finding.id == self.id

    def finding(
        self,
        severity: Severity,
        title: str,
        details: Iterable[str] = (),
        evidence: Iterable[str] = (),
        remedy: Iterable[Step] = (),
        workaround: Iterable[Step] = (),
        package: str | None = None,
    ) -> Finding:
        """Return a finding of this type. `Finding` describes the arguments."""
        return Finding(
            severity=severity,
            title=title,
            details=tuple(details),
            evidence=tuple(evidence),
            remedy=tuple(remedy),
            workaround=tuple(workaround),
            package=package,
            id=self.id,
            side=self.side,
        )

    def error(
        self,
        title: str,
        details: Iterable[str] = (),
        evidence: Iterable[str] = (),
        remedy: Iterable[Step] = (),
        workaround: Iterable[Step] = (),
        package: str | None = None,
    ) -> Finding:
        """Return an error of this type: it fails, or did."""
        return self.finding(ERROR, title, details, evidence, remedy, workaround, package)

    def warning(
        self,
        title: str,
        details: Iterable[str] = (),
        evidence: Iterable[str] = (),
        remedy: Iterable[Step] = (),
        workaround: Iterable[Step] = (),
        package: str | None = None,
    ) -> Finding:
        """Return a warning of this type: something that the person is likely to do will fail."""
        return self.finding(WARNING, title, details, evidence, remedy, workaround, package)

    def note(
        self,
        title: str,
        details: Iterable[str] = (),
        evidence: Iterable[str] = (),
        package: str | None = None,
    ) -> Finding:
        """Return a note of this type: worth knowing, with nothing to do."""
        return self.finding(NOTE, title, details, evidence, package=package)


def another_torch(advice: str) -> Step:
    """Return a step that asks for another build of torch, for the planner to choose.

    `advice` is a sentence without its full stop.
    """
    return Step(advice, wants_torch=True)
