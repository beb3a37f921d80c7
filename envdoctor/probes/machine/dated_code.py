"""The places in an extension's sources that work only with some torch releases or some GPUs."""

from __future__ import annotations

import re
from typing import Iterator, Sequence

from envdoctor.knowledge.extensions import SourceEdit
from envdoctor.model.snapshot import DatedCode
from envdoctor.probes.machine import compiled_files


def find(folder: str, edits: Sequence[SourceEdit], most_files: int) -> Iterator[DatedCode]:
    """Yield each match of these edits in a folder, whichever torch the edit is for."""
    files = compiled_files.read(folder, most_files)
    whole = "\n".join(files.values())
    script = {name: code for name, code in files.items() if name == compiled_files.SCRIPT}
    sources = {
        name: compiled_files.always_compiled(code)
        for name, code in files.items()
        if name not in script
    }
    for edit in edits:
        searched = script if edit.in_script else sources
        context = "".join(script.values()) if edit.in_script else whole
        if not re.search(edit.only, context) or (edit.unless and re.search(edit.unless, context)):
            continue
        for file, code in searched.items():
            for match in re.finditer(edit.pattern, code):
                line = code.count("\n", 0, match.start()) + 1
                yield DatedCode(edit.name, folder, file, line, " ".join(match[0].split()))
