"""The install commands in a README, in install notes and in shell scripts. None is run."""

from __future__ import annotations

import os
import posixpath
from typing import Iterator, Mapping, NamedTuple, Sequence

from envdoctor.manifests import installers, own_folders, shell_words
from envdoctor.manifests.installers import Call, CallReader, Tool
from envdoctor.manifests.requirements import valid_name
from envdoctor.model.needs import Clone
from envdoctor.model.patterns import Pattern
from envdoctor.model.wants import Manifest, Want
from envdoctor.parse.text import at_most

_MOST_INSTALLS = 1000
_LONGEST_LINE = 5000
_BEFORE_A_COMMAND = Pattern(
    r"^[\s>]*(?:(?:\([\w.-]+\) *)?\$ +|[!%]|RUN +|[\w.*|\"'-]+\) +)?",
    matches={"  $ pip": "  $ ", "(env) $ pip": "(env) $ ", "!pip": "!", " 2.1.0) pip": " 2.1.0) "},
)
_COMMAND = Pattern(
    r"(?:\w+=\S*|(?:\S*/)?(?:pip|python)[\d.]*|py|uv|mim|conda|(?:micro)?mamba|poetry"
    r"|git|cd|sudo|export|if +\[+|\[+|\"?\$\{?\w+\}?\"?)(?:\s|$)",
    matches=["pip3 install", "CUDA=11.8", "venv/bin/python -m pip", '"$PIP" install'],
    misses=["Then pip install it", "# pip install", "pipeline"],
    tested_with="match",
)
_COMMENTED_INSTALL = Pattern(
    r"# *pip3? install ",
    matches=["# pip3 install -U funasr-onnx"],
    misses=["## pip install notes", "# Use pip install"],
    tested_with="match",
)
"""A README's example often begins with such a comment. It counts only for a package's name."""
_CODE_IN_A_SENTENCE = Pattern(r"`([^`]+)`", matches={"Run `pip install a`.": "pip install a"})
_CODE_IN_HTML = Pattern(
    r"<(?:code|pre)>([^<]+)", matches={"<pre><code>pip list</code>": "pip list"}
)
_LIST_ITEM = Pattern(r"^\s*(?:[-*+]|\d+\.) +([^`]+)$", matches={" 1. pip list": "pip list"})
_PLACEHOLDER = Pattern(
    r"[{}]|\.\.\.|^<", matches=["torch=={VERSION}", "pytorch...", "<name>"], misses=["torch<2"]
)
_SSH_ADDRESS = Pattern(r"^git@([\w.-]+):", matches={"git@github.com:a/b.git": "github.com"})
_FILE_OPTIONS = ("-r", "--requirement", "--file")
_WITH_SUBMODULES = ("--recursive", "--recurse-submodules")
_EDITABLE = ("-e", "--editable")


class InstallLine(NamedTuple):
    """What one command installs."""

    manifest: Manifest
    files: list[str]
    """The dependency files that it names, relative to the project. They have not been read."""
    is_a_step: bool
    """False for a command inside a sentence, or in one of the branches of a `case`."""
    follows_files: Sequence[str] = ()
    """The dependency files that the step right before it has installed in the project's folder."""
    folders: Sequence[Want] = ()
    """The project's own subfolders that it installs. They are not among the manifest's wants."""


class Instructions(NamedTuple):
    """What the commands of a document or a script do."""

    installs: list[InstallLine]
    clones: list[Clone]


def read(text: str, file: str, folder: str, markers: Mapping[str, str]) -> Instructions:
    """Follow a document or a script. Raises Unreadable if it has too many installs."""
    is_a_script = file.endswith((".sh", ".bash"))
    session = _Session(folder, markers, posixpath.dirname(file) if is_a_script else "")
    open_cases = 0
    for number, line in _whole_lines(text):
        where, command = f"{file} line {number}", _BEFORE_A_COMMAND.sub("", line)
        known = len(session.installs)
        if command.startswith("case ") and command.rstrip().endswith(" in"):
            open_cases += 1
        elif command.startswith("esac"):
            open_cases = max(open_cases - 1, 0)
        elif _COMMAND.match(command) and "`" not in command.partition(" #")[0]:
            session.follow(command, where, is_a_step=not open_cases, is_a_branch=bool(open_cases))
        elif _COMMENTED_INSTALL.match(command) and not is_a_script:
            session.note_names(command.lstrip("# "), where)
            continue
        elif not (command.startswith("#") and is_a_script):
            forms = (_CODE_IN_A_SENTENCE, _CODE_IN_HTML, _LIST_ITEM)
            pieces = (piece for form in forms for piece in form.findall(line))
            for code in filter(_COMMAND.compiled.match, pieces):
                session.follow(code, where, is_a_step=False, is_a_branch=False)
        if len(session.installs) == known:
            session.just_installed = []
    return Instructions(session.installs, list(session.clones.values()))


