"""Commands as lines that paste into the user's shell, or into a notebook's cell."""

from __future__ import annotations

import os
from typing import Iterator, Mapping

from envdoctor.installers import quoting
from envdoctor.model.diagnosis import Plan, Program, Step
from envdoctor.model.patterns import Pattern
from envdoctor.model.snapshot import Shell, Snapshot

_READ_AT_START = {"LD_LIBRARY_PATH", "LD_PRELOAD", "PYTHONPATH"}
"""Setting one of these in a running Python has no effect on it."""
_EXPANDED_BY_IPYTHON = Pattern(r"[{}$]", matches=["/a/{b}", "$HOME"], misses=["numpy<2"])
_SUITS_BOTH_WINDOWS_SHELLS = Pattern(
    r"""(?!(?:set|cd|rmdir|del|Remove-Item) )[\w:./\\+-]+"""
    r"""(?: (?:[\w+=:./\\-]+|"[^"$`]*[^"$`\\]"))*""",
    matches=['python -m pip install "numpy<2"'],
    misses=['set "A=1"', "$env:A = '1'", r'"C:\My Env\python.exe" -V', "python 'a$'"],
    tested_with="fullmatch",
)
_WHICH_SHELL = {
    Shell.CMD: "The commands are for cmd (Command Prompt or Anaconda Prompt), not for PowerShell.",
    Shell.POWERSHELL: (
        "The commands are for PowerShell. In cmd or Anaconda Prompt, type powershell first."
    ),
    Shell.POSIX: "The commands are for Git Bash.",
}


class ShellLine(str):
    """A line for the user's shell that keeps its program, so that `fix` needs no shell."""

    program: Program

    @classmethod
    def of(cls, text: str, program: Program) -> ShellLine:
        """Return the line that shows a program as this text."""
        command = cls(text)
        command.program = program
        return command


def runnable_step(text: str, command: ShellLine, snippet: tuple[str, ...] = ()) -> Step:
    """Return a step whose command `fix` may run. Any other step is left to the user."""
    return Step(text, str(command), snippet, program=command.program)


def in_a_notebook(snapshot: Snapshot) -> bool:
    """Whether commands are to be pasted into a notebook's cell."""
    python = snapshot.python.get()
    return python is not None and python.installer == "notebook"


def shell_of(snapshot: Snapshot) -> Shell:
    """Return the shell that commands are written for. On Windows, IPython passes them to cmd."""
    if not snapshot.on_windows:
        return Shell.POSIX
    if in_a_notebook(snapshot):
        return Shell.CMD
    return snapshot.platform.value.shell or Shell.POWERSHELL


def with_shell_named(plan: Plan, snapshot: Snapshot) -> Plan:
    """Return a plan that says which of Windows' shells it is for, unless it suits them both."""
    if not snapshot.on_windows or in_a_notebook(snapshot):
        return plan
    note = _WHICH_SHELL[shell_of(snapshot)]
    if note in plan.notes or all(map(_SUITS_BOTH_WINDOWS_SHELLS.fullmatch, _commands_in(plan))):
        return plan
    return plan._replace(notes=(*plan.notes, note))


def _commands_in(plan: Plan) -> Iterator[str]:
    """Yield the commands of a plan and of its alternatives."""
    for steps in (plan.steps, *(alternative.steps for alternative in plan.alternatives)):
        yield from (step.command for step in steps if step.command)


def line(snapshot: Snapshot, *words: str) -> ShellLine:
    """Return the command that runs a program with its arguments."""
    return _shown(Program(words), snapshot)


def run(snapshot: Snapshot, variables: Mapping[str, str], *words: str) -> ShellLine:
    """Return a command with variables of its own. In cmd and PowerShell they stay set."""
    return _shown(Program(words, tuple(variables.items())), snapshot)


def within(snapshot: Snapshot, folder: str, command: ShellLine) -> ShellLine:
    """Return a command that runs in another folder."""
    return _shown(command.program._replace(folder=folder), snapshot)


def pip_magic(snapshot: Snapshot, *words: str) -> str | None:
    """Return a notebook's `%pip` line, or None if IPython would change one of the words."""
    if any(map(_EXPANDED_BY_IPYTHON.search, words)):
        return None
    return " ".join(["%pip", *(quoting.word(word, shell_of(snapshot)) for word in words)])


