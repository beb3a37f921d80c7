"""What a whole project needs: from its dependency files, its instructions and its code."""

from __future__ import annotations

import os
import posixpath
from typing import Iterable, Iterator, Mapping, Sequence

from packaging.requirements import Requirement

from envdoctor.host import project_files
from envdoctor.host.files import describe_error, list_folder, read_optional
from envdoctor.knowledge.matrix import Matrix, load
from envdoctor.manifests import own_folders, subfolders
from envdoctor.manifests.code_imports import CodeImports
from envdoctor.manifests.project_sources import ProjectSources, Source
from envdoctor.model.needs import Address, AddressKind, Declared, Needs, Origin, ThirdPartyImport
from envdoctor.model.patterns import Pattern
from envdoctor.model.versions import lower_bound, minor, normal_name, numbers, satisfies
from envdoctor.model.wants import Want

_OF_CONDA_ITSELF = ("python", "pip", "cudatoolkit", "pytorch-cuda", "cuda-version", "cpuonly")
_ANOTHER_DEVICE = Pattern(r"cpu|rocm|xpu", matches=["nightly/cpu", "rocm6.1"], misses=["cu118"])
_STAR_IN_A_BOUND = Pattern(
    r"([<>]=? *[\d.]*\d)\.\*", matches={"torch (>=1.8.*)": ">=1.8"}, misses=["torch==1.8.*"]
)
"""Old wheels have it, and packaging now refuses it."""
_SUBMODULE = Pattern(r"(?m)^\s*path *= *(.*\S)", matches={"\tpath = libs/a\n": "libs/a"})
_PYTHON_VERSION = Pattern(r"^\s*(3\.\d+)", matches={"3.10.12\n": "3.10"}, misses=["pypy3.9"])


def read_folder(
    path: str, markers: Mapping[str, str] | None = None, matrix: Matrix | None = None
) -> Needs:
    """Return what the project in a folder needs, without running any of it or using the network.

    `markers` are those of PEP 508, by default this Python's. Raises OSError if the folder cannot
    be listed. A file that cannot be read is named in `problems`.
    """
    folder, matrix = os.path.abspath(path), matrix or load()
    problems: list[str] = []
    files = _files_in(folder, problems)
    project = ProjectSources(folder, files, markers or {})
    code = CodeImports(folder, files, project.built_modules, matrix)
    own_names = {project.name, normal_name(os.path.basename(folder))}
    choice = _Choice(project.sources, code.imports, own_names, matrix)
    for want in _needed_folders(project, files, code):
        choice.add_folder(want)
    folders = [each.want for each in choice.declared if each.want.path]
    choice.add_torch(project.build_requires)
    choice.add_optional(
        subfolders.wants_in(folder, files, code.imports, markers or {}, matrix.names)
    )

    used = [source for source in project.sources if source in choice.used]
    steps = [source for source in project.sources if not source.is_optional]
    further = [source for source in project.sources if source.is_further]
    problems += project.problems
    files_tried = [source for source in steps if source.origin == Origin.DEPENDENCY_FILE]
    if any(source.origin == Origin.SETUP for source in used):  # It stands in for those files.
        files_tried = []
    problems += [each for source in (*files_tried, *used) for each in source.manifest.problems]
    pythons = [source.manifest.python for source in (*used, *steps)]
    pythons += _PYTHON_VERSION.findall(read_optional(os.path.join(folder, ".python-version")))
    python = _first(pythons)
    stated_pythons = _first(source.manifest.requires_python for source in steps) or ""
    return Needs(
        folder=folder,
        name=project.name,
        declared=tuple(choice.declared),
        optional=tuple(choice.optional),
        further=_newest_first(want for source in further for want in source.wants),
        build_requires=tuple(project.build_requires),
        addresses=_addresses(choice, project.build_requires),
        main_file=_first(source.file for source in used),
        included_files=_included_files(used[0], folder) if used else (),
        python=minor(python) if python else None,
        requires_python=own_folders.with_their_oldest_python(stated_pythons, folders, folder),
        conda_cuda=_first(source.manifest.conda_cuda for source in used),
        imports=tuple(code.imports),
        folder_imports={want.name: _imports_from(want, files, code) for want in folders},
        own_modules=code.own_modules,
        scripts=code.scripts,
        extensions=tuple(each for each in project.extensions if code.may_load_from(each.folder)),
        problems=tuple(dict.fromkeys([*problems, *code.problems])),
        other_projects=tuple(code.other_projects),
        absent_submodules=_absent_submodules(folder),
        clones=tuple(project.clones),
    )


def _needed_folders(project: ProjectSources, files: Sequence[str], code: CodeImports) -> list[Want]:
    """Return the uncompiled subfolders that the instructions install, if the code imports one.

    That one may need the others.
    """
    compiled = {extension.folder for extension in project.extensions}
    wants = [want for want in project.instructed_folders if want.path not in compiled]
    return wants if any(_imports_from(want, files, code) for want in wants) else []


