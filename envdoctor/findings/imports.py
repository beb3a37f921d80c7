"""Imports that will fail although no stated requirement is unmet."""

from __future__ import annotations

from typing import Iterable, Iterator, Sequence

from envdoctor.findings.base import Blame, FindingType
from envdoctor.knowledge.matrix import Matrix
from envdoctor.knowledge.names import PYTHON, Answer
from envdoctor.model.diagnosis import Finding
from envdoctor.model.imports import OLD_GENERATED_CODE, FailedImport, Pair
from envdoctor.model.snapshot import Snapshot
from envdoctor.model.versions import minor
from envdoctor.model.wording import count
from envdoctor.queries.imports import failing_imports, unmet_requirement

_TOPIC = "the imports of the installed packages"
_MOST_NAMES = 3
_MOST_PLACES_IN_A_PACKAGE = 3

TORCH_API_MISMATCH = FindingType(
    "torch-api-mismatch",
    """A package uses a name that this torch or torchvision does not have yet, or has removed.

    Few packages state the newest torch that they work with, so pip accepts the pair. envdoctor
    reads the imports from the installed files, and with --imports those of your own code too.
    """,
    topic=_TOPIC,
    blames=Blame.DEPENDENCY,
)

PACKAGE_VERSION_CLASH = FindingType(
    "package-version-clash",
    """A package imports a module or a name that the installed version of another does not have.

    No stated requirement has to be unmet: diffusers 0.25.1 accepts any newer huggingface_hub, but
    imports cached_download, which 0.26 removed. The other side may also be Python's standard
    library. It is the same where a package, while it is imported, refuses the other's version or
    calls a function whose parameters have changed. With --imports, your own code is judged too.
    """,
    topic=_TOPIC,
    blames=Blame.DEPENDENCY,
)


@TORCH_API_MISMATCH.from_facts
def _api_mismatch_seen(snapshot: Snapshot, matrix: Matrix) -> Iterator[Finding]:
    """Report each importer that needs what torch or a companion lacks."""
    for pair, failures in _by_pair(failing_imports(snapshot, matrix)).items():
        if _is_torch_or_companion(pair.provider, matrix):
            yield _clash(TORCH_API_MISMATCH, failures, snapshot, matrix)


@PACKAGE_VERSION_CLASH.from_facts
def _clash_seen(snapshot: Snapshot, matrix: Matrix) -> Iterator[Finding]:
    """Report each importer that needs what another package, or Python, lacks."""
    unstated = [
        each
        for each in failing_imports(snapshot, matrix)
        if not (each.error and unmet_requirement(each, snapshot, matrix))
    ]
    for pair, failures in _by_pair(unstated).items():
        if pair.provider and not _is_torch_or_companion(pair.provider, matrix):
            yield _clash(PACKAGE_VERSION_CLASH, failures, snapshot, matrix)


def _is_torch_or_companion(package: str | None, matrix: Matrix) -> bool:
    """Whether a package is torch, or is released together with it."""
    return package == "torch" or package in matrix.companions


def _by_pair(failures: Iterable[FailedImport]) -> dict[Pair, list[FailedImport]]:
    """Group failures by who imports from whom."""
    groups: dict[Pair, list[FailedImport]] = {}
    for failure in failures:
        groups.setdefault(failure.pair, []).append(failure)
    return groups


def _clash(
    finding_type: FindingType, failures: list[FailedImport], snapshot: Snapshot, matrix: Matrix
) -> Finding:
    """Return the finding for the failures of one pair."""
    pair = failures[0].pair
    provider = f"{pair.provider} {pair.provider_version}"
    if pair.provider == PYTHON:
        provider = f"Python {minor(pair.provider_version or '')}"
    if all((each.module, each.name) == OLD_GENERATED_CODE for each in failures):
        title = f"{importer_of(pair)} holds generated code that is too old for {provider}."
        why = 'protobuf refuses it from 4.21 on, with "Descriptors cannot be created directly".'
        return import_error(finding_type, title, [why], failures, snapshot)
    unfit = next((each for each in failures if each.error), None)
    if unfit and all(each.error for each in failures):
        title = f"{importer_of(pair)} does not work with {provider}."
        return import_error(finding_type, title, [f"Error: {unfit.error}"], failures, snapshot)
    failures = [each for each in failures if not each.error]
    by_name = {failure.wanted: failure for failure in failures}
    title = (
        f"{importer_of(pair)} imports {_first_and_count(list(by_name))}, which {provider} lacks."
    )
    shown = list(by_name.values())[: _MOST_NAMES if pair.importer else None]
    histories = filter(None, (_where_it_is(failure, matrix) for failure in shown))
    return import_error(finding_type, title, histories, failures, snapshot)


def importer_of(pair: Pair) -> str:
    """Return the subject of a sentence about an importer."""
    return f"{pair.importer} {pair.importer_version}" if pair.importer else "Your code"


def import_error(
    finding_type: FindingType,
    title: str,
    details: Iterable[str],
    failures: Sequence[FailedImport],
    snapshot: Snapshot,
) -> Finding:
    """Return the error for one importer's failures, or a note if --deep saw it import."""
    importer = failures[0].pair.importer
    places = list(dict.fromkeys(f"{failure.place}: {failure.wanted}" for failure in failures))
    if importer is None:
        return finding_type.error(title, details, places)
    places = places[:_MOST_PLACES_IN_A_PACKAGE]
    entries = list(dict.fromkeys(failure.entry or "" for failure in failures))
    owner = snapshot.distribution(importer)
    tried = owner.modules if owner and snapshot.imported(importer) else ()
    if all(entry in tried for entry in entries):
        title = f"Predicted, but --deep saw it work: {title}"
        return finding_type.note(title, evidence=places, package=importer)
    fails = f"Fails: import {', '.join(entries[:_MOST_NAMES])}."
    return finding_type.error(title, [fails, *details], places, package=importer)


def _first_and_count(names: Sequence[str]) -> str:
    """Return the first of some names, and how many more there are."""
    others = len(names) - 1
    return f"{names[0]} and {count(others, 'other name')}" if others else names[0]


def _where_it_is(failure: FailedImport, matrix: Matrix) -> str | None:
    """Return a sentence on the versions that have what is lacking, if those are known."""
    names, wanted = matrix.names, failure.wanted
    if failure.pair.provider == PYTHON:
        removal = names.removal(failure.module, failure.name)
        if removal is None:
            first = names.addition(wanted)
            return f"{wanted} is in Python from {first} on." if first else None
        restored = f"; {removal.restored_by[0]} brings it back" if removal.restored_by else ""
        return f"Python {removal.python} removed {wanted}{restored}."
    history = names.history(failure.module, failure.name)
    if not history:
        return None
    ranges = []
    for span in history:
        if span.answer is not Answer.YES:
            continue
        if span is history[-1]:
            ranges.append(f"from {span.first} on")
        elif span is history[0]:
            ranges.append(f"up to {span.last}")
        else:
            ranges.append(span.first if span.first == span.last else f"{span.first} to {span.last}")
    provider = names.provider(failure.module)
    if ranges:
        if history[-1].answer is Answer.UNKNOWN:
            ranges.append("perhaps in later releases")
        return f"{wanted} is in {provider} {', and '.join(ranges)}."
    if all(span.answer is Answer.NO for span in history):
        return (
            f"No release of {provider} from {history[0].first} to {history[-1].last} has {wanted}."
        )
    return None
