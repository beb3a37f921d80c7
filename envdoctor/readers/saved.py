"""JSON reports, by themselves or within other text."""

from __future__ import annotations

import itertools
import json
import os
from typing import Any, Iterable, Iterator, NamedTuple, Sequence

from envdoctor.host.files import list_folder
from envdoctor.model import codec, sources
from envdoctor.model.diagnosis import Diagnosis
from envdoctor.model.fact import known
from envdoctor.model.patterns import Pattern
from envdoctor.model.snapshot import Snapshot
from envdoctor.parse.text import CHUNK, Unreadable, in_chunks, read_file
from envdoctor.readers import forms
from envdoctor.readers.clean import clean

LARGEST = 16 << 20
TOO_DEEP = "is JSON that is nested too deeply"
_START_OF_A_REPORT = Pattern(
    r'\{\s*"schema_version"\s*:\s*\d+\s*,\s*"verdict"',
    matches=['{\n  "schema_version": 1,\n  "verdict": "healthy"'],
    misses=['{"schema_version": 1, "name": "other"}'],
)
_START_OF_AN_OBJECT = Pattern(r"\s*(?=\{)", matches=[" {}"], misses=["a {}"], tested_with="match")
_FIRST_KEYS = Pattern(
    r"schema_version[^\n]{0,20}(?:\n[^\n]{0,100})?verdict",
    matches=['>  "schema_version": 1,\n>  "verdict": "healthy"'],
    misses=['"schema_version": 1,\n "name": "other"'],
)
"""They show a report even where each line has been quoted, stamped or escaped."""
_BEFORE_THE_FIRST_KEY = 200
_LARGEST_QUOTED = 1 << 20
_MOST_REPORTS = 8


class _Located(NamedTuple):
    """A report's parsed JSON, and where it stands in a text."""

    data: Any
    start: int
    end: int


