"""Find the tools that envdoctor asks, but never in the working folder."""

from __future__ import annotations

import os
import shutil
import sys
from typing import Iterable


def find_program(name: str, folders: Iterable[str] | None = None) -> str | None:
    """Return a program's path in the first of the folders, by default PATH's, that holds it.

    shutil.which alone would also look in the working folder: always on Windows, and elsewhere for
    a "." or an empty item in PATH. A name with a folder in it is taken as it is.
    """
    if os.path.dirname(name):
        return shutil.which(name)
    for folder in os.get_exec_path() if folders is None else folders:
        if os.path.normpath(folder) == os.curdir:
            continue
        for suffix in _suffixes(name):
            path = shutil.which(os.path.join(folder, name + suffix))
            if path:
                return path
    return None


def _suffixes(name: str) -> list[str]:
    """Return what may follow a program's name in the name of its file."""
    if os.name != "nt":
        return [""]
    suffixes = (os.environ.get("PATHEXT") or ".COM;.EXE;.BAT;.CMD").lower().split(";")
    suffixes = [suffix for suffix in suffixes if suffix]
    return [""] if name.lower().endswith(tuple(suffixes)) else suffixes


def own_folder() -> str:
    """Return envdoctor's folder in the user's cache, which holds the tools that it installs."""
    root = os.environ.get("LOCALAPPDATA" if os.name == "nt" else "XDG_CACHE_HOME")
    return os.path.abspath(os.path.join(root or os.path.expanduser("~/.cache"), "envdoctor"))


def script_folders(target: str) -> list[str]:
    """Return where a virtual environment, or `pip install --target`, has its programs."""
    return [os.path.join(target, "bin"), os.path.join(target, "Scripts")]


def own_uv_folder() -> str:
    """Return the folder into which `setup` installs uv."""
    return os.path.join(own_folder(), "uv")


def other_folders_of_uv() -> list[str]:
    """Return where uv is sought after PATH: beside this Python, and in envdoctor's cache."""
    return [os.path.dirname(sys.executable), *script_folders(own_uv_folder())]
