"""Make a Diagnosis safe to show, or to share. It is done once, before any renderer."""

from __future__ import annotations

import re
from functools import lru_cache, partial
from typing import Any, Callable, cast

from envdoctor.installers import quoting, shell
from envdoctor.model.diagnosis import Diagnosis, FileEdit, Finding, Program
from envdoctor.model.distributions import Installed
from envdoctor.model.fact import Fact
from envdoctor.model.gpu_state import Process
from envdoctor.model.identity import Identity
from envdoctor.model.installer_settings import InstallerCall
from envdoctor.model.patterns import Pattern
from envdoctor.model.snapshot import Shell, Snapshot
from envdoctor.model.symptom import Symptom
from envdoctor.model.text_enum import TextEnum
from envdoctor.output import private_patterns as private
from envdoctor.output.private_names import placeholders_for, without_names

# Fields whose values are ours or a vendor's: a user called "max" must not change them.
# fmt: off
_VERBATIM_FIELDS = frozenset((
    "id", "side", "severity", "verdict", "follows", "remaining", "changes", "kind", "via",
    "package", "name", "version", "variant", "capability", "cuda", "cuda_runtime", "cuda_choices",
    "cudnn", "archs", "ptx", "status", "abi", "environment", "installer", "system", "machine",
    "contexts", "vendor", "step", "outcome", "envdoctor_version", "matrix_date",
    "requires", "modules", "ml_stack", "unrecorded",
))
# fmt: on
_COMMAND_FIELDS = ("command", "commands")
_PROSE_FIELDS = ("summary", "title", "details", "text", "notes")
_RUNNABLE = (Program, FileEdit, InstallerCall)
_ANY_TEXT = ""
"""In place of a field's name, for a text that gets no special treatment."""

_SHORTEST_HOME = 4
_CHARACTERS_BEFORE_A_VERSION = 40

_LOCAL_TAG = Pattern(r"\+.*", matches={"2.4.0+ann.1": "+ann.1"})
_PLAIN_REQUIREMENT = Pattern(
    r"[a-z\d-]+(?:[<>=!~]=?\d{1,9}(?:\.\d{1,9})*(?:\.\*|\.?[a-z]{1,4}\d{1,9})?,?)*",
    matches=["tiktoken==0.7.0", "numpy<3,>=1.26.0rc1", "six"],
    misses=["torch==2.4.0+ann", "token==abc"],
    tested_with="fullmatch",
)
_SHELL_WORD = Pattern(
    r"""(?:'[^']*'|"'"|[^\s'])+""", matches={"--path='a b' c": "--path='a b'"}, misses=[" "]
)
_WINDOWS_WORD = Pattern(
    r"""(?:'[^']*'|"[^"]*"|\S)+""", matches={'"Ann\'s Env" c': '"Ann\'s Env"'}, misses=[" "]
)
_PATH_OR_FILE = Pattern(
    r"(?<!\S)(?!https://)(?=\S*(?:[/\\@]|\.json|\.py\b))\S+",
    matches={"see /data/ann now": "/data/ann", "in ann.json": "ann.json"},
    misses=["see https://pytorch.org/docs"],
)
_SSH_ACCOUNT = Pattern(
    r"ssh://[\w.-]+@", matches=["git+ssh://ann@example.org/a"], misses=["ssh://ann:pw@example.org"]
)
_HIDDEN_LOGIN = Pattern("<secret>(?=@)", matches=["https://<secret>@example.org"])
_HIDDEN_SECRET = Pattern("<secret>", matches=["?sig=<secret>"])
_VARIABLE_FOR_PLACEHOLDER = {
    "HOME": Pattern(r"~(?![\w.-])", matches=["~/venv"], misses=["~orch"]),
    "USER": Pattern("<user>", matches=["/data/<user>"]),
    "HOSTNAME": Pattern("<host>", matches=["/mnt/<host>"]),
    "REDACTED": Pattern(r"<\w+>", matches=["<secret>"], misses=["torch<2"]),
}


def plain(text: str) -> str:
    """Return the text without secrets, and with its control characters escaped."""
    if private.MAY_HOLD_A_SECRET.search(text):
        for replacement in private.SECRETS:
            text = replacement.apply(text)
    return _printable(text)


def for_requirements_file(line: str) -> str:
    """Return a line with variables for its secrets, which pip and uv expand."""
    return _HIDDEN_SECRET.sub("${SECRET}", _HIDDEN_LOGIN.sub("${LOGIN}", plain(line)))


