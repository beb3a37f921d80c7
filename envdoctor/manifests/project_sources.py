"""Read each file of a project that asks for packages."""

from __future__ import annotations

import os
import posixpath
from contextlib import contextmanager
from typing import Iterator, Mapping, NamedTuple, Sequence

from envdoctor.host.files import describe_error, read_optional
from envdoctor.manifests import instructions, own_extensions, own_folders, setup_script
from envdoctor.manifests.pyproject import ProjectReader
from envdoctor.manifests.read import read
from envdoctor.manifests.requirements import InstallReader, Line
from envdoctor.manifests.toml import Document
from envdoctor.model.needs import Clone, Extension, Origin
from envdoctor.model.patterns import Pattern
from envdoctor.model.versions import normal_name
from envdoctor.model.wants import InstallMode, Manifest, Want
from envdoctor.parse.text import Unreadable, read_file

_MOST_OF_A_KIND = 30
_INSTRUCTIONS = Pattern(
    r"(?i)(?:readme|(?:[\w-]+/){0,3}[\w-]*(?:install|get(?:ting)?[_-]started)[\w-]*)"
    r"(?:\.(?:md|rst|txt))?"
    r"|(?:[\w-]+/)?[\w-]*(?:install|setup|env|requirements|deps)[\w-]*\.(?:ba)?sh"
    r"|(?:[\w-]+\.)?Dockerfile",
    matches=["README.md", "docs/en/install.md", "INSTALL", "scripts/make_env.sh", "a.Dockerfile"],
    misses=["data/README.md", "train.sh", "install.py"],
    tested_with="fullmatch",
)
_USUAL_FILES = (
    *("pyproject.toml", "requirements.txt", "requirements.in"),
    *("environment.yml", "environment.yaml", "Pipfile"),
)
_FURTHER_FILE = Pattern(
    r"(?i)requirements/[\w.-]+\.txt|[\w.-]*req[\w.-]*\.txt|[\w.-]*(?:env|conda)[\w.-]*\.ya?ml",
    matches=["requirements-dev.txt", "requirements/base.txt", "conda_env.yaml"],
    misses=["docs/requirements.txt", "config.yaml"],
    tested_with="fullmatch",
)
_YAML_OF_THE_WHOLE_PROJECT = Pattern(
    r"(?i)(?:(?:script|install|setup|env|conda|docker|config)\w*/)?[\w.-]+\.ya?ml",
    matches=["rome.yml", "scripts/rome.yaml", "envs/a.yml"],
    misses=["baseline/a.yml", "scripts/b/c.yml"],
    tested_with="fullmatch",
)
_LINE_OF_A_CONDA_FILE = Pattern(
    r"(?m)^[ \t]*- +(?:[\w-]+::)?(?:python *[=<>]|pip:)",
    matches=["  - python=3.9", "- conda-forge::python >=3.8", "  - pip:"],
    misses=["  - python train.py", "  - name: redis"],
)
_FILE_NOT_FOR_RUNNING = Pattern(
    r"(?i)(?<![a-z])(?!docker|device|opti(?!on)|extract|machine|window(?!s)|amd64)"
    r"(dev|test|doc|demo|lint|opt|extra|cpu|mac|mps|rocm|amd|win)",
    matches=["requirements-dev.txt", "optional.txt", "requirements-winx64.txt"],
    misses=["requirements-gpu.txt", "docker-env.yaml", "requirements-amd64.txt"],
)
_FOLDER_NOT_FOR_RUNNING = Pattern(
    r"(?i)(?<![a-z])(?:dev|test(?:ing)?|doc(?:umentation)?|demo|lint|optional|extra"
    r"|cpu|mac(?:os)?|mps|rocm|amd(?!64)|win(?:dows)?)s?(?![a-z])",
    matches=["docs", "web_demo", "envs/windows"],
    misses=["docker", "optical_flow", "winclip", "demoire"],
)
"""Only whole words count here, as a folder often has the project's own name."""


class Source(NamedTuple):
    """What one file asks for, or one command in it."""

    file: str
    origin: Origin
    manifest: Manifest
    is_optional: bool = False
    follows_the_main_file: bool = False
    """It is a step that comes right after the install of a dependency file of a usual name."""
    is_further: bool = False
    """It is an extra, or a further dependency file that is not for tests, docs or a platform."""

    @property
    def wants(self) -> list[Want]:
        """The wants of all its installs."""
        every = (want for install in self.manifest.installs for want in install)
        return [want for want in every if want.mode != InstallMode.REMOVE]


