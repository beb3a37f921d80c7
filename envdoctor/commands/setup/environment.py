"""Make a project's environment with uv, whole or not at all."""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
from typing import Callable, Collection, Iterator, Sequence

from envdoctor.commands.errors import UsageError
from envdoctor.commands.setup.checkouts import Checkout
from envdoctor.commands.setup.project import Project
from envdoctor.commands.setup.resolver import causes_in, refuse_a_full_disk
from envdoctor.commands.setup.steps import InstallStep, Kind, Steps
from envdoctor.commands.setup.trial import lacking_in
from envdoctor.host.processes import Children, Outcome
from envdoctor.model.diagnosis import Program
from envdoctor.model.patterns import Pattern
from envdoctor.output.progress import status

_SECONDS_FOR_A_STEP = 4 * 3600
_UNWANTED = ".unwanted-"
_BUILD_RAN = Pattern(
    r"build backend returned an error|Call to `[\w.:]+` failed|parse metadata from built wheel",
    matches=["The build backend returned an error", "Failed to parse metadata from built wheel"],
    misses=["Git operation failed"],
)
_DOWNLOAD_FAILED = Pattern(
    r"<urlopen error \[(?:Errno|WinError) ",
    matches=["URLError: <urlopen error [Errno -2] Name or service not known>"],
    misses=["HTTP Error 404: Not Found"],
)


def has_run_a_build(outcome: Outcome) -> bool:
    """Whether a step failed in a package's build, and not while it or its build fetched a file."""
    return bool(_BUILD_RAN.search(outcome.stderr)) and not _DOWNLOAD_FAILED.search(outcome.stderr)


def _has_come_further(second: Outcome, first: Outcome) -> bool:
    """Whether a build has passed the import at which its first try stopped."""
    lacking = lacking_in(first.stderr)
    return bool(lacking) and has_run_a_build(second) and lacking_in(second.stderr) != lacking


def refuse_existing(folder: str) -> None:
    """Raise UsageError if something is in the place of the environment."""
    is_empty_folder = os.path.isdir(folder) and not os.listdir(folder)
    if os.path.lexists(folder) and not is_empty_folder:
        raise UsageError(
            f"{folder} is there already, and was left as it is. Name another folder with --env, "
            "or delete that one; `envdoctor check --python` examines it."
        )


@contextlib.contextmanager
def removed_on_failure(folder: str, say: Callable[[str], None]) -> Iterator[None]:
    """Delete all that the block has put at a folder, if the block does not reach its end."""
    refuse_existing(folder)
    was_there, outermost = os.path.isdir(folder), os.path.realpath(folder)
    while not os.path.exists(os.path.dirname(outermost)):
        outermost = os.path.dirname(outermost)
    try:
        yield
    except BaseException as error:
        shutil.rmtree(os.path.realpath(folder), ignore_errors=True)
        with contextlib.suppress(OSError):
            if was_there:
                os.mkdir(outermost)
            else:
                _remove_empty_parents(os.path.realpath(folder), outermost)
        if isinstance(error, KeyboardInterrupt):
            say(f"Interrupted. The unfinished {folder} was removed.")
        raise


def _remove_empty_parents(folder: str, outermost: str) -> None:
    """Remove the folders that were made only to hold another, up to the outermost of them."""
    while folder != outermost:
        folder = os.path.dirname(folder)
        os.rmdir(folder)


class SetAside:
    """The contents of an environment, moved into a new folder beside it."""

    def __init__(self, environment: str) -> None:
        """Empty the environment. Raises OSError, and leaves it whole, if that cannot be done."""
        self._environment = os.path.realpath(environment)
        self._folder = tempfile.mkdtemp(
            prefix=".envdoctor-", dir=os.path.dirname(self._environment)
        )
        try:
            _move_contents(self._environment, self._folder)
        except BaseException:
            _move_contents(self._folder, self._environment)
            self.delete()
            raise

    def put_back(self) -> None:
        """Return the contents to the environment, in place of what is there now."""
        _move_contents(self._environment, tempfile.mkdtemp(prefix=_UNWANTED, dir=self._folder))
        for entry in os.listdir(self._folder):
            if not entry.startswith(_UNWANTED):
                os.rename(os.path.join(self._folder, entry), os.path.join(self._environment, entry))

    def delete(self) -> None:
        """Delete the new folder, with whatever is still in it."""
        shutil.rmtree(self._folder, ignore_errors=True)


