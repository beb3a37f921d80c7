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
from envdoctor.host.programs import find_program, own_folder
from envdoctor.manifests.indexes import PYPI
from envdoctor.model.installer_settings import Installer
from envdoctor.model.patterns import Pattern
from envdoctor.model.versions import numbers
from envdoctor.probes.python import installer_settings

LEAST_VERSION = "0.9.25"
"""The first uv that names a package which a date has hidden, and lifts the date with `false`."""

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


def find(say: Callable[[str], None]) -> str:
    """Return the uv on PATH or, if that is missing or too old, one in envdoctor's cache folder.

    Raises UsageError if it has to be installed there, and that fails.
    """
    folder = os.path.join(own_folder(), "uv")
    places = [*os.get_exec_path(), os.path.dirname(sys.executable), *_script_folders(folder)]
    for place in places:
        program = find_program("uv", [place])
        if program and _is_new_enough(program):
            return os.path.abspath(program)
    say(f"setup needs uv {LEAST_VERSION} or newer, and finds none. Installing it into {folder}.")
    _install_into(folder)
    program = find_program("uv", _script_folders(folder))
    if program is None:
        raise UsageError(f"pip put no uv into {folder}; install uv, and run setup again")
    return program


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
        result["UV_DEFAULT_INDEX"] = index
    if "cert" in pips and "SSL_CERT_FILE" not in os.environ:
        result["SSL_CERT_FILE"] = pips["cert"].value
    return result


def pips_other_indexes() -> OtherIndexes:
    """Return the extra-index-url and the find-links of pip's settings."""
    options = installer_settings.read(Installer.PIP, sys.prefix).options
    extra, links = (options.get(name) for name in ("extra-index-url", "find-links"))
    return OtherIndexes(*(tuple(each.value.split()) if each else () for each in (extra, links)))


def _script_folders(target: str) -> list[str]:
    """Return where `pip install --target` may have put a program."""
    return [os.path.join(target, "bin"), os.path.join(target, "Scripts")]


def _is_new_enough(program: str) -> bool:
    """Whether a program answers as a uv of at least LEAST_VERSION."""
    with Children(_SECONDS_TO_ANSWER) as children:
        answer = children.start(program, "--version").wait().stdout
    return numbers(answer.partition(" ")[2]) >= numbers(LEAST_VERSION)


def _install_into(folder: str) -> None:
    """Have pip install uv's wheel into a folder, whole or not at all."""
    os.makedirs(os.path.dirname(folder), exist_ok=True)
    with tempfile.TemporaryDirectory(dir=os.path.dirname(folder)) as scratch:
        draft = os.path.join(scratch, "uv")
        wanted = ("--only-binary", ":all:", "--target", draft, f"uv>={LEAST_VERSION}")
        with Children(_SECONDS_TO_INSTALL) as children:
            python = _python_with_pip(children, scratch)
            outcome = children.start(python, "-I", "-m", "pip", "install", *wanted).wait()
        if outcome.problem:
            raise UsageError(f"uv could not be installed: pip {outcome.problem}")
        shutil.rmtree(folder, ignore_errors=True)
        os.replace(draft, folder)


def _python_with_pip(children: Children, scratch: str) -> str:
    """Return this Python if it has pip, and else that of a new environment in a scratch folder."""
    if not children.start(sys.executable, "-I", "-m", "pip", "--version").wait().problem:
        return sys.executable
    environment = os.path.join(scratch, "environment")
    children.start(sys.executable, "-I", "-m", "venv", environment).wait()
    return find_program("python", _script_folders(environment)) or sys.executable
