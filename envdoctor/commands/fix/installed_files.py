"""Tell from an environment's files whether an installer has begun to change it."""

from __future__ import annotations

import contextlib
import os
from typing import Iterable, Iterator

from envdoctor.commands.timeouts import DEFAULT_TIMEOUT
from envdoctor.probes.python import interpreter


class InstalledFiles:
    """The files of a Python's packages and their scripts, as they were when this was made."""

    def __init__(self, executable: str) -> None:
        self._folders = _install_folders(executable)
        self._before = set(_files_below(self._folders))

    def are_untouched(self) -> bool:
        """Whether it is sure that no file has been added, removed or rewritten since."""
        return bool(self._folders) and set(_files_below(self._folders)) == self._before


def _install_folders(executable: str) -> set[str]:
    """Return the folders for a Python's packages and scripts; none if it does not answer."""
    answer = interpreter.ask(executable, DEFAULT_TIMEOUT).get()
    if answer is None:
        return set()
    sites = {entry for entry in answer.path if entry.endswith(("site-packages", "dist-packages"))}
    if answer.user_site:
        sites.add(answer.user_site)
    # The scripts of PREFIX/lib/python3.X/site-packages are in PREFIX/bin.
    return sites | {os.path.normpath(os.path.join(site, "../../../bin")) for site in sites}


def _files_below(folders: Iterable[str]) -> Iterator[tuple[str, int]]:
    """Yield each file's path and time of change, but for the bytecode that any import writes."""
    for top in folders:
        for folder, subfolders, names in os.walk(top):
            subfolders[:] = [name for name in subfolders if name != "__pycache__"]
            for name in names:
                path = os.path.join(folder, name)
                with contextlib.suppress(OSError):
                    yield path, os.lstat(path).st_mtime_ns
