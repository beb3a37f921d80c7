"""The part of a build's sources that is sure to count: no comments, and nothing under a condition.

Each function returns a text of the same length, with spaces in place of the rest.
"""

from __future__ import annotations

import ast
import re
from typing import Container

from envdoctor.model.patterns import Pattern

_QUOTED = r""""(?:\\.|[^"\n\\])*"|'(?:\\.|[^'\n\\])*'"""
_PYTHON_STRING_OR_COMMENT = Pattern(
    rf"""#.*|"{{3}}[\s\S]*?"{{3}}|'{{3}}[\s\S]*?'{{3}}|({_QUOTED})""",
    matches={"a = '#' # b": "'#'", "a # it's": None, "'''A docstring.'''": None},
)
_C_STRING_OR_COMMENT = Pattern(
    rf"({_QUOTED})|//.*|/\*[\s\S]*?(?:\*/|\Z)",
    matches={'f("//"); // g()': '"//"', "/* a\nb */": None},
)
_DIRECTIVE = Pattern(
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
_ABOUT_THE_TOOLS = Pattern(
    r"version|(?<![a-z])(?:hip|rocm)",
    re.IGNORECASE,
    matches=["torch.__version__", "HIP_BUILD", "is_rocm_pytorch"],
    misses=["chip", "os.name"],
)
_IN_A_LINE = Pattern(r"[^\n]", matches=["a"], misses=["\n"])


def of_cpp(code: str) -> str:
    """Return the live part of C++ or CUDA code. A header's guard is no condition."""
    code = _without_comments(code, _C_STRING_OR_COMMENT)
    lines = code.split("\n")
    open_blocks: list[bool] = []  # Whether each is usually compiled.
    conditional = set()
    for index, line in enumerate(lines):
        directive = _DIRECTIVE.match(line)
        if directive and directive[1] == "if":
            with_the_next = "\n".join([*lines[index : index + 2], ""])
            open_blocks.append(bool(_USUALLY_TRUE.match(with_the_next)))
        elif directive and open_blocks:
            open_blocks.pop()
            if directive[1] == "el":
                open_blocks.append(False)
        if not all(open_blocks):
            conditional.add(index + 1)
    return _without_lines(code, conditional)


def of_script(code: str) -> str:
    """Return the live part of a setup.py; nothing, if this Python cannot parse it.

    Only an `if` about a version or about ROCm is a condition.
    """
    try:
        tree = ast.parse(code)
    except (SyntaxError, ValueError, RecursionError):
        return ""
    conditional: set[int] = set()
    for node in ast.walk(tree):
        if isinstance(node, (ast.If, ast.IfExp)) and _ABOUT_THE_TOOLS.search(ast.dump(node.test)):
            conditional.update(getattr(part, "lineno", 0) for part in ast.walk(node))
    return _without_lines(_without_comments(code, _PYTHON_STRING_OR_COMMENT), conditional)


def strings_in(script: str) -> list[str]:
    """Return the string literals of Python code, with their quotes."""
    return list(filter(None, _PYTHON_STRING_OR_COMMENT.findall(script)))


def _without_comments(code: str, string_or_comment: Pattern[str]) -> str:
    """Return code with spaces for its comments."""
    return string_or_comment.sub(lambda found: found[1] or _IN_A_LINE.sub(" ", found[0]), code)


def _without_lines(code: str, numbers: Container[int]) -> str:
    """Return code with spaces for the lines of these numbers."""
    lines = enumerate(code.split("\n"), 1)
    return "\n".join(" " * len(line) if number in numbers else line for number, line in lines)
