"""What uv says when it finds no solution, as data."""

from __future__ import annotations

from typing import NamedTuple

from envdoctor.model.patterns import Pattern
from envdoctor.model.versions import normal_name

_NAME = r"([A-Za-z0-9][\w.-]*)(?:\[[^\]]*\])?(?:\{[^}]*\})?"
_CLAUSE = r"[<>=!~]=?=?\d(?:[\w.*+!]*[\w*])?"
_SPECIFIER = rf"((?:{_CLAUSE}(?:, ?{_CLAUSE})*)?)"

_NO_SOLUTION = Pattern(
    r"No solution found when resolving dependencies:?\s*(?:cause:|╰─▶)?(.*)",
    matches={"error: No solution found when resolving dependencies cause: Because": " Because"},
    misses=["error: Request failed after 3 retries"],
)
_NOT_FOUND = Pattern(
    rf"{_NAME} was not found in the (?:package registry|provided package locations)",
    matches={"Because mkl-fft was not found in the package registry and": "mkl-fft"},
    misses=["Because six was not found in the cache"],
)
_OFFLINE = Pattern(
    "because the network was disabled",
    matches=["hint: Packages were unavailable because the network was disabled."],
)
_NO_VERSION = Pattern(
    rf"there (?:is no version|are no versions) of {_NAME}{_SPECIFIER}",
    matches={"Because there is no version of numpy==99 and": ("numpy", "==99")},
)
_HIDDEN_BY_DATE = Pattern(
    r"`([\w.-]+)` was filtered by `exclude-newer",
    matches={"hint: `torch` was filtered by `exclude-newer` to only include": "torch"},
)
_UNDATED = Pattern(
    "is missing an upload date|has no publish time",
    matches=["warning: six-1.16.0.tar.gz is missing an upload date, but user provided:"],
)
_NO_SOURCE = Pattern(
    r"ha(?:s|ve) no source distribution",
    matches=["Because fire==0.7.1 has no source distribution and"],
)
_NO_WHEEL = Pattern(
    rf"{_NAME}{_SPECIFIER} ha(?:s|ve) no (?:usable wheels|wheels with a matching)",
    matches={
        "Because antlr4>=4.9,<=4.9.3 has no usable wheels and": ("antlr4", ">=4.9,<=4.9.3"),
        "Because all versions of ffmpy have no usable wheels": ("ffmpy", ""),
        "Because av==8.0.3 has no wheels with a matching Python ABI tag": ("av", "==8.0.3"),
    },
)
_INVALID_METADATA = Pattern(
    rf"{_NAME}{_SPECIFIER} ha(?:s|ve) invalid metadata",
    matches={"Because pandas==0.24.2 has invalid metadata and": ("pandas", "==0.24.2")},
)
_DEPENDS = Pattern(
    rf"{_NAME}{_SPECIFIER} depends? on (?:one of: )?{_NAME}{_SPECIFIER}"
    rf"((?: \3{_CLAUSE}(?:, ?{_CLAUSE})*)*)",
    matches={
        "Because scipy==1.13.0 depends on numpy>=1.22.4,<2.3 and you": (
            *("scipy", "==1.13.0"),
            *("numpy", ">=1.22.4,<2.3", ""),
        ),
        "all versions of a depend on one of: b<1 b>2": ("a", "", "b", "<1", " b>2"),
    },
)
_WHOLE_SERIES = Pattern(
    r"<((?:\d+\.)*)(\d{1,3})\.dev0 >=\1(\d{1,3})\.dev0",
    matches={"<8.3.dev0 >=8.4.dev0": ("8.", "3", "4")},
    misses=["<8.3.dev0 >=9.4.dev0", "<8.3 >=8.4"],
    tested_with="fullmatch",
)
"""How uv spells the gap of `!=8.3.*`."""
_REQUIRED = Pattern(
    rf"you require (?:one of: )?{_NAME}{_SPECIFIER}(?: and (?!you|only|all|there){_NAME})?",
    matches={
        "and you require numpy==1.19.3, we can": ("numpy", "==1.19.3", None),
        "you require a==1 and b==2, we can": ("a", "==1", "b"),
    },
)


