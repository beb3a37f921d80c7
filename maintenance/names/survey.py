"""Rebuild matrix/names/survey.gz: the modules of the most downloaded distributions.

pigar's wheel holds a database of the top-level modules in the files of nearly every project on
PyPI, so this command asks no index. research.txt names further distributions, which research code
often imports and few download.
"""

from __future__ import annotations

import argparse
import gzip
import json
import sqlite3
import sys
import tempfile
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from typing import Collection, Iterable, Mapping, Sequence
from zipfile import BadZipFile, ZipFile

from envdoctor.model.patterns import Pattern
from envdoctor.model.versions import normal_name
from maintenance.names import FOLDER
from maintenance.names.modules import STRAYS

_RESEARCH = Path(__file__).with_name("research.txt")
_DATABASE = "pigar/.db.sqlite3"
_QUERY = """SELECT distribution.name, module.name FROM distributions AS distribution
    JOIN top_level_module_names AS module ON module.distribution_id = distribution.id"""
_MOST_STRANGERS = 7
"""A module that more projects of other names ship, such as `utils`, is anybody's."""
_MOST_VARIANTS = 2
_FOR_ONE_CUDA = Pattern(
    r"-cu(?:da)?\d+x?(?:-|$)", matches=["cuml-cu12", "cupy-cuda12x"], misses=["numba-cuda"]
)


def choose(pairs: Iterable[tuple[str, str]], ranking: Sequence[str]) -> dict[str, list[str]]:
    """Return the ranked distributions of each module that plainly is theirs, the usual one first.

    `pairs` are the distributions of a whole index, each with one of its top-level modules.
    """
    shippers: dict[str, set[str]] = defaultdict(set)
    modules: dict[str, set[str]] = defaultdict(set)
    for distribution, module in pairs:
        if module.isidentifier() and not module.startswith("_") and module not in STRAYS:
            shippers[module].add(normal_name(distribution))
            modules[normal_name(distribution)].add(module)
    ranks = {name: rank for rank, name in enumerate(ranking) if not _FOR_ONE_CUDA.search(name)}
    chosen = {module: _owners(module, each, modules, ranks) for module, each in shippers.items()}
    return {module: owners for module, owners in sorted(chosen.items()) if owners}


def _owners(
    module: str,
    shippers: Collection[str],
    modules: Mapping[str, Collection[str]],
    ranks: Mapping[str, int],
) -> list[str]:
    """Return the ranked shippers of a module that are named after it, or that have no other."""
    name = normal_name(module)
    namesakes = {each for each in shippers if name.replace("-", "") in each.replace("-", "")}
    if len(shippers) - len(namesakes) > _MOST_STRANGERS:
        return []
    owners = [e for e in shippers if e in ranks and (e in namesakes or len(modules[e]) == 1)]
    parts = [each for each in owners if each.startswith(f"{name}-")]
    if len(parts) > (_MOST_VARIANTS if name in owners else 1):
        return []  # It is a namespace, such as `azure`, and no one distribution has all of it.
    return sorted(owners, key=lambda each: (each != name, each not in namesakes, ranks[each]))


def _pairs_in(wheel: Path) -> list[tuple[str, str]]:
    """Return each distribution with each of its modules, from pigar's wheel."""
    with ZipFile(wheel) as archive, tempfile.TemporaryDirectory() as folder:
        path = archive.extract(_DATABASE, folder)
        with closing(sqlite3.connect(path)) as database:
            return database.execute(_QUERY).fetchall()


def main(arguments: Sequence[str] | None = None) -> int:
    """Write the table. Return 2 if an input cannot be read."""
    parser = argparse.ArgumentParser("python -m maintenance.names.survey", description=__doc__)
    parser.add_argument("wheel", type=Path, help="pigar's wheel")
    parser.add_argument("ranking", type=Path, help="names, one a line, the most downloaded first")
    parser.add_argument("--file", type=Path, default=FOLDER / "survey.gz")
    options = parser.parse_args(arguments)
    try:
        listed = (file.read_text("utf-8-sig").split() for file in (options.ranking, _RESEARCH))
        ranking = list(dict.fromkeys(normal_name(name) for names in listed for name in names))
        table = choose(_pairs_in(options.wheel), ranking)
    except (OSError, ValueError, KeyError, BadZipFile, sqlite3.Error) as error:
        print(f"error: cannot read the wheel or the ranking: {error}", file=sys.stderr)
        return 2
    lines = (f"{module}\t{json.dumps(owners)}\n" for module, owners in table.items())
    with gzip.GzipFile(options.file, "wb", mtime=0) as file:
        file.write("".join(lines).encode())
    print(f"Wrote {options.file.name} with {len(table)} modules.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
