"""Pipenv's Pipfile."""

from __future__ import annotations

from typing import Any, Mapping

from packaging.markers import Marker, default_environment

from envdoctor.manifests.indexes import PYPI, Indexes
from envdoctor.manifests.requirements import want_of
from envdoctor.manifests.toml import Document
from envdoctor.model.wants import Manifest


def read(text: str, name: str, folder: str, manifest: Manifest, markers: Mapping[str, str]) -> None:
    """Add the table `packages` to a manifest. Those for development are left out."""
    document = Document(text, name)
    python = document.get("requires.python_version", "")
    manifest.python = python or document.get("requires.python_full_version", "") or None
    for package, entry in document.get("packages", {}).items():
        with document.entry(package, manifest) as where:
            table = {"version": entry} if isinstance(entry, str) else entry
            version = table.get("version", "*").replace(" ", "")
            want = want_of(package, "" if version == "*" else version, _url(table), where)
            if want and _applies(table, markers):
                extras = tuple(map(str, table.get("extras", ())))
                want = want._replace(extras=extras, editable=bool(table.get("editable")))
                manifest.wants.append(_index(document, table.get("index")).bind(want))
    manifest.problems += document.problems


def _url(table: Mapping[str, Any]) -> str | None:
    """Return the repository, the file or the folder that an entry names."""
    if "git" not in table:
        return table.get("file") or table.get("path")
    url = table["git"] if table["git"].startswith("git+") else f"git+{table['git']}"
    return f"{url}@{table['ref']}" if "ref" in table else str(url)


def _applies(table: Mapping[str, Any], markers: Mapping[str, str]) -> bool:
    """Whether an entry is for this machine. A marker's variable may be a key of its own."""
    tests = [f"{key} {table[key]}" for key in default_environment() if key in table]
    tests += [table["markers"]] if "markers" in table else []
    return all(Marker(test).evaluate(dict(markers)) for test in tests)


def _index(document: Document, name: str | None) -> Indexes:
    """Return where Pipenv looks for a package: the source that it names, or else the first."""
    found = Indexes()
    for source in document.tables("source"):
        if name in (None, source.get("name")):
            found.main = str(source.get("url", PYPI))
            break
    return found
