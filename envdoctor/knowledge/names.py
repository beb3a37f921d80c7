"""The history of names: which releases have a module or a name, and which need it to import."""

from __future__ import annotations

import json
import os
from enum import Enum
from typing import Any, Callable, Iterable, Mapping, Optional, Sequence, Tuple

from envdoctor.knowledge.name_tables import NameTable, Presence, Table, release_set
from envdoctor.model.named_tuple import NamedTuple
from envdoctor.model.patterns import Pattern
from envdoctor.model.versions import normal_name, numbers, public

PYTHON = "python"
"""Stands for the interpreter among installed versions, and as the provider of a clash."""
_LAST_ZEROS = Pattern(r"(?:\.0)+$", matches={"2.0.0": ".0.0"}, misses=["2.10", "2.0.1"])


class Answer(Enum):
    """Whether a release has a module or a name."""

    YES = "yes"
    NO = "no"
    UNKNOWN = "unknown"


class Release(NamedTuple):
    """One published version of a package, with what its metadata requires."""

    version: str
    date: str
    yanked: bool
    requires_python: str
    requires: Tuple[str, ...]
    """Its Requires-Dist lines, with their markers."""


class Span(NamedTuple):
    """Consecutive releases with the same answer."""

    answer: Answer
    first: str
    last: str


class ImportNeed(NamedTuple):
    """Something outside a release that importing it needs."""

    module: str
    name: Optional[str]
    """None where only the module is needed. An attribute may be dotted: "nn.RMSNorm"."""
    needed_in: str
    """The release's own module that holds the import."""


class Removal(NamedTuple):
    """The end of a module or a name of the standard library."""

    python: str
    """The first Python without it."""
    restored_by: Tuple[str, ...]
    """Distributions that bring it back."""


class Clash(NamedTuple):
    """Importing `importer` fails, as this version of `provider` lacks what it needs."""

    importer: str
    importer_version: str
    provider: str
    provider_version: str
    needs: Tuple[ImportNeed, ...]


class Nearest(NamedTuple):
    """The nearest versions on either side of an installed one; None where there is none."""

    older: Optional[str]
    newer: Optional[str]


