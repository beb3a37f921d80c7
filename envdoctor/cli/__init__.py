"""The command line."""

from __future__ import annotations

import atexit
import contextlib
import gc
import io
import os
import signal
import sys
from typing import NoReturn, Sequence

from envdoctor.cli import arguments, commands
from envdoctor.commands.errors import UsageError
from envdoctor.host import inputs, this_process

_WRONG_USAGE = 2
# A shell reports a process that a signal ended as 128 plus the signal's number.
_BY_SIGNAL = 128
_INTERRUPTED = 130
_BROKEN_PIPE = 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line, by default this process's own, and return its exit status."""
    if argv is None:
        _set_up_own_process()
        argv = sys.argv[1:]
    given = arguments.parse(argv)
    if not sys.stdout:
        if given.command != "run":
            return _complain("standard output is closed")
        sys.stdout = io.StringIO()  # Only the user's command would write to it.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            with inputs.recording(arguments.named_inputs(given)):
                return int(commands.load(given.command).main(given))
        finally:
            sys.stdout.flush()
    except UsageError as error:
        return _complain(str(error))
    except OSError as error:
        # Python would try the unwritten output again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            return _BROKEN_PIPE
        return _complain(str(error))
    except KeyboardInterrupt:
        return _INTERRUPTED


def run() -> NoReturn:
    """Run the `envdoctor` command, and exit without freeing each object, which takes 4% longer."""
    status = main()
    atexit._run_exitfuncs()
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with contextlib.suppress(OSError):
            stream.flush()
    os._exit(status)


def _set_up_own_process() -> None:
    """Set the garbage collector and the signals as suits a short process that is all ours."""
    this_process.claim()
    gc.set_threshold(100_000)  # A check leaves next to no cycles.
    atexit.register(gc.freeze)
    # An orderly exit ends the children and removes the temporary files.
    for name in ("SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda number, frame: sys.exit(_BY_SIGNAL + number))
    if sys.platform != "win32":  # While it is ignored, no child has an exit status.
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)


def _complain(message: str) -> int:
    """Print an error on standard error, and return the exit status for wrong usage."""
    from envdoctor.output.redact import plain

    print(f"envdoctor: {plain(message)}", file=sys.stderr)
    return _WRONG_USAGE
