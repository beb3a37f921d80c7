"""The files that a folder's setup.py compiles, as far as its text shows. It is never run."""

from __future__ import annotations

import os
import posixpath
from itertools import islice
from typing import Collection, Iterator

from envdoctor.host.files import read_optional
from envdoctor.model.patterns import Pattern
from envdoctor.probes.machine.cuda_headers import INCLUDE, SOURCE_SUFFIXES

SCRIPT = "setup.py"

_MOST_FOLDERS = 500
_PYTHON_STRING = r"""("{3}[\s\S]*?"{3}|'{3}[\s\S]*?'{3}|"(?:\\.|[^"\n\\])*"|'(?:\\.|[^'\n\\])*')"""
_PYTHON_STRING_OR_COMMENT = Pattern(
    rf"{_PYTHON_STRING}|#.*", matches={"a = '#' # b": "'#'", "a # it's": None}
)
_C_STRING_OR_COMMENT = Pattern(
    r"""("(?:\\.|[^"\n\\])*")|//.*|/\*[\s\S]*?\*/""",
    matches={'f("//"); // g()': '"//"', "/* a\nb */": None},
)
_PART_OF_A_PATH = Pattern(r"[\w.+-]+", matches={"'_ext-src/a.cu'": "_ext-src"})
_LISTS_A_FOLDER = Pattern(
    r"glob\(|\b(?:walk|listdir)\(", matches=["glob.glob(a)", "os.listdir(a)"], misses=["global a"]
)
_LISTS_SUBFOLDERS = Pattern(
    r"""["'/]\*\*?["'/]|\b(?:rglob|walk)\(""",
    matches=["join(a, '**', '*.cu')", "'csrc/*/*.cu'"],
    misses=["'csrc/*.cu'", "setup(**options)"],
)
_CONDITION = Pattern(
    r"[ \t]*#[ \t]*(if|el|endif)",
    matches={"#ifdef A": "if", " # else": "el"},
    misses=["#include <a>"],
    tested_with="match",
)
_USUALLY_TRUE = Pattern(
    r"\s*#\s*(?:ifdef +(?:WITH_CUDA|__CUDACC__)\s|ifndef +(\w+)\s+#\s*define +\1[ \t]*\n)",
    matches=["#ifdef WITH_CUDA\n", "#ifndef OPS_H\n#define OPS_H\n"],
    misses=["#if TORCH_VERSION_MAJOR < 2\n", "#ifndef AT_CHECK\n#define AT_CHECK TORCH_CHECK\n"],
    tested_with="match",
)


def read(folder: str, most_files: int) -> dict[str, str]:
    """Return the code of setup.py and of each file that it compiles, by their relative paths.

    Comments are left out, and the lines keep their numbers. A script that does not build with
    torch gives nothing, and so do folders with more than `most_files` sources.
    """
    script = _without_comments(read_optional(f"{folder}/{SCRIPT}"), _PYTHON_STRING_OR_COMMENT)
    if "cpp_extension" not in script:
        return {}
    strings = " ".join(_PYTHON_STRING_OR_COMMENT.findall(script))
    named = set(_PART_OF_A_PATH.findall(strings))
    present = list(_sources(folder, named, bool(_LISTS_SUBFOLDERS.search(script))))
    if len(present) > most_files:
        return {}
    suffixes = tuple(named.intersection(SOURCE_SUFFIXES) or (".cu", ".cpp"))
    listed = suffixes if _LISTS_A_FOLDER.search(script) else ()
    waiting = [
        path for path in present if posixpath.basename(path) in named or path.endswith(listed)
    ]
    files = {SCRIPT: script}
    while waiting:
        path = waiting.pop()
        if path not in files:
            files[path] = _without_comments(read_optional(f"{folder}/{path}"), _C_STRING_OR_COMMENT)
            for header in INCLUDE.findall(always_compiled(files[path])):
                waiting += _found(header, path, present)
    return dict(sorted(files.items()))


def always_compiled(code: str) -> str:
    """Return C++ code with an empty line for each that depends on a condition."""
    lines, kept = code.split("\n"), []
    conditions: list[bool] = []
    for index, line in enumerate(lines):
        directive = _CONDITION.match(line)
        if directive and directive[1] == "if":
            conditions.append(bool(_USUALLY_TRUE.match("\n".join([*lines[index : index + 2], ""]))))
        elif directive:
            conditions[-1:] = [False] if directive[1] == "el" else []
        kept.append(line if all(conditions) else "")
    return "\n".join(kept)


def _without_comments(code: str, string_or_comment: Pattern[str]) -> str:
    """Return code in which only the line ends of each comment are left."""
    return string_or_comment.sub(lambda found: found[1] or "\n" * found[0].count("\n"), code)


def _sources(project: str, named: Collection[str], with_subfolders: bool) -> Iterator[str]:
    """Yield the C++ and CUDA files in the folders that the script names, less other projects'."""
    for folder, subfolders, names in islice(os.walk(project), _MOST_FOLDERS):
        relative = os.path.relpath(folder, project).replace(os.sep, "/")
        takes_all = with_subfolders and relative != "."
        subfolders[:] = [
            name
            for name in subfolders
            if (takes_all or name in named) and not os.path.isfile(f"{folder}/{name}/{SCRIPT}")
        ]
        for name in names:
            if name.endswith(SOURCE_SUFFIXES) and os.path.isfile(f"{folder}/{name}"):
                yield posixpath.normpath(f"{relative}/{name}")


def _found(header: str, includer: str, present: Collection[str]) -> list[str]:
    """Return the project's files that an #include can mean, of which one beside it comes alone."""
    beside = posixpath.normpath(posixpath.join(posixpath.dirname(includer), header))
    if beside in present:
        return [beside]
    return [path for path in present if f"/{path}".endswith(f"/{header}")]
