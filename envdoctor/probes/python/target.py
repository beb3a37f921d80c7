"""Choose the Python to examine, and start it. This imports little, so that it starts early."""

from __future__ import annotations

import os
import shutil
import sys

from envdoctor import resources
from envdoctor.host.processes import Child, Children
from envdoctor.host.programs import find_program
from envdoctor.model.named_tuple import NamedTuple
from envdoctor.model.patterns import Pattern
from envdoctor.probes import LOCATED_PACKAGES, THIS_PYTHON

_IN_UV_CACHE = Pattern(
    r"[\\/](archive|environments)-v\d+[\\/]",
    matches=["/home/me/.cache/uv/archive-v0/Xy1", r"C:\uv\cache\environments-v2\a1"],
    misses=["/data/archive-video/venv"],
)


class Target(NamedTuple):
    """The Python that is to be examined."""

    executable: str
    chosen_by: str
    own: bool = False
    """It is the one that runs envdoctor."""


def choose_python(requested: str | None) -> Target:
    """Return the requested Python, else our own, unless that is only a tool's environment."""
    if requested is not None and requested != THIS_PYTHON:
        return Target(_executable_named_by(requested), "--python")
    if requested is None and is_tool_environment(sys.prefix):
        return _users_python()
    return Target(sys.executable, "the Python that runs envdoctor", own=True)


def _executable_named_by(requested: str) -> str:
    """Return the executable that a path, an environment's folder or a command's name means."""
    path = os.path.expanduser(requested) or os.curdir
    if os.path.isdir(path):
        path = python_in(path) or path
    path = shutil.which(path) or path
    return os.path.abspath(path) if os.path.exists(path) else path


def _users_python() -> Target:
    """Return the active environment's Python, else the first on PATH that is not ours."""
    for variable in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        prefix = os.environ.get(variable)
        python = python_in(prefix) if prefix and prefix != sys.prefix else None
        if python:
            return Target(python, variable)
    own_folder = os.path.dirname(sys.executable)
    others = [folder for folder in os.get_exec_path() if folder != own_folder]
    python = find_program("python", others) or find_program("python3", others)
    return Target(python or "python", "PATH")


def python_in(prefix: str) -> str | None:
    """Return the Python in an environment's folder, even if it is a broken link."""
    for name in ("bin/python", "Scripts/python.exe", "python.exe"):
        path = os.path.join(prefix, name)
        if os.path.lexists(path):
            return path
    return None


def is_tool_environment(prefix: str) -> bool:
    """Whether pipx or uv made this environment to hold one tool."""
    if _IN_UV_CACHE.search(prefix):
        return True
    receipts = ("pipx_metadata.json", "uv-receipt.toml")
    return any(os.path.exists(os.path.join(prefix, name)) for name in receipts)


def start_python(children: Children, target: Target) -> Child:
    """Start the target on the script that describes it."""
    script = resources.read("probes/python/interpreter_child.py").decode()
    path = []
    if target.own:  # A script may have changed sys.path, and that is what its imports will use.
        path = [str(entry) or os.curdir for entry in sys.path]
    return children.start(target.executable, "-B", "-c", script, ",".join(LOCATED_PACKAGES), *path)
