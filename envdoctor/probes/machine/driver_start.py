"""Start the process that asks NVML and CUDA. This imports little, so that it starts early."""

from __future__ import annotations

import sys

from envdoctor import resources
from envdoctor.host.processes import Child, Children

_BOOTSTRAP = (
    "import sys; sys.path[:] = sys.argv[1:]\n"
    "from envdoctor.probes.machine.driver_child import {function}; {function}()"
)
_START_OF_AN_ANSWER = b'\n["'


def start_driver(children: Children, function: str = "main", timeout: float | None = None) -> Child:
    """Run a function of driver_child.py. Each answer starts its deadline anew."""
    path = resources.import_path()
    argv = (sys.executable, "-S", "-B", "-c", _BOOTSTRAP.format(function=function), *path)
    return children.start(*argv, timeout=timeout, sign_of_life=_START_OF_AN_ANSWER)
