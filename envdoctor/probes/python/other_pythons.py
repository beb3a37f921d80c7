"""The other Pythons that the user may have meant. They are read as files, and never run."""

from __future__ import annotations

import os
import shutil
from typing import Iterator

from envdoctor.host.files import list_folder, read_optional
from envdoctor.model import sources
from envdoctor.model.patterns import Pattern
from envdoctor.model.snapshot import OtherPython, Python
from envdoctor.parse import package_files
from envdoctor.probes.python.scripts import python_behind
from envdoctor.probes.python.target import python_in

_PORTABLE = "python_embeded"  # As ComfyUI spells it.
_ENVIRONMENT_FOLDERS = (".venv", "venv", "env", ".env", ".conda", _PORTABLE, "python_embedded")
_MOST_PARENTS = 6
_JUPYTER_HOMES = ("~/.local/share/jupyter", "~/Library/Jupyter", "~/AppData/Roaming/jupyter")
_NUMBERED_PYTHON = Pattern(
    r"python\d\.\d+", matches={"python3.11d": "python3.11"}, misses=["python3"]
)
_SEES_ITS_BASE = Pattern(
    r"(?m)^include-system-site-packages *= *true",
    matches=["include-system-site-packages = true"],
    misses=["include-system-site-packages = false"],
)


def read(own: Python, folder: str | None, search: bool) -> tuple[OtherPython, ...]:
    """Return the other Pythons behind pip and torchrun, and with `search` all that have a torch."""
    behind_scripts = list(_behind_scripts("pip", "torchrun"))
    candidates = behind_scripts
    if search:
        candidates = [*_in_project(folder), *_active(), *behind_scripts, *_on_path(), *_kernels()]
    found: dict[str, OtherPython] = {}
    for candidate in candidates:
        identity = _identity(candidate.executable)
        if not os.path.isfile(candidate.executable) or identity == _identity(own.executable):
            continue
        torch = _torch_version(candidate.executable) if search else None
        if torch or candidate in behind_scripts:
            found.setdefault(identity, candidate._replace(torch=torch))
    return tuple(found.values())


def _venv_of(executable: str) -> str | None:
    """Return the folder of the virtual environment that a Python belongs to, if any."""
    prefix = os.path.dirname(os.path.dirname(executable))
    return prefix if os.path.isfile(os.path.join(prefix, "pyvenv.cfg")) else None


def _identity(executable: str) -> str:
    """Return a path that is the same for all names of one environment's Python."""
    return os.path.realpath(_venv_of(executable) or executable)


def _in_project(folder: str | None) -> Iterator[OtherPython]:
    """Yield the environments in a folder and in those above it, up to its repository's root."""
    for _ in range(_MOST_PARENTS):
        if folder is None or os.path.dirname(folder) == folder:
            return
        for name in _ENVIRONMENT_FOLDERS:
            python = python_in(os.path.join(folder, name))
            if python:
                yield OtherPython(python, f"the project's {name}")
        is_root = os.path.exists(os.path.join(folder, ".git"))
        # A portable Python lies beside the project's folder.
        if is_root and not os.path.isdir(os.path.join(folder, os.pardir, _PORTABLE)):
            return
        folder = os.path.dirname(folder)


def _active() -> Iterator[OtherPython]:
    """Yield the Pythons of the virtual and conda environments that the shell has activated."""
    for variable, kind in (("VIRTUAL_ENV", "virtual"), ("CONDA_PREFIX", "conda")):
        prefix = os.environ.get(variable)
        python = python_in(prefix) if prefix else None
        if python:
            yield OtherPython(python, f"the active {kind} environment")


def _behind_scripts(*names: str) -> Iterator[OtherPython]:
    """Yield the Python that runs each of these scripts on PATH."""
    for name in names:
        script = shutil.which(name)
        python = python_behind(script) if script else None
        if python:
            yield OtherPython(python, sources.python_behind(name))


def _on_path() -> Iterator[OtherPython]:
    """Yield the Pythons that pip3, jupyter, ipython, python and python3 would run."""
    yield from _behind_scripts("pip3", "jupyter", "ipython")
    for name in ("python", "python3"):
        python = shutil.which(name)
        if python:
            yield OtherPython(python, f"`{name}` on PATH")


def _kernels() -> Iterator[OtherPython]:
    """Yield the Python of each of the user's notebook kernels that names one by its full path."""
    import json

    homes = [
        *os.environ.get("JUPYTER_PATH", "").split(os.pathsep),
        os.environ.get("JUPYTER_DATA_DIR", ""),
        *map(os.path.expanduser, _JUPYTER_HOMES),
    ]
    for home in filter(None, homes):
        for name in list_folder(os.path.join(home, "kernels")):
            text = read_optional(os.path.join(home, "kernels", name, "kernel.json"))
            try:
                python = json.loads(text)["argv"][0]
                if os.path.isabs(python):
                    yield OtherPython(python, f"the notebook kernel {name}")
            except (ValueError, LookupError, TypeError):
                continue


def _torch_version(executable: str) -> str | None:
    """Return the version of the torch in a Python's usual site folders, if there is one."""
    for site in _site_folders(executable):
        text = read_optional(os.path.join(site, "torch", "version.py"))
        if text:
            return package_files.assignments(text).get("__version__")
    venv = _venv_of(executable)
    if venv and _SEES_ITS_BASE.search(read_optional(os.path.join(venv, "pyvenv.cfg"))):
        base = os.path.realpath(executable)
        if _venv_of(base) is None:
            return _torch_version(base)
    return None


def _site_folders(executable: str) -> Iterator[str]:
    """Yield the folders where a Python's packages may lie, the one it would search first, first."""
    venv = _venv_of(executable)
    folder, name = os.path.split(os.path.realpath(executable))
    if venv:
        prefixes = [venv]
    elif folder.endswith("bin"):
        prefix = os.path.dirname(folder)
        prefixes = [os.path.expanduser("~/.local"), os.path.join(prefix, "local"), prefix]
    else:
        prefixes = [folder]
    # Outside a virtual environment, several Pythons can share a prefix.
    numbered = None if venv else _NUMBERED_PYTHON.search(name)
    for prefix in prefixes:
        yield os.path.join(prefix, "Lib/site-packages")
        for library in list_folder(os.path.join(prefix, "lib")):
            if numbered is None or library in (numbered[0], "python3"):
                yield os.path.join(prefix, f"lib/{library}/site-packages")
                yield os.path.join(prefix, f"lib/{library}/dist-packages")
