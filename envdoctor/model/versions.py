"""Versions stay the text that was seen (`535.104.05`); these functions read and compare them.

packaging is imported on first use, as many checks compare no specifier.
"""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING

from envdoctor.model.patterns import Pattern

if TYPE_CHECKING:
    from packaging.specifiers import Specifier

UNKNOWN_VERSION = "unknown"
"""Stands for the version of a torch that is there, where nothing tells which it is."""

_VARIANT = r"cu\d+|cpu|xpu|rocm\d+(?:\.\d+)*"
_LEADING_NUMBERS = Pattern(
    r"\d{1,9}(?:\.\d{1,9})*",
    matches={"2.3.0a0+ebedce2": "2.3.0"},
    misses=["v2.3"],
    tested_with="match",
)
_NAME_SEPARATORS = Pattern(r"[-_.]+", matches={"flash__attn": "__"})
_VARIANT_TAG = Pattern(
    rf"\+({_VARIANT})(?![a-z\d])",
    matches={"2.1.0+cu118": "cu118", "2.5.1+rocm6.2": "rocm6.2", "2.1.0+cpu.cxx11.abi": "cpu"},
    misses=["2.1.0+cu118torch2.1", "2.3.0a0+ebedce2"],
)
_RELEASE_BUILD = Pattern(
    rf"(\d+\.\d+\.\d+)(?:\.post\d+)?(?:\+(?:{_VARIANT})(?:[._][a-z].*)?)?",
    matches={"2.1.0+cu121.with.pypi.cudnn": "2.1.0", "1.0.1.post2": "1.0.1"},
    misses=["2.6.0.dev20241112+cu121", "2.3.0a0+ebedce2"],
    tested_with="fullmatch",
)
_CUDA_VARIANT = Pattern(
    r"cu(\d+)(\d)",
    matches={"cu118": ("11", "8"), "cu92": ("9", "2")},
    misses=["cpu"],
    tested_with="fullmatch",
)


@lru_cache(maxsize=1024)
def numbers(version: str) -> tuple[int, ...]:
    """Return the leading numbers: (2, 3, 0) for `2.3.0a0+ebedce2`, () for text that has none."""
    match = _LEADING_NUMBERS.match(version)
    if match is None:
        return ()
    return tuple(map(int, match.group().split(".")))


@lru_cache(maxsize=1024)
def numeric_part(version: str) -> str:
    """Return the leading numbers as text: 2.3.0 for `2.3.0a0+ebedce2`."""
    return ".".join(map(str, numbers(version)))


def minor(version: str) -> str:
    """Return the first two numbers as text: 3.11 for 3.11.4."""
    return ".".join(map(str, numbers(version)[:2]))


def public(version: str) -> str:
    """Return a version without its +tag."""
    return version.partition("+")[0]


def major_number(version: str) -> int:
    """Return the first number: 12 for `12.4`, and 0 for text that has none."""
    leading = numbers(version)
    return leading[0] if leading else 0


@lru_cache(maxsize=4096)
def normal_name(package: str) -> str:
    """Return a package's name as PEP 503 spells it, without the cost of importing packaging."""
    return _NAME_SEPARATORS.sub("-", package).lower()


def variant_tag(version: str) -> str | None:
    """Return the build variant that a `+cu118`, `+cpu`, `+rocm6.2` or `+xpu` tag names."""
    match = _VARIANT_TAG.search(version)
    return match[1] if match else None


def release_of(version: str) -> str | None:
    """Return the release that a version is a build of, or None for a nightly or vendor build."""
    match = _RELEASE_BUILD.fullmatch(version)
    return match[1] if match else None


def cuda_variant(cuda: str) -> str:
    """Return the build variant for a version of CUDA: cu118 for 11.8."""
    return "cu" + minor(cuda).replace(".", "")


def variant_cuda(variant: str) -> str | None:
    """Return the CUDA of a build variant: 11.8 for cu118, None for cpu."""
    match = _CUDA_VARIANT.fullmatch(variant)
    return ".".join(match.groups()) if match else None


def backend(variant: str) -> str:
    """Return what a build variant computes with: cuda, rocm, xpu, macos or cpu."""
    if variant_cuda(variant):
        return "cuda"
    return variant.rstrip("0123456789.")


@lru_cache(maxsize=1024)
def satisfies(version: str, specifier: str) -> bool | None:
    """Whether a version meets a PEP 440 specifier; None when either is malformed."""
    from packaging.specifiers import Specifier
    from packaging.version import Version

    try:
        # Not SpecifierSet: before packaging 22 it accepts malformed clauses.
        clauses = [Specifier(text) for text in specifier.split(",") if text.strip()]
        parsed = Version(version)
    except ValueError:
        return None
    return all(clause.contains(parsed, prereleases=True) for clause in clauses)


@lru_cache(maxsize=4096)
def meets(version: str, specifier: str) -> bool:
    """Whether a version may meet a specifier. A vendor's 2.3.0a0 stands for 2.3.0.

    A build that did not know its version records 0.0.0, which could be any.
    """
    if not specifier or not any(numbers(version)):
        return True
    spellings = (numeric_part(version), public(version), version)
    return any(satisfies(each, specifier) is not False for each in spellings)


@lru_cache(maxsize=1024)
def pinned_version(specifier: str) -> str | None:
    """Return the first exact version that a specifier names: 2.1.0 for `>=2,==2.1.0`."""
    for version in _versions_after(("==", "==="), specifier):
        if not version.endswith(".*"):
            return public(version)
    return None


def lower_bound(specifier: str) -> str | None:
    """Return the highest version that a specifier names as a floor: 2.1 for `>=2.1,<3`."""
    floors = _versions_after((">", ">=", "~=", "==", "==="), specifier)
    return max((floor.rstrip(".*") for floor in floors), key=numbers, default=None)


def upper_bound(specifier: str) -> str | None:
    """Return the lowest version that a specifier names after `<`: 3 for `>=2.1,<3`."""
    return min(_versions_after(("<",), specifier), key=numbers, default=None)


def joined(*specifiers: str) -> str:
    """Return the specifier that means all of these."""
    clauses = (clause for specifier in specifiers for clause in specifier.split(","))
    return ",".join(dict.fromkeys(filter(None, clauses)))


@lru_cache(maxsize=1024)
def is_satisfiable(specifier: str) -> bool:
    """Whether some version can meet a specifier: one at, just above, or below all of its bounds."""
    bounds = [clause.version.rstrip(".*") for clause in _clauses(specifier)]
    candidates = ["0", *bounds, *(f"{numeric_part(bound)}.0.0.1" for bound in bounds)]
    return any(satisfies(each, specifier) is not False for each in candidates)


def well_formed(specifier: str) -> str:
    """Return a specifier without the clauses that are not PEP 440."""
    return ",".join(map(str, _clauses(specifier)))


def _versions_after(operators: tuple[str, ...], specifier: str) -> list[str]:
    """Return the numeric versions that follow one of these operators in a specifier."""
    return [
        clause.version
        for clause in _clauses(specifier)
        if clause.operator in operators and numbers(clause.version)
    ]


def _clauses(specifier: str) -> list[Specifier]:
    """Return the well-formed clauses of a PEP 440 specifier, in the order of the text."""
    from packaging.specifiers import InvalidSpecifier, Specifier

    clauses = []
    for text in specifier.split(","):
        try:
            clauses.append(Specifier(text))
        except InvalidSpecifier:
            continue
    return clauses
