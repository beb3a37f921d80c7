"""Parse the top level of a Python file, skipping the bodies of its functions and classes.

The bodies are most of a file, and a regular expression passes over them many times faster than
the parser. A cut in the wrong place leaves an open bracket or a stray indent, so the outline fails
to parse, and the whole file is parsed in its place.
"""

from __future__ import annotations

import ast
import re
import warnings
from typing import Sequence

from envdoctor.model.patterns import Pattern

_STRING = "|".join(
    (
        r'"""[^"\\]*(?:(?:\\.|"(?!""))[^"\\]*)*"""',
        r"'''[^'\\]*(?:(?:\\.|'(?!''))[^'\\]*)*'''",
        r'"(?!"")[^"\\\n]*(?:\\.[^"\\\n]*)*"',
        r"'(?!'')[^'\\\n]*(?:\\.[^'\\\n]*)*'",
    )
)
_COMMENT = r"#[^\n]*(?=\n)"
_CODE = r"""[^"'#\\\n]*"""
_DEEPER = r"(?P=indent)[ \t]"
_BLANK = r"[ \t]*[#\n]"
_HEADER = (
    rf"(?:async def|def|class) {_CODE}?"
    rf"(?:(?:{_STRING}|{_COMMENT}|\n(?={_DEEPER}|(?P=indent)[\])]|{_BLANK})){_CODE}?)*?:"
)
_BODY = (
    rf"[ \t]*(?:{_COMMENT})?(?=(?:\n[ \t]*(?:{_COMMENT})?)*?\n{_DEEPER})"
    rf"(?:(?:\n(?={_DEEPER}|{_BLANK})|{_STRING}|{_COMMENT}|\\\n){_CODE})*"
)
_DEFINITION_OR_TEXT = Pattern(
    rf"(?P<header>\n(?P<indent>[ \t]*){_HEADER})(?P<body>{_BODY})|{_STRING}|{_COMMENT}",
    re.DOTALL,
    matches=["\ndef f(\n    a,\n):\n    return a\n", "\n    class A:  # Why.\n        b = 1\n"],
    misses=["\ndef f(): return 1\n", "\nclassic = 1\n"],
)


def parse_outline(
    text: str, keep: Sequence[str] = (), keep_classes: bool = False
) -> tuple[ast.Module, str]:
    """Return the outline's syntax tree and its text. Raises what `ast.parse` raises."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # An invalid escape in another's file is not our business.
        shortened = outline(text, keep, keep_classes)
        try:
            return ast.parse(shortened), shortened
        except SyntaxError:
            return ast.parse(text), text


def parse_without_functions(text: str) -> ast.Module:
    """Return the syntax tree of a file's top level and its classes. Raises as `ast.parse` does."""
    return parse_outline(text, keep_classes=True)[0]


def body_of(function: ast.FunctionDef, text: str) -> list[ast.stmt]:
    """Return the body that an outline has left out; none for a generator or what cannot be read."""
    lines = text.split("\n")
    start = function.lineno - 1
    while start < len(lines) and not lines[start].lstrip().startswith("def "):
        start += 1  # Python 3.7 gives the line of the first decorator.
    match = _DEFINITION_OR_TEXT.match("\n".join(["", *lines[start:], ""]))
    if match is None or not match["body"] or "yield" in match[0]:
        return []
    opening = "if 1:" if match["indent"] else "pass"
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(opening + match[0])
    except (SyntaxError, ValueError):
        return []
    found = next(each for each in ast.walk(tree) if isinstance(each, ast.FunctionDef))
    return ast.increment_lineno(found, start - 1).body


def outline(text: str, keep: Sequence[str] = (), keep_classes: bool = False) -> str:
    """Put `pass` for the body of each definition that holds none of the words in `keep`.

    Lines keep their numbers.
    """

    def shorten(match: re.Match[str]) -> str:
        """Return a matched definition without its body, or outlined if it holds a word to keep."""
        body = match["body"]
        if not body:
            return match[0]
        is_kept = keep_classes and match["header"].lstrip().startswith("class")
        if is_kept or any(word in match[0] for word in keep):
            return match["header"] + outline(body, keep, keep_classes)
        return match["header"] + " pass" + "\n" * body.count("\n")

    return _DEFINITION_OR_TEXT.sub(shorten, f"\n{text}\n")[1:-1]
