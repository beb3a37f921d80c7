"""Ask the installer what a plan's installs would change, before anything is changed."""

from __future__ import annotations

import json
import os
import tempfile
from typing import Callable, Iterator, Sequence

from envdoctor.commands.fix import run
from envdoctor.commands.fix.steps import RunnableCommand
from envdoctor.host.files import describe_error_with_path, read_text
from envdoctor.model.diagnosis import Program
from envdoctor.model.installer_settings import Installer
from envdoctor.model.snapshot import Snapshot
from envdoctor.model.versions import normal_name, numbers

Say = Callable[[str], None]


def show(commands: Sequence[RunnableCommand], snapshot: Snapshot, least_pip: str, say: Say) -> bool:
    """Show all that each install would change. Returns False if the plan cannot be installed.

    Only a failure of the first command shows that: a later one may need the steps before it.
    No install needs an uninstall in order to succeed, so those do not count.
    A source build is not tried, as pip would run its setup.py, and `uv add` has no dry run.
    """
    pip = snapshot.python.value.pip
    commands = [each for each in commands if not (each.call and each.call.uninstalls)]
    for command in commands:
        call = command.call
        if call is None or call.builds or command.changes_project:
            continue
        if call.installer == Installer.PIP and pip and numbers(pip) < numbers(least_pip):
            say(f"pip {pip} cannot show its changes beforehand; pip {least_pip} and newer can.")
            return True
        say(f"A dry run of: {command.line}")
        if not _try(command.program, call.installer, snapshot, say):
            if command is commands[0]:
                return False
            say("That may work only after the steps before it.")
        say("")
    return True


def _try(program: Program, installer: Installer, snapshot: Snapshot, say: Say) -> bool:
    """Run one install as a dry run, and say what it would change. Returns whether it succeeded."""
    python = snapshot.python.value.executable
    try:
        if installer == Installer.UV_PIP:  # It lists the old and the new versions itself.
            return run.run(_with(program, "--dry-run"), python, say) == 0
        with tempfile.TemporaryDirectory() as folder:
            report = os.path.join(folder, "report.json")
            if run.run(_with(program, "--dry-run", "--quiet", "--report", report), python, say):
                return False
            changes = list(_changes(read_text(report), snapshot))
    except OSError as error:
        say(f"The dry run cannot be made: {describe_error_with_path(error)}.")
        return False
    for change in changes or ["nothing changes"]:
        say(f"  {change}")
    return True


def _with(program: Program, *words: str) -> Program:
    """Return a program with further arguments."""
    return program._replace(words=(*program.words, *words))


def _changes(report: str, snapshot: Snapshot) -> Iterator[str]:
    """Yield a line for each package in pip's installation report."""
    for item in json.loads(report)["install"]:
        name, version = normal_name(item["metadata"]["name"]), item["metadata"]["version"]
        installed = snapshot.distribution(name)
        if installed is None:
            yield f"{name} {version} is added"
        elif installed.version == version:
            yield f"{name} {version} is installed again"
        else:
            yield f"{name} {installed.version} -> {version}"