def _move_contents(source: str, destination: str) -> None:
    """Move all that a folder holds. The folder itself stays, as it may be a mount point."""
    for entry in os.listdir(source):
        os.rename(os.path.join(source, entry), os.path.join(destination, entry))


class Installer:
    """Runs uv's steps, and remembers which of them it has run."""

    def __init__(self, project: Project, say: Callable[[str], None]) -> None:
        self._project, self._say = project, say
        self._done: dict[str, Sequence[str]] = {}
        """The last command that was run for each package, or else of each kind."""
        self.commits: dict[Checkout, str] = {}
        """The commit of each checkout that was made."""
        self.failures: dict[str, Outcome] = {}
        """How the step of each package ended that could not be installed."""
        self.options: dict[str, Sequence[str]] = {}
        """The options of each package's last build."""

    def install(self, steps: Steps) -> None:
        """Run the steps that have not been run. Raises UsageError if an essential one fails."""
        built = {step.package for step in steps.installs()}  # Any other now comes as a wheel.
        self.failures = {name: each for name, each in self.failures.items() if name in built}
        for step in (steps.creation(), *steps.installs()):
            if self._done.get(step.package or step.kind.name) == step.words:
                continue
            outcome = self._check_out(step.checkout) if step.checkout else None
            if outcome is None:
                self._say(step.text)
                outcome = self.run(step)
            self.options[step.package] = step.options
            for options in step.second_tries:
                if outcome.problem and has_run_a_build(outcome):
                    second = self.run(step._replace(options=options))
                    if not second.problem or _has_come_further(second, outcome):
                        outcome, self.options[step.package] = second, options
            self._note(step, outcome)

    def remove(self, steps: Steps, packages: Collection[str]) -> None:
        """Uninstall packages that a new solution does without."""
        self._done = {key: words for key, words in self._done.items() if key not in packages}
        if packages:
            self.run(InstallStep("", ["pip", "uninstall", "--python", steps.python, *packages]))

    def run(self, step: InstallStep) -> Outcome:
        """Run uv, and show the lines that it prints as it goes."""
        resolver = self._project.resolver
        # In a scratch folder uv sees the user's settings, and not the project's.
        with tempfile.TemporaryDirectory() as folder, Children(_SECONDS_FOR_A_STEP) as children:
            words = (resolver.program, "--directory", folder, *step.words, *step.options)
            child = children.start(*words, variables=resolver.variables)
            with status("uv:") as show_step:
                return child.wait_showing(show_step)

    def edit(self, program: Program) -> bool:
        """Run a program that edits an installed file. Returns whether it succeeded."""
        with Children(_SECONDS_FOR_A_STEP) as children:
            return children.start(*program.words).wait().problem is None

    def _check_out(self, checkout: Checkout) -> Outcome | None:
        """Make a checkout, unless it is there. Returns the outcome of a command that failed."""
        if checkout in self.commits:
            return None
        variables = self._project.resolver.variables
        head = ("Note its commit.", ("git", "-C", checkout.folder, "rev-parse", "HEAD"))
        self._say(f"Clone {checkout.name} into {checkout.folder}.")
        with Children(_SECONDS_FOR_A_STEP) as children:
            for _, words in (*checkout.git_commands(), head):
                outcome = children.start(*words, variables=variables).wait()
                if outcome.problem:
                    return outcome
        self.commits[checkout] = outcome.stdout.strip()
        return None

    def _note(self, step: InstallStep, outcome: Outcome) -> None:
        """Record how a step ended. Raises UsageError if there is no use in going on."""
        if not (outcome.problem and lacking_in(outcome.stderr)):  # A retry may bring that module.
            self._done[step.package or step.kind.name] = step.words
        self.failures.pop(step.package, None)
        if outcome.problem is None:
            return
        cause = causes_in(outcome.stderr) or f"it {outcome.problem}"
        refuse_a_full_disk(outcome.stderr)
        if step.kind is not Kind.BUILD:
            raise UsageError(f"uv failed, so no environment was made. {cause}")
        self._say(f"That failed, and the rest goes on without {step.package}.")
        self.failures[step.package] = outcome
