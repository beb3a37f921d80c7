"""Write a report onto a stream, or into a file.

The model and the renderers are imported late, so that a check starts its child processes first.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import sys
from argparse import Namespace
from typing import TYPE_CHECKING, Callable, Iterable, TextIO

from envdoctor.commands.errors import UsageError
from envdoctor.host import inputs

if TYPE_CHECKING:
    from envdoctor.output.text import Line
    from envdoctor.report import Report


def is_text_on_screen(given: Namespace) -> bool:
    """Whether the options ask for the plain text, and for no file."""
    return given.format == "text" and given.output is None


def conclude(report: Report, given: Namespace) -> int:
    """Present a command's report, and return the exit status that it earns."""
    present(report, given)
    return exit_status(report, bool(given.strict))


def exit_status(report: Report, strict: bool) -> int:
    """Return 1 if a report has an error or, with `strict`, a warning; else 0."""
    from envdoctor.model.diagnosis import fails

    return int(fails(report.findings, strict))


def present(report: Report, given: Namespace, stream: TextIO | None = None) -> None:
    """Write a report in the chosen format to the chosen file, or else to the stream."""
    if given.format == "text":
        from envdoctor.output import redact, text

        shown = redact.for_terminal(report)
        show(lambda width: text.render(shown, width, given.verbose), given.output, stream)
    else:
        converters = {
            "json": report.to_json,
            "markdown": report.to_markdown,
            "html": report.to_html,
        }
        write(converters[given.format](redact=not given.no_redact), given.output, stream)


def show(
    layout: Callable[[int], Iterable[Line]], path: str | None, stream: TextIO | None = None
) -> None:
    """Write the lines that `layout` gives for a width to a file, a stream, or the terminal."""
    from envdoctor.output import terminal, text

    if path is None and stream is None:
        terminal.show(layout(terminal.width()))
    else:
        write(text.joined(layout(text.DEFAULT_WIDTH)), path, stream)


def write(text: str, path: str | None, stream: TextIO | None = None) -> None:
    """Write text to a file, or without one to the stream, which is standard output by default.

    If the file is an input or cannot be written, the text goes to the stream and UsageError is
    raised.
    """
    stream = stream or sys.stdout
    if path is None:
        stream.write(text)
        return
    if inputs.includes(path):
        stream.write(text)
        raise UsageError(f"{path} is an input of this command, so it was not overwritten")
    try:
        _save(text, path)
    except OSError as error:
        stream.write(text)
        raise UsageError(f"cannot write {path}: {error.strerror}") from error


def _save(text: str, path: str) -> None:
    """Create or replace a file, whole or not at all. A device or a pipe is just written to."""
    is_file = os.path.isfile(path) and os.access(path, os.W_OK) and not path.startswith("/dev/")
    if os.path.exists(path) and not is_file:
        with open(path, "w", encoding="utf-8", errors="backslashreplace") as file:
            file.write(text)
        return
    target = os.path.realpath(path)
    draft = os.path.join(os.path.dirname(target), f".envdoctor-{os.urandom(6).hex()}")
    try:
        with open(draft, "x", encoding="utf-8", errors="backslashreplace") as file:
            file.write(text)
        if is_file:
            shutil.copymode(target, draft)
        os.replace(draft, target)
    finally:
        with contextlib.suppress(OSError):
            os.remove(draft)
