"""Run in a project's new environment: try imports with no network, and report each as JSON.

Its argument is a file with a list of [module, name, is_attribute]. It imports nothing of
envdoctor's, and runs on Python 3.7.
"""

import functools
import importlib
import json
import os
import socket
import sys
import traceback
import types
from typing import Any, List, Optional

_asked_the_network: List[bool] = []


def _refuse(*arguments: Any, **options: Any) -> None:
    """Stand in for a look-up or a connection."""
    _asked_the_network.append(True)
    raise OSError("envdoctor tries imports with no network")


def _cut_off_the_network() -> None:
    """Make Python's own sockets fail, except those within this machine's file system."""
    connect = socket.socket.connect

    def connect_locally(self: socket.socket, address: Any) -> None:
        """Connect only to a path."""
        if isinstance(address, tuple):
            _refuse()
        connect(self, address)

    socket.getaddrinfo = _refuse  # type: ignore[assignment]
    socket.socket.connect = connect_locally  # type: ignore[method-assign, assignment]


def _attribute(owner: Any, name: str) -> Any:
    """Return an attribute. It may be a loaded submodule whose name its package has deleted."""
    if isinstance(owner, types.ModuleType) and not hasattr(owner, name):
        return sys.modules.get(f"{owner.__name__}.{name}") or getattr(owner, name)
    return getattr(owner, name)


def _load(module: str, name: Optional[str], is_attribute: bool) -> None:
    """Do what the project's statement does."""
    if name is None or name == "*":
        importlib.import_module(module)
    elif is_attribute:
        functools.reduce(_attribute, name.split("."), importlib.import_module(module))
    else:
        statement = compile(f"from {module} import {name}", "<string>", "exec")
        exec(statement, {})


def _is_of_the_standard_library(path: str) -> bool:
    """Whether a file is one of Python's own, other than those that carry out an import."""
    is_inside = path.startswith(os.path.dirname(os.__file__) + os.sep)
    return is_inside and "site-packages" not in path and "importlib" not in path


def main() -> None:
    """Print one line for each import: null, or what it raised."""
    with open(sys.argv[1], encoding="utf-8") as file:
        imports = json.load(file)
    results = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    os.chdir(os.path.dirname(sys.argv.pop()))  # Some packages write files as they are imported.
    _cut_off_the_network()
    for module, name, is_attribute in imports:
        failure = None
        _asked_the_network.clear()
        try:
            _load(module, name, is_attribute)
        except BaseException as error:
            cause: BaseException = error
            while cause.__cause__:
                cause = cause.__cause__
            frames = traceback.extract_tb(cause.__traceback__)
            failure = {
                "error": f"{type(cause).__name__}: {str(cause).strip()}".strip()[:1000],
                "traceback": traceback.format_exc()[-8000:],
                "frames": [[frame.filename, frame.lineno] for frame in frames],
                "needs_network": bool(_asked_the_network),
                "by_python": bool(frames) and _is_of_the_standard_library(frames[-1].filename),
            }
        print("\nenvdoctor " + json.dumps(failure), file=results)
    os._exit(0)  # Some packages hang or crash as Python ends.


if __name__ == "__main__":
    main()
