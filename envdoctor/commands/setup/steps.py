"""The commands that install a solution. setup runs the very ones that it shows."""

from __future__ import annotations

import ntpath
import os
import posixpath
from enum import Enum, auto
from pathlib import Path, PurePosixPath
from typing import Iterator, NamedTuple, Optional, Sequence

from envdoctor.commands.setup import dates
from envdoctor.commands.setup.checkouts import WHOLE_FOLDER, Checkout, checkout_for
from envdoctor.commands.setup.resolver import index_options
from envdoctor.commands.setup.solving import Solution
from envdoctor.commands.setup.uv_program import INDEX_VARIABLE
from envdoctor.findings.install import TORCH_MISSING
from envdoctor.host.programs import find_program
from envdoctor.installers import shell
from envdoctor.installers.pins import NamedIndex
from envdoctor.knowledge.extensions import Wheel
from envdoctor.manifests.own_folders import holds_a_package
from envdoctor.model.diagnosis import Step
from envdoctor.model.fact import known
from envdoctor.model.snapshot import Python, Snapshot
from envdoctor.model.wants import Want
from envdoctor.model.wording import count
from envdoctor.plan import wheels
from envdoctor.plan.simulate import PREDICTED

NO_ISOLATION = "--no-build-isolation"
_EACH_INDEX_IN_TURN = ("--index-strategy", "unsafe-first-match")
_DAYS_UNTIL_TOOLS_KNOW_A_PYTHON = 180


class Kind(Enum):
    """What a step installs, which decides what its failure means."""

    ENVIRONMENT = auto()
    WHEELS = auto()
    TORCH = auto()
    LIBRARIES = auto()
    BUILD = auto()
    """One package from a source archive or an address. The others are of use without it."""


class InstallStep(NamedTuple):
    """One command of uv's."""

    text: str
    words: Sequence[str]
    """What follows `uv`."""
    kind: Kind = Kind.WHEELS
    package: str = ""
    """For a build, its package."""
    options: Sequence[str] = ()
    """Those for the build's own environment."""
    second_tries: Sequence[Sequence[str]] = ()
    """Other options, for when the build fails."""
    checkout: Optional[Checkout] = None
    """What git has to make first."""
    folder: Optional[Path] = None
    """The folder that it installs, if the project names one."""