def _whole_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield each line with its number, joined to those that continue it."""
    first, joined = 1, ""
    for number, line in enumerate(text.replace("\xa0", " ").splitlines(), 1):
        joined += line.rstrip()
        if joined.endswith("\\"):
            joined = f"{joined[:-1]} "
            continue
        if len(joined) <= _LONGEST_LINE:
            yield first, joined
        first, joined = number + 1, ""


def _as_a_path(word: str) -> str:
    """Return the argument of `-e` so that it looks like a path, unless it is an address."""
    return word if ":" in word or _is_a_path(word) else f"./{word}"


def _is_a_path(word: str) -> bool:
    """Whether pip takes an argument for a path, and not for a name or an address."""
    return word.startswith((".", "~")) or ("/" in word and ":" not in word)


class _Session:
    """Follows the commands of one text: its variables, its clones and its working folder."""

    def __init__(self, folder: str, markers: Mapping[str, str], own_folder: str) -> None:
        """`own_folder` holds the text if that is a script, as it may be meant to run there."""
        self.installs: list[InstallLine] = []
        self.just_installed: list[str] = []
        self._folder, self._own_folder = folder, own_folder
        self._reader = CallReader(folder, markers, {})
        self._values: dict[str, str] = {}
        self._working_folder = "."
        self.clones: dict[str, Clone] = {}
        """Each cloned repository, by its folder as it is seen from where the text begins."""

    def follow(self, line: str, where: str, is_a_step: bool, is_a_branch: bool) -> None:
        """Apply the commands of a line. One whose quotes do not match is a sentence."""
        try:
            commands = list(shell_words.commands(line, self._values))
        except ValueError:
            return
        for words, _ in commands:
            call = installers.parse(words)
            if words[0] == "cd" and len(words) == 2:
                self._working_folder = self._path(words[1])
            elif words[:2] == ["git", "clone"]:
                self._clone(words[2:], where)
            elif call and call.verb not in ("uninstall", "remove"):
                self._install(call, where, is_a_step, is_a_branch)
            elif "setup.py" in words and words[-1] in ("install", "develop"):
                call = Call(Tool.PIP, "install", [], ["."])
                if words[-1] == "develop":
                    call = Call(Tool.PIP, "install", [("-e", ".")], [])
                self._install(call, where, is_a_step, is_a_branch)

    def note_names(self, line: str, where: str) -> None:
        """Take only the packages' names from a command that is not meant to be run in its turn."""
        known, just_installed = len(self.installs), self.just_installed
        self.follow(line, where, is_a_step=False, is_a_branch=True)
        self.installs[known:] = [each._replace(files=[]) for each in self.installs[known:]]
        self.just_installed = just_installed

    def _path(self, name: str) -> str:
        """Return a path as it is seen from the folder in which the text begins."""
        return posixpath.normpath(posixpath.join(self._working_folder, name))

    def _clone(self, words: list[str], where: str) -> None:
        """Remember where `git clone` puts a repository."""
        words = [_SSH_ADDRESS.sub(r"https://\1/", word) for word in words]
        at = next((at for at, word in enumerate(words) if "://" in word), None)
        if at is None:
            return
        url, rest = words[at].rstrip("/"), words[at + 1 :]
        name = posixpath.basename(url[: -len(".git")] if url.endswith(".git") else url)
        branches = [after for word, after in zip(words, words[1:]) if word in ("-b", "--branch")]
        folder = rest[0] if rest and not rest[0].startswith("-") else name
        path = self._path(folder)
        has_parent = os.path.isdir(os.path.join(self._folder, posixpath.dirname(path)))
        is_from_the_top = has_parent and path.partition("/")[0] not in self.clones
        place = path if is_from_the_top else self._after_entering(path)
        is_recursive = any(word.startswith(_WITH_SUBMODULES) for word in words)
        self.clones[path] = Clone(url, next(iter(branches), None), place, where, is_recursive)

    def _after_entering(self, path: str) -> str:
        """Return a path from the project's top, if the first `cd` has entered the project."""
        first, _, rest = path.partition("/")
        return rest if first == self._working_folder.partition("/")[0] else path

    def _own_folders(self, words: Sequence[str], where: str, editable: bool) -> list[Want]:
        """Return a want for each argument that names a subfolder of the project's."""
        paths = filter(None, map(self._own_subfolder, words))
        wants = (
            Want(valid_name(posixpath.basename(path)), where=where, url=path, editable=editable)
            for path in paths
        )
        return [own_folders.with_its_own_name(want, self._folder) for want in wants]

    def _own_subfolder(self, word: str) -> str | None:
        """Return the project's subfolder with a package that an argument names, if it names one."""
        if not _is_a_path(word):
            return None
        path = self._path(word.partition("[")[0])
        paths = [self._after_entering(path)]
        if path.partition("/")[0] not in self.clones:
            paths.insert(0, path)
        return next(filter(self._has_package, paths), None)

    def _has_package(self, path: str) -> bool:
        """Whether a path leads to a subfolder of the project's that pip can install."""
        is_inside = path.partition("/")[0] not in ("", ".", "..")
        return is_inside and own_folders.holds_a_package(os.path.join(self._folder, path))

    def _requirement(self, word: str) -> str | None:
        """Return an argument as a requirement; None for a placeholder or a folder of no clone."""
        path = self._path(word.partition("[")[0])
        if _PLACEHOLDER.search(word) or self._own_subfolder(word):
            return None
        if not _is_a_path(word):
            return word
        for folder in sorted(self.clones, reverse=True):  # An inner clone first.
            url = self.clones[folder].requirement
            if path == folder:
                return url
            if path.startswith(f"{folder}/"):
                subfolder = path[len(folder) + 1 :]
                return f"{posixpath.basename(path)} @ {url}#subdirectory={subfolder}"
        return None

    def _existing(self, file: str) -> str | None:
        """Return the project's file that a name means: from the top, or else beside the script."""
        paths = [file]
        if self._working_folder == ".":
            paths.append(posixpath.normpath(posixpath.join(self._own_folder, file)))
        return next((p for p in paths if os.path.isfile(os.path.join(self._folder, p))), None)

    def _install(self, call: Call, where: str, is_a_step: bool, is_a_branch: bool) -> None:
        """Add what a call asks for by name or by address, and the files that it names."""
        file_options = (*_FILE_OPTIONS, "-f") if call.tool == Tool.CONDA else _FILE_OPTIONS
        files = [posixpath.normpath(name) for name in call.values(*file_options)]
        manifest = Manifest()
        folders: list[Want] = []
        if call.tool in (Tool.UV, Tool.POETRY) or call.verb == "sync":
            files += call.arguments if call.tool == Tool.UV_PIP else ["pyproject.toml"]
        else:
            editable = [_as_a_path(word) for word in call.values(*_EDITABLE)]
            folders = self._own_folders(call.arguments, where, editable=False)
            folders += self._own_folders(editable, where, editable=True)
            words = map(self._requirement, [*call.arguments, *editable])
            options = [o for o in call.options if o[0] not in (*file_options, *_EDITABLE)]
            named = call._replace(arguments=list(filter(None, words)), options=options)
            self._reader.read(named, where, self._values, manifest)
            manifest.wants = [
                want._replace(editable=True) if want.url in editable else want
                for want in manifest.wants
            ]
        if is_a_branch:  # Each branch has the version for another machine.
            manifest.wants = [Want(w.name, where=where) for w in manifest.wants if not w.url]
        files = list(filter(None, map(self._existing, files)))
        self.installs.append(InstallLine(manifest, files, is_a_step, self.just_installed, folders))
        is_at_the_top = self._working_folder in (".", *self.clones)
        self.just_installed = files if is_a_step and is_at_the_top else []
        at_most(_MOST_INSTALLS, len(self.installs), "installs")