def _is_for_running(file: str) -> bool:
    """Whether a dependency file's path shows no other purpose, such as tests or a platform."""
    folder, name = posixpath.split(file)
    return not (_FOLDER_NOT_FOR_RUNNING.search(folder) or _FILE_NOT_FOR_RUNNING.search(name))


def _bound_a_misnamed_torch(manifest: Manifest) -> None:
    """Give torch the bound of a line for `pytorch`, unless torch has a line of its own too."""
    lines = [at for at, want in enumerate(manifest.wants) if want.name == "torch"]
    if manifest.bound_of_pytorch and len(lines) == 1:
        (at,) = lines
        manifest.wants[at] = manifest.wants[at]._replace(specifier=manifest.bound_of_pytorch)


class ProjectSources:
    """The sources of a project's wants, the one with most authority first."""

    def __init__(self, folder: str, files: Sequence[str], markers: Mapping[str, str]) -> None:
        """`files` are relative to the folder, with forward slashes."""
        self._folder, self._files, self._markers = folder, files, markers
        self.name: str | None = None
        self.build_requires: list[Want] = []
        self.extensions: list[Extension] = []
        self.built_modules: list[str] = []
        self.problems: list[str] = []
        self.clones: list[Clone] = []
        self.instructed_folders: list[Want] = []
        """The project's own subfolders that a step of its instructions installs."""
        self._instructed_files: list[str] = []
        commands = list(self._commands())
        self.sources = [*self._dependency_files(), *self._pyproject(), *self._setup(), *commands]
        for manifest in (source.manifest for source in self.sources):
            manifest.wants = [own_folders.with_its_own_name(w, folder) for w in manifest.wants]
            _bound_a_misnamed_torch(manifest)

    @contextmanager
    def _reading(self, file: str) -> Iterator[str]:
        """Give a file's path to a with block. If that cannot read it, record why."""
        path = os.path.join(self._folder, file)
        try:
            yield path
        except OSError as error:
            self.problems.append(f"{file} cannot be read: {describe_error(error)}")
        except Unreadable as error:
            if os.path.getsize(path):
                self.problems.append(f"{file} {error}")

    def _commands(self) -> Iterator[Source]:
        """Yield a source for each install command: the README's first, a Dockerfile's last."""
        files = [file for file in self._files if _INSTRUCTIONS.fullmatch(file)]
        files.sort(
            key=lambda f: ("dockerfile" in f.lower(), f.count("/"), "readme" not in f.lower())
        )
        for file in files[:_MOST_OF_A_KIND]:
            with self._reading(file) as path:
                told = instructions.read(read_file(path), file, self._folder, self._markers)
                self.clones += told.clones
                for line in told.installs:
                    self._instructed_files += line.files
                    self.instructed_folders += line.folders if line.is_a_step else ()
                    line.manifest.problems = []  # A text has many lines that are not meant whole.
                    source = Source(file, Origin.INSTRUCTIONS, line.manifest, not line.is_a_step)
                    follows = line.is_a_step and set(line.follows_files) & set(_USUAL_FILES)
                    yield source._replace(follows_the_main_file=bool(follows))

    def _dependency_files(self) -> Iterator[Source]:
        """Yield the main dependency file, and then the others as optional.

        It is the first that asks for anything: of those that the instructions name, then of the
        usual names, then of the rest, and then of the subfolder that holds all the code. Only a
        project with none of these is searched for a conda file of another name.
        """
        further = filter(_FURTHER_FILE.compiled.fullmatch, self._files)
        usual = [file for file in _USUAL_FILES if file in self._files]
        instructed = [f for f in self._instructed_files if f in self._files]
        first = [f for f in instructed if f in usual or not usual]
        inner = self._beside_all_the_code()
        files = list(dict.fromkeys([*first, *usual, *instructed, *further, *inner]))
        if not files:
            files = inner = self._conda_files()
        has_main = False
        for file in files[:_MOST_OF_A_KIND]:
            is_for_running = _is_for_running(file)
            is_optional = has_main or not is_for_running
            known_problems = len(self.problems)
            with self._reading(file) as path:
                manifest = read(path, self._markers, file)
                if file in inner:
                    subfolder = posixpath.dirname(file)
                    manifest.wants = [self._from_the_top(w, subfolder) for w in manifest.wants]
                source = Source(file, Origin.DEPENDENCY_FILE, manifest)
                has_main |= bool(source.wants) and not is_optional
                is_further = is_optional and is_for_running
                yield source._replace(is_optional=is_optional, is_further=is_further)
            if is_optional:
                del self.problems[known_problems:]

    def _conda_files(self) -> list[str]:
        """Return the conda files at the top or in a folder of scripts, by what they hold."""
        files = filter(_YAML_OF_THE_WHOLE_PROJECT.fullmatch, self._files)
        texts = {file: f"\n{read_optional(os.path.join(self._folder, file))}" for file in files}
        listings = {file: text.partition("\ndependencies:")[2] for file, text in texts.items()}
        return [file for file, text in listings.items() if _LINE_OF_A_CONDA_FILE.search(text)]

    def _beside_all_the_code(self) -> list[str]:
        """Return the files of usual names in the subfolder that holds all the code, if one does."""
        tops = {file.partition("/")[0] for file in self._files if file.endswith(".py")}
        paths = (f"{top}/{name}" for top in tops for name in _USUAL_FILES)
        return [path for path in paths if path in self._files] if len(tops) == 1 else []

    def _from_the_top(self, want: Want, subfolder: str) -> Want:
        """Return the want of a subfolder's file, with paths that start at the project's top.

        pip starts them in its working folder, which is the subfolder unless only the top has them.
        """

        def exists(path: str) -> bool:
            """Whether the project has a path."""
            return os.path.exists(os.path.join(self._folder, path))

        def moved(address: str) -> str:
            """Return a path from the top, and a URL as it is."""
            inner = posixpath.normpath(posixpath.join(subfolder, address))
            return address if ":" in address or (exists(address) and not exists(inner)) else inner

        links = tuple(map(moved, want.find_links))
        return want._replace(url=want.url and moved(want.url), find_links=links)

    def _pyproject(self) -> Iterator[Source]:
        """Note pyproject.toml's name and build requirements, and yield its extras."""
        file = "pyproject.toml"
        if file not in self._files:
            return
        with self._reading(file) as path:
            document = Document(read_file(path), file)
            self._note_name(own_folders.name_in(document))
            texts = map(str, document.get("build-system.requires", []))
            self.build_requires += self._listed([Line(document.where(t), t) for t in texts]).wants
            reader = ProjectReader(document, self._folder, self._markers)
            for extra in reader.all_extras()[:_MOST_OF_A_KIND]:
                manifest = Manifest()
                reader.read([extra], manifest)
                yield Source(
                    file, Origin.DEPENDENCY_FILE, manifest, is_optional=True, is_further=True
                )

    def _setup(self) -> Iterator[Source]:
        """Yield what setup.cfg and setup.py require, and note each setup.py that compiles."""
        scripts = [file for file in self._files if posixpath.basename(file) == "setup.py"]
        configs = [file for file in self._files if file == "setup.cfg"]
        for file in (*configs, *scripts[:_MOST_OF_A_KIND]):
            with self._reading(file) as path:
                reader = setup_script.read_script if file in scripts else setup_script.read_config
                packaging = reader(read_file(path), file)
                if packaging.compiles:
                    self.built_modules += packaging.compiles.modules
                    self.extensions.append(
                        own_extensions.describe(
                            self._folder, file, packaging.name, packaging.compiles
                        )
                    )
                if "/" not in file:
                    yield from self._packaged(file, packaging)

    def _packaged(self, file: str, packaging: setup_script.Packaging) -> Iterator[Source]:
        """Yield the requirements and the extras of the project's own distribution."""
        self._note_name(packaging.name)
        if packaging.requires is None:
            self.problems.append(f"{file} computes its requirements, and is not run")
        self.build_requires += self._listed(packaging.build_requires).wants
        required = self._listed(packaging.requires or [])
        required.requires_python = packaging.requires_python
        yield Source(file, Origin.SETUP, required)
        extras = self._listed(packaging.extras)
        yield Source(file, Origin.SETUP, extras, is_optional=True, is_further=True)

    def _note_name(self, name: str | None) -> None:
        """Take the first name that a file gives to the project."""
        if name and not self.name:
            self.name = normal_name(name)

    def _listed(self, lines: list[Line]) -> Manifest:
        """Return a manifest of these lines of requirements."""
        manifest = Manifest()
        if lines:
            manifest.wants += InstallReader(manifest, self._markers).install(lines, [self._folder])
        return manifest