class Steps:
    """Spells the installs of one solution."""

    def __init__(self, solution: Solution) -> None:
        self._solution, self._terms = solution, solution.terms
        self._project = project = solution.terms.project
        scripts = ("Scripts", "python.exe") if project.target.on_windows else ("bin", "python")
        self.python_here = os.path.join(project.environment, *scripts)
        """The new environment's interpreter, as a path of this machine, which `line` adapts."""
        self.python = self._on_the_target(self.python_here)
        """That interpreter as it is typed on the target, in the project's folder."""
        python = Python(self.python, self._terms.python, environment="venv", installer="uv")
        machine = solution.torch.after if solution.torch else project.target
        self.machine: Snapshot = machine._replace(python=known(python, PREDICTED))
        """The machine with that Python, and with torch."""

    def creation(self) -> InstallStep:
        """Return the step that makes the empty environment."""
        version = self._terms.python
        present = self._project.pythons.get(version)
        path = present.path if present else None
        text = f"Make the environment with Python {version}"
        word = "if" if self._project.is_elsewhere else "as"
        text += "." if path else f", which uv downloads, {word} it is not installed."
        python = path or version
        return InstallStep(
            text,
            ["venv", "--no-project", "--python", python, self._project.environment],
            Kind.ENVIRONMENT,
        )

    def installs(self) -> Iterator[InstallStep]:
        """Yield the steps that fill the environment: wheels, torch, builds, and then addresses."""
        terms, versions = self._terms, self._solution.versions
        elsewhere = {*terms.sources, *self._on_torchs_index(), *self._prebuilt()}
        pins = [f"{name}=={each}" for name, each in versions.items() if name not in elsewhere]
        if pins:
            words = self._install("--no-deps", "--only-binary", ":all:", *pins)
            yield InstallStep(f"Install {count(len(pins), 'wheel')}.", words)
        if self._solution.takes_torchs_index:
            yield self.torch()
        if self._solution.shared_libraries:
            yield self._shared_libraries()
        yield from (self._build(name) for name in versions if name in terms.sources)
        prebuilt = self._prebuilt()
        for name, wheel in prebuilt.items():
            yield self._prebuilt_wheel(name, wheel)
        for want in self._wants_apart():
            if want.name not in prebuilt and not self._is_left_to_fix(want):
                yield self._from_address(want)

    def torch(self) -> InstallStep:
        """Return the step that installs torch, with its libraries, from PyTorch's own index."""
        assert self._solution.torch
        build, pins = self._solution.torch.build, self.torch_pins()
        words = [f"{name}=={version}" for name, version in pins.items()]
        words += [*self.torch_index_options(), "--only-binary", ":all:"]
        text = f"Install torch {build.label} from PyTorch's own index, with what it requires."
        return InstallStep(text, self._install(*words), Kind.TORCH)

    def torch_index_options(self) -> list[str]:
        """Return the options with which uv looks at PyTorch's index, and then at the user's."""
        assert self._solution.torch
        build, matrix = self._solution.torch.build, self._project.matrix
        if build.page:
            return ["--find-links", matrix.indexes.page_of(build), *_EACH_INDEX_IN_TURN]
        return ["--index", NamedIndex.of_variant(build.variant, matrix).url, *_EACH_INDEX_IN_TURN]

    def own_install(self, text: str) -> InstallStep:
        """Return the step that links the project itself into the environment."""
        return self.install_step(text, "--no-deps", "-e", self._project.needs.folder)

    def install_step(self, text: str, *words: str) -> InstallStep:
        """Return a step that installs something into the environment."""
        return InstallStep(text, self._install(*words))

    def unpacking(self, pin: str, folder: str) -> InstallStep:
        """Return the step that puts one wheel's files into a folder, to be read there."""
        words = self._install("--no-deps", "--only-binary", ":all:", "--target", folder, pin)
        return InstallStep(f"Read {pin}.", words)

    def torch_pins(self) -> dict[str, str]:
        """Return the tagged version of each package that comes from PyTorch's own index."""
        torch, versions = self._solution.torch, self._solution.versions
        if torch is None:
            return {}
        matrix = self._project.matrix
        return {
            name: versions[name] + matrix.tag_on_index(torch.build, name, versions[name])
            for name in self._on_torchs_index()
        }

    def left_to_fix(self) -> list[Want]:
        """Return the packages that need a compiler, and the folders that hold no package yet."""
        prebuilt = self._prebuilt()
        wants = (want for want in self._wants_apart() if want.name not in prebuilt)
        return list(filter(self._is_left_to_fix, wants))

    def submodule_steps(self) -> list[Step]:
        """Return the step that fetches the project's submodules, if the clone has left one out."""
        needs = self._project.needs
        if not needs.absent_submodules:
            return []
        words = ("git", "-C", needs.folder, "submodule", "update", "--init", "--recursive")
        return [Step("Fetch the project's submodules.", self.line(*words))]

    def clone_step(self, module: str) -> Step | None:
        """Return the step that clones a module into the project, if the instructions do that."""
        needs = self._project.needs
        for clone in needs.clones:
            path = PurePosixPath(clone.folder)
            is_inside = not (path.is_absolute() or {"..", "~"} & set(path.parts))
            is_another = path.name != os.path.basename(needs.folder)
            if path.name == module and is_inside and is_another and clone.url.startswith("http"):
                options = [f"--branch={clone.branch}"] if clone.branch else []
                if clone.is_recursive:
                    options.append("--recursive")
                words = ("git", "clone", *options, clone.url, str(Path(needs.folder, path)))
                return Step(f"Clone {module}, as {clone.where} does.", self.line(*words))
        return None

    def fix_step(self, built: Want) -> Step:
        """Return the step that has `envdoctor fix` build a package."""
        source = (
            self.folder_of(built) or built.url or built.name + self._terms.specifier(built.name)
        )
        return Step(f"Build {built.name}.", self.fix_line("--build", str(source)))

    def completion(self) -> Step:
        """Return the step that adds what the packages from their own addresses require."""
        options = () if self._solution.torch else ("--ignore", TORCH_MISSING.id)
        text = "Add the requirements without which those packages cannot be imported."
        return Step(text, self.fix_line(*options))

    def fix_line(self, *options: str, within: str | None = None) -> str:
        """Return the command that runs `envdoctor fix` on the new environment."""
        return self.line("envdoctor", "fix", "--python", self.python_here, *options, within=within)

    def shown(self, step: InstallStep) -> Step:
        """Return a step as a report holds it."""
        program = self._project.resolver.program
        is_on_path = program == os.path.abspath(find_program("uv") or "")
        words = ("uv" if is_on_path or self._project.is_elsewhere else program, *step.words)
        return Step(step.text, self.line(*words, *step.options, *self._pips_index_for(step)))

    def all_shown(self, step: InstallStep) -> list[Step]:
        """Return a step as a report holds it, after those that make its checkout."""
        commands = step.checkout.git_commands() if step.checkout else []
        return [*(Step(text, self.line(*words)) for text, words in commands), self.shown(step)]

    def isolation_options(self, day: str | None = None) -> list[str]:
        """Return the options that give a build the tools of a day, by default the project's."""
        if self._terms.date is None:
            return []
        python = dates.later(dates.of_python(self._terms.python), _DAYS_UNTIL_TOOLS_KNOW_A_PYTHON)
        earliest = self._project.matrix.indexes.first_day_of_isolated_builds
        return ["--exclude-newer", max(day or self._terms.date, python, earliest)]

    def line(self, *words: str, within: str | None = None) -> str:
        """Return a command as it is typed on the target, to be run `within` a folder if given."""
        command = shell.line(self.machine, *(self._on_the_target(word, within) for word in words))
        if within:
            command = shell.within(self.machine, self._on_the_target(within), command)
        return str(command)

    def _pips_index_for(self, step: InstallStep) -> tuple[str, ...]:
        """Return the option that gives a printed install the index which setup takes from pip."""
        index = self._project.resolver.variables.get(INDEX_VARIABLE)
        if not index or step.kind is Kind.ENVIRONMENT or self._project.is_elsewhere:
            return ()
        return "--default-index", index

    def _on_the_target(self, word: str, start: str | None = None) -> str:
        """Return a word as it is, but for another platform a relative path.

        That path begins in the project's folder, or in its subfolder `start`.
        """
        project, path = self._project, Path(word)
        if not (project.is_elsewhere and Path(project.needs.folder) in (path, *path.parents)):
            return word
        paths = ntpath if project.target.on_windows else posixpath
        parts = path.relative_to(project.needs.folder).parts
        is_absolute = bool(parts) and paths.isabs(parts[0])
        upwards = Path(os.path.relpath(project.needs.folder, start)).parts if start else ()
        return str(paths.sep.join(parts if is_absolute else (*(upwards or (".",)), *parts)))

    def _install(self, *words: str) -> list[str]:
        """Return the words of an install into the environment."""
        return ["pip", "install", "--python", self.python, *words]

    def _on_torchs_index(self) -> list[str]:
        """Return torch and its companions, if they come from PyTorch's own index."""
        torch = self._solution.torch
        if torch is None or torch.build.pypi:
            return []
        names = [name for name in self._solution.versions if self._project.is_of_torch(name)]
        return [name for name in names if not (name == "torchaudio" and torch.build.torchaudio)]

    def _shared_libraries(self) -> InstallStep:
        """Return the step that adds the GPU libraries which others need, if torch has not.

        A date stands for each version, since a pin would replace the release that torch needs.
        """
        names = self._solution.shared_libraries
        days = {name: self._solution.releases[name].uploaded for name in names}
        limits = [
            f"--exclude-newer-package={name}={dates.later(day, 1)}"
            for name, day in days.items()
            if day and self._terms.date
        ]
        words = self._install("--no-deps", "--only-binary", ":all:", *names, *limits)
        text = f"Install {', '.join(names)}, unless this build of torch has brought its own."
        return InstallStep(text, words, Kind.LIBRARIES)

    def _build(self, name: str) -> InstallStep:
        """Return the step that builds a source archive from the user's index."""
        release = self._solution.releases[name]
        words = self._install("--no-deps", release.pin)
        options = self.isolation_options()
        if self._terms.sources[name].builds_with_torch and self._solution.torch:
            options = [NO_ISOLATION]
        elif options and (release.uploaded or "") >= options[-1]:
            options = []
        text = f"Build {name} from its source archive, which runs its code."
        if self._terms.sources[name].is_stub:
            text = f"Run the stub of {name}, which downloads it from its makers' own index."
        # Nothing says for sure whether a build has to see the environment, or must not.
        second_tries = [[] if NO_ISOLATION in options else [NO_ISOLATION]]
        of_its_time = self.isolation_options(release.uploaded and dates.later(release.uploaded, 1))
        if NO_ISOLATION not in options and of_its_time and of_its_time != options:
            second_tries.append(of_its_time)  # Later tools refuse some old packages, as gym 0.21.
        need = self._terms.needs.get(name)
        if need and (need.want.index_urls or need.want.find_links):  # It may have a wheel there.
            indexes = self._indexes_of(need.want)
            second_tries.append([*indexes, *_EACH_INDEX_IN_TURN, "--only-binary", name])
        return InstallStep(text, words, Kind.BUILD, name, options, second_tries)

    def folder_of(self, want: Want) -> Path | None:
        """Return the path that a want names, if it names one."""
        if not want.path:
            return None
        return Path(os.path.normpath(os.path.join(self._project.needs.folder, want.path)))

    def _indexes_of(self, want: Want) -> list[str]:
        """Return the options for a want's own indexes. uv does not run in the project's folder."""
        folder = Path(self._project.needs.folder)
        links = (
            each if "://" in each or self._project.is_elsewhere else (folder / each).as_uri()
            for each in want.find_links
        )
        return index_options(want.index_urls, links)

    def _wants_apart(self) -> list[Want]:
        """Return the wants that the user's indexes do not serve."""
        return [need.want for name, need in self._terms.needs.items() if name in self._terms.apart]

    def _is_left_to_fix(self, want: Want) -> bool:
        """Whether a want is a known extension with no wheel, or a compiled or an empty folder."""
        if want.wheel_tags:
            return False
        needs, extensions = self._project.needs, self._project.matrix.extensions
        folder = self.folder_of(want)
        if folder is None or folder.is_file():
            return extensions.covers(want)
        is_compiled = any(Path(needs.folder, each.folder) == folder for each in needs.extensions)
        return is_compiled or extensions[want.name].known or not holds_a_package(str(folder))

    def _prebuilt(self) -> dict[str, Wheel]:
        """Return the matrix's wheel of each known extension that the user's indexes lack."""
        matrix, found = self._project.matrix, {}
        if self._solution.torch is None:
            return {}
        wants = [want for want in self._wants_apart() if not want.url]
        wants = [want._replace(specifier=self._terms.specifier(want.name)) for want in wants]
        if self._solution.takes_torchs_index:  # PyPI's wheel is for the CUDA of PyPI's torch.
            wants += [Want(name, f"=={each}") for name, each in self._solution.versions.items()]
        for want in filter(matrix.extensions.covers, wants):
            wheel = wheels.listed_wheel(
                matrix.extensions[want.name], want, (), self.machine, matrix
            )
            if wheel and (wheel.index_url or wheel.find_links or "://" in wheel.requirement):
                found[want.name] = wheel
        return found

    def _prebuilt_wheel(self, name: str, wheel: Wheel) -> InstallStep:
        """Return the step that installs an extension's wheel from its makers."""
        install = wheels.wheel_install(wheel, None, self.machine)
        words = self._install("--no-deps", install.requirements[0], "--only-binary", name)
        if install.find_links:
            words += ["--find-links", install.find_links]
        if install.index_url:
            words += ["--index", install.index_url]
        return InstallStep(install.text, words, Kind.BUILD, name)

    def _link(self, text: str, want: Want, folder: str) -> InstallStep:
        """Return the step that installs a folder as editable."""
        tries = [[WHOLE_FOLDER, NO_ISOLATION], []]  # Some backends refuse setuptools' setting.
        words = self._install("--no-deps", "-e", folder)
        return InstallStep(text, words, Kind.BUILD, want.name, [WHOLE_FOLDER], tries)

    def _from_folder(self, want: Want, folder: Path) -> InstallStep:
        """Return the step that installs a folder which the project names."""
        text = f"Install {want.name} ({want.where}) from its folder. "
        text += "Building and importing it runs its code."
        if want.editable:
            return self._link(text, want, str(folder))._replace(folder=folder)
        words, tries = self._install("--no-deps", str(folder)), [[NO_ISOLATION]]
        return InstallStep(text, words, Kind.BUILD, want.name, (), tries, folder=folder)

    def _from_address(self, want: Want) -> InstallStep:
        """Return the step that installs a package from an address that the project names."""
        checkout = checkout_for(want, self._project.environment)
        if checkout:
            text = f"Install {want.name} ({want.where}) as editable. Building it runs its code."
            return self._link(text, want, checkout.package_folder)._replace(checkout=checkout)
        path = self.folder_of(want)
        if path and path.is_dir():
            return self._from_folder(want, path)
        if want.url:
            words = [str(path) if path else _without_egg(want.url)]
        else:
            words = [want.name + want.specifier]
            words += self._indexes_of(want)
        text = f"Install {want.name} ({want.where}) from its own address"
        text += "." if want.wheel_tags else ". Building it runs its code."
        return InstallStep(
            text, self._install("--no-deps", *words), Kind.BUILD, want.name, (), [[NO_ISOLATION]]
        )


def _without_egg(url: str) -> str:
    """Return an address without pip's `egg=NAME`, which is often not the package's real name."""
    address, _, fragment = url.partition("#")
    kept = [part for part in fragment.split("&") if part and not part.startswith("egg=")]
    return f"{address}#{'&'.join(kept)}" if kept else address