class Names:
    """Queries matrix/names, reading each file when it is first needed.

    A package is named as a distribution, in any spelling. A version that the data lacks, such as
    a newer release or a nightly, is unknown. A `+cu121` label is ignored.
    """

    def __init__(self, read: Callable[[str], bytes]) -> None:
        """`read` gives the bytes of a file in matrix/names, by its name."""
        self._read = read
        self._index = Table(read("index.gz"))
        self._roots: Mapping[str, Sequence[str]] = self._index.get("packages")
        self._providers = {root: each for each, roots in self._roots.items() for root in roots}
        self._removed: dict[str, Removal] = {}
        self._distributions: set[str] = set()
        self._lines: dict[str, Any] = {}
        self._positions: dict[str, dict[str, int]] = {}
        self._name_tables: dict[str, NameTable] = {}
        self._release_tables: dict[str, Table] = {}
        self._documents: dict[str, Any] = {}
        self._survey: Table | None = None
        self.packages = tuple(self._roots)
        self.date: str = self._index.get("date")

    def provider(self, module: str) -> str | None:
        """Return the package with a history that a module belongs to, or once belonged to."""
        while module and module not in self._providers:
            module = module.rpartition(".")[0]
        return self._providers.get(module)

    def distributions(self, module: str) -> tuple[str, ...]:
        """Return the distributions that are known to install a module, the usual one first."""
        provider = self.provider(module)
        if provider:
            return (provider,)
        known = self._document("modules.json")
        while module and module not in known:
            module = module.rpartition(".")[0]
        return tuple(known.get(module, ()))

    def surveyed(self, module: str) -> tuple[str, ...]:
        """Return the much-downloaded distributions that install a module, the usual one first.

        This table is ten times as large as that of `distributions`, and less sure.
        """
        if self._survey is None:
            self._survey = Table(self._read("survey.gz"))
        return tuple(self._survey.get(module.partition(".")[0]) or ())

    def is_distribution(self, package: str) -> bool:
        """Whether a package is known to install some module."""
        if not self._distributions:
            self._distributions.update(self.packages, *self._document("modules.json").values())
        return normal_name(package) in self._distributions

    def versions(self, package: str) -> list[str]:
        """Return the versions that were read, oldest first, the yanked ones among them."""
        return list(self._line(f"versions {normal_name(package)}") or ())

    def knows(self, package: str, version: str) -> bool:
        """Whether this release was read."""
        return bool(self._release(normal_name(package), version))

    def version_before(self, package: str, version: str) -> str | None:
        """Return the last version that was read and has lower numbers than this one."""
        earlier = [each for each in self.versions(package) if numbers(each) < numbers(version)]
        return earlier[-1] if earlier else None

    def releases(self, package: str) -> list[Release]:
        """Return the releases that were read, oldest first."""
        package = normal_name(package)
        if package not in self._roots:
            return []
        table = self._release_table(package)
        requirements = [(release_set(ranges), line) for ranges, line in table.get("requires")]
        releases = []
        for position, (version, date, yanked, python) in enumerate(table.get("releases")):
            requires = tuple(line for stating, line in requirements if stating >> position & 1)
            releases.append(Release(version, date, yanked, python, requires))
        return releases

    def date_of(self, package: str, version: str) -> str | None:
        """Return the day of a release in ISO form; None for an unknown release."""
        package = normal_name(package)
        release = self._release(package, version)
        if not release:
            return None
        _, date, *_ = self._release_table(package).get("releases")[release.bit_length() - 1]
        return str(date)

    def has(self, version: str, module: str, name: str | None = None) -> Answer:
        """Return whether this version of a module's provider has the module, or a name in it."""
        package = self.provider(module)
        if package is None:
            return Answer.UNKNOWN
        return _answer(self.presence(module, name), self._release(package, version))

    def history(self, module: str, name: str | None = None) -> list[Span]:
        """Return the answers of `has` for every release of the provider, oldest first."""
        presence = self.presence(module, name)
        spans: list[Span] = []
        for position, version in enumerate(self.versions(self.provider(module) or "")):
            answer = _answer(presence, 1 << position)
            if spans and spans[-1].answer is answer:
                spans[-1] = spans[-1]._replace(last=version)
            else:
                spans.append(Span(answer, version, version))
        return spans

    def versions_with(self, module: str, name: str | None = None) -> list[str]:
        """Return the versions of the provider that have it and are not yanked, oldest first."""
        package = self.provider(module) or ""
        wanted = self.presence(module, name).yes & ~self._yanked(package)
        return [version for i, version in enumerate(self.versions(package)) if wanted >> i & 1]

    def presence(self, module: str, name: str | None = None) -> Presence:
        """Return the answers for all releases, as bits in the order of `versions`."""
        package = self.provider(module)
        if package is None:
            return Presence()
        if self.is_set_by_compiled_code(module, name):
            return Presence(yes=self._every_release(package))
        refusing = self._releases_refusing(package, module, name)
        if refusing:
            return Presence(yes=self._every_release(package) & ~refusing, no=refusing)
        names = self._name_table(package)
        return names.name(module, name) if name else names.module(module)

    def names_in(self, module: str) -> list[str]:
        """Return the names that a module defines in any release of its provider."""
        package = self.provider(module)
        return self._name_table(package).names_in(module) if package else []

    def newest_homes(self, package: str, name: str) -> list[str]:
        """Return the modules in which a package's newest release has a name."""
        newest = self.versions(package)[-1]
        modules = self._name_table(package).modules_listing(name)
        return [each for each in modules if self.has(newest, each, name) is Answer.YES]

    def top_modules_with(self, name: str) -> list[str]:
        """Return the top modules that define a name in some release. This reads every table."""
        return [module for module in self._providers if name in self.names_in(module)]

    def refused(self, module: str, version: str) -> set[str]:
        """Return the former names that a module's `__getattr__` refuses in a version."""
        rows = [row for row in self._document("refused.json")["refused"] if row["module"] == module]
        return {name for row in rows if _covers(row, version) for name in row["names"]}

    def is_set_by_compiled_code(self, module: str, name: str | None) -> bool:
        """Whether every release has a name in a module, although the module's source lacks it."""
        rows = self._document("compiled.json")["compiled"]
        return any(module in row["modules"] and name in row["names"] for row in rows)

    def removal(self, module: str, name: str | None = None) -> Removal | None:
        """Return when the standard library lost a module or a name, if it is known to have."""
        path = f"{module}.{name}" if name else module
        removals, found = self._all_removals(), []
        while path:
            if path in removals:
                found.append(removals[path])
            path = path.rpartition(".")[0]
        return min(found, key=lambda each: numbers(each.python), default=None)

    def addition(self, path: str) -> str | None:
        """Return the first Python with a much-used module or dotted name, if old ones lack it."""
        rows = self._document("added.json")["additions"]
        return next((row["python"] for row in rows if path in row["names"]), None)

    def removed_by(self, python: str) -> set[str]:
        """Return the dotted modules and names that the standard library has lost by a version."""
        rows = self._document("python.json")["removals"]
        past = [row for row in rows if numbers(row["python"]) <= numbers(python)]
        return {name for row in past for name in row["names"]}

    def added_after(self, python: str) -> set[str]:
        """Return the much-used modules and dotted names that only a later Python has."""
        rows = self._document("added.json")["additions"]
        later = [row for row in rows if numbers(row["python"]) > numbers(python)]
        return {name for row in later for name in row["names"]}

    def needs(self, package: str, version: str) -> list[ImportNeed] | None:
        """Return what importing a release needs from outside it; None for an unknown release."""
        package = normal_name(package)
        release = self._release(package, version)
        if not release:
            return None
        rows = self._release_table(package).get("needs")
        return [ImportNeed(*need) for ranges, *need in rows if release_set(ranges) & release]

    def clashes(self, installed: Mapping[str, str]) -> list[Clash]:
        """Return the pairs among these versions in which one cannot be imported beside the other.

        The interpreter's version may be given under PYTHON. A package that is not given, or whose
        version is unknown, is in no clash.
        """
        versions = {normal_name(package): version for package, version in installed.items()}
        return self._clashes(versions)

    def is_clashing(self, importer: str, provider: str, versions: Mapping[str, str]) -> bool:
        """Return whether the importer needs a name that the provider lacks, at these versions."""
        return importer in self._roots and bool(self._unmet(importer, provider, versions))

    def mends(self, clash: Clash, package: str, installed: Mapping[str, str]) -> Nearest:
        """Return the versions of `package`, one side of a clash, that end it and cause no other.

        Only names are weighed: the caller holds a version against the stated requirements.
        """
        package = normal_name(package)
        if package == PYTHON:
            major, minor = min(numbers(each.python) for each in self._removals(clash.needs))
            return Nearest(f"{major}.{minor - 1}", None)
        versions = {normal_name(each): version for each, version in installed.items()}
        tolerated = _pairs(self._clashes(versions))
        candidates = ~self._yanked(package)
        if package == clash.provider:
            # A release in which all the needs are unknown is not known to mend anything.
            providing = 0
            for need in clash.needs:
                providing |= self.presence(need.module, need.name).yes
            candidates &= providing

        known = self.versions(package)
        current = self._release(package, versions[package]).bit_length() - 1

        def first_that_mends(positions: Iterable[int]) -> str | None:
            """Return the first version at these positions that ends the clash and adds none."""
            for position in positions:
                changed = {**versions, package: known[position]}
                if not candidates >> position & 1:
                    continue
                if self._unmet(clash.importer, clash.provider, changed):
                    continue
                if _pairs(self._clashes(changed)) <= tolerated:
                    return known[position]
            return None

        older, newer = reversed(range(current)), range(current + 1, len(known))
        return Nearest(first_that_mends(older), first_that_mends(newer))

    def _release_table(self, package: str) -> Table:
        """Return a package's table of releases. Each is read once."""
        if package not in self._release_tables:
            self._release_tables[package] = Table(self._read(f"{package}.releases.gz"))
        return self._release_tables[package]

    def _name_table(self, package: str) -> NameTable:
        """Return a package's table of names. Each is read once."""
        if package not in self._name_tables:
            table = Table(self._read(f"{package}.names.gz"))
            count = len(self.versions(package))
            self._name_tables[package] = NameTable(table, self._roots[package], count)
        return self._name_tables[package]

    def _clashes(self, versions: Mapping[str, str]) -> list[Clash]:
        """Return the clashes among versions whose packages' names are normalised already."""
        found = []
        for importer in filter(versions.__contains__, self.packages):
            for provider in filter(versions.__contains__, (*self.packages, PYTHON)):
                needs = tuple(self._unmet(importer, provider, versions))
                if needs:
                    found.append(
                        Clash(importer, versions[importer], provider, versions[provider], needs)
                    )
        return found

    def _unmet(self, importer: str, provider: str, versions: Mapping[str, str]) -> list[ImportNeed]:
        """Return what importing `importer` needs and `provider` lacks, at these versions."""
        rows = (self._line(f"bounds {importer}") or {}).get(provider)
        if not rows:
            return []
        importing = self._release(importer, versions[importer])
        providing = self._release(provider, versions[provider])
        unmet = []
        for needing, lacking, *fields in rows:
            if release_set(needing) & importing:
                need = ImportNeed(*fields)
                if provider == PYTHON:
                    is_lacking = self._python_lacks(need, versions)
                else:
                    is_lacking = bool(release_set(lacking) & providing)
                if is_lacking:
                    unmet.append(need)
        return unmet

    def _python_lacks(self, need: ImportNeed, versions: Mapping[str, str]) -> bool:
        """Whether this Python has lost what is needed, and no installed package restores it."""
        removal = self.removal(need.module, need.name)
        if removal is None or numbers(versions[PYTHON]) < numbers(removal.python):
            return False
        return versions.keys().isdisjoint(removal.restored_by)

    def _all_removals(self) -> Mapping[str, Removal]:
        """Return the standard library's removals by their dotted names."""
        if not self._removed:
            for row in self._document("python.json")["removals"]:
                removal = Removal(row["python"], tuple(row.get("restored_by", ())))
                self._removed.update(dict.fromkeys(row["names"], removal))
        return self._removed

    def _removals(self, needs: Iterable[ImportNeed]) -> list[Removal]:
        """Return the removal of each need that the standard library has lost."""
        return list(filter(None, (self.removal(need.module, need.name) for need in needs)))

    def _releases_refusing(self, package: str, module: str, name: str | None) -> int:
        """Return the set of the releases in which a module's `__getattr__` refuses a name."""
        for row in self._document("refused.json")["refused"]:
            if row["module"] == module and name in row["names"]:
                known = enumerate(self.versions(package))
                return sum(1 << position for position, each in known if _covers(row, each))
        return 0

    def _every_release(self, package: str) -> int:
        """Return the set of all of a package's releases."""
        return (1 << len(self.versions(package))) - 1

    def _release(self, package: str, version: str) -> int:
        """Return the set of just this release, which is empty where it is not known."""
        if package not in self._roots:
            return 0
        versions = self._line(f"versions {package}") or []
        if public(version) in versions:  # As nearly always, and it spares comparing them all.
            return int(1 << versions.index(public(version)))
        if package not in self._positions:
            known = enumerate(self.versions(package))
            self._positions[package] = {_comparable(each): position for position, each in known}
        position = self._positions[package].get(_comparable(version))
        return 0 if position is None else 1 << position

    def _yanked(self, package: str) -> int:
        """Return the set of a package's releases that were yanked."""
        return release_set(self._line(f"yanked {package}") or "")

    def _line(self, key: str) -> Any:
        """Return the value of a key in the index, or None. Each line is parsed once."""
        if key not in self._lines:
            self._lines[key] = self._index.get(key)
        return self._lines[key]

    def _document(self, name: str) -> Any:
        """Return the content of a JSON file in matrix/names. Each file is read once."""
        if name not in self._documents:
            self._documents[name] = json.loads(self._read(name))
        return self._documents[name]


def from_folder(folder: str) -> Names:
    """Return the history that a folder holds. Queries raise OSError or ValueError for a bad one."""

    def read(name: str) -> bytes:
        """Return the bytes of a file in the folder."""
        with open(os.path.join(folder, name), "rb") as file:
            return file.read()

    return Names(read)


def _answer(presence: Presence, release: int) -> Answer:
    """Return the answer for one release, which is given as a set of one bit."""
    if presence.yes & release:
        return Answer.YES
    return Answer.NO if presence.no & release else Answer.UNKNOWN


def _comparable(version: str) -> str:
    """Return a version without its local label and its last zeros, as 2.0.0+cpu equals 2.0."""
    return _LAST_ZEROS.sub("", public(version))


def _covers(row: Mapping[str, str], version: str) -> bool:
    """Whether a version is a row's `since` or later, and before its `until` if it has one."""
    if "until" in row and numbers(version) >= numbers(row["until"]):
        return False
    return numbers(version) >= numbers(row["since"])


def _pairs(clashes: Iterable[Clash]) -> set[tuple[str, str]]:
    """Return the importer and the provider of each clash, without their versions."""
    return {(clash.importer, clash.provider) for clash in clashes}
