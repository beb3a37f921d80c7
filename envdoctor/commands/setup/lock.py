"""The lock file: a requirements file that pins all that was installed."""

from __future__ import annotations

import itertools
import os
from email.message import Message
from email.parser import HeaderParser
from pathlib import Path
from typing import Callable, Iterator, Sequence
from urllib.parse import quote, unquote

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from envdoctor.commands.errors import UsageError
from envdoctor.commands.setup.checkouts import WHOLE_FOLDER
from envdoctor.commands.setup.environment import Installer
from envdoctor.commands.setup.solving import Solution
from envdoctor.commands.setup.steps import InstallStep, Steps
from envdoctor.host.files import read_optional
from envdoctor.installers import shell
from envdoctor.model.diagnosis import Step
from envdoctor.model.resolved import LOCK_STEM
from envdoctor.model.versions import satisfies
from envdoctor.output.redact import for_requirements_file

_INDEX_OPTIONS = {"--index": "--extra-index-url", "--find-links": "--find-links"}


def write(solution: Solution, installer: Installer, edits: Sequence[Step]) -> str:
    """Write the lock file beside the project's own, and return its path. None is overwritten."""
    project = solution.terms.project
    lines = list(_lines(solution, installer, edits))
    shown = list(map(for_requirements_file, lines))
    if shown != lines:
        shown.append("# Set the variables in these addresses first. LOGIN is USER:PASSWORD.")
    text = "".join(f"{line}\n" for line in shown)
    is_writable = os.access(project.needs.folder, os.W_OK)
    folder = project.needs.folder if is_writable else project.environment
    names = itertools.chain(
        [f"{LOCK_STEM}.txt"], (f"{LOCK_STEM}-{n}.txt" for n in itertools.count(2))
    )
    paths = (os.path.join(folder, name) for name in names)
    path = next(each for each in paths if not os.path.lexists(each) or read_optional(each) == text)
    if not os.path.exists(path):
        draft = f"{path}.{os.getpid()}"
        try:
            with open(draft, "x", encoding="utf-8") as file:
                file.write(text)
            os.replace(draft, path)
        finally:
            if os.path.exists(draft):
                os.remove(draft)
    return path


def _lines(solution: Solution, installer: Installer, edits: Sequence[Step]) -> Iterator[str]:
    """Yield how to install the file, the further indexes, and a pin for each package."""
    steps = Steps(solution)
    frozen = installer.run(InstallStep("", ["pip", "freeze", "--python", steps.python]))
    if frozen.problem:
        raise UsageError(f"the installed packages cannot be listed: uv {frozen.problem}")
    done = [step for step in steps.installs() if step.package not in installer.failures]
    indexes = [
        f"{_INDEX_OPTIONS[option]} {url}"
        for step in done
        for option, url in zip(step.words, step.words[1:])
        if option in _INDEX_OPTIONS
    ]
    folders = [step.folder for step in done if step.folder]
    place = ", in the project's folder" if folders else ""
    yield f"# Made by envdoctor setup for Python {solution.terms.python}. To install it{place}:"
    commands = _commands(solution, done, installer, has_indexes=bool(indexes))
    yield from (f"#   {command}" for command in commands)
    yield from (f"# Afterwards: {edit.text}" for edit in edits)
    yield from dict.fromkeys(indexes)
    # uv names a checkout or a folder by a path of this machine.
    addresses = tuple(f" @ {unquote(folder.as_uri())}" for folder in folders)
    pins = (line for line in frozen.stdout.splitlines() if not line.startswith("-e "))
    yield from (line for line in pins if not unquote(line).endswith(addresses))
    checkouts = (step.checkout for step in done if step.checkout)
    yield from (each.requirement(installer.commits[each]) for each in checkouts)
    for step in (step for step in done if step.folder):
        option = "-e " if "-e" in step.words else ""
        yield f"{option}file:{quote(_path_of(step, solution))}"


def _commands(
    solution: Solution, done: Sequence[InstallStep], installer: Installer, has_indexes: bool
) -> Iterator[str]:
    """Yield the commands that install the file: pip's, and then uv's if it can."""
    project, machine = solution.terms.project, Steps(solution).machine
    installed = _installed_metadata(project.environment)
    malformed = _with_malformed("Requires-Dist", Requirement, installed)
    if malformed:
        strict = project.matrix.indexes.least_strict_pip
        why = f"a newer one refuses the metadata of {', '.join(malformed)}"
        yield f'python -m pip install "pip<{strict}"  # Only for pip: {why}.'
    # uv refuses a line with the setting that links a whole folder, so that takes a command.
    links = [
        shell.line(machine, "-e", f"./{_path_of(step, solution)}", WHOLE_FOLDER)
        for step in done
        if step.folder and WHOLE_FOLDER in installer.options[step.package]
    ]
    pip = "python -m pip install --no-deps"
    if any(_rules_out(solution.terms.python, each) for each in installed):  # uv ignores a ceiling.
        pip += " --ignore-requires-python"
    yield from (f"{pip} {words}" for words in ("-r THIS_FILE", *links))
    if not any(step.checkout for step in done):  # uv takes no `-e git+URL`.
        is_hidden = _with_malformed("Requires-Python", SpecifierSet, installed)
        strict = project.matrix.indexes.least_strict_uv
        uv = f'uvx "uv<{strict}"' if is_hidden and strict else "uv"
        strategy = " --index-strategy unsafe-first-match" if has_indexes else ""
        yield f"{uv} pip install --no-deps -r THIS_FILE{strategy}"
        yield from (f"{uv} pip install --no-deps --reinstall {words}" for words in links)


def _path_of(step: InstallStep, solution: Solution) -> str:
    """Return the folder that a step installs, relative to the project and with forward slashes."""
    assert step.folder
    return Path(os.path.relpath(step.folder, solution.terms.project.needs.folder)).as_posix()


def _rules_out(python: str, metadata: Message) -> bool:
    """Whether a package's Requires-Python admits neither end of a minor version of Python."""
    stated = metadata.get("Requires-Python", "")
    return all(satisfies(f"{python}.{patch}", stated) is False for patch in (0, 99))


def _installed_metadata(environment: str) -> list[Message]:
    """Return the metadata of each installed package, as its file spells it."""
    places = ("lib/python*/site-packages", "Lib/site-packages")
    files = (Path(environment).glob(f"{place}/*.dist-info/METADATA") for place in places)
    texts = (read_optional(str(file)) for file in itertools.chain.from_iterable(files))
    return [HeaderParser().parsestr(text) for text in texts]


def _with_malformed(
    field: str, parse: Callable[[str], object], installed: Sequence[Message]
) -> list[str]:
    """Return the packages in whose metadata a field has a bound such as `>=5.1.*`."""
    names = []
    for metadata in installed:
        try:
            for line in metadata.get_all(field, ()):
                parse(line)
        except (InvalidRequirement, InvalidSpecifier):
            names.append(metadata["Name"])
    return sorted(names)
