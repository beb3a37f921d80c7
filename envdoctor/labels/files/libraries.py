"""Imports NumPy, Pillow and pyarrow, which are the running Python's and no dependencies of ours."""

from __future__ import annotations

import os
import shutil
import sys
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from envdoctor import isolation
from envdoctor.labels.files.base import CannotScan

_DISTRIBUTIONS = {"PIL": "pillow"}


def libraries(purpose: str, *modules: str) -> list[Any]:
    """Import the modules. Raise CannotScan with the command that installs those that are absent."""
    isolation.admit_environment()
    packages = [module.partition(".")[0] for module in modules]
    missing = [_DISTRIBUTIONS.get(name, name) for name in packages if not _is_installed(name)]
    if missing:
        raise CannotScan(
            f"{purpose} needs {' and '.join(missing)}, which this Python lacks. "
            + _how_to_install(missing)
        )
    return [_imported(module, purpose) for module in modules]


def library(purpose: str, module: str) -> Any:
    """Import one module, as `libraries` does."""
    return libraries(purpose, module)[0]


def _is_installed(package: str) -> bool:
    """Whether there is a package of this name to import."""
    return sys.modules.get(package) is not None or find_spec(package) is not None


def _imported(module: str, purpose: str) -> Any:
    """Import a module that is installed. Raise CannotScan if it is broken."""
    try:
        return import_module(module)
    except Exception as error:
        cause = " ".join(str(error).split())
        raise CannotScan(
            f"{purpose} needs {module}, which fails to import: {cause:.300}. "
            "`envdoctor check` looks for the cause."
        ) from error


def _how_to_install(names: list[str]) -> str:
    """Return the sentence that says how this Python gets these packages."""
    from envdoctor.installers.quoting import word
    from envdoctor.model.snapshot import Shell
    from envdoctor.probes.python.target import is_tool_environment

    python = word(sys.executable, Shell.CMD if os.name == "nt" else Shell.POSIX)
    wanted = " ".join(names)
    if _is_installed("pip"):
        return f"Run: {python} -m pip install {wanted}"
    if is_tool_environment(sys.prefix):
        options = " ".join(f"--with {name}" for name in names)
        return f"Add `{options}` after `uvx` or `uv tool install`."
    if shutil.which("uv"):
        return f"Run: uv pip install --python {python} {wanted}"
    return f"Run `{python} -m ensurepip`, and then: {python} -m pip install {wanted}"
