"""The places in an extension's sources that work only with some torch releases or some GPUs."""

from __future__ import annotations

import re
from itertools import islice
from typing import Iterator, Sequence

from envdoctor.knowledge.extensions import SourceEdit
from envdoctor.model.snapshot import DatedCode
from envdoctor.probes.machine import compiled_files
from envdoctor.probes.machine.compiled_files import Code

_MOST_MATCHES_IN_A_FILE = 500


def find(folder: str, edits: Sequence[SourceEdit], most_files: int) -> Iterator[DatedCode]:
    """Yield each match of these edits in a folder, whichever torch the edit is for.

    A row without a replacement is for what the earlier rows leave, so it skips their matches.
    """
    files = compiled_files.read(folder, most_files)
    script = {name: code for name, code in files.items() if name == compiled_files.SCRIPT}
    sources = {name: code for name, code in files.items() if name not in script}
    replaced: dict[str, set[int]] = {name: set() for name in files}
    for edit in edits:
        if not _applies(edit, list((script if edit.in_script else files).values())):
            continue
        for file, code in (script if edit.in_script else sources).items():
            for start, text in _live_matches(edit.pattern, code):
                if edit.replacement is not None:
                    replaced[file].update(range(start, start + len(text)))
                elif start in replaced[file]:
                    continue
                line = code.whole.count("\n", 0, start) + 1
                yield DatedCode(edit.name, folder, file, line, " ".join(text.split()))


def _applies(edit: SourceEdit, files: Sequence[Code]) -> bool:
    """Whether the files have what an edit presumes, and nowhere what rules it out."""
    if edit.unless and any(re.search(edit.unless, each.whole) for each in files):
        return False
    return any(re.search(edit.only, each.live) for each in files)


def _live_matches(pattern: str, code: Code) -> Iterator[tuple[int, str]]:
    """Yield the start and the text of each match, less what is not live at its two ends.

    The whole text is searched, as sed will search it.
    """
    for match in islice(re.finditer(pattern, code.whole), _MOST_MATCHES_IN_A_FILE):
        text = code.live[match.start() : match.end()].lstrip()
        if text:
            yield match.end() - len(text), text.rstrip()