class Named(NamedTuple):
    """A package, with the versions of it that a sentence is about."""

    name: str
    specifier: str


class Dependence(NamedTuple):
    """A package's requirement that is part of a conflict."""

    user: Named
    needed: Named

    def __str__(self) -> str:
        return f"{''.join(self.user)} requires {''.join(self.needed)}"


class Refusal:
    """uv's error output for one question."""

    def __init__(self, output: str) -> None:
        self._text = " ".join(output.split())

    @property
    def reason(self) -> str | None:
        """uv's account of the conflict, without its hints; None if it failed for another cause."""
        match = _NO_SOLUTION.search(self._text)
        if match is None or _OFFLINE.search(self._text):
            return None
        return match[1].partition(" hint: ")[0].strip()

    @property
    def lacks_dates(self) -> bool:
        """Whether an index gave no upload times, so that a date hid all of its files."""
        return bool(_UNDATED.search(self._text))

    @property
    def lacks_sources(self) -> bool:
        """Whether a package that was to be built has no source archive."""
        return bool(_NO_SOURCE.search(self._text))

    @property
    def not_found(self) -> list[str]:
        """The packages that no index has."""
        return list(dict.fromkeys(map(normal_name, _NOT_FOUND.findall(self._text))))

    @property
    def without_release(self) -> list[Named]:
        """The requirements that no release meets."""
        return _all_named(_NO_VERSION.findall(self._text))

    @property
    def hidden_by_date(self) -> list[str]:
        """The packages that have releases after the date."""
        return list(dict.fromkeys(map(normal_name, _HIDDEN_BY_DATE.findall(self._text))))

    @property
    def without_wheel(self) -> list[Named]:
        """The releases that have no wheel for this Python and platform."""
        return _all_named(_NO_WHEEL.findall(self._text))

    @property
    def with_invalid_metadata(self) -> list[Named]:
        """The releases whose requirements uv cannot parse."""
        return _all_named(_INVALID_METADATA.findall(self._text))

    @property
    def dependences(self) -> list[Dependence]:
        """The requirements of packages that take part in the conflict."""
        return [
            Dependence(_named(user, versions), _named(name, _spanning(first, others.split(name))))
            for user, versions, name, first, others in _DEPENDS.findall(self._text)
        ]

    @property
    def required(self) -> list[str]:
        """The packages of the question that take part in the conflict."""
        found = _REQUIRED.findall(self._text)
        names = (name for first, _, second in found for name in (first, second) if name)
        return list(dict.fromkeys(map(normal_name, names)))


def _named(name: str, specifier: str) -> Named:
    """Return a name and a specifier in their usual spelling."""
    return Named(normal_name(name), specifier.replace(" ", ""))


def _spanning(first: str, others: list[str]) -> str:
    """Return one specifier for some rising ranges, with each gap that `!=` can leave out."""
    ranges = [first, *filter(None, map(str.strip, others))]
    if len(ranges) == 1:
        return first
    last = ranges[-1]
    gaps = [gap for pair in zip(ranges, ranges[1:]) for gap in _gaps_between(*pair)]
    floors = [each.replace("==", ">=") for each in first.split(",") if "<" not in each]
    ceilings = [each.replace("==", "<=") for each in last.split(",") if ">" not in each]
    return ",".join([*floors, *gaps, *ceilings])


def _gaps_between(lower: str, upper: str) -> list[str]:
    """Return the clauses for the one release, or the neighbouring series, between two ranges."""
    end, start = lower.split(",")[-1].strip(), upper.split(",")[0]
    if end.startswith("<") and start == f">{end[1:]}":
        return [f"!={end[1:]}"]
    series = _WHOLE_SERIES.fullmatch(f"{end} {start}")
    if series is None:
        return []
    return [f"!={series[1]}{each}.*" for each in range(int(series[2]), int(series[3]))]


def _all_named(pairs: list[tuple[str, str]]) -> list[Named]:
    """Return each package once, with the last versions that are named of it."""
    return list({each.name: each for each in (_named(*pair) for pair in pairs)}.values())