class ReportFinder:
    """Takes the reports out of a text that goes by: the error texts in them are no symptoms."""

    def __init__(self) -> None:
        self.reports: list[Diagnosis] = []
        self._searches_left = _MOST_REPORTS

    def without_reports(self, chunks: Iterable[str]) -> Iterator[str]:
        """Yield the text with empty lines in place of its reports, and keep those in `reports`."""
        rest, held = iter(chunks), ""
        for chunk in rest:
            is_start = not held
            may_be_sorted = is_start and _START_OF_AN_OBJECT.match(chunk) and '"findings"' in chunk
            # A chunk is held back for one turn, as a report's first keys may lie across two.
            has_keys = _FIRST_KEYS.search(held[-_BEFORE_THE_FIRST_KEY:] + chunk)
            if self._searches_left and (may_be_sorted or has_keys):
                text = "".join([held, chunk, *itertools.islice(rest, LARGEST // CHUNK)])
                held = self._take_reports(text, is_start)
            else:
                yield from in_chunks(held)
                held = chunk
        yield from in_chunks(held)

    def _take_reports(self, text: str, is_start: bool) -> str:
        """Keep the reports in a text, and return the text without them."""
        found = _at_the_start(text) if is_start else None
        position = 0
        while self._searches_left:
            if found is None:
                keys = _FIRST_KEYS.compiled.search(text, position)
                if keys is None:
                    break
                found, position = _around(text, keys.start()), keys.end()
            self._searches_left -= 1
            if found:
                if found.data is not None:
                    self.reports.append(_decoded(found.data))
                blank = "\n" * text.count("\n", found.start, found.end)
                text, position = text[: found.start] + blank + text[found.end :], found.start
            found = None
        return text


def files_in(paths: Sequence[str]) -> list[str]:
    """Return the paths, with each folder replaced by its .json files, or else its .md files."""
    files = []
    for path in paths:
        files += _files_ending(path, ".json") or _files_ending(path, ".md") or [path]
    return files


def _files_ending(folder: str, suffix: str) -> list[str]:
    """Return the paths of a folder's files that have this suffix."""
    names = (name for name in list_folder(folder) if name.lower().endswith(suffix))
    return [os.path.join(folder, name) for name in names]


def load(path: str) -> Diagnosis:
    """Return the first report in a file, or raise Unreadable."""
    finder = ReportFinder()
    for _ in finder.without_reports([read_file(path, LARGEST)]):
        pass
    if not finder.reports:
        raise Unreadable("holds no JSON report; `envdoctor --json -o FILE` saves one")
    return finder.reports[0]


def _at_the_start(text: str) -> _Located | None:
    """Return the report with which a text begins. Raise Unreadable if that one is broken.

    A formatter such as `jq -S` may have sorted its keys.
    """
    space = _START_OF_AN_OBJECT.match(text)
    if space is None:
        return None
    found = _parsed(text, space.end())
    if found is None and _START_OF_A_REPORT.compiled.match(text, space.end()):
        if len(text) > LARGEST:
            raise Unreadable(f"is a report larger than {LARGEST >> 20} MiB")
        raise Unreadable("is a report that is cut short, or is no longer valid JSON")
    return found


def _around(text: str, first_key: int) -> _Located | None:
    """Return the report whose first key stands here, as it is or with its lines cleaned.

    A broken report on one line, as in our Markdown, is located without data.
    """
    start = text.rfind("{", max(first_key - _BEFORE_THE_FIRST_KEY, 0), first_key)
    if start < 0:
        return None
    found = _parsed(text, start)
    if found:
        return found
    lines = text[start : start + _LARGEST_QUOTED].split("\n")
    cleaned = "\n".join(map(clean, lines))
    found = _parsed(cleaned, 0)
    if found:
        own_lines = lines[: cleaned.count("\n", 0, found.end) + 1]
        return _Located(found.data, start, start + len("\n".join(own_lines)))
    if _START_OF_A_REPORT.match(lines[0]):
        return _Located(None, start, start + len(lines[0]))
    return None


def _parsed(text: str, start: int) -> _Located | None:
    """Return the JSON object that starts here, if it is valid and has the keys of a report."""
    try:
        data, end = json.JSONDecoder(strict=False).raw_decode(text, start)
    except ValueError:
        return None
    except RecursionError as error:
        raise Unreadable(TOO_DEEP) from error
    if "schema_version" in data and {"verdict", "findings"} & set(data):
        return _Located(data, start, end)
    return None


def _decoded(data: Any) -> Diagnosis:
    """Return the Diagnosis in a report's JSON. Raise Unreadable if it is too new or damaged."""
    version = data["schema_version"]
    if isinstance(version, int) and version > codec.SCHEMA_VERSION:
        raise Unreadable(f"is a report of format {version}, which needs a newer envdoctor")
    try:
        report: Diagnosis = codec.decode(Diagnosis, data)
        report.validate()
        forms.check(report)
    except RecursionError as error:
        raise Unreadable(TOO_DEEP) from error
    except (TypeError, ValueError) as error:
        raise Unreadable(f"is a report that has been edited or damaged: {error}") from error
    return report


def can_be_judged_again(report: Diagnosis) -> bool:
    """Whether the report's Snapshots alone give its findings again.

    Those of a check and of an explanation do, unless findings were left out of them.
    """
    if report.comparison or report.resolved or sources.lists_ignored(report.not_checked):
        return False
    is_of_a_text = report.snapshot.told is not None
    is_of_a_check = not report.snapshot.resources.ram.unknown  # A plan measures no RAM.
    return is_of_a_text or is_of_a_check


def snapshots(report: Diagnosis) -> list[Snapshot]:
    """Return the Snapshot of each environment in a report; of a comparison, only its own."""
    found = [report.snapshot]
    if not report.comparison:
        found += [other.snapshot for other in report.others]
    return [_for_any_python(snapshot) for snapshot in found]


def _for_any_python(snapshot: Snapshot) -> Snapshot:
    """Return the Snapshot with plain `python` and `uv` as its programs.

    A shared report's paths are redacted, and no command could use them.
    """
    python = snapshot.python
    if not python.known:
        return snapshot
    plain = python.value._replace(executable="python", uv_off_the_path=None)
    return snapshot._replace(python=known(plain, python.source))
