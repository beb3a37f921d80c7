"""Spell an Install for pip, or for `uv pip`, which takes nearly the same words."""

from __future__ import annotations

from envdoctor.installers import shell
from envdoctor.installers.install import Install, Uninstall
from envdoctor.model.diagnosis import Step
from envdoctor.model.installer_settings import Installer, InstallerCall
from envdoctor.model.snapshot import Snapshot

SEARCH_EVERY_INDEX = ("--index-strategy", "unsafe-best-match")
"""Without these words, uv takes each package from the first index that has its name."""


def step(install: Install, snapshot: Snapshot) -> Step:
    """Return the step that makes an install with this environment's own pip, or with its uv."""
    if is_replaced_by_uv(snapshot):
        return uv_step(install, snapshot)
    python = snapshot.python.get() or snapshot.text_facts
    return step_with(python.executable, install, snapshot)


def is_replaced_by_uv(snapshot: Snapshot) -> bool:
    """Whether uv made this environment, and left pip out of it."""
    python = snapshot.python.get()
    return python is not None and python.pip is None and python.installer == "uv"


def step_with(executable: str, install: Install, snapshot: Snapshot) -> Step:
    """Return the step that makes an install with the pip of the given Python."""
    words = arguments(install)
    command = shell.run(snapshot, install.variables, executable, "-m", "pip", "install", *words)
    call = _call(Installer.PIP, install)
    if not shell.in_a_notebook(snapshot):
        return shell.runnable_step(install.text, command)._replace(call=call)
    magic = None if install.variables else shell.pip_magic(snapshot, "install", *words)
    return Step(install.text, magic or str(command), call=call)


def uv_step(install: Install, snapshot: Snapshot) -> Step:
    """Return the step that makes an install with `uv pip`."""
    # uv has no --ignore-installed, and a default index in its settings would outrank --index-url.
    words = arguments(install._replace(overwrite=False), index_option="--default-index")
    if install.extra_index_url:
        words += SEARCH_EVERY_INDEX
    python = snapshot.python.value
    start = (python.uv, "pip", "install", "--python", python.executable)
    command = shell.run(snapshot, install.variables, *start, *words)
    return shell.runnable_step(install.text, command)._replace(
        call=_call(Installer.UV_PIP, install)
    )


def uninstall_step(uninstall: Uninstall, snapshot: Snapshot) -> Step:
    """Return the step that uninstalls packages with this environment's own pip, or with its uv."""
    python, text = snapshot.python.value, uninstall.text
    if python.uv_project:
        text += " Keep them out of the project too, or the next `uv sync` undoes this."
    if python.uv_project or is_replaced_by_uv(snapshot):
        start = (python.uv, "pip", "uninstall", "--python", python.executable)
        step = shell.runnable_step(text, shell.line(snapshot, *start, *uninstall.names))
        return step._replace(call=InstallerCall(Installer.UV_PIP, no_deps=True, uninstalls=True))
    words = ("uninstall", "-y", *uninstall.names)
    command = shell.line(snapshot, python.executable, "-m", "pip", *words)
    if shell.in_a_notebook(snapshot):
        return Step(text, shell.pip_magic(snapshot, *words) or str(command))
    call = InstallerCall(Installer.PIP, no_deps=True, uninstalls=True)
    return shell.runnable_step(text, command)._replace(call=call)


def _call(installer: Installer, install: Install) -> InstallerCall:
    """Return what an install asks of its installer."""
    replaces_index = install.index_url is not None
    return InstallerCall(
        installer,
        install.all_requirements,
        replaces_index,
        install.no_deps,
        builds=install.no_build_isolation,
    )


def arguments(install: Install, index_option: str = "--index-url") -> list[str]:
    """Return the words that follow `pip install`."""
    switches = {
        "--upgrade": install.upgrade,
        "--no-build-isolation": install.no_build_isolation,
        "--no-cache-dir": install.no_cache,
        "--force-reinstall": install.reinstall,
        "--no-deps": install.no_deps,
        "--ignore-installed": install.overwrite,
    }
    words = [switch for switch, is_on in switches.items() if is_on]
    if install.no_binary:
        words += ["--no-binary", install.no_binary]
    if install.editable:
        words.append("-e")
    words += install.requirements
    options = {
        "--only-binary": install.only_binary,
        "--target": install.target,
        "-f": install.find_links,
        index_option: install.index_url,
        "--extra-index-url": install.extra_index_url,
    }
    for option, value in options.items():
        if value:
            words += [option, value]
    return [*words, *install.held]
