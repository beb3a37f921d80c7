"""Put questions to `uv pip compile`, in such a way that it never builds a package."""

from __future__ import annotations

import json
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Callable, Dict, Iterable, Mapping, NamedTuple, Optional, Sequence, TypeVar

from envdoctor.commands.errors import UsageError
from envdoctor.commands.setup.refusals import Refusal
from envdoctor.commands.setup.uv_program import INDEX_VARIABLE
from envdoctor.host.files import read_optional
from envdoctor.host.processes import Children, Outcome
from envdoctor.model.patterns import Pattern
from envdoctor.model.snapshot import Platform
from envdoctor.model.versions import numbers

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

T = TypeVar("T")
U = TypeVar("U")

NO_DATE = "false"
"""In `Question.dates`: every release of this package counts."""

_AT_ONCE = 6
_KEEP_ANSWERS = 'cache-control = { api = "max-age=600", files = "max-age=600" }'
"""PyPI lets a page be kept as long. Many mirrors do not say, and each call would ask again."""
_GLIBC_MINORS = (17, 28, *range(31, 41))  # Those for which uv has a platform.
_USUAL_GLIBC_MINOR = 35
_DISK_IS_FULL = Pattern(
    r"No space left on device|Disk quota exceeded|not enough space on the disk",
    matches=["failed to write: No space left on device (os error 28)"],
)
_SAYS_NO_CAUSE = Pattern(
    r"(?i)warning: |\[std(?:out|err)\]$",
    matches=["warning: build_py: byte-compiling is disabled, skipping.", "[stderr]"],
    misses=["Could not find libavformat with pkg-config."],
    tested_with="match",
)


class Release(NamedTuple):
    """A release that uv chose, with its files for the Python and platform in question."""

    name: str
    version: str
    has_wheel: bool = True
    is_compiled: bool = False
    """Its wheel is for one platform."""
    source: Optional[str] = None
    """The URL of its source archive."""
    uploaded: Optional[str] = None
    """The day on which its first usable file was published."""

    @property
    def pin(self) -> str:
        """The requirement for just this release."""
        return f"{self.name}=={self.version}"


Releases = Dict[str, Release]


class Question(NamedTuple):
    """What to resolve, and under which terms."""

    requirements: Sequence[str]
    python: str
    date: Optional[str] = None
    dates: Mapping[str, str] = {}
    """Another date for single packages."""
    constraints: Sequence[str] = ()
    overrides: Sequence[str] = ()
    sources: Mapping[str, Sequence[str]] = {}
    """The packages to take as source archives, each with its requirements. All else is wheels."""
    options: Sequence[str] = ()
    stated: Mapping[str, Sequence[str]] = {}
    """Requirements that stand in for those of a package's own metadata."""


class Resolver:
    """Runs uv for one platform. Its methods may be called from several threads."""

    def __init__(
        self,
        program: str,
        variables: Mapping[str, str],
        index: str | None,
        platform: Platform,
        patches: Mapping[str, str],
        children: Children,
    ) -> None:
        """`index` is the one to ask; None where uv's own settings name it.

        `patches` has the whole version of each installed Python, by its minor version.
        """
        self._patches = patches
        self.program, self.variables, self._index = program, variables, index
        self._platform, self._children = _platform_name(platform), children
        self._answers: dict[str, Releases | Refusal] = {}

    def resolve(self, question: Question) -> Releases | Refusal:
        """Return the releases that uv chooses, or why there are none.

        Raises UsageError if uv fails for another cause, such as the network.
        """
        key = repr(question)
        if key not in self._answers:
            self._answers[key] = _answer_in(self._run(question))
        return self._answers[key]

    def newest(self, wanted: Mapping[str, str], terms: Question) -> Releases:
        """Return the newest release of each package that meets its specifier, wheel or not.

        Their requirements are not heeded. A package that has no such release is left out.
        """
        wanted = dict(wanted)
        while wanted:
            answer = self.resolve(_alone(wanted, terms))
            if not isinstance(answer, Refusal):
                return answer
            lacking = [name for name in answer.required if name in wanted]
            if answer.lacks_dates or not lacking:
                break
            for name in lacking:
                del wanted[name]
        return {}

    def oldest(self, name: str, specifier: str, python: str, as_wheel: bool) -> Release | None:
        """Return a package's first release of any date that meets a specifier."""
        options = ["--resolution", "lowest-direct"]
        if as_wheel:
            options += ["--only-binary", ":all:"]
        answer = self.resolve(_alone({name: specifier}, Question((), python, options=options)))
        return None if isinstance(answer, Refusal) else answer.get(name)

    def _run(self, question: Question) -> Outcome:
        """Run uv in a scratch folder, where it sees the user's settings and not the project's."""
        with tempfile.TemporaryDirectory(prefix="envdoctor-") as folder:
            words = [self.program, "pip", "compile", "--directory", folder, "--no-header"]
            words += ["--format", "pylock.toml", "--python", sys.executable]
            # uv would take 3.8 for 3.8.0, which many packages exclude. It fetches the last patch.
            python = self._patches.get(question.python, f"{question.python}.99")
            words += ["--python-version", python, "--python-platform", self._platform]
            words += ["--no-python-downloads", *_date_options(question), *question.options]
            words += _file_options(question, self._index, folder)
            if "--no-deps" not in question.options:
                words += ["--only-binary", ":all:"]
                words += [f"--no-binary={name}" for name in question.sources]
            variables = dict(self.variables)
            variables.pop(INDEX_VARIABLE, None)  # It would outrank the table of that index.
            return self._children.start(*words, variables=variables).wait()


