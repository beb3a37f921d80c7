"""What the examined Python says of itself."""

from __future__ import annotations

import os
from typing import Any, Optional

from envdoctor.host.files import read_optional
from envdoctor.host.processes import Child, Children, Ending, Outcome
from envdoctor.host.programs import find_program, other_folders_of_uv
from envdoctor.model.fact import Fact, failed, known
from envdoctor.model.named_tuple import NamedTuple
from envdoctor.model.patterns import Pattern
from envdoctor.model.snapshot import Python
from envdoctor.probes.python.target import Target, start_python

_MARKER = "\nenvdoctor-interpreter:"  # What interpreter_child.py prints before its answer.
_MADE_BY_UV = Pattern(
    r"(?m)^uv *=", matches=["home = /usr/bin\nuv = 0.5.4"], misses=["prompt = uv = x"]
)


class Interpreter(NamedTuple):
    """What the examined Python said of itself."""

    python: Python
    path: list[str]
    origins: dict[str, Optional[str]]
    """The file that importing each package would run."""
    machine: Optional[str]
    stdlib: str
    header: str
    """Where its Python.h belongs."""
    suffixes: list[str]
    """Those of the extension modules that it imports, its own first."""
    editables: dict[str, str]
    """The modules that setuptools' import hooks map to a project's folder."""
    program: Optional[str]
    """The binary that runs, behind any link or wrapper script; None except on Linux."""
    library_path: str
    """LD_LIBRARY_PATH, as it reaches that binary."""
    preload: str
    """LD_PRELOAD, likewise."""
    user_site: Optional[str] = None
    builtins: tuple[str, ...] = ()
    """The modules that are compiled into it, and so have no file."""
    base: str = ""
    """The prefix of the Python that a virtual environment was made from, or else its own."""

    @property
    def on_windows(self) -> bool:
        """Whether it is a Python for Windows."""
        return ".pyd" in self.suffixes


def ask(executable: str, timeout: float) -> Fact[Interpreter]:
    """Start a Python by itself, and return its answer or why there is none."""
    target = Target(executable, chosen_by="its path")
    with Children(timeout) as children:
        return read(start_python(children, target), target)


def read(child: Child, target: Target) -> Fact[Interpreter]:
    """Wait for the process of `start_python`, and return its answer or why there is none."""
    import ast

    outcome = child.wait()
    _, _, answer = outcome.stdout.partition(_MARKER)
    try:
        facts = ast.literal_eval(answer.strip())
    except (ValueError, SyntaxError):
        return failed(_why_no_answer(target.executable, outcome))
    interpreter = Interpreter(
        python=_describe_python(target.executable, facts),
        path=facts["path"],
        origins=facts["origins"],
        machine=facts["machine"],
        stdlib=facts["stdlib"],
        header=facts["header"],
        suffixes=facts["suffixes"],
        editables=facts["editables"],
        builtins=tuple(facts["builtins"]),
        program=facts["program"],
        library_path=facts["library_path"],
        preload=facts["preload"],
        user_site=facts["user_site"],
        base=facts["base"],
    )
    return known(interpreter, target.chosen_by)


def _why_no_answer(executable: str, outcome: Outcome) -> str:
    """Return a sentence on why this executable did not describe itself."""
    if os.path.isdir(executable):
        return f"{executable} is a folder that holds no Python"
    if outcome.ending == Ending.SUCCEEDED:
        return f"{executable} is not a working Python"
    if outcome.ending == Ending.FAILED:
        return f"{executable} is not a working Python: it {outcome.problem}"
    return f"{executable} {outcome.problem}"


def _describe_python(executable: str, facts: dict[str, Any]) -> Python:
    """Return the Python with its kind of environment and its installer, which files show."""
    prefix = facts["prefix"]
    if os.path.isdir(os.path.join(prefix, "conda-meta")):
        environment = installer = "conda"
    else:
        environment = "system" if prefix == facts["base"] else "venv"
        made_by_uv = _MADE_BY_UV.search(read_optional(os.path.join(prefix, "pyvenv.cfg")))
        installer = "uv" if made_by_uv else "pip"
    return Python(
        executable=executable,
        version=facts["version"],
        prefix=prefix,
        abi=facts["abi"],
        environment=environment,
        installer=installer,
        externally_managed=environment == "system" and _pip_refuses_to_install(facts["stdlib"]),
        uv_project=_locked_project(prefix) if installer == "uv" else None,
        uv_off_the_path=_uv_off_the_path() if installer == "uv" else None,
    )


def _uv_off_the_path() -> str | None:
    """Return the uv that `setup` would use, unless PATH has one."""
    return None if find_program("uv") else find_program("uv", other_folders_of_uv())


def _pip_refuses_to_install(stdlib: str) -> bool:
    """Whether a system's Python is marked as externally managed (PEP 668), and pip heeds that."""
    is_overridden = os.environ.get("PIP_BREAK_SYSTEM_PACKAGES", "").lower() in ("1", "true", "yes")
    return not is_overridden and os.path.exists(os.path.join(stdlib, "EXTERNALLY-MANAGED"))


def _locked_project(prefix: str) -> str | None:
    """Return the folder of the uv project whose .venv this is, if it has a lock file."""
    project, name = os.path.split(prefix)
    files = (os.path.join(project, file) for file in ("pyproject.toml", "uv.lock"))
    return project if name == ".venv" and all(map(os.path.isfile, files)) else None
