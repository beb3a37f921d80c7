"""Do one piece of work on a second core, in a fork of this process.

A new Python would take as long to import envdoctor as the work takes, and the import of
multiprocessing alone would cost a third of what is gained.
"""

from __future__ import annotations

import _thread
import contextlib
import os
import pickle
import select
import signal
import sys
import threading
import warnings
from functools import partial
from itertools import islice
from typing import BinaryIO, Callable, Iterator, TypeVar

from envdoctor.host import inputs, signals, this_process

T = TypeVar("T")

_F_SETPIPE_SZ = 1031  # Python names it only from 3.10 on.
_PIPE_BYTES = 1 << 20


@contextlib.contextmanager
def doing(work: Callable[[], Iterator[T]]) -> Iterator[Iterator[T]]:
    """Begin the work in a fork that ends with the block, and give its results as they come.

    Where there is no fork, or it fails in any way, this process does the work as its results are
    asked for. So the work must change nothing, and its errors are raised here.
    """
    with contextlib.ExitStack() as cleanup:
        answers = None
        if _may_fork():
            with contextlib.suppress(OSError):  # This user may have no more processes or files.
                answers = _fork(work, cleanup)
        yield _results(work, answers) if answers else work()


def _may_fork() -> bool:
    """Whether a fork is safe, and of use.

    A user's process may have started CUDA, and the libraries of macOS do not survive a fork. A
    thread could hold a lock that the fork needs, unless it only waits for a child. `threading`
    does not count those.
    """
    return (
        this_process.is_ours()
        and sys.platform == "linux"
        and this_process.usable_cores() > 1
        and threading.active_count() == 1
    )


def _fork(work: Callable[[], Iterator[T]], cleanup: contextlib.ExitStack) -> BinaryIO:
    """Start the fork, and return the pipe of its answers. Raises OSError."""
    import fcntl

    reading, writing = os.pipe()
    answers = cleanup.enter_context(os.fdopen(reading, "rb"))
    with _signals_put_off(), os.fdopen(writing, "wb") as to_parent:
        with contextlib.suppress(OSError):  # The fork then waits until each result is taken.
            fcntl.fcntl(writing, _F_SETPIPE_SZ, _PIPE_BYTES)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # Of the waiting threads.
            pid = os.fork()
        if pid == 0:
            try:
                answers.close()
                _answer(work, to_parent)
            finally:  # After an error too, which the parent then meets for itself.
                os._exit(0)
        cleanup.callback(os.waitpid, pid, 0)
        cleanup.callback(os.kill, pid, signal.SIGKILL)  # Its children's watcher then ends those.
    return answers


@contextlib.contextmanager
def _signals_put_off() -> Iterator[None]:
    """Handle the signals that end a command only after the block.

    Python drops an exception that is raised in a hook of `os.fork`, so Ctrl-C would be lost there.
    The fork never leaves the block: it ends with its parent.
    """
    received: list[int] = []
    handled = [number for number in signals.STOPPING if callable(signal.getsignal(number))]
    try:
        with signals.handled_by(lambda number, frame: received.append(number), handled):
            yield
    finally:
        for first in received[:1]:
            os.kill(os.getpid(), first)


def _answer(work: Callable[[], Iterator[T]], to_parent: BinaryIO) -> None:
    """In the fork, send each result with the files that were read for it, and then None."""
    # If the parent is killed, whoever reads its output must not have to wait for this process.
    nowhere = os.open(os.devnull, os.O_RDWR)
    for standard_stream in (0, 1, 2):
        os.dup2(nowhere, standard_stream)
    _thread.start_new_thread(_end_with_the_reader, (to_parent.fileno(),))
    with inputs.recording(()) as files_read:
        for result in work():
            pickle.dump((result, files_read), to_parent)
            to_parent.flush()
            files_read.clear()
    pickle.dump(None, to_parent)
    to_parent.flush()


def _end_with_the_reader(pipe: int) -> None:
    """End the fork as soon as nobody reads its pipe, as after a SIGKILL of the parent."""
    errors = select.poll()
    errors.register(pipe, 0)
    errors.poll()
    os._exit(0)


def _results(work: Callable[[], Iterator[T]], answers: BinaryIO) -> Iterator[T]:
    """Yield the fork's results. If it ends before the last, work out the rest here."""
    received = 0
    try:
        for result, files_read in iter(partial(pickle.load, answers), None):
            for file in files_read:
                inputs.note(file)
            received += 1
            yield result
    except (EOFError, pickle.UnpicklingError):
        yield from islice(work(), received, None)
