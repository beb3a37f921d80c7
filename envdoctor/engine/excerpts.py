"""Cut the lines that a report quotes down to what it needs of them, before it is shared.

Patterns will always miss some secret or name, so most of a line is left out: all but the error's
own words, versions, paths from their package on, and whatever else the diagnosis depends on. That
last part is found by trial, so that the shared report gives the same findings when it is opened.
"""

from __future__ import annotations

import itertools
from functools import lru_cache
from typing import Any, Callable, Iterator, Sequence, TypeVar

from envdoctor.engine.causes.decide import cause_of
from envdoctor.findings.for_texts import finding_for
from envdoctor.knowledge.matrix import Matrix
from envdoctor.knowledge.signatures import squash
from envdoctor.model.diagnosis import Diagnosis, Other
from envdoctor.model.fact import Fact
from envdoctor.model.patterns import Pattern
from envdoctor.model.snapshot import Snapshot
from envdoctor.model.symptom import Symptom, SymptomKind

Judged = TypeVar("Judged", Diagnosis, Other)

_GAP = "..."
_PIECE = Pattern(
    r"[^\s/\\]*[/\\]+\s*|[^\s/\\]+\s*|\s+", matches={"env/lib": "env/", "in /a": "in ", "/a": "/"}
)
"""A word or a part of a path, with the separator after it."""
_NAME_OF_AN_ERROR = r"[\w.]*(?:Error|Exception|Warning):"
_VERSION = r"v?\d+(?:\.\d+)+(?:\+(?:cu\d+|cpu|rocm[\d.]+))?"
_CODE_FILE = r"[\w.+-]+\.(?:so[.\d]*|dll|pyd|dylib|py|cuh?|cpp|h)(?::\d+)*"
_HARMLESS_PIECE = Pattern(
    rf"[('\"]*(?:{_NAME_OF_AN_ERROR}|{_VERSION}|{_CODE_FILE})[)'\":,.]*\s*",
    matches=["RuntimeError: ", "(9.1.0.70, ", "_C.cpython-310.so: ", "Loss.cu:250: "],
    misses=["torch/", "hunter2 ", "KEY=1.2"],
    tested_with="fullmatch",
)
_NUMBER_OR_UNIT = Pattern(
    r"\d{1,4}|[kmg]i?b|cu\d+|sm", matches=["86", "gib"], misses=["123456"], tested_with="fullmatch"
)
_WORDS_OF_REPORTS = (
    "pytorch cudnn nvcc smi release true false none tried total capacity free already allocated "
    "reserved which used but different versions on for execution enabled has"
)
"""Words of common messages and labels that the signatures' own texts may lack."""
_FOLDER_OF_PACKAGES = Pattern(r"(?:site|dist)-packages[/\\]", matches=["site-packages/"])
_QUOTED_NAME = Pattern(
    r"['\"`][\w.]+['\"`]", matches=["'torch._six'"], misses=["'a b'"], tested_with="match"
)
_LOWER_CASE_WORD = Pattern(
    r"[a-z]+\s*", matches=["illegal "], misses=["key=a ", "home/"], tested_with="fullmatch"
)
_WORD = Pattern(r"[^\W_]+", matches={"sm_86": "sm"})


def shortened(diagnosis: Diagnosis, matrix: Matrix, clean: Callable[[str], str]) -> Diagnosis:
    """Return a copy that quotes less. `clean` takes the secrets out of a whole line."""
    others = tuple(_with_excerpts(other, matrix, clean) for other in diagnosis.others)
    return _with_excerpts(diagnosis, matrix, clean)._replace(others=others)


def _with_excerpts(judged: Judged, matrix: Matrix, clean: Callable[[str], str]) -> Judged:
    """Return one environment's report with excerpts for its symptoms, quotes and evidence."""
    snapshot: Snapshot = judged.snapshot
    told = snapshot.told
    if told is None:
        return judged
    ordinary = {
        *_words_in((_WORDS_OF_REPORTS, *matrix.signatures.texts)),
        *_words_in(snapshot._replace(told=None)),
    }

    @lru_cache(maxsize=None)
    def shorten(symptom: Symptom) -> Symptom:
        """Return the symptom with excerpts for its line and its message."""
        message = "\n".join(map(clean, symptom.message.splitlines()))
        cleaned = symptom._replace(text=clean(symptom.text), message=message)
        return _excerpted(cleaned, ordinary, snapshot, matrix)

    symptoms = list(map(shorten, told.symptoms))
    ending = told.ending
    if ending:
        failure = shorten(ending.failure) if ending.failure else None
        ending = ending._replace(failure=failure, earlier=tuple(map(shorten, ending.earlier)))
    quotes = [_excerpt_of_a_quote(clean(quote), ordinary) for quote in told.quotes]
    shorter = dict(zip(told.quotes, quotes))
    shorter.update(zip(map(str, told.symptoms), map(str, symptoms)))
    findings = tuple(
        finding._replace(evidence=tuple(shorter.get(line, line) for line in finding.evidence))
        for finding in judged.findings
    )
    told = told._replace(symptoms=tuple(symptoms), quotes=tuple(quotes), ending=ending)
    return judged._replace(findings=findings, snapshot=snapshot._replace(told=told))