def _imports_from(want: Want, files: Sequence[str], code: CodeImports) -> list[ThirdPartyImport]:
    """Return the imports that work only once a folder is installed, the main code's first."""
    packages = sorted(own_folders.packages_in(posixpath.normpath(want.path or ""), files))
    found = (each for package in packages for each in code.imports_of(package))
    return sorted(found, key=lambda each: not each.is_main)


def _newest_first(wants: Iterable[Want]) -> tuple[Want, ...]:
    """Return some wants, those with the highest floor first."""
    return tuple(sorted(wants, key=lambda w: numbers(lower_bound(w.specifier) or ""), reverse=True))


def _included_files(source: Source, folder: str) -> tuple[str, ...]:
    """Return each file that a source includes once, relative to the folder."""
    paths = (os.path.relpath(path, folder) for path in source.manifest.included)
    return tuple(dict.fromkeys(path.replace(os.sep, "/") for path in paths))


def _absent_submodules(folder: str) -> tuple[str, ...]:
    """Return the folders that .gitmodules names, and that hold nothing."""
    paths = _SUBMODULE.findall(read_optional(os.path.join(folder, ".gitmodules")))
    return tuple(path for path in paths if not list_folder(os.path.join(folder, path)))


def _first(values: Iterable[str | None]) -> str | None:
    """Return the first value that is not empty."""
    return next(filter(None, values), None)


def _files_in(folder: str, problems: list[str]) -> list[str]:
    """Return a project's regular files, relative to it and with forward slashes."""

    def note(error: OSError) -> None:
        """Record a subfolder that cannot be listed."""
        if error.filename == folder:
            raise error
        name = os.path.relpath(error.filename, folder)
        problems.append(f"{name} cannot be listed: {describe_error(error)}")

    paths = filter(os.path.isfile, project_files.walk(folder, note))
    return [path[len(folder) :].replace(os.sep, "/").lstrip("/") for path in paths]


class _Choice:
    """Divides the wants of all sources into those to install and the optional ones.

    Dependency files and setup.py count whole. Instructions also cover other machines and optional
    features, so from them only torch and what the code imports are taken. In a project that has
    nothing else, the rest of such a command is taken too.
    """

    def __init__(
        self,
        sources: Sequence[Source],
        imports: Sequence[ThirdPartyImport],
        own_names: set[str | None],
        matrix: Matrix,
    ) -> None:
        self.declared: list[Declared] = []
        self.used: list[Source] = []
        self._matrix = matrix
        self._family = {"torch", *matrix.companions}
        self._unprovided = {
            each.module.partition(".")[0]: matrix.names.distributions(each.module)
            for each in imports
            if not each.is_aside
        }
        """The imported modules that no declared package brings yet, with those known to."""
        commands = [source for source in sources if source.origin == Origin.INSTRUCTIONS]
        for source in sources:
            if source not in commands and not source.is_optional:
                self._take(source, source.wants)
        has_only_commands = not self.declared
        self._take_upgrade_of_torch(commands)
        commands.sort(key=lambda source: source.is_optional)
        commands = _with_the_newest_torch_first(commands)
        for source in (each for each in commands if not _is_for_another_device(each)):
            needed = [want for want in source.wants if self._is_needed(want)]
            if needed and has_only_commands and not source.is_optional:
                needed = source.wants
            self._take(source, needed)
        self._own_names = own_names
        self.optional: list[Declared] = []
        rest = sorted(sources, key=_is_for_another_device)
        self.add_optional(Declared(want, source.origin) for source in rest for want in source.wants)

    def _take_upgrade_of_torch(self, commands: Sequence[Source]) -> None:
        """Declare the later torch that a step installs over the dependency file's, if one does."""
        stated = _pinned_torch(each.want for each in self.declared)
        for source in commands:
            is_an_upgrade = stated and _pinned_torch(source.wants) > stated
            if (
                source.follows_the_main_file
                and is_an_upgrade
                and not _is_for_another_device(source)
            ):
                replaced = [each.want for each in self.declared if each.want.name in self._family]
                self.declared = [each for each in self.declared if each.want not in replaced]
                self._take(source, [want for want in source.wants if want.name in self._family])
                self._take(source, replaced)  # The companions that the step does not name follow.
                return

    def add_folder(self, want: Want) -> None:
        """Declare a folder of the project's, in place of the index's package of that name."""
        if not any(each.want.name == want.name and each.want.url for each in self.declared):
            self.declared = [each for each in self.declared if each.want.name != want.name]
            self.declared.append(Declared(want, Origin.INSTRUCTIONS))

    def add_optional(self, candidates: Iterable[Declared]) -> None:
        """Add as optional each want, once, that is for no package which is taken already."""
        taken = {each.want.name for each in self.declared} | self._own_names | {*_OF_CONDA_ITSELF}
        others: dict[Want, Declared] = {}
        for each in (*self.optional, *candidates):
            if each.want.name not in taken:
                others.setdefault(each.want._replace(where=""), each)
        self.optional = list(others.values())

    def _names(self) -> set[str]:
        """Return the names of the packages that are to be installed so far."""
        return {each.want.name for each in self.declared if not each.want.only_limits}

    def _provided(self, want: Want) -> list[str]:
        """Return the modules still unprovided that a package brings, by the matrix or its name."""
        return [
            module
            for module, distributions in self._unprovided.items()
            if want.name in distributions or want.name == normal_name(module)
        ]

    def _is_needed(self, want: Want) -> bool:
        """Whether the want of a command is for torch, a companion, or something imported."""
        is_new_of_the_family = want.name in self._family - self._names()
        return is_new_of_the_family or bool(self._provided(want))

    def _take(self, source: Source, wants: Sequence[Want]) -> None:
        """Declare those of a source's wants that no earlier source has."""
        earlier = self._names()
        is_torch_settled = any(
            each.want.name == "torch" or (each.want.name in self._family and each.want.pin)
            for each in self.declared
        )
        by_pip = {want.name for want in wants if not want.conda}  # It runs after conda.
        for want in wants:
            if want.name in earlier or not self._is_on_pypi(want):
                continue
            if want.conda and want.name in by_pip:
                continue
            if is_torch_settled and want.name in self._family:  # Its version follows that torch's.
                want = Want(want.name, where=want.where)
            self.declared.append(Declared(want, source.origin))
            if source not in self.used:
                self.used.append(source)
            for module in self._provided(want):
                del self._unprovided[module]

    def _is_on_pypi(self, want: Want) -> bool:
        """Whether a want is pip's, or is conda's with a name that is known on PyPI."""
        if not want.conda:
            return True
        is_known = self._matrix.names.is_distribution(want.name) or want.name in self._family
        return is_known and want.name not in _OF_CONDA_ITSELF

    def add_torch(self, build_requires: Sequence[Want]) -> None:
        """Declare the torch of the build, or of a package that requires it, if nothing names it."""
        if "torch" in self._names():
            return
        candidates = [Declared(w, Origin.BUILD_SYSTEM) for w in build_requires if w.name == "torch"]
        wants = (each.want for each in self.declared if not each.want.only_limits)
        for want in sorted(wants, key=lambda want: want.pin is None):
            specifier = _torch_required_by(want, self._matrix)
            if specifier is not None:
                torch = Want("torch", specifier, where=f"required by {want.name}, {want.where}")
                candidates.append(Declared(torch, Origin.ANOTHER_PACKAGE))
        self.declared += candidates[:1]


