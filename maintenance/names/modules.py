"""Add to matrix/names/modules.json the modules that some wheels install."""

from __future__ import annotations

import argparse
import json
import sys
from collections import defaultdict
from pathlib import Path
from typing import Iterable, Sequence
from zipfile import BadZipFile, ZipFile

from packaging.utils import parse_wheel_filename

from envdoctor.model.patterns import Pattern
from maintenance.names import FOLDER

STRAYS = frozenset(
    "app benchmark benchmarks build common config data demo doc docs example examples lib main "
    "model models samples scripts setup src test testing tests third_party tools util utils".split()
)
"""Wheels install these by mistake, and an import of one is nearly always the project's own."""
_HELPER = Pattern(
    r"lib.*\.so|\w+__mypyc\..*",
    matches=["libgomp.so"],
    misses=["library.py"],
    tested_with="fullmatch",
)
"""Compiled files that no one imports by name."""


def modules_of(paths: Iterable[str]) -> set[str]:
    """Return the outermost modules among a wheel's files: `google.protobuf`, not `google`."""
    code = [path for path in paths if path.endswith((".py", ".so", ".pyd"))]
    packages = {path.rpartition("/")[0] for path in code if "/__init__." in path}
    found = set()
    for path in code:
        *folders, filename = path.split("/")
        parts = [*folders, filename.partition(".")[0]]
        depth = next((n for n in range(1, len(parts)) if "/".join(parts[:n]) in packages), None)
        outermost = parts[:depth]
        is_public = all(part.isidentifier() and not part.startswith("_") for part in outermost)
        is_helper = depth is None and _HELPER.fullmatch(filename)
        if is_public and not is_helper and len(outermost) <= 3 and parts[0] not in STRAYS:
            found.add(".".join(outermost))
    return found


def main(arguments: Sequence[str] | None = None) -> int:
    """Add the given wheels' modules to the file. Return 2 if a wheel cannot be read."""
    parser = argparse.ArgumentParser("python -m maintenance.names.modules", description=__doc__)
    parser.add_argument("wheels", nargs="+", type=Path, metavar="WHEEL")
    parser.add_argument("--file", type=Path, default=FOLDER / "modules.json")
    options = parser.parse_args(arguments)
    known = defaultdict(list, json.loads(options.file.read_bytes()))
    for wheel in sorted(options.wheels, key=lambda path: path.name.lower()):
        try:
            distribution = parse_wheel_filename(wheel.name)[0]
            with ZipFile(wheel) as archive:
                modules = modules_of(archive.namelist())
        except (OSError, ValueError, BadZipFile) as error:
            print(f"error: cannot read {wheel}: {error}", file=sys.stderr)
            return 2
        for module in modules:
            if distribution not in known[module]:
                known[module].append(distribution)
    lines = [f"{json.dumps(module)}: {json.dumps(known[module])}" for module in sorted(known)]
    options.file.write_bytes(("{\n" + ",\n".join(lines) + "\n}\n").encode())
    print(f"Wrote {options.file.name} with {len(known)} modules.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
