"""Run programs beside the caller, each with a deadline."""

from __future__ import annotations

import _thread
import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from typing import IO, Callable, Iterator, Mapping, Optional

from envdoctor.host.files import describe_error
from envdoctor.host.orphans import Watcher
from envdoctor.model import sources
from envdoctor.model.named_tuple import NamedTuple
from envdoctor.model.text_enum import TextEnum

_OUTPUT_LIMIT = 1 << 20
_GRACE_SECONDS = 0.5
_POLL_SECONDS = 0.05
_LONGEST_QUOTE = 300
_running: set[Child] = set()


class Ending(TextEnum):
    """How a child process ended."""

    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CRASHED = "crashed"
    TIMED_OUT = "timed-out"
    NOT_STARTED = "not-started"


class Outcome(NamedTuple):
    """What a child process printed, and how it ended."""

    stdout: str = ""
    stderr: str = ""
    problem: Optional[str] = None
    """How it went wrong, as the rest of a sentence that begins with the program's name."""
    ending: Ending = Ending.SUCCEEDED

    @property
    def stalled(self) -> bool:
        """Whether it hung or died from a signal, rather than exiting."""
        return self.ending in (Ending.TIMED_OUT, Ending.CRASHED)


class Child:
    """A program that runs beside the caller until `wait`."""

    def __init__(
        self,
        argv: tuple[str, ...],
        timeout: float,
        watcher: Watcher,
        sign_of_life: bytes | None = None,
        variables: Mapping[str, str] | None = None,
    ) -> None:
        """Start the program, as `Children.start` describes. `wait` tells if that failed."""
        self._timeout, self._heard_at = timeout, time.monotonic()
        self._watcher, self._sign_of_life = watcher, sign_of_life
        self._stdout, self._stderr = bytearray(), bytearray()
        self._process: subprocess.Popen[bytes] | None = None
        self._start_error = ""
        try:
            self._process = process = subprocess.Popen(
                argv,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                bufsize=0,
                env={**os.environ, **variables} if variables else None,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            self._start_error = describe_error(error)
            return
        watcher.watch(process.pid)
        _running.add(self)
        try:
            # Not communicate(): it keeps unlimited output, and waits for a process that is stuck
            # inside the driver even after a kill.
            self._stdout_read = _in_background(self._drain, process.stdout, self._stdout)
            self._stderr_read = _in_background(self._drain, process.stderr, self._stderr)
            # Popen.wait(timeout) polls, and would notice the end up to 50 ms late.
            self._ended = _in_background(self._await_end, process)
        except RuntimeError as error:  # This user may start no more threads.
            _kill(process)
            self._await_end(process)
            self._process, self._start_error = None, describe_error(error)

    @property
    def deadline(self) -> float:
        """The time, on the monotonic clock, at which it is given up unless it is heard from."""
        return self._heard_at + self._timeout

    def _drain(self, pipe: IO[bytes], output: bytearray) -> None:
        """Read a pipe to its end, and add to `output` as much as the limit allows."""
        with pipe:
            for chunk in iter(lambda: pipe.read(65536), b""):
                kept = chunk[: _OUTPUT_LIMIT - len(output)]
                output += kept
                if self._sign_of_life and self._sign_of_life in kept:
                    self._heard_at = time.monotonic()

    def _await_end(self, process: subprocess.Popen[bytes]) -> None:
        """Wait for the process to end, and take it off the lists of those that run."""
        process.wait()
        self._watcher.forget(process.pid)
        _running.discard(self)

    def _wait_for_silence(self, seconds: float) -> None:
        """Wait until it ends, or has given no sign of life for so long."""
        while not self._ended.is_set():
            left = self._heard_at + seconds - time.monotonic()
            if left <= 0:
                return
            self._ended.wait(left)

    def output_once_silent(self, seconds: float) -> str:
        """Return what it has printed when it ends, or has given no sign of life for so long."""
        if self._process is not None:
            self._wait_for_silence(seconds)
            if self._process.returncode is not None:
                self._stdout_read.wait(_GRACE_SECONDS)
        return bytes(self._stdout).decode(errors="replace")

    def lines(self) -> Iterator[str]:
        """Yield the lines of its output as they come, until it ends or passes its deadline.

        Each line starts the deadline anew.
        """
        position = 0
        while self._process is not None and time.monotonic() < self.deadline:
            ended = self._process.returncode is not None
            self._stdout_read.wait(_GRACE_SECONDS if ended else _POLL_SECONDS)
            end = self._stdout.rfind(b"\n") + 1
            for line in self._stdout[position:end].decode(errors="replace").splitlines():
                self._heard_at = time.monotonic()
                yield line
            position = end
            if ended:
                return
            if self._stdout_read.is_set():
                self._ended.wait(_POLL_SECONDS)

    def wait_showing(self, show: Callable[[str], None]) -> Outcome:
        """Do what `wait` does, and meanwhile pass the latest line of its error output to `show`."""
        while self._process and not self._ended.is_set() and time.monotonic() < self.deadline:
            show(last_line(self._stderr[-4 * _LONGEST_QUOTE :].decode(errors="replace")))
            self._ended.wait(_GRACE_SECONDS)
        return self.wait()

    def wait(self) -> Outcome:
        """Return its outcome once it ends, or stop it when its deadline passes."""
        if self._process is None:
            return Outcome(problem=f"cannot be run: {self._start_error}", ending=Ending.NOT_STARTED)
        self._wait_for_silence(self._timeout)
        code = self._process.returncode
        self.stop()
        self._stdout_read.wait(_GRACE_SECONDS)
        self._stderr_read.wait(_GRACE_SECONDS)
        stdout = bytes(self._stdout).decode(errors="replace")
        stderr = bytes(self._stderr).decode(errors="replace")
        if code is None:
            return Outcome(stdout, stderr, sources.no_answer(self._timeout), Ending.TIMED_OUT)
        if code < 0:
            return Outcome(stdout, stderr, f"crashed ({_signal_name(-code)})", Ending.CRASHED)
        if code > 0:
            last_words = last_line(stderr.strip() or stdout)
            problem = f"exited with status {code}: {last_words}".rstrip(": ")
            return Outcome(stdout, stderr, problem, Ending.FAILED)
        return Outcome(stdout, stderr)

    def stop(self) -> None:
        """Kill it if it still runs, and except on Windows all that it has started."""
        if self._process is None or self._process.returncode is not None:
            return
        _kill(self._process)
        self._ended.wait(_GRACE_SECONDS)


class Children:
    """Starts programs with a deadline each. None outlives its block, or this process."""

    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self._started: list[Child] = []
        self._watcher = Watcher()

    def start(
        self,
        *argv: str,
        timeout: float | None = None,
        sign_of_life: bytes | None = None,
        variables: Mapping[str, str] | None = None,
    ) -> Child:
        """Start a program with its arguments, and return it while it runs.

        timeout: its seconds, if not those that all get.
        sign_of_life: output that starts its deadline anew.
        variables: what to add to its environment.
        """
        child = Child(argv, timeout or self.timeout, self._watcher, sign_of_life, variables)
        self._started.append(child)
        return child

    def __enter__(self) -> Children:
        return self

    def __exit__(self, *exception: object) -> None:
        """Stop every child that still runs."""
        for child in self._started:
            child.stop()
        self._watcher.close()


def latest_deadline() -> float:
    """Return the latest deadline of the children that run, on the monotonic clock; else 0."""
    return max((child.deadline for child in _running.copy()), default=0.0)


def last_line(output: str) -> str:
    """Return the last line of a program's output, cut to a length that a message can quote."""
    lines = output.strip().splitlines()
    return lines[-1][:_LONGEST_QUOTE] if lines else ""


def _in_background(function: Callable[..., object], *arguments: object) -> threading.Event:
    """Call a function in a thread that cannot delay the exit. Return an event for its end.

    `Thread.start` waits for the thread's first turn on a core, up to 4 ms where all are busy.
    """
    ended = threading.Event()

    def call() -> None:
        """Call the function, and then set the event."""
        try:
            function(*arguments)
        finally:
            ended.set()

    _thread.start_new_thread(call, ())
    return ended


def _kill(process: subprocess.Popen[bytes]) -> None:
    """Kill a process, and except on Windows all that it has started."""
    with contextlib.suppress(OSError):
        if sys.platform == "win32":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)


def _signal_name(number: int) -> str:
    """Return a name such as SIGSEGV, or the number of a signal that has no name."""
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"