def _excerpted(symptom: Symptom, ordinary: set[str], snapshot: Snapshot, matrix: Matrix) -> Symptom:
    """Return a symptom with the fewest words that show the error and give the same finding."""
    told = snapshot.text_facts
    # Another symptom with the same words must not make up for what this one loses.
    others = [each for each in told.symptoms if each.kind != symptom.kind]

    def meaning_of(trial: Symptom) -> list[object]:
        """Return what would be concluded with the trial in the symptom's place."""
        symptoms = tuple(sorted([*others, trial], key=lambda each: each.line))
        return _meaning(trial, snapshot._replace(told=told._replace(symptoms=symptoms)), matrix)

    wanted = meaning_of(symptom)
    if meaning_of(symptom._replace(message="")) == wanted:
        symptom = symptom._replace(message="")
    else:
        message = _least_of(
            _PIECE.findall(symptom.message),
            set(),
            lambda excerpt: meaning_of(symptom._replace(message=excerpt)) == wanted,
        )
        symptom = symptom._replace(message=message)
    pieces = _PIECE.findall(symptom.text)
    core = {*_harmless(pieces), *_of_the_error(pieces, symptom, matrix)}
    text = _least_of(
        pieces,
        _with_ordinary_neighbours(core, pieces, ordinary),
        lambda excerpt: meaning_of(symptom._replace(text=excerpt)) == wanted,
    )
    return symptom._replace(text=text)


def _least_of(pieces: Sequence[str], least: set[int], is_enough: Callable[[str], bool]) -> str:
    """Return the pieces at the positions in `least`, with those others that it takes."""
    if is_enough(_joined(pieces, least)):
        return _joined(pieces, least)
    kept = set(range(len(pieces)))
    for position in sorted(kept - least):
        if is_enough(_joined(pieces, kept - {position})):
            kept.remove(position)
    return _joined(pieces, kept)


def _meaning(symptom: Symptom, snapshot: Snapshot, matrix: Matrix) -> list[object]:
    """Return all that is concluded from a symptom's text: causes, and the findings for them."""
    # A torch.py in a traceback is judged by the other symptoms' texts.
    frames = [s for s in snapshot.text_facts.symptoms if s.kind == SymptomKind.OWN_TORCH_PY][:1]
    alone = snapshot._replace(told=snapshot.text_facts._replace(symptoms=(symptom,)))
    cause = cause_of(symptom, snapshot, matrix)
    blamed = symptom._replace(package=cause.package)
    finding = finding_for(cause.finding, blamed, snapshot, matrix) if cause.finding else None
    return [
        cause,
        finding._replace(evidence=()) if finding else None,  # Its evidence is the text itself.
        [cause_of(frame, alone, matrix) for frame in frames],
    ]


def _of_the_error(pieces: Sequence[str], symptom: Symptom, matrix: Matrix) -> Iterator[int]:
    """Yield the positions of the words that a signature matched, and of what they introduce."""
    (signature,) = matrix.signatures.match([symptom.text])
    if signature is None:
        return
    letters = [squash(piece) for piece in pieces]
    owners = [position for position, each in enumerate(letters) for _ in each]
    line, end = b"".join(letters), 0
    for part in filter(None, map(squash, signature.text.split("…"))):
        found = line.find(part, end)
        if found < 0:
            return
        end = found + len(part)
        yield from range(owners[found], owners[end - 1] + 1)
    if not end:
        return
    last = owners[end - 1]
    following = range(last + 1, len(pieces))
    if pieces[last].rstrip().endswith(":"):
        yield from itertools.takewhile(lambda at: _LOWER_CASE_WORD.fullmatch(pieces[at]), following)
    yield from (at for at in following[:1] if _QUOTED_NAME.match(pieces[at]))


def _harmless(pieces: Sequence[str]) -> Iterator[int]:
    """Yield the positions of names of errors, versions, code files and folders within a package."""
    is_within_a_package = False
    for position, piece in enumerate(pieces):
        is_within_a_package = is_within_a_package and piece.endswith(("/", "\\"))
        if is_within_a_package or _HARMLESS_PIECE.fullmatch(piece):
            yield position
        if _FOLDER_OF_PACKAGES.search(piece):
            is_within_a_package = True


def _with_ordinary_neighbours(
    core: set[int], pieces: Sequence[str], ordinary: set[str]
) -> set[int]:
    """Return these positions, each with the unbroken run of ordinary words around it."""
    kept: set[int] = set()
    runs = itertools.groupby(
        range(len(pieces)), key=lambda at: at in core or _is_ordinary(pieces[at], ordinary)
    )
    for _, run in runs:
        positions = set(run)
        if positions & core:
            kept |= positions
    return kept


def _is_ordinary(piece: str, ordinary: set[str]) -> bool:
    """Whether a piece is no folder, and has only small numbers and words that we know anyway."""
    if piece.endswith(("/", "\\")) or piece.startswith(_GAP):
        return False
    return all(word in ordinary or _NUMBER_OR_UNIT.fullmatch(word) for word in _words_in(piece))


def _excerpt_of_a_quote(quote: str, ordinary: set[str]) -> str:
    """Return a quote's place, and of its line what is harmless or ordinary, as its facts are."""
    place, separator, line = quote.partition(": ")
    pieces = _PIECE.findall(line)
    kept = {at for at, piece in enumerate(pieces) if _is_ordinary(piece, ordinary)}
    return place + separator + _joined(pieces, kept.union(_harmless(pieces)))


def _words_in(value: Any) -> Iterator[str]:
    """Yield, in lower case, the words of all texts in a value of the model."""
    if isinstance(value, str):
        yield from _WORD.findall(value.lower())
    elif isinstance(value, Fact):
        yield from _words_in(value.get())
    elif isinstance(value, tuple):
        for item in value:
            yield from _words_in(item)


def _joined(pieces: Sequence[str], kept: set[int]) -> str:
    """Return the kept pieces as a text, with dots for each run of the others."""
    text = ""
    for is_kept, run in itertools.groupby(range(len(pieces)), key=lambda at: at in kept):
        part = "".join(pieces[at] for at in run)
        if is_kept:
            text += part
        else:
            text += _GAP + (part[-1] if part[-1] in "/\\" else " ")
    return text.rstrip()