def for_terminal(diagnosis: Diagnosis) -> Diagnosis:
    """Return a copy without secrets and control characters. Paths stay, so that commands run."""
    return _with_texts_changed(diagnosis, partial(_shown_text, shell.shell_of(diagnosis.snapshot)))


def for_sharing(diagnosis: Diagnosis, identity: Identity) -> Diagnosis:
    """Return a copy that also lacks names of users and hosts, homes, addresses and GPU UUIDs."""
    change = _Anonymiser(diagnosis, identity).shared_text
    return _with_texts_changed(diagnosis, change, hide_others=True)


def _shown_text(users_shell: Shell, text: str, field: str) -> str:
    """Return one field's text as a terminal may show it."""
    if field not in _COMMAND_FIELDS:
        return plain(text)
    word = _SHELL_WORD if users_shell == Shell.POSIX else _WINDOWS_WORD
    return _printable(word.sub(partial(_word_without_secrets, users_shell), text))


def _word_without_secrets(users_shell: Shell, match: re.Match[str]) -> str:
    """Return one word of a command, with shell variables for the secrets of a URL in it.

    cmd and PowerShell have no variable in common, so they get a plain word to type over.
    """
    word = match.group()
    if "://" not in word or _SSH_ACCOUNT.search(word):
        return word
    if users_shell != Shell.POSIX:
        return _HIDDEN_SECRET.sub("YOUR_SECRET", _HIDDEN_LOGIN.sub("YOUR_LOGIN", plain(word)))
    word = _HIDDEN_LOGIN.sub(partial(_shell_variable, "LOGIN"), plain(word))
    return _HIDDEN_SECRET.sub(partial(_shell_variable, "SECRET"), word)


class _Anonymiser:
    """Takes what is personal out of the texts of one Diagnosis."""

    def __init__(self, diagnosis: Diagnosis, identity: Identity) -> None:
        """Gather what to hide, from `identity` and from the text that was diagnosed, if any."""
        snapshot = diagnosis.snapshot
        if snapshot.told:
            identity = identity.joined(snapshot.told.identity)
        homes = {home.rstrip("/\\") for home in identity.homes if len(home) >= _SHORTEST_HOME}
        self._homes = sorted(homes, key=len, reverse=True)
        self._placeholders = placeholders_for(identity)
        self._versions = {*identity.versions, *_versions_in(diagnosis)}
        self._on_windows = snapshot.on_windows
        # The environment that `setup` makes is not the active one, so its commands must name it.
        self._quoted_python = None if diagnosis.resolved else _python_as_an_argument(snapshot)

    def shared_text(self, text: str, field: str) -> str:
        """Return one field's text as it may be shared."""
        if field in _VERBATIM_FIELDS:  # Only a build's +tag is free text there.
            text = plain(text)
            return _LOCAL_TAG.sub(self._match_without_names, text) if "+" in text else text
        if field in _COMMAND_FIELDS:
            return self._shared_command(text)
        text = self._without_personal_details(text)
        if field in _PROSE_FIELDS:  # Our own words stay; only paths and files can hold a name.
            return _PATH_OR_FILE.sub(self._match_without_names, text)
        return without_names(text, self._placeholders)

    def _without_personal_details(self, text: str) -> str:
        """Return the text without homes, secrets, addresses and UUIDs. Bare names stay."""
        for home in self._homes:
            if home in text:
                text = re.sub(rf"(?<![\w.-]){re.escape(home)}(?![\w.-])", "~", text)
        text = plain(text)
        for replacement in private.PERSONAL_DETAILS:
            text = replacement.apply(text)
        return private.IPV4.sub(self._address_or_version, text)

    def _match_without_names(self, match: re.Match[str]) -> str:
        """Return the matched text with placeholders for the names in it."""
        return without_names(match.group(), self._placeholders)

    def _address_or_version(self, match: re.Match[str]) -> str:
        """Return `<address>` for four dotted numbers, or themselves where they are a version."""
        before = match.string[: match.start()][-_CHARACTERS_BEFORE_A_VERSION:]
        if private.ENDS_BEFORE_A_VERSION.search(before) or match.group() in self._versions:
            return match.group()
        return "<address>"

    def _shared_command(self, command: str) -> str:
        """Return a command with shell variables for what is hidden, so that it still runs."""
        word = _WINDOWS_WORD if self._on_windows else _SHELL_WORD
        command = word.sub(self._shared_word, command)
        if self._on_windows:  # PowerShell needed its call operator only for the quoted path.
            command = command.replace("& python ", "python ", 1)
        return _printable(private.GPU_UUIDS.apply(command))

    def _shared_word(self, match: re.Match[str]) -> str:
        """Return one word of a command as it may be shared. Only paths and URLs change."""
        word = match.group()
        if word == self._quoted_python:
            return "python"
        if word == f"!{self._quoted_python}":  # A notebook's line.
            return "!python"
        if "/" not in word and "\\" not in word:
            return word
        hidden = self.shared_text(word, _ANY_TEXT)
        if hidden != word and not self._on_windows:
            for variable, placeholder in _VARIABLE_FOR_PLACEHOLDER.items():
                hidden = placeholder.sub(partial(_shell_variable, variable), hidden)
        return hidden


