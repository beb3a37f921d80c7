"""Find uv or install it, and work out the variables with which it runs."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
from typing import Callable, NamedTuple

from envdoctor.commands.errors import UsageError
from envdoctor.host.files import read_optional
from envdoctor.host.processes import Children
from envdoctor.host.programs import find_program, other_folders_of_uv, own_uv_folder, script_folders
from envdoctor.manifests.indexes import PYPI
from envdoctor.model.installer_settings import Installer
from envdoctor.model.patterns import Pattern
from envdoctor.model.versions import numbers
from envdoctor.probes.python import installer_settings

LEAST_VERSION = "0.9.25"
"""The first uv that names a package which a date has hidden, and lifts the date with `false`."""
INDEX_VARIABLE = "UV_DEFAULT_INDEX"

_SECONDS_TO_ANSWER = 20
_SECONDS_TO_INSTALL = 600
_INDEX_TABLE = Pattern(
    r"(?m)^\s*(?:\[\[\s*)?(?:pip\.)?index\s*[\]=]",
    matches=["[[index]]", "[[pip.index]]", "index = [{url = 'https://a.example/simple'}]"],
    misses=["index-strategy = 'first-index'", "# [[index]]"],
)


class OtherIndexes(NamedTuple):
    """Where pip looks beside its main index. They often lack dates, so they are asked last."""

    extra: tuple[str, ...]
    links: tuple[str, ...]


def find(least_strict: str, say: Callable[[str], None]) -> str:
    """Return a uv that suits old projects: the one on PATH, or else one in envdoctor's cache.

    From `least_strict` on, uv passes over the many old releases with malformed metadata, often
    without a word. Such a uv serves only if no other can be installed. Raises UsageError if there
    is none at all.
    """
    folder, strict = own_uv_folder(), None
    places = [*os.get_exec_path(), *other_folders_of_uv()]
    for program in filter(None, (find_program("uv", [place]) for place in places)):
        version = _version_of(program)
        if least_strict and version >= numbers(least_strict):
            strict = strict or os.path.abspath(program)
        elif version >= numbers(LEAST_VERSION):
            return os.path.abspath(program)
    wanted = f"uv>={LEAST_VERSION}" + (f",<{least_strict}" if least_strict else "")
    why = f"{strict} passes over some old releases" if strict else "finds none"
    say(f"setup needs {wanted}, and {why}. Installing it into {folder}.")
    try:
        return _install_into(folder, wanted)
    except (UsageError, OSError) as error:
        if strict is None:
            raise
        say(f"Going on with {strict}, as {error}")
        return strict


def main_index() -> str | None:
    """Return pip's index, or else PyPI. Return None if uv's own settings say where it looks."""
    own = installer_settings.read(Installer.UV_PIP, sys.prefix, in_working_folder=False).options
    files = map(read_optional, installer_settings.uv_files(in_working_folder=False))
    has_tables = any(map(_INDEX_TABLE.search, files))
    if has_tables or {"index-url", "extra-index-url", "no-index"} & set(own):
        return None
    pips = installer_settings.read(Installer.PIP, sys.prefix).options
    return pips["index-url"].value if "index-url" in pips else PYPI


def variables() -> dict[str, str]:
    """Return the variables for uv: plain output, and pip's index unless uv has its own."""
    result = {"NO_COLOR": "1", "UV_NO_WRAP": "1", "GIT_TERMINAL_PROMPT": "0"}
    pips, index = installer_settings.read(Installer.PIP, sys.prefix).options, main_index()
    if index and "index-url" in pips:
        result[INDEX_VARIABLE] = index
    if "cert" in pips and "SSL_CERT_FILE" not in os.environ:
        result["SSL_CERT_FILE"] = pips["cert"].value
    return result


def pips_other_indexes() -> OtherIndexes:
    """Return the extra-index-url and the find-links of pip's settings."""
    options = installer_settings.read(Installer.PIP, sys.prefix).options
    extra, links = (options.get(name) for name in ("extra-index-url", "find-links"))
    return OtherIndexes(*(tuple(each.value.split()) if each else () for each in (extra, links)))


def _version_of(program: str) -> tuple[int, ...]:
    """Return the version with which a uv answers; empty if it does not."""
    with Children(_SECONDS_TO_ANSWER) as children:
        answer = children.start(program, "--version").wait().stdout
    return numbers(answer.partition(" ")[2])


def _install_into(folder: str, requirement: str) -> str:
    """Have pip install uv's wheel into a folder, whole or not at all, and return the program."""
    os.makedirs(os.path.dirname(folder), exist_ok=True)
    with tempfile.TemporaryDirectory(dir=os.path.dirname(folder)) as scratch:
        draft = os.path.join(scratch, "uv")
        wanted = ("--only-binary", ":all:", "--target", draft, requirement)
        with Children(_SECONDS_TO_INSTALL) as children:
            python = _python_with_pip(children, scratch)
            outcome = children.start(python, "-I", "-m", "pip", "install", *wanted).wait()
        if outcome.problem:
            raise UsageError(f"uv could not be installed: pip {outcome.problem}")
        shutil.rmtree(folder, ignore_errors=True)
        os.replace(draft, folder)
    program = find_program("uv", script_folders(folder))
    if program is None:
        raise UsageError(f"pip put no uv into {folder}; install uv, and run setup again")
    return program


def _python_with_pip(children: Children, scratch: str) -> str:
    """Return this Python if it has pip, and else that of a new environment in a scratch folder."""
    if not children.start(sys.executable, "-I", "-m", "pip", "--version").wait().problem:
        return sys.executable
    environment = os.path.join(scratch, "environment")
    children.start(sys.executable, "-I", "-m", "venv", environment).wait()
    return find_program("python", script_folders(environment)) or sys.executable
