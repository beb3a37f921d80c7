"""Lines onto a terminal, in colour where it has any."""

from __future__ import annotations

import os
import shutil
import sys
from typing import Iterable

from envdoctor.render.text import Line


def width() -> int:
    return min(shutil.get_terminal_size().columns, 100)


def show(lines: Iterable[Line]) -> None:
    if not sys.stdout.isatty() and not os.environ.get("FORCE_COLOR"):
        sys.stdout.write("".join(f"{line}\n" for line in lines))
        return

    from rich.console import Console
    from rich.text import Text

    # Text objects are never read as markup, and soft wrapping puts no break into a command.
    styled = (Text.assemble((line.head, line.style), line.rest) for line in lines)
    Console(soft_wrap=True).print(Text("\n").join(styled))