def _with_the_newest_torch_first(commands: list[Source]) -> list[Source]:
    """Of one text's commands for several CUDAs, put the one with the newest torch first."""
    steps = [s for s in commands if not (s.is_optional or _is_for_another_device(s))]
    steps = [source for source in steps if _pinned_torch(source.wants)]
    if not steps:
        return commands
    of_one_text = (source for source in steps if source.file == steps[0].file)
    newest = max(of_one_text, key=lambda source: _pinned_torch(source.wants))
    others = [source for source in commands if source is not newest]
    others.insert(commands.index(steps[0]), newest)
    return others


def _pinned_torch(wants: Iterable[Want]) -> tuple[int, ...]:
    """Return the numbers of the torch that some wants pin; none if they pin none."""
    return numbers(next((want.pin for want in wants if want.name == "torch" and want.pin), ""))


def _is_for_another_device(source: Source) -> bool:
    """Whether a source installs a torch for the CPU, or for another make of GPU."""
    builds = [build for want in source.wants for build in (want.variant or "", *want.indexes)]
    return bool(_ANOTHER_DEVICE.search(" ".join([*builds, source.manifest.conda_cuda or ""])))


def _torch_required_by(want: Want, matrix: Matrix) -> str | None:
    """Return the specifier of a package's torch, empty unless the package is pinned; or None."""
    if want.name in matrix.companions or matrix.extensions.covers(want):
        return ""
    releases = [r for r in matrix.names.releases(want.name) if satisfies(r.version, want.specifier)]
    lines = releases[-1].requires if releases else ()
    for line in (line for line in lines if line.startswith("torch")):
        requirement = Requirement(_STAR_IN_A_BOUND.sub(r"\1", line))
        marker = requirement.marker
        applies = not marker or any(marker.evaluate({"extra": e}) for e in ("", *want.extras))
        if requirement.name == "torch" and applies:
            return str(requirement.specifier) if want.pin else ""
    return None


def _addresses(choice: _Choice, build_requires: Sequence[Want]) -> tuple[Address, ...]:
    """Return each address once, with the first place that names it."""
    found: dict[str, Address] = {}
    needed = [*(each.want for each in choice.declared), *build_requires]
    for wants, is_optional in ((needed, False), ([each.want for each in choice.optional], True)):
        for want in wants:
            for url, kind in _urls_of(want):
                where = f"for {want.name}, {want.where}" if url != want.url else want.where
                found.setdefault(url, Address(url, kind, where, is_optional))
    return tuple(found.values())


def _urls_of(want: Want) -> Iterator[tuple[str, AddressKind]]:
    """Yield the addresses from which a want may be installed."""
    if want.url and ":" in want.url:
        yield want.url, AddressKind.PACKAGE
    for url in (*want.index_urls, *want.find_links):
        yield url, AddressKind.INDEX
