"""matrix/stack.json: the packages that are used around torch."""

from __future__ import annotations

from fnmatch import fnmatchcase
from typing import Any, Sequence

from envdoctor.knowledge.rows import row_of
from envdoctor.model.distributions import Dependency, Installed, as_dependency
from envdoctor.model.named_tuple import NamedTuple
from envdoctor.model.versions import meets, numeric_part, satisfies


class UnstatedBound(NamedTuple):
    """The versions of a package that some releases of torch need without stating it."""

    torch: str
    name: str
    versions: str
    why: str


class KnownImport(NamedTuple):
    """A module that some versions of a package import, and the file that does."""

    name: str
    versions: str
    module: str
    file: str


class LazyParts(NamedTuple):
    """The much-used modules that a package imports only on first use, and whom those import."""

    name: str
    modules: Sequence[str]
    builds_on: Sequence[str]


class Stack:
    """The tables of matrix/stack.json, and the queries on them."""

    def __init__(self, document: Any) -> None:
        self._document = document
        self.names: list[str] = [name for row in document["packages"] for name in row["names"]]
        """The packages of the ML stack, in the order in which a report lists them."""
        self.runtime_modules = {name for row in document["runtimes"] for name in row["modules"]}
        """The modules for which matrix/runtimes.json is worth reading."""

    def module_of(self, name: str) -> str:
        """Return the module that a distribution brings: its own name, unless another is listed."""
        rows = self._document["modules"]
        return next((r["module"] for r in rows if name in r["names"]), name.replace("-", "_"))

    def packages_of(self, module: str) -> list[str]:
        """Return the distributions that are listed as writing a module's files."""
        rows = self._document["modules"]
        return [name for row in rows if row["module"] == module for name in row["names"]]

    def follows_torch(self, name: str) -> bool:
        """Whether a package has to be of torch's time."""
        return any(name in row["names"] for row in self._document["follow_torch"])

    def works_beside(self, name: str, torch: str) -> bool:
        """Whether a package has a release for this torch, as far as its end is known."""
        rows = (row for row in self._document["follow_torch"] if name in row["names"])
        return all(satisfies(torch, row.get("torch", "")) for row in rows)

    def needs_an_older_torch(self, name: str) -> bool:
        """Whether a package is known to have no release for the later torches."""
        return any(name in row["names"] for row in self._document["follow_torch"] if "torch" in row)

    def often_source_only(self) -> list[str]:
        """Return the common packages that have releases with no wheel."""
        return [name for row in self._document["often_source_only"] for name in row["names"]]

    def library_wheel(self, name: str) -> Dependency | None:
        """Return the wheel that has the library which a package otherwise takes from the system."""
        rows = self._document["library_wheels"]
        return next((as_dependency(row["wheel"]) for row in rows if row["name"] == name), None)

    def bounds_beside(self, torch: str) -> list[UnstatedBound]:
        """Return what a release of torch needs of other packages without stating it."""
        rows = (row_of(UnstatedBound, row) for row in self._document["beside_torch"])
        return [row for row in rows if satisfies(torch, row.torch)]

    def known_imports(self, name: str, version: str) -> list[KnownImport]:
        """Return the listed imports of a release that the history of names lacks."""
        rows = (row_of(KnownImport, row) for row in self._document["import_needs"])
        return [row for row in rows if row.name == name and satisfies(version, row.versions)]

    def lazy_parts(self) -> list[LazyParts]:
        """Return the lazy packages, each with the modules that most of its users end up loading."""
        return [row_of(LazyParts, row) for row in self._document["lazy_parts"]]

    def replacement(self, dotted_name: str) -> str | None:
        """Return the line of code that stands in for importing a removed name."""
        module, _, name = dotted_name.rpartition(".")
        for row in self._document["replacements"]:
            if any(fnmatchcase(dotted_name, old) for old in row["old"]):
                line: str = row["new"]
                return line.replace("{module}", module).replace("{name}", name)
        return None

    def replacements_in(self, module: str) -> list[str]:
        """Return the lines of code that stand in for the removed names of a module."""
        olds = (old for row in self._document["replacements"] for old in row["old"])
        of_module = (old for old in olds if old.rpartition(".")[0] == module)
        return list(filter(None, map(self.replacement, of_module)))

    def is_hosted(self, dotted_name: str) -> bool:
        """Whether a name lies in a module that only another program supplies."""
        modules = (module for row in self._document["hosted_modules"] for module in row["modules"])
        return any(f"{dotted_name}.".startswith(f"{module}.") for module in modules)

    def unstated_bounds(self) -> list[tuple[str, str, str]]:
        """Return each package, its versions, and a bound that only its compiled code states."""
        rows = self._document["checked_on_import"]
        return [(r["name"], r["versions"], each) for r in rows for each in r.get("unstated", ())]

    def checks_on_import(self, package: Installed, dependency: str, version: str | None) -> bool:
        """Whether a package cannot be imported while its requirement on another is unmet.

        `version` is that of the other, or None if it is missing.
        """
        return any(
            row["name"] == package.name
            and (
                dependency in row["checks"]
                or (version is not None and dependency in row.get("if_installed", ()))
            )
            and (version is None or meets(version, row.get("fails_with", "")))
            and satisfies(numeric_part(package.version), row["versions"])
            for row in self._document["checked_on_import"]
        )