def _shown(program: Program, snapshot: Snapshot) -> ShellLine:
    """Return the line that runs a program, with its variables and in its folder."""
    shell, variables = shell_of(snapshot), dict(program.variables)
    parts = [quoting.word(word, shell) for word in program.words]
    if shell == Shell.POWERSHELL and parts[0] != program.words[0]:
        parts.insert(0, "&")  # PowerShell would print a quoted word, and not run it.
    if shell == Shell.POSIX:
        parts = [*(_assignment(name, value) for name, value in variables.items()), *parts]
    text = " ".join(parts)
    if variables and shell != Shell.POSIX:
        text = _one_after_another([_export(variables, shell), text], shell)
    if program.folder is not None:
        text = _in_folder(program.folder, text, shell)
    return ShellLine.of(_to_paste(text, snapshot), program)


def _assignment(name: str, value: str) -> str:
    """Return a variable of one command for a POSIX shell. A PATH goes before the user's own."""
    rest = ':"$PATH"' if name == "PATH" else ""
    return f"{name}={quoting.word(value, Shell.POSIX)}{rest}"


def _in_folder(folder: str, command: str, shell: Shell) -> str:
    """Return a line that enters a folder, runs a command only if it got there, and returns."""
    place = quoting.word(folder, shell)
    if shell == Shell.POWERSHELL:
        return f"Push-Location -LiteralPath {place} -ErrorAction Stop; {command}; Pop-Location"
    if shell == Shell.CMD:
        return f"pushd {place} && {command} && popd"
    return f"(cd {place} && {command})"


def _one_after_another(commands: list[str], shell: Shell) -> str:
    """Return commands as one line. The PowerShell that comes with Windows has no `&&`."""
    return ("; " if shell == Shell.POWERSHELL else " && ").join(commands)


def _to_paste(command: str, snapshot: Snapshot) -> str:
    """Return a shell's command as it is or, for a notebook, as the line that runs it."""
    if not in_a_notebook(snapshot):
        return command
    if _EXPANDED_BY_IPYTHON.search(command):  # What IPython has filled in is not expanded again.
        return f'_command = {command!r}; get_ipython().system("{{_command}}")'
    return f"!{command}"


def export(snapshot: Snapshot, **variables: str) -> str:
    """Return the line that sets variables: in a notebook as Python, if that is early enough."""
    if in_a_notebook(snapshot) and not _READ_AT_START.intersection(variables):
        return f"import os; os.environ.update({variables!r})"
    return _export(variables, shell_of(snapshot))


def _export(variables: Mapping[str, str], shell: Shell) -> str:
    """Return the line that sets variables in the shell."""
    pairs = variables.items()
    if shell == Shell.POSIX:
        return " ".join(["export", *(quoting.word(f"{name}={v}", shell) for name, v in pairs)])
    if shell == Shell.CMD:
        commands = [quoting.assignment_for_cmd(name, value) for name, value in pairs]
    else:
        commands = [f"$env:{name} = {quoting.for_powershell(value)}" for name, value in pairs]
    return _one_after_another(commands, shell)


def unset(snapshot: Snapshot, name: str) -> str:
    """Return the line that unsets a variable: in a notebook as Python, if that is early enough."""
    if in_a_notebook(snapshot) and name not in _READ_AT_START:
        return f"import os; del os.environ[{name!r}]"
    shell = shell_of(snapshot)
    if shell == Shell.CMD:
        return quoting.assignment_for_cmd(name, "")
    return f"Remove-Item Env:{name}" if shell == Shell.POWERSHELL else f"unset {name}"


def remove(snapshot: Snapshot, *paths: str) -> str:
    """Return the line that deletes folders and files."""
    shell = shell_of(snapshot)
    if shell == Shell.POSIX:
        return line(snapshot, "rm", "-r", *paths)
    commands = []
    for path in paths:
        start = "Remove-Item -Recurse -LiteralPath"  # Else brackets in a name are wildcards.
        if shell == Shell.CMD:
            start = "del" if os.path.isfile(path) else "rmdir /s /q"
        # Without quotes, cmd's own commands split a path at = and take / for an option.
        quoted = quoting.word(path, shell)
        commands.append(f'{start} "{path}"' if quoted == path else f"{start} {quoted}")
    return _to_paste(_one_after_another(commands, shell), snapshot)


def removal_step(snapshot: Snapshot, text: str, *folders: str) -> Step:
    """Return the step that deletes folders. `fix` may run it, except on Windows."""
    if snapshot.on_windows:
        return Step(text, remove(snapshot, *folders))
    return runnable_step(text, line(snapshot, "rm", "-r", *folders))