def _python_as_an_argument(snapshot: Snapshot) -> str | None:
    """Return the interpreter's path as it is quoted in a command, or None if it is unknown."""
    python = snapshot.python.get()
    if python is None:
        return None
    return quoting.word(python.executable, shell.shell_of(snapshot))


def _versions_in(diagnosis: Diagnosis) -> set[str]:
    """Return the packages' versions and the compared values, which may look like addresses."""
    versions = {package.version for package in diagnosis.snapshot.packages.get() or ()}
    versions.update(each.version for each in diagnosis.snapshot.distributions.get() or ())
    if diagnosis.comparison:
        for difference in diagnosis.comparison.differences:
            versions.update(each.value for each in difference.values)
    return versions


def _shell_variable(variable: str, match: re.Match[str]) -> str:
    """Return `"$VARIABLE"` to stand for the match, stepping out of single quotes around it."""
    is_in_single_quotes = match.string.count("'", 0, match.start()) % 2 == 1
    if is_in_single_quotes:
        return f"'\"${variable}\"'"
    return f'"${variable}"'


def _printable(text: str) -> str:
    """Return the text with each control character written as its Python escape."""
    if text.isprintable():
        return text
    return private.CONTROL_CHARACTER.sub(lambda match: ascii(match.group()).strip("'"), text)


def _with_texts_changed(
    diagnosis: Diagnosis, change: Callable[[str, str], str], hide_others: bool = False
) -> Diagnosis:
    """Return a copy in which each text is `change(text, name of its field)`.

    With `hide_others`, it lacks the names and the commands of other users.
    """
    change = lru_cache(maxsize=None)(change)
    return cast(Diagnosis, _walk(diagnosis, _ANY_TEXT, change, hide_others))


def _without_other_users(value: Any) -> Any:
    """Return a finding or a process without what names another user; anything else as it is."""
    if isinstance(value, Finding):
        return value._replace(private=())
    if isinstance(value, Process) and not value.mine:
        return value._replace(user="", arguments="")
    return value


def _is_plain(distribution: Installed) -> bool:
    """Whether a distribution has only plain names and versions, as nearly all of hundreds do."""
    names = " ".join((distribution.name, distribution.version, *distribution.modules))
    return (
        distribution.unread is None
        and "+" not in names
        and plain(names) == names
        and all(map(_PLAIN_REQUIREMENT.fullmatch, distribution.requires))
    )


def _walk(value: Any, field: str, change: Callable[[str, str], str], hide_others: bool) -> Any:
    """Return a copy of any value of the model, with `change` applied to each text in it."""
    if isinstance(value, str):
        if isinstance(value, TextEnum):
            return value
        if field == "requires" and _PLAIN_REQUIREMENT.fullmatch(value):
            return value  # There are thousands, and `tiktoken==0.7.0` would pass for a secret.
        return change(str(value), field)  # A ShellLine would keep its Program.
    if type(value) is tuple:
        return tuple([_walk(item, field, change, hide_others) for item in value])
    if isinstance(value, Installed) and _is_plain(value):
        return value
    if isinstance(value, _RUNNABLE):  # A copy is only shown, never run.
        return None
    if isinstance(value, tuple):
        record: Any = _without_other_users(value) if hide_others else value
        names = record._fields
        if isinstance(value, Symptom):  # Its text is a line of the user's log, not our prose.
            names = [_ANY_TEXT if name == "text" else name for name in names]
        copies = [
            None if item is None else _walk(item, name, change, hide_others)
            for name, item in zip(names, record)
        ]
        return record._make(copies)
    if isinstance(value, dict):  # Versions, by the names of their packages.
        return {change(name, "name"): change(each, "version") for name, each in value.items()}
    if isinstance(value, Fact):
        content = _walk(value.get(), field, change, hide_others)
        return Fact(value.state, change(value.source, _ANY_TEXT), content)
    return value
