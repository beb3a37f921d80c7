"""Run an installer with its output shown, such that an interrupt never leaves half an install.

pip and uv fetch everything before they remove anything. While the environment's files are as they
were, Ctrl-C ends the installer; from then on it waits for the command to finish.
"""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from typing import IO, Callable, Iterator

from envdoctor.commands.fix.installed_files import InstalledFiles
from envdoctor.host import signals
from envdoctor.model.diagnosis import Program

# Like -m, -c puts the working folder first on the path, but as an entry that can be removed.
_PIP_WITHOUT_THE_WORKING_FOLDER = (
    "import sys; sys.path[:] = [entry for entry in sys.path if entry]; import runpy; "
    "runpy.run_module('pip', run_name='__main__', alter_sys=True)"
)
_POLL_SECONDS = 0.05
_SECONDS_TO_COME_TO_REST = 0.1
_SECONDS_FOR_LAST_OUTPUT = 2


def run(program: Program, python: str, say: Callable[[str], None]) -> int:
    """Run a program that changes a Python, pass its lines to `say`, and return its exit status.

    Raises OSError if it cannot start. After an interrupt it raises KeyboardInterrupt, once the
    program has ended.
    """
    # Windows cannot pause a program while its files are looked at, so there it always finishes.
    files = None if sys.platform == "win32" else InstalledFiles(python)
    with _deferred_interrupts() as interrupted, _start(program) as process:
        reader = threading.Thread(target=_relay, args=(process.stdout, say), daemon=True)
        reader.start()
        while process.poll() is None and not interrupted.is_set():
            time.sleep(_POLL_SECONDS)
        if process.poll() is None and not _kill_if_harmless(process, files):
            with contextlib.suppress(OSError):
                say("Stopping after this command, so that no package is left half replaced.")
        process.wait()
        reader.join(_SECONDS_FOR_LAST_OUTPUT)
    if interrupted.is_set():
        raise KeyboardInterrupt
    return process.returncode


def own_variables(program: Program) -> dict[str, str]:
    """Return the variables that are set for a program alone, with its PATH made whole."""
    variables = dict(program.variables)
    if "PATH" in variables:
        variables["PATH"] = os.pathsep.join([variables["PATH"], *os.get_exec_path()])
    return variables


def _start(program: Program) -> subprocess.Popen[str]:
    """Start a program out of the reach of Ctrl-C, with all its output in one pipe."""
    variables = {**os.environ, **own_variables(program), "PYTHONUNBUFFERED": "1"}
    if "PYTHONPATH" in variables:
        variables["PYTHONPATH"] = _without_the_working_folder(variables["PYTHONPATH"])
    return subprocess.Popen(
        _with_installed_module(program.words),
        cwd=program.folder,
        env=variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )


def _with_installed_module(words: tuple[str, ...]) -> tuple[str, ...]:
    """Return `python -m MODULE ...` in a form that imports nothing from the working folder.

    -I does that for the standard library's modules. It would hide a user's own packages from pip.
    """
    if words[1:3] == ("-m", "pip"):
        return (words[0], "-c", _PIP_WITHOUT_THE_WORKING_FOLDER, *words[3:])
    if words[1:2] == ("-m",):
        return (words[0], "-I", *words[1:])
    return words


def _without_the_working_folder(python_path: str) -> str:
    """Return a PYTHONPATH without the working folder, for which an empty entry stands too."""
    kept = [
        entry
        for entry in python_path.split(os.pathsep)
        if os.path.exists(entry) and not os.path.samefile(entry, os.curdir)
    ]
    return os.pathsep.join(kept)


def _relay(pipe: IO[str], say: Callable[[str], None]) -> None:
    """Pass each line to `say`."""
    for line in pipe:
        with contextlib.suppress(OSError):  # A closed terminal must not stall the installer.
            say(line.rstrip("\n"))


def _kill_if_harmless(process: subprocess.Popen[str], files: InstalledFiles | None) -> bool:
    """Kill the installer if it has changed no file yet. Returns whether it was killed."""
    if sys.platform == "win32" or files is None:
        return False
    os.killpg(process.pid, signal.SIGSTOP)
    is_harmless = False
    try:
        time.sleep(_SECONDS_TO_COME_TO_REST)
        is_harmless = files.are_untouched()
    finally:
        os.killpg(process.pid, signal.SIGKILL if is_harmless else signal.SIGCONT)
    return is_harmless


@contextlib.contextmanager
def _deferred_interrupts() -> Iterator[threading.Event]:
    """Within the block, a signal to stop only sets the event that this gives."""
    interrupted = threading.Event()
    with signals.handled_by(lambda *_: interrupted.set(), signals.STOPPING):
        yield interrupted
