"""The files that a folder's setup.py compiles, as far as its text shows. It is never run."""

from __future__ import annotations

import os
from itertools import islice
from typing import Iterator

from envdoctor.host.files import read_optional
from envdoctor.model.named_tuple import NamedTuple
from envdoctor.model.patterns import Pattern
from envdoctor.parse import live_code
from envdoctor.probes.machine.cuda_headers import INCLUDE, SOURCE_SUFFIXES

SCRIPT = "setup.py"

_MOST_FOLDERS = 500
_HEADERS = (".h", ".hpp", ".cuh")
_PART_OF_A_PATH = Pattern(
    r"(?:-I)?([\w.+-]+)", matches={"'_ext-src/a.cu'": "_ext-src", "'-Iinclude'": "include"}
)
_INCLUDE_FLAG = Pattern(r"""["']-I[^/]""", matches=["'-I{}'", '"-Iinc"'], misses=["'-I/usr'"])
_MAKES_A_PATH_ABSOLUTE = Pattern(
    r"abspath|realpath|getcwd|\.(?:resolve|absolute)\(", matches=["abspath(a)"], misses=["join(a)"]
)
_LISTED_SUFFIX = Pattern(
    r"""["'*](\.c(?:u|c|pp|xx|(?=\*)))\*?["']""",
    matches={"glob('src/*.cu')": ".cu", "endswith('.cpp')": ".cpp", "'*.c*'": ".c"},
    misses=["'a.cu'", "'*.csv'"],
)
_LISTS_SUBFOLDERS = Pattern(
    r"""["'/]\*\*?["'/]|\b(?:rglob|walk)\(""",
    matches=["join(a, '**', '*.cu')", "'csrc/*/*.cu'"],
    misses=["'csrc/*.cu'", "setup(**options)"],
)


class Code(NamedTuple):
    """The text of one file."""

    whole: str
    live: str
    """The same, with spaces for what is not sure to count."""


def read(folder: str, most_files: int) -> dict[str, Code]:
    """Return setup.py and each file in the folder that it compiles, by their relative paths.

    A script that does not build with torch gives nothing, and so do folders with more than
    `most_files` sources. Headers are followed up to that number.
    """
    project = os.path.realpath(folder)
    text = read_optional(os.path.join(project, SCRIPT))
    script = live_code.of_script(text) if "cpp_extension" in text else ""
    if not script:
        return {}
    present = dict(_sources(project, script))
    if sum(map(len, present.values())) > most_files:
        return {}
    files = {SCRIPT: Code(text, script)}
    waiting = list(_compiled(present, script, project))
    while waiting and len(files) <= most_files:
        path = os.path.realpath(waiting.pop())
        name = os.path.relpath(path, project).replace(os.sep, "/")
        if name not in files and not name.startswith("../") and name.isprintable():
            text = read_optional(path)
            files[name] = Code(text, live_code.of_cpp(text))
            for header in INCLUDE.findall(files[name].live):
                places = (f"{each}/{header}" for each in (os.path.dirname(path), *present))
                waiting += islice(filter(os.path.isfile, places), 1)
    return dict(sorted(files.items()))


def relative_includes(folder: str) -> tuple[str, ...]:
    """Return the folders of headers, if setup.py gives the compiler only relative paths to them.

    ninja runs the compiler in another folder, from which those paths lead nowhere.
    """
    script = live_code.of_script(read_optional(os.path.join(folder, SCRIPT)))
    if not _INCLUDE_FLAG.search(script) or _MAKES_A_PATH_ABSOLUTE.search(script):
        return ()
    with_files = _sources(folder, script)
    return tuple(each for each, names in with_files if any(n.endswith(_HEADERS) for n in names))


def _names_in(script: str) -> set[str]:
    """Return each part of a path in a script's strings."""
    return set(_PART_OF_A_PATH.findall(" ".join(live_code.strings_in(script))))


def _sources(project: str, script: str) -> Iterator[tuple[str, list[str]]]:
    """Yield the folders that the script names, less other projects', with their C++ files."""
    named, with_subfolders = _names_in(script), _LISTS_SUBFOLDERS.search(script)
    for folder, subfolders, names in islice(os.walk(project), _MOST_FOLDERS):
        takes_all = with_subfolders and folder != project
        subfolders[:] = [
            name
            for name in sorted(subfolders)
            if (takes_all or name in named) and not os.path.isfile(f"{folder}/{name}/{SCRIPT}")
        ]
        sources = (name for name in names if name.endswith(SOURCE_SUFFIXES))
        yield folder, [name for name in sources if os.path.isfile(f"{folder}/{name}")]


def _compiled(present: dict[str, list[str]], script: str, project: str) -> Iterator[str]:
    """Yield the sources that the script names, or lists by their suffix.

    A listing is taken to be of the project's top only if no subfolder has sources.
    """
    has_subfolders = any(names for folder, names in present.items() if folder != project)
    named, suffixes = _names_in(script), tuple(_LISTED_SUFFIX.findall(script))
    for folder, names in present.items():
        listed = () if folder == project and has_subfolders else suffixes
        for name in names:
            if name in named or os.path.splitext(name)[1].startswith(listed):
                yield f"{folder}/{name}"