def at_once(function: Callable[[T], U], items: Iterable[T]) -> list[U]:
    """Return a function's result for each item, from a few calls at a time."""
    pool = ThreadPoolExecutor(_AT_ONCE)
    calls = [pool.submit(function, item) for item in items]
    try:
        return [call.result() for call in calls]
    finally:  # After Ctrl-C it must not wait for the calls: the caller ends their children.
        for call in calls:
            call.cancel()
        pool.shutdown(wait=False)


def index_options(indexes: Iterable[str], links: Iterable[str]) -> list[str]:
    """Return the options that add indexes, and pages of links."""
    pairs = [*(("--index", url) for url in indexes), *(("--find-links", url) for url in links)]
    return [word for pair in pairs for word in pair]


def causes_in(output: str) -> str:
    """Return the first and the last line of uv's error, which say what failed and why."""
    _, found, error = output.partition("error: ")
    lines = (error if found else output).partition("hint: ")[0].splitlines()
    lines = [line.replace("cause: ", "").strip() for line in lines if any(map(str.isalnum, line))]
    lines[1:] = [line for line in lines[1:] if not _SAYS_NO_CAUSE.match(line)]
    fetching = [line for line in lines[1:-1] if line.startswith("Failed to fetch")]
    return ": ".join(dict.fromkeys([*lines[:1], *fetching[:1], *lines[-1:]]))


def refuse_a_full_disk(output: str) -> None:
    """Raise UsageError if uv's error output says that a disk is full."""
    if _DISK_IS_FULL.search(output):
        raise UsageError(f"the disk is full, so no environment was made. uv: {causes_in(output)}")


def _alone(wanted: Mapping[str, str], terms: Question) -> Question:
    """Return the question for these packages without their requirements."""
    return terms._replace(
        requirements=[name + specifier for name, specifier in wanted.items()],
        constraints=(),
        overrides=(),
        sources=dict.fromkeys(wanted, ()),
        options=[*terms.options, "--no-deps"],
    )


def _date_options(question: Question) -> list[str]:
    """Return the options that hide what was published after a question's dates."""
    if question.date is None:
        return []
    dates = [f"--exclude-newer-package={name}={date}" for name, date in question.dates.items()]
    return ["--exclude-newer", question.date, *dates]


def _file_options(question: Question, index: str | None, folder: str) -> list[str]:
    """Write a question's files into a folder, and return the words that name them."""

    def written(name: str, lines: Iterable[str]) -> str:
        """Write one file, and return its name."""
        with open(os.path.join(folder, name), "w", encoding="utf-8") as file:
            file.writelines(f"{line}\n" for line in lines)
        return name

    words = [written("requirements.in", question.requirements)]
    if question.constraints:
        words += ["--constraints", written("constraints.in", question.constraints)]
    if question.overrides:
        words += ["--overrides", written("overrides.in", question.overrides)]
    # uv builds no source archive whose requirements its settings state. It merges a uv.toml in the
    # working folder with the user's, except where one of these variables tells it otherwise.
    chosen = os.environ.get("UV_CONFIG_FILE")
    settings = [read_optional(chosen)] if chosen else []
    if index:
        settings += ["[[index]]", f"url = {json.dumps(index)}", "default = true", _KEEP_ANSWERS]
    for name, requires in {**question.sources, **question.stated}.items():
        settings += ["[[pip.dependency-metadata]]", f"name = {json.dumps(name)}"]
        settings += [f"requires-dist = {json.dumps(list(requires))}"]
    settings_file = written("uv.toml", settings)
    if chosen or "UV_NO_CONFIG" in os.environ:
        words += ["--config-file", os.path.join(folder, settings_file)]
    return words


def _answer_in(outcome: Outcome) -> Releases | Refusal:
    """Return what a run of uv has found. Raises UsageError if it could not look."""
    if outcome.problem is None:
        releases = map(_release_of, tomllib.loads(outcome.stdout).get("packages", ()))
        return {release.name: release for release in releases}
    refuse_a_full_disk(outcome.stderr)
    refusal = Refusal(outcome.stderr)
    if refusal.reason is None:
        cause = causes_in(outcome.stderr) or f"it {outcome.problem}"
        raise UsageError(f"uv could not ask the package index, so nothing was changed. {cause}")
    return refusal


def _release_of(package: Mapping[str, Any]) -> Release:
    """Return the release that a table of a pylock.toml describes."""
    wheels, source = package.get("wheels", ()), package.get("sdist", {})
    days = [str(file["upload-time"])[:10] for file in wheels or [source] if "upload-time" in file]
    places = [wheel.get("url") or wheel.get("path", "") for wheel in wheels]
    return Release(
        package["name"],
        package.get("version", ""),
        has_wheel=bool(wheels),
        is_compiled=bool(wheels) and not any(place.endswith("-any.whl") for place in places),
        source=source.get("url") or source.get("path"),
        uploaded=min(days, default=None),
    )


def _platform_name(platform: Platform) -> str:
    """Return uv's name for a platform."""
    processor = "x86_64" if platform.machine.lower() in ("x86_64", "amd64") else "aarch64"
    if platform.system == "windows":
        return f"{processor}-pc-windows-msvc"
    if platform.system == "macos":
        return f"{processor}-apple-darwin"
    glibc = numbers(platform.glibc.get() or "")[1:2] or (_USUAL_GLIBC_MINOR,)
    minor = max((each for each in _GLIBC_MINORS if (each,) <= glibc), default=_GLIBC_MINORS[0])
    return f"{processor}-manylinux_2_{minor}"
